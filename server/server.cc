#include "server/server.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <functional>
#include <limits>
#include <string>
#include <utility>

#include "absl/log/log.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/clock.h"
#include "platform/net/rpc.h"
#include "server/core/core.h"
#include "server/core/ticker.h"
#include "server/rpc/grpc_server.h"
#include "server/scheduling/auditor.h"
#include "server/scheduling/ownership.h"
#include "server/slurm/supply.h"
#include "server/web/http_server.h"
#include "server/web/monitoring.h"
#include "server/web/site.h"

namespace twinrun {

namespace {

// This much is kept free, so that the database still has room to cancel and delete jobs.
constexpr int64_t kDiskReserve = int64_t{64} << 20;
constexpr absl::Duration kCollectionInterval = absl::Hours(1);
constexpr absl::Duration kQuietTime = absl::Seconds(30);

std::string UserName() {
  const passwd* user = getpwuid(geteuid());
  return user != nullptr ? user->pw_name : absl::StrCat(geteuid());
}

absl::Status SettleTls(const Server::Options& options, Address& address) {
  const bool has_tls = !options.tls_certificate.empty() || !options.tls_key.empty();
  if (!has_tls && address.tls) {
    return absl::InvalidArgumentError(absl::StrCat(
        address.HostAndPort(),
        " needs TLS, or tokens would travel in clear. Pass --tls-cert and --tls-key, or listen on ",
        kDefaultAddress, "."));
  }
  if (has_tls &&
      (options.tls_certificate.empty() || options.tls_key.empty() || !address.socket.empty())) {
    return absl::InvalidArgumentError(
        "TLS takes both --tls-cert and --tls-key, and a TCP address.");
  }
  address.tls = has_tls;
  return absl::OkStatus();
}

// Returns the address as another machine would write it, with the host's name for a wildcard.
std::string Outward(Address address) {
  std::array<char, 256> name = {};
  if ((address.host == "0.0.0.0" || address.host == "[::]") &&
      gethostname(name.data(), name.size() - 1) == 0) {
    address.host = name.data();
  }
  return address.Text();
}

class RunningServer final : public Server {
 public:
  RunningServer(const fs::path& home, Ownership ownership, std::unique_ptr<Metrics> metrics,
                std::unique_ptr<Store> store, const std::string& owner, const Options& options)
      : home_(home),
        ownership_(std::move(ownership)),
        metrics_(std::move(metrics)),
        log_(options.log),
        store_(std::move(store)),
        files_(home, {options.trace_limit, owner == kServiceOwner ? kDiskReserve : 0}),
        scheduler_(*store_, {.owner = owner,
                             .lease = options.lease,
                             .now = Now,
                             .changed = [this](const JobChange& change) { Announce(change); },
                             .attempts = options.attempts,
                             .queue_limit = options.queue_limit,
                             .start_gap = HasTestClock() ? absl::ZeroDuration() : kStartGap,
                             .secrets_folder =
                                 owner == kServiceOwner ? home / kServiceFolder / "secrets" : ""}),
        auditor_(*store_, scheduler_, files_, home),
        access_(*store_, Now, owner == kServiceOwner ? std::nullopt : std::optional(UserName())),
        retention_(*store_, home, Now, options.keep) {}

  ~RunningServer() override {
    http_.reset();
    waiters_.Close();
    grpc_.reset();
    for (Ticker* ticker : {&slurm_thread_, &upkeep_thread_, &lease_thread_, &audit_thread_})
      ticker->Stop();
  }

  static absl::StatusOr<std::unique_ptr<RunningServer>> Open(const fs::path& given_home,
                                                             const std::string& owner,
                                                             const Options& options) {
    if (const absl::Status made = MakeFolders(given_home); !made.ok()) {
      return absl::FailedPreconditionError(
          absl::StrCat(made.message(), ". Set TWINRUN_HOME to a folder that you can write to."));
    }
    std::error_code ignored;
    const fs::path home = fs::canonical(given_home, ignored);
    ABSL_ASSIGN_OR_RETURN(Ownership ownership, Ownership::Take(home, owner));
    auto metrics = std::make_unique<Metrics>();
    ABSL_ASSIGN_OR_RETURN(
        std::unique_ptr<Store> store,
        Store::Open(home / kStoreFile, std::bind_front(&Metrics::NoteTransaction, metrics.get())));
    return std::make_unique<RunningServer>(home, std::move(ownership), std::move(metrics),
                                           std::move(store), owner, options);
  }

  absl::Status ListenPrivately() {
    ABSL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Short());
    Every(upkeep_thread_, [this] {
      ownership_.ShowLife(Now());
      return absl::OkStatus();
    });
    return Listen({{.socket = folder_.emplace(std::move(folder)).path() / "twinrun.sock"}});
  }

  absl::Status Serve(const Options& options) {
    const fs::path folder = home_ / kServiceFolder;
    ABSL_RETURN_IF_ERROR(MakeFolders(folder));
    if (chmod(folder.c_str(), 0700) != 0) return FileError("restrict", folder);
    ABSL_RETURN_IF_ERROR(access_.ProvideToken(folder / kOwnersTokenFile, "owner", v1::ROLE_ADMIN));
    ABSL_RETURN_IF_ERROR(Listen(
        {options.address, options.tls_certificate, options.tls_key, folder / kOwnersSocket}));
    if (!options.slurm_script.empty()) ABSL_RETURN_IF_ERROR(UseSlurm(options, folder / "slurm"));
    if (options.http) {
      site_.emplace(core_, Site::Entry::kByToken);
      ABSL_ASSIGN_OR_RETURN(
          http_, HttpServer::Start(*options.http, options.tls_certificate, options.tls_key,
                                   [this](const HttpRequest& request) {
                                     std::optional<HttpResponse> answer =
                                         AnswerMonitor(core_, request);
                                     return answer ? *std::move(answer) : site_->Answer(request);
                                   }));
    }
    Every(lease_thread_, [this] { return ExpireLeases(); });
    if (options.keep) Every(upkeep_thread_, [this] { return CollectIfDue(); });
    const std::string http = http_ ? http_->address().Text() : "";
    log_.Info("serving", {{"address", address().Text()}, {"http_address", http}});
    ABSL_RETURN_IF_ERROR(WriteFile(folder / kHttpAddressFile, http + "\n"));
    return WriteFile(folder / kAddressFile, address().Text() + "\n");
  }

  const Address& address() const override { return grpc_->address(); }
  const Address* http_address() const override { return http_ ? &http_->address() : nullptr; }

  absl::StatusOr<std::string> ServePages(const std::string& path) override {
    site_.emplace(core_, Site::Entry::kByLink);
    ABSL_ASSIGN_OR_RETURN(http_, HttpServer::Start({.host = "127.0.0.1"}, {}, {},
                                                   std::bind_front(&Site::Answer, &*site_)));
    return absl::StrCat("http://", http_->address().HostAndPort(), site_->LinkTo(path));
  }

 private:
  absl::Status Listen(const GrpcServer::Options& options) {
    // This comes before any call is answered, so that a dead command's job never shows as running.
    ABSL_RETURN_IF_ERROR(auditor_.InterruptOrphans());
    ABSL_RETURN_IF_ERROR(scheduler_.Refresh());
    ABSL_ASSIGN_OR_RETURN(grpc_, GrpcServer::Start(core_, options));
    Every(audit_thread_, [this] {
      absl::Status status = auditor_.AdvanceJobs();
      status.Update(auditor_.InterruptOrphans());
      return status;
    });
    return absl::OkStatus();
  }

  absl::Status UseSlurm(const Options& options, const fs::path& folder) {
    ABSL_RETURN_IF_ERROR(MakeFolders(folder));
    ABSL_RETURN_IF_ERROR(access_.ProvideToken(folder / "token", "slurm", v1::ROLE_WORKER));
    ABSL_ASSIGN_OR_RETURN(const std::string token, ReadFile(folder / "token"));
    std::error_code ignored;
    SlurmCommands commands(fs::absolute(options.slurm_script, ignored), folder,
                           {"TWINRUN_SERVER=" + Outward(address()), "TWINRUN_TOKEN_FILE=",
                            absl::StrCat("TWINRUN_TOKEN=", absl::StripAsciiWhitespace(token))});
    if (const absl::Status checked = commands.Check(); !checked.ok()) {
      return absl::FailedPreconditionError(absl::StrCat(
          checked.message(), ". Check ", options.slurm_script.string(), ", or drop --slurm."));
    }
    slurm_ =
        &slurm_supply_.emplace(std::move(commands), options.slurm_limit, *store_, scheduler_, log_);
    Every(slurm_thread_, [this] { return slurm_supply_->Tick(); });
    return absl::OkStatus();
  }

  // Calls `work` at each tick. A failure, as on a full disk, is logged at most once in kQuietTime.
  void Every(Ticker& ticker, std::function<absl::Status()> work) {
    ticker.Start([this, work = std::move(work), told = absl::InfinitePast()]() mutable {
      const absl::Status status = work();
      if (status.ok() || absl::Now() - told < kQuietTime) return;
      told = absl::Now();
      log_.Warning("failure", {{"error", status.message()}});
      LOG(ERROR) << status.message();
    });
  }

  absl::Status ExpireLeases() {
    // A long gap since the last check means that the server was paused or its clock jumped, which
    // is not the workers' fault.
    const absl::Time now = Now();
    if (now - std::exchange(leases_checked_, now) > scheduler_.options().lease / 3)
      scheduler_.RestartLeases();
    return scheduler_.ExpireLeases();
  }

  absl::Status CollectIfDue() {
    if (absl::Now() - collected_ < kCollectionInterval) return absl::OkStatus();
    collected_ = absl::Now();
    return retention_.CollectGarbage(std::string(kServiceItself), {}).status();
  }

  void Announce(const JobChange& change) {
    for (int i = 0; i < change.before.runs_size(); ++i) {
      const bool has_stopped = change.before.runs(i).state() == v1::Run::STATE_RUNNING &&
                               change.after.runs(i).state() != v1::Run::STATE_RUNNING;
      if (has_stopped) files_.RemoveSharedFiles(change.before.runs(i));
    }
    metrics_->Note(change);
    log_.Note(change);
    waiters_.Wake();
    audit_thread_.Wake();
  }

  std::string WaitReason(const v1::Job& job) {
    if (!scheduler_.Revision(job.id())) return "";
    if (const absl::Status room = files_.CheckRoom(kBatchSize); !room.ok())
      return std::string(room.message());
    const std::string unservable = scheduler_.WhyUnservable(job);
    const SlurmSupply* slurm = slurm_;
    return slurm == nullptr || unservable.empty() ? unservable : slurm->WaitReason(job);
  }

  fs::path home_;
  Ownership ownership_;
  std::unique_ptr<Metrics> metrics_;
  EventLog log_;
  std::unique_ptr<Store> store_;
  RunFiles files_;
  Waiters waiters_;
  Scheduler scheduler_;
  Auditor auditor_;
  Access access_;
  Retention retention_;
  const Core core_ = {*store_,   scheduler_, files_,
                      waiters_,  access_,    retention_,
                      *metrics_, log_,       std::bind_front(&RunningServer::WaitReason, this)};
  absl::Time collected_ = absl::InfinitePast();
  std::optional<SlurmSupply> slurm_supply_;
  // Points to `slurm_supply_` once that exists. It is atomic because the supply needs the server's
  // port, and so is made when calls are already being answered.
  std::atomic<const SlurmSupply*> slurm_ = nullptr;
  absl::Time leases_checked_ = Now();
  // Each task has its own thread, so that a long comparison or a slow Slurm holds up nothing else.
  Ticker audit_thread_;
  Ticker lease_thread_;
  Ticker upkeep_thread_;
  Ticker slurm_thread_;
  std::optional<TemporaryFolder> folder_;
  std::unique_ptr<GrpcServer> grpc_;
  std::optional<Site> site_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::StartEmbedded(const fs::path& home) {
  // Leases never expire. The worker is in the same process, so one could run out only while both
  // are suspended.
  const Options options = {.address = {}, .trace_limit = std::numeric_limits<int64_t>::max()};
  ABSL_ASSIGN_OR_RETURN(auto server, RunningServer::Open(home, NewOwner(), options));
  ABSL_RETURN_IF_ERROR(server->ListenPrivately());
  return server;
}

absl::StatusOr<std::unique_ptr<Server>> Server::StartService(const fs::path& home,
                                                             Options options) {
  ABSL_RETURN_IF_ERROR(SettleTls(options, options.address));
  if (options.http) ABSL_RETURN_IF_ERROR(SettleTls(options, *options.http));
  auto server = RunningServer::Open(home, std::string(kServiceOwner), options);
  if (absl::IsUnavailable(server.status())) {
    return absl::FailedPreconditionError(absl::StrCat("another `twinrun serve` is using ",
                                                      home.string(),
                                                      ". Stop it, or set another TWINRUN_HOME."));
  }
  ABSL_RETURN_IF_ERROR(server.status());
  std::error_code ignored;
  fs::path& socket = options.address.socket;
  if (!socket.empty()) socket = fs::absolute(socket, ignored);
  ABSL_RETURN_IF_ERROR((*server)->Serve(options));
  return *std::move(server);
}

}  // namespace twinrun
