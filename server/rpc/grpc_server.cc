#include "server/rpc/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/server_interceptor.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/net/rpc.h"
#include "platform/text.h"
#include "server/rpc/services.h"

namespace twinrun {

namespace {

using grpc::experimental::InterceptionHookPoints;
using grpc::experimental::ServerRpcInfo;

constexpr size_t kMemoryForCalls = size_t{1} << 30;
constexpr int kMostThreads = 512;

class CallTimer final : public grpc::experimental::Interceptor {
 public:
  CallTimer(Metrics& metrics, const char* method)
      : metrics_(metrics), method_(method == nullptr ? "" : method) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(InterceptionHookPoints::PRE_SEND_STATUS))
      metrics_.NoteCall(method_, FromGrpc(batch->GetSendStatus()).code(), absl::Now() - start_);
    batch->Proceed();
  }

 private:
  Metrics& metrics_;
  const std::string method_;
  const absl::Time start_ = absl::Now();
};

class CallTimers final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit CallTimers(Metrics& metrics) : metrics_(metrics) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(ServerRpcInfo* call) override {
    return new CallTimer(metrics_, call->method());
  }

 private:
  Metrics& metrics_;
};

// Rejects a call with no valid token before its message is parsed, since parsing can take 50 times
// the message's size in memory. gRPC offers this hook only with TLS, which every address but a
// local one has. The handlers check the role.
class EarlyTokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit EarlyTokenCheck(const Access& access) : access_(access) {}

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext*, OutputMetadata*,
                       OutputMetadata*) override {
    const auto header = [&](const char* name) {
      const auto found = headers.find(name);
      return found == headers.end() ? ""
                                    : std::string_view(found->second.data(), found->second.size());
    };
    if (header(":path").starts_with("/grpc.")) return grpc::Status::OK;
    const absl::Status status =
        access_.Admit(BearerToken(header("authorization")), v1::ROLE_VIEWER).status();
    return absl::IsPermissionDenied(status) ? grpc::Status::OK : ToGrpc(status);
  }

 private:
  const Access& access_;
};

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(
    const GrpcServer::Options& options, const Access& access) {
  if (!options.address.tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls;
  auto& pair = tls.pem_key_cert_pairs.emplace_back();
  ABSL_ASSIGN_OR_RETURN(pair.cert_chain, ReadFile(options.certificate));
  ABSL_ASSIGN_OR_RETURN(pair.private_key, ReadFile(options.key));
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(tls);
  if (credentials) credentials->SetAuthMetadataProcessor(std::make_shared<EarlyTokenCheck>(access));
  return credentials;
}

class RunningGrpcServer final : public GrpcServer {
 public:
  explicit RunningGrpcServer(const Core& core)
      : services_{MakeJobService(core), MakeWorkerService(core), MakeAdminService(core),
                  MakeEvidenceService(core)} {}

  ~RunningGrpcServer() override {
    if (server_) server_->Shutdown(absl::ToChronoTime(absl::Now() + absl::Seconds(1)));
  }

  absl::Status Listen(const Options& options, const Core& core) {
    address_ = options.address;
    ABSL_ASSIGN_OR_RETURN(const auto credentials, CredentialsFor(options, core.access));
    if (!address_.socket.empty()) {
      ABSL_ASSIGN_OR_RETURN(socket_, SocketAddress::Of(address_.socket));
    }
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address_.socket.empty() ? address_.HostAndPort() : socket_.target(),
                             credentials, &address_.port);
    if (!options.second_socket.empty()) {
      ABSL_ASSIGN_OR_RETURN(second_socket_, SocketAddress::Of(options.second_socket));
      builder.AddListeningPort(second_socket_.target(), grpc::InsecureServerCredentials());
    }
    // Otherwise a second server could bind the same port with no error.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               kKeepaliveMs / 3);
    builder.SetMaxReceiveMessageSize(kMaxMessageSize);
    builder.SetResourceQuota(
        grpc::ResourceQuota().Resize(kMemoryForCalls).SetMaxThreads(kMostThreads));
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> timers;
    timers.push_back(std::make_unique<CallTimers>(core.metrics));
    builder.experimental().SetInterceptorCreators(std::move(timers));
    for (const auto& service : services_) builder.RegisterService(service.get());
    server_ = builder.BuildAndStart();
    if (server_) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "cannot listen on ", options.address.Text(),
        ". If it is in use, pick another with --listen.",
        address_.tls ? " Check too that the certificate and its key are PEM, and a pair." : ""));
  }

  const Address& address() const override { return address_; }

 private:
  Address address_;
  SocketAddress socket_;
  SocketAddress second_socket_;
  std::array<std::unique_ptr<grpc::Service>, 4> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Core& core,
                                                              const Options& options) {
  auto server = std::make_unique<RunningGrpcServer>(core);
  ABSL_RETURN_IF_ERROR(server->Listen(options, core));
  return server;
}

}  // namespace twinrun
