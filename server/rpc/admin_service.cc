#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "twinrun/v1/admin_service.grpc.pb.h"

namespace twinrun {
namespace {

using grpc::ServerContext;

constexpr int kEntriesInPage = 1000;

class AdminService final : public v1::AdminService::Service {
 public:
  explicit AdminService(const Core& core) : core_(core) {}

  grpc::Status CreateToken(ServerContext* context, const v1::CreateTokenRequest* request,
                           v1::CreateTokenResponse* response) override {
    return As(v1::ROLE_ADMIN, core_, context, [&](const Caller& caller) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto made,
                            core_.access.Create(caller.name, request->name(), request->role()));
      *response->mutable_token() = made.first;
      response->set_secret(made.second);
      return absl::OkStatus();
    });
  }

  grpc::Status ListTokens(ServerContext* context, const v1::ListTokensRequest*,
                          v1::ListTokensResponse* response) override {
    return As(v1::ROLE_ADMIN, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto tokens, core_.store.Get(&Tables::Tokens));
      response->mutable_tokens()->Assign(tokens.begin(), tokens.end());
      return absl::OkStatus();
    });
  }

  grpc::Status RevokeToken(ServerContext* context, const v1::RevokeTokenRequest* request,
                           v1::RevokeTokenResponse*) override {
    return As(v1::ROLE_ADMIN, core_, context, [&](const Caller& caller) {
      return core_.access.Revoke(caller.name, request->name());
    });
  }

  grpc::Status ReadAuditLog(ServerContext* context, const v1::ReadAuditLogRequest* request,
                            v1::ReadAuditLogResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto entries,
                            core_.store.Get(&Tables::LogAfter, request->after(), kEntriesInPage));
      response->mutable_entries()->Assign(entries.begin(), entries.end());
      return absl::OkStatus();
    });
  }

  grpc::Status DeleteJob(ServerContext* context, const v1::DeleteJobRequest* request,
                         v1::DeleteJobResponse*) override {
    return As(v1::ROLE_ADMIN, core_, context, [&](const Caller& caller) {
      return core_.retention.DeleteJob(caller.name, request->job());
    });
  }

  grpc::Status CollectGarbage(ServerContext* context, const v1::CollectGarbageRequest* request,
                              v1::CollectGarbageResponse* response) override {
    return As(v1::ROLE_ADMIN, core_, context, [&](const Caller& caller) {
      return Reply(core_.retention.CollectGarbage(caller.name, *request), response);
    });
  }

  grpc::Status ClearSuspect(ServerContext* context, const v1::ClearSuspectRequest* request,
                            v1::ClearSuspectResponse*) override {
    return As(v1::ROLE_ADMIN, core_, context, [&](const Caller& caller) {
      return core_.store.Write([&](Tables& tables) {
        return tables.ClearSuspect(request->device(), caller.name, core_.scheduler.options().now());
      });
    });
  }

 private:
  Core core_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(const Core& core) {
  return std::make_unique<AdminService>(core);
}

}  // namespace twinrun
