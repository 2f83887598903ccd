// Runs the real scheduler and store in seeded worlds whose messages are lost, late or repeated,
// whose workers die or stall, and whose server restarts. Some of their runs span workers.
// SIMULATIONS sets how many worlds.
//
// With PLANTED_BUG it is linked to a scheduler that has a fault, which some world must show.

#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "audit/job/nodes.h"
#include "platform/node_files.h"
#include "server/scheduling/scheduler.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Run;
using v1::RunOutcome;

constexpr absl::Duration kLease = absl::Seconds(30);
constexpr int kEvents = 200;
// How many nodes each job asks for.
constexpr std::array kNodes = {0, 2, 0, 3, 2};
constexpr int kJobs = kNodes.size();
constexpr std::array kMachines = {"usual", "usual", "other", "usual"};

std::string Name(const v1::Lease& lease) { return StrCat(lease.run_id(), ".", lease.attempt()); }
std::string NodeName(const v1::Lease& lease) { return StrCat(Name(lease), " on ", lease.node()); }

class World {
 public:
  World(int seed, fs::path path) : random_(seed), path_(std::move(path)) {
    Restart();
    for (size_t host = 0; host < kMachines.size(); ++host) Replace(host);
  }

  // The first rule that was broken, or nothing.
  std::string Live() {
    for (int event = 0; event < kEvents && broken_.empty(); ++event) {
      Happen();
      Check();
    }
    // Once the faults stop, all work must end.
    faults_ = false;
    if (OneIn(4)) Crowd();
    for (int round = 0; round < 100 && broken_.empty() && !Settle(); ++round) Check();
    Check();
    const auto log = *store_->Get(&Tables::LogAfter, 0, 1000);
    for (const v1::Job& job : Jobs()) {
      Require(!IsOpen(job), "every job ends, but " + scheduler_->WhyUnservable(job));
      for (const char* action : {"submit", "verdict"}) {
        const auto is_it = [&](auto& e) {
          return e.action() == action && e.subject() == "job " + job.id();
        };
        Require(std::ranges::count_if(log, is_it) == 1, "the log has each job's deeds once");
      }
    }
    Require(std::ssize(Jobs()) == kJobs + small_jobs_, "each request makes one job");
    return broken_;
  }

 private:
  struct Worker {
    v1::PollRequest request;
    int stalled_for = 0;
  };

  bool OneIn(int n) { return random_() % n == 0; }
  bool Fault(int n) { return faults_ && OneIn(n); }

  void Require(bool holds, const std::string& rule) {
    if (!holds && broken_.empty()) broken_ = rule;
  }

  void Restart() {
    scheduler_.reset();
    store_ = *Store::Open(path_);
    scheduler_.emplace(*store_, Scheduler::Options{"me", kLease, [this] { return now_; }});
  }

  void Replace(size_t host) {
    workers_[host] = {testonly::Parse<v1::PollRequest>(
        StrCat("worker: 'w", ++started_, "' slots: ", 1 + host % 2, " machine { id: '",
               kMachines[host], "' host: 'h", host, "' }"))};
  }

  std::vector<v1::Job> Jobs() {
    std::vector<v1::Job> jobs = *store_->Get(&Tables::JobsBefore, 1000, 1000);
    for (v1::Job& job : jobs) job = *store_->Get(&Tables::Job, job.id());
    return jobs;
  }

  // The call is told whether its caller hears the answer.
  void Send(const std::function<void(bool heard)>& call) {
    if (Fault(5)) late_.push_back(call);
    if (!Fault(8)) call(!Fault(5));
  }

  void Submit(int number) {
    Send([=, this](bool heard) {
      v1::JobSpec spec;
      spec.set_nodes(number < kJobs ? kNodes[number] : 0);
      const v1::Job job = *scheduler_->Submit(StrCat("user", number % 2), spec, {}, StrCat(number));
      if (heard)
        Require(acknowledged_.emplace(number, job.id()).first->second == job.id(),
                "a request keeps its job");
    });
  }

  void Plan() {
    for (const v1::Job& job : Jobs()) {
      JobUpdate update;
      for (const char* name : {"a", "b"}) update.start.emplace_back().set_name(name);
      update.report.set_job(job.id());
      update.report.set_final(std::ranges::count(job.runs(), Run::STATE_ENDED, &Run::state) == 2);
      CHECK_OK(scheduler_->Update(job.id(), update));
    }
  }

  void Poll(size_t host) {
    Send([=, this, request = workers_[host].request](bool heard) {
      CHECK_OK(scheduler_->Hear(request));
      const v1::PollResponse response = *scheduler_->Instruct(request);
      auto& held = *workers_[host].request.mutable_held();
      for (const v1::Assignment& given : response.assignments()) {
        Require(holders_.emplace(NodeName(given.lease()), request.worker()).first->second ==
                    request.worker(),
                "a node of an attempt goes to one worker");
        kinds_[NodeName(given.lease())] = kMachines[host];
        if (heard) *held.Add()->mutable_lease() = given.lease();
      }
      for (const v1::Orders& orders : response.orders()) {
        if (!heard || !orders.abandon()) continue;
        google::protobuf::erase_if(
            held, [&](auto& own) { return Name(own.lease()) == Name(orders.lease()); });
      }
    });
  }

  void Finish(size_t host) {
    auto& held = *workers_[host].request.mutable_held();
    if (held.empty()) return;
    const v1::Lease lease = held[0].lease();
    RunOutcome outcome;
    outcome.set_end(Fault(8) ? RunOutcome::END_LOST : RunOutcome::END_EXITED);
    outcome.add_traces(NodeName(lease));
    Send([=, this, &held](bool heard) {
      const absl::Status status = scheduler_->Finish(lease, outcome);
      Require(status.ok() || absl::IsAborted(status), "a result is taken or refused");
      if (status.ok() && outcome.end() == RunOutcome::END_EXITED)
        Require(results_[Name(lease)].insert(NodeName(lease)).second, "a node has one result");
      if (heard) held.erase(held.begin());
    });
  }

  void Pass(absl::Duration time) {
    now_ += time;
    CHECK_OK(scheduler_->ExpireLeases());
  }

  void DeliverLate() {
    if (late_.empty()) return;
    const auto one = late_.begin() + random_() % late_.size();
    (*one)(false);
    late_.erase(one);
  }

  void Happen() {
    const size_t host = random_() % kMachines.size();
    const bool awake = --workers_[host].stalled_for < 0;
    const uint64_t kind = random_() % 100;
    if (kind < 8) {
      Submit(static_cast<int>(random_() % kJobs));
    } else if (kind < 18) {
      Plan();
    } else if (kind < 55) {
      if (awake) Poll(host);
    } else if (kind < 67) {
      if (awake) Finish(host);
    } else if (kind < 77) {
      DeliverLate();
    } else if (kind < 93) {
      Pass(OneIn(3) ? kLease * 0.7 : kStartGap);
    } else if (kind < 96) {
      workers_[host].stalled_for = 12;
    } else if (kind < 98) {
      Replace(host);
    } else if (kind < 99) {
      Restart();
    } else {
      scheduler_->Cancel("admin", StrCat(1 + random_() % kJobs)).IgnoreError();
    }
  }

  // Runs of one node keep coming, and workers finish theirs in turn, so no two are ever free at
  // once unless the scheduler keeps them so.
  void Crowd() {
    for (int number = 0; number < kJobs; ++number) Submit(number);
    const auto is_wide = [](const v1::Job& job) { return IsOpen(job) && job.spec().nodes() > 0; };
    for (int round = 0; std::ranges::any_of(Jobs(), is_wide); ++round) {
      if (round == 150) return Require(false, "a run of several nodes is not starved");
      if (std::ranges::count_if(Jobs(), IsOpen) < 12) Submit(kJobs + small_jobs_++);
      DeliverLate();
      Plan();
      Finish(round % kMachines.size());
      for (size_t host = 0; host < kMachines.size(); ++host) Poll(host);
      Pass(kLease / 6);
    }
  }

  // One round with no faults. Returns whether all is done.
  bool Settle() {
    for (int number = 0; number < kJobs; ++number) Submit(number);
    DeliverLate();
    for (size_t host = 0; host < kMachines.size(); ++host) {
      Poll(host);
      Finish(host);
    }
    Pass(kLease / 3);
    Plan();
    return std::ranges::none_of(Jobs(), IsOpen);
  }

  void CheckResult(const Run& run, int nodes) {
    std::set<std::string> stored;
    for (const std::string& name : run.outcome().traces()) stored.emplace(WithoutNodePrefix(name));
    for (int attempt = 1; attempt <= run.attempt(); ++attempt) {
      const std::set<std::string>& taken = results_[StrCat(run.id(), ".", attempt)];
      if (std::ssize(taken) < nodes) continue;
      Require(stored == taken, "a result that was taken stays");
      Require(attempt == run.attempt(), "a result is of the last attempt");
    }
    for (const std::string& node : stored) {
      const std::string place = StrCat("job ", run.job(), node.substr(node.find(' ')));
      Require(kinds_.emplace(place, kinds_[node]).first->second == kinds_[node],
              "twins have like machines in like order");
    }
    Require(stored.empty() || std::ssize(stored) == nodes, "a result has all nodes of one attempt");
  }

  void Check() {
    std::set<std::string> ids;
    std::map<std::string, int> busy;
    for (const v1::Job& job : Jobs()) {
      ids.insert(job.id());
      std::map<std::string, std::string> hosts;
      const int nodes = std::max(job.spec().nodes(), 1);
      for (const Run& run : job.runs()) {
        Require(run.attempt() <= kDefaultAttempts, "attempts are bounded");
        if (run.state() == Run::STATE_RUNNING) {
          Require(std::ssize(WorkersOf(run)) == nodes, "a run has all of its nodes or none");
          for (int node = 0; const std::string& worker : WorkersOf(run)) {
            const std::string& host = HostOf(run, node++);
            Require(hosts.emplace(host, run.id()).first->second == run.id(),
                    "twins do not share a host");
            Require(++busy[worker] <= (host == "h1" || host == "h3" ? 2 : 1), "slots are kept to");
          }
        }
        CheckResult(run, nodes);
        if (run.state() == Run::STATE_ENDED) ended_.emplace(run.id(), run.SerializeAsString());
        Require(!ended_.contains(run.id()) || ended_[run.id()] == run.SerializeAsString(),
                "a run that has ended never changes");
      }
    }
    for (const auto& [number, id] : acknowledged_) Require(ids.contains(id), "no job is lost");
  }

  std::mt19937_64 random_;
  fs::path path_;
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  bool faults_ = true;
  std::unique_ptr<Store> store_;
  std::optional<Scheduler> scheduler_;
  std::array<Worker, kMachines.size()> workers_;
  int started_ = 0;
  int small_jobs_ = 0;
  std::vector<std::function<void(bool)>> late_;

  // What the server has said, to hold it to.
  std::map<int, std::string> acknowledged_;
  std::map<std::string, std::string> holders_;
  std::map<std::string, std::string> kinds_;
  std::map<std::string, std::set<std::string>> results_;
  std::map<std::string, std::string> ended_;
  std::string broken_;
};

// The first world that breaks a rule, and the rule, or nothing.
std::string FirstFailure() {
  int worlds = 300;
  if (const char* given = std::getenv("SIMULATIONS")) CHECK(absl::SimpleAtoi(given, &worlds));
  for (int seed = 0; seed < worlds; ++seed) {
    // In memory, where a sync costs nothing.
    const absl::StatusOr<TemporaryFolder> folder = TemporaryFolder::In("/dev/shm", "twinrun-");
    const std::string rule =
        World(seed, (folder.ok() ? folder->path() : testonly::NewFolder()) / kStoreFile).Live();
    if (!rule.empty()) return StrCat("world ", seed, " breaks: ", rule);
  }
  return "";
}

#ifdef PLANTED_BUG
TEST(Simulation, FindsAPlantedBug) { EXPECT_NE(FirstFailure(), ""); }
#else
TEST(Simulation, NoWorldBreaksARule) { EXPECT_EQ(FirstFailure(), ""); }
#endif

}  // namespace
}  // namespace twinrun
