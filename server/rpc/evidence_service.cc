#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "server/reports/notary.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "twinrun/v1/evidence_service.grpc.pb.h"

namespace twinrun {
namespace {

using grpc::ServerContext;

constexpr size_t kPiece = size_t{1} << 20;

absl::Status SendFiles(const fs::path& folder, grpc::ServerWriter<v1::ExportJobResponse>& writer) {
  std::error_code error;
  v1::ExportJobResponse piece;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    if (it->is_directory(error)) continue;
    piece.set_path(it->path().lexically_relative(folder).string());
    for (int64_t offset = 0; offset == 0 || piece.data().size() == kPiece; offset += kPiece) {
      ABSL_ASSIGN_OR_RETURN(*piece.mutable_data(), ReadFile(it->path(), offset, kPiece));
      if (!writer.Write(piece)) return absl::CancelledError("the caller has gone");
    }
  }
  return error ? absl::ErrnoToStatus(error.value(), "cannot read the export") : absl::OkStatus();
}

class EvidenceService final : public v1::EvidenceService::Service {
 public:
  explicit EvidenceService(const Core& core)
      : core_(core), notary_(core.store, core.files, core.scheduler.options().now) {}

  grpc::Status ExportJob(ServerContext* context, const v1::ExportJobRequest* request,
                         grpc::ServerWriter<v1::ExportJobResponse>* writer) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller& caller) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const v1::Job job, core_.store.Get(&Tables::Job, request->job()));
      if (request->source() && !caller.MayReadSource(job)) {
        return absl::PermissionDeniedError(
            "only a job's submitter or an admin may export its source. Drop --source.");
      }
      ABSL_ASSIGN_OR_RETURN(const TemporaryFolder bag, notary_.ExportJob(caller.name, *request));
      return SendFiles(bag.path(), *writer);
    });
  }

  grpc::Status RecordSignOff(ServerContext* context, const v1::RecordSignOffRequest* request,
                             v1::RecordSignOffResponse*) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller& caller) {
      return notary_.RecordSignOff(caller.name, request->envelope());
    });
  }

  grpc::Status ListKeys(ServerContext* context, const v1::ListKeysRequest*,
                        v1::ListKeysResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto keys, notary_.Keys());
      response->mutable_keys()->Assign(keys.begin(), keys.end());
      return absl::OkStatus();
    });
  }

  grpc::Status RotateKey(ServerContext* context, const v1::RotateKeyRequest*,
                         v1::RotateKeyResponse* response) override {
    return As(v1::ROLE_ADMIN, core_, context, [&](const Caller& caller) {
      return Reply(notary_.RotateKey(caller.name), response->mutable_key());
    });
  }

 private:
  Core core_;
  Notary notary_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeEvidenceService(const Core& core) {
  return std::make_unique<EvidenceService>(core);
}

}  // namespace twinrun
