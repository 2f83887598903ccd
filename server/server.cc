#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>

#include <optional>

#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/rpc.h"
#include "platform/sha256.h"
#include "server/auditor.h"
#include "server/job_service.h"
#include "server/ownership.h"
#include "server/ticker.h"
#include "server/worker_service.h"

namespace twinrun {
namespace {

constexpr char kSocketName[] = "twinrun.sock";

class RunningServer final : public Server {
 public:
  RunningServer(const fs::path& home, Ownership ownership, std::unique_ptr<Store> store,
                const std::string& owner, absl::Duration lease)
      : ownership_(std::move(ownership)),
        store_(std::move(store)),
        files_(home),
        scheduler_(*store_, {.owner = owner,
                             .lease = lease,
                             .now = absl::Now,
                             .changed =
                                 [this] {
                                   waiters_.Wake();
                                   audit_thread_.Wake();
                                 }}),
        auditor_(*store_, scheduler_, files_, home) {}

  ~RunningServer() override {
    waiters_.Close();
    if (server_) server_->Shutdown(absl::ToChronoTime(absl::Now() + absl::Seconds(1)));
    audit_thread_.Stop();
  }

  static absl::StatusOr<std::unique_ptr<RunningServer>> Open(const fs::path& given_home,
                                                             const std::string& owner,
                                                             absl::Duration lease) {
    if (const absl::Status made = MakeFolders(given_home); !made.ok()) {
      return absl::FailedPreconditionError(
          absl::StrCat(made.message(), ". Set TWINRUN_HOME to a folder that you can write to."));
    }
    std::error_code ignored;
    const fs::path home = fs::canonical(given_home, ignored);
    ABSL_ASSIGN_OR_RETURN(Ownership ownership, Ownership::Take(home, owner));
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Store> store, Store::Open(home / "twinrun.db"));
    return std::make_unique<RunningServer>(home, std::move(ownership), std::move(store), owner,
                                           lease);
  }

  absl::Status Listen(TemporaryFolder folder) {
    return Listen(folder_.emplace(std::move(folder)).path());
  }

  absl::Status Listen(const fs::path& folder) {
    // Before any call is answered, so that a dead command's job is never shown as running.
    ABSL_RETURN_IF_ERROR(auditor_.InterruptOrphans());
    socket_ = folder / kSocketName;
    ABSL_ASSIGN_OR_RETURN(address_, SocketAddress::Of(socket_));
    const Core core = {*store_, scheduler_, files_, waiters_};
    jobs_ = MakeJobService(core);
    workers_ = MakeWorkerService(core);

    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address_.target(), grpc::InsecureServerCredentials());
    builder.SetMaxReceiveMessageSize(kMaxMessageSize);
    builder.RegisterService(jobs_.get());
    builder.RegisterService(workers_.get());
    server_ = builder.BuildAndStart();
    if (!server_) return absl::InternalError(absl::StrCat("cannot listen on ", socket_.string()));
    audit_thread_.Start([this] { Tick(); });
    return absl::OkStatus();
  }

  const fs::path& socket() const override { return socket_; }

 private:
  // What fails here, as on a full disk, is tried again at the next tick.
  void Tick() {
    absl::Status status = scheduler_.ExpireLeases();
    status.Update(auditor_.AdvanceJobs());
    status.Update(auditor_.InterruptOrphans());
    LOG_IF_EVERY_N_SEC(ERROR, !status.ok(), 30) << status.message();
  }

  Ownership ownership_;
  std::unique_ptr<Store> store_;
  RunFiles files_;
  Waiters waiters_;
  Ticker audit_thread_;
  Scheduler scheduler_;
  Auditor auditor_;
  std::optional<TemporaryFolder> folder_;
  fs::path socket_;
  SocketAddress address_;
  std::unique_ptr<grpc::Service> jobs_;
  std::unique_ptr<grpc::Service> workers_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::StartEmbedded(const fs::path& home) {
  // Its worker lives and dies with it, so a lease would only run out across Ctrl-Z or a sleep.
  ABSL_ASSIGN_OR_RETURN(auto server,
                        RunningServer::Open(home, RandomId(), absl::InfiniteDuration()));
  ABSL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Short());
  ABSL_RETURN_IF_ERROR(server->Listen(std::move(folder)));
  return server;
}

absl::StatusOr<std::unique_ptr<Server>> Server::StartService(const fs::path& home,
                                                             absl::Duration lease) {
  auto server = RunningServer::Open(home, std::string(kServiceOwner), lease);
  if (absl::IsUnavailable(server.status())) {
    return absl::FailedPreconditionError(absl::StrCat("another `twinrun serve` is using ",
                                                      home.string(),
                                                      ". Stop it, or set another TWINRUN_HOME."));
  }
  ABSL_RETURN_IF_ERROR(server.status());
  // Whoever can reach the socket can run commands on the workers.
  const fs::path folder = home / "service";
  ABSL_RETURN_IF_ERROR(MakeFolders(folder));
  if (chmod(folder.c_str(), 0700) != 0) return FileError("restrict", folder);
  ABSL_RETURN_IF_ERROR((*server)->Listen(folder));
  return *std::move(server);
}

}  // namespace twinrun
