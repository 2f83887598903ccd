#include "worker/worker.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <optional>
#include <thread>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/notification.h"
#include "platform/clock.h"
#include "platform/program.h"
#include "platform/text.h"
#include "platform/version.h"
#include "worker/execution.h"
#include "worker/machine/machine.h"
#include "worker/probe/installation.h"

namespace twinrun {
namespace {

constexpr absl::Duration kReconnectInterval = absl::Milliseconds(200);
constexpr absl::Duration kUnfitInterval = absl::Seconds(2);
// A worker for one run holds a cluster's allocation, so it waits only this long for its run.
constexpr absl::Duration kPatienceForOneRun = absl::Minutes(2);

// Sets the host to Slurm's name for it. Returns the start of the worker's id, with its Slurm job.
std::string NameOnSlurm(const Environment& environment, v1::Machine& machine) {
  const auto node = environment.find("SLURMD_NODENAME");
  const auto job = environment.find("SLURM_JOB_ID");
  if (node == environment.end() || job == environment.end()) return machine.host();
  machine.set_host(ValidUtf8(node->second));
  return absl::StrCat(machine.host(), "-slurm", ValidUtf8(job->second));
}

std::string ServerHost(const Worker::Options& options) {
  return absl::StrReplaceAll(options.server.address.host, {{"[", ""}, {"]", ""}});
}

// CUDA loads this driver through a setuid program, which a protected run cannot start.
void LoadUnifiedMemoryDriver(const v1::Machine& machine) {
  std::error_code ignored;
  if (machine.gpus().empty() || fs::exists("/dev/nvidia-uvm", ignored)) return;
  RunProgram({"nvidia-modprobe", "-u", "-c=0"}, absl::Minutes(1)).IgnoreError();
}

class PollingWorker final : public Worker {
 public:
  PollingWorker(Options options, std::unique_ptr<ServerLink> server, const fs::path& installation)
      : options_(std::move(options)),
        server_(std::move(server)),
        workplace_{
            .server = *server_,
            .machine = DescribeMachine(OwnEnvironment()),
            .installation = installation,
            .home = options_.home,
            .site = FindSite(installation / kSupervisorFile, options_.home),
            .environment = options_.is_local ? OwnEnvironment() : MinimalEnvironment(),
            .shares_gpus = options_.is_local,
            .can_be_preempted = !options_.one_run_of.empty(),
            .is_shared = !options_.is_local,
            .address = std::bind_front(FindOwnAddress, options_.address, ServerHost(options_))},
        name_(options_.one_run_of.empty() ? machine().host()
                                          : NameOnSlurm(OwnEnvironment(), workplace_.machine)),
        thread_([this] { Work(); }) {}

  ~PollingWorker() override {
    stopping_.Notify();
    server_->StopPolling();
    thread_.join();
  }

  const v1::Machine& machine() const override { return workplace_.machine; }

  void Drain() override {
    options_.log("finishing its runs, and taking no more. A second signal ends them");
    draining_ = true;
    server_->InterruptPoll();
  }

 private:
  void Work() {
    v1::PollRequest request;
    request.set_worker(name_ + server_->id_ending());
    *request.mutable_machine() = workplace_.machine;
    const int slots = options_.slots > 0 ? options_.slots : std::max(machine().gpus_size(), 1);
    request.set_slots(slots);
    request.set_twinrun(kVersion);
    request.set_one_run_of(ValidUtf8(options_.one_run_of));
    if (!request.one_run_of().empty()) request.set_slots(1);
    request.set_shares_gpus(workplace_.shares_gpus);
    request.set_hosts_all_nodes(options_.is_local);
    if (!request.one_run_of().empty())
      request.set_allocation(ValidUtf8(OwnEnvironment()["SLURM_JOB_ID"]));
    // The user's own runs see what the user sees, whatever NVML says.
    if (options_.is_local) request.mutable_machine()->clear_gpu_problem();
    if (!machine().gpu_problem().empty()) {
      options_.log(absl::StrCat(
          machine().gpu_problem(),
          machine().gpus().empty() ? " Until then, it takes only jobs with --gpus 0" : ""));
    }
    options_.log(absl::StrCat("worker ", request.worker(), " is ready for runs, with ",
                              Counted(request.slots(), "slot"), " and ",
                              Counted(machine().gpus_size(), "GPU")));
    if (workplace_.site.protection != Protection::kView) {
      options_.log(
          "this system allows runs no private view, so their writes outside the job's "
          "folder are refused");
    }
    LoadUnifiedMemoryDriver(machine());
    std::list<Execution> executions;
    bool connected = true;
    const absl::Time start = absl::Now();
    while (!stopping_.HasBeenNotified()) {
      if (request.one_run_of().empty()) request.set_slots(IsFit() ? slots : 0);
      if (draining_ || (!request.one_run_of().empty() && !executions.empty())) request.set_slots(0);
      // Removing a run waits for its cleanup, which is safe only if no other lease needs renewing.
      const bool last = request.slots() == 0 && executions.size() == 1;
      executions.remove_if([&](const Execution& execution) {
        return execution.done() || (last && execution.orders().abandon());
      });
      request.clear_held();
      for (const Execution& execution : executions) *request.add_held() = execution.orders();
      const std::vector<std::string> kept = workplace_.recent_jobs.ids();
      request.mutable_kept_jobs()->Assign(kept.begin(), kept.end());
      const absl::StatusOr<v1::PollResponse> response = server_->Poll(request);
      if (stopping_.HasBeenNotified()) return;
      if (absl::IsUnauthenticated(response.status()) ||
          absl::IsPermissionDenied(response.status())) {
        executions.clear();
        return options_.stopped(response.status());
      }
      if (draining_ && absl::IsCancelled(response.status())) continue;
      const bool has_no_run =
          executions.empty() && (!response.ok() || response->assignments().empty());
      // Only the answer to a request with no slots shows that no run is on its way.
      if (request.slots() == 0 && has_no_run) {
        if (draining_ || !request.one_run_of().empty()) return options_.stopped(absl::OkStatus());
        Pause(kUnfitInterval, stopping_);
        continue;
      }
      if (!request.one_run_of().empty() && has_no_run) {
        if (const auto end = EndWithNoRun(response, start)) return options_.stopped(*end);
      }
      if (std::exchange(connected, response.ok()) != response.ok()) {
        options_.log(connected ? "the server is back"
                               : absl::StrCat("the server cannot be reached; trying again (",
                                              response.status().message(), ")"));
      }
      if (response.ok()) {
        Obey(*response, executions);
      } else {
        Pause(kReconnectInterval, stopping_);
      }
    }
  }

  // A worker that cannot start runs takes none, or it would fail the queue before others served it.
  bool IsFit() {
    const absl::Status status = options_.is_local ? absl::OkStatus() : CheckWorkplace(workplace_);
    if (std::exchange(fit_, status.ok()) != status.ok()) {
      options_.log(fit_ ? "taking runs again"
                        : absl::StrCat("taking no runs for now: ", status.message()));
    }
    return fit_;
  }

  // For a one-run worker with no run yet, returns the status to stop with, or nothing to wait.
  std::optional<absl::Status> EndWithNoRun(const absl::StatusOr<v1::PollResponse>& response,
                                           absl::Time start) const {
    if (response.ok() && response->dismissed()) {
      options_.log(absl::StrCat("job ", options_.one_run_of, " has no run for this machine (kind ",
                                machine().id().substr(0, 6), ", GPUs: ", machine().gpus_size(),
                                ")"));
    } else if (absl::Now() - start < kPatienceForOneRun) {
      return std::nullopt;
    }
    return response.status();
  }

  void Obey(const v1::PollResponse& response, std::list<Execution>& executions) {
    for (const std::string& job : response.ended_jobs()) workplace_.recent_jobs.Forget(job);
    for (const v1::Orders& orders : response.orders()) {
      for (Execution& execution : executions) {
        const v1::Lease lease = execution.orders().lease();
        if (lease.run_id() == orders.lease().run_id() &&
            lease.attempt() == orders.lease().attempt()) {
          execution.Obey(orders);
        }
      }
    }
    for (const v1::Assignment& assignment : response.assignments()) {
      options_.log(absl::StrCat("running ", assignment.plan().name(), " of job ",
                                assignment.job().id(), ", attempt ", assignment.lease().attempt()));
      executions.emplace_back(workplace_, assignment);
    }
  }

  Options options_;
  std::unique_ptr<ServerLink> server_;
  Workplace workplace_;
  std::string name_;
  bool fit_ = true;
  std::atomic<bool> draining_ = false;
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace

absl::Status SpreadOverAllocation(const std::string& token) {
  Environment environment = OwnEnvironment();
  const std::string nodes = environment["SLURM_JOB_NUM_NODES"];
  if (nodes.empty() || nodes == "1" || !environment["SLURM_STEP_ID"].empty())
    return absl::OkStatus();
  std::vector<std::string> words = CommandLine(getpid());
  words[0] = RealPath("/proc/self/exe");
  words.insert(words.begin(),
               {"srun", "--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1", "--whole",
                "--cpu-bind=none", "--export=ALL", "--kill-on-bad-exit=0", "--wait=0"});
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  if (!token.empty()) setenv("TWINRUN_TOKEN", token.c_str(), 1);
  execvp(arguments[0], arguments.data());
  return FileError("run", "srun");
}

absl::StatusOr<std::unique_ptr<Worker>> Worker::Start(Options options) {
  ABSL_ASSIGN_OR_RETURN(const fs::path installation, FindInstallation());
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<ServerLink> server, ServerLink::To(options.server));
  return std::make_unique<PollingWorker>(std::move(options), std::move(server), installation);
}

}  // namespace twinrun
