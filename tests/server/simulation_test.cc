// Runs the real scheduler and store in seeded worlds whose messages are lost, late or repeated,
// whose workers die or stall, and whose server restarts. SIMULATIONS sets how many worlds.
//
// With PLANTED_BUG it is linked to a scheduler that has a fault, which some world must show.

#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/scheduling/scheduler.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Run;
using v1::RunOutcome;

constexpr absl::Duration kLease = absl::Seconds(30);
constexpr int kEvents = 150;
constexpr int kJobs = 4;
// The first two are alike.
constexpr std::array kMachines = {"usual", "usual", "other"};

std::string Name(const v1::Lease& lease) { return StrCat(lease.run_id(), ".", lease.attempt()); }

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
    for (int round = 0; round < 100 && broken_.empty() && !Settle(); ++round) Check();
    Check();
    const auto log = *store_->Get(&Tables::LogAfter, 0, 1000);
    for (const v1::Job& job : Jobs()) {
      Require(!IsOpen(job), "every job ends");
      for (const char* action : {"submit", "verdict"}) {
        const auto is_it = [&](auto& e) {
          return e.action() == action && e.subject() == "job " + job.id();
        };
        Require(std::ranges::count_if(log, is_it) == 1, "the log has each job's deeds once");
      }
    }
    Require(std::ssize(Jobs()) == kJobs, "each request makes one job");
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
      const v1::Job job = *scheduler_->Submit(StrCat("user", number % 2), {}, {}, StrCat(number));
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
        Require(holders_.emplace(Name(given.lease()), request.worker()).first->second ==
                    request.worker(),
                "an attempt goes to one worker");
        Require(given.job().machine_id() == kMachines[host], "a job stays on one kind of machine");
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
    outcome.set_stderr_tail(Name(lease));
    Send([=, this, &held](bool heard) {
      const absl::Status status = scheduler_->Finish(lease, outcome);
      Require(status.ok() || absl::IsAborted(status), "a result is taken or refused");
      if (status.ok() && outcome.end() == RunOutcome::END_EXITED)
        Require(results_.emplace(lease.run_id(), Name(lease)).second, "a run has one result");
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

  void Check() {
    std::set<std::string> ids;
    std::map<std::string, int> busy;
    for (const v1::Job& job : Jobs()) {
      ids.insert(job.id());
      std::set<std::string> hosts;
      for (const Run& run : job.runs()) {
        Require(run.attempt() <= kDefaultAttempts, "attempts are bounded");
        if (run.state() == Run::STATE_RUNNING) {
          Require(hosts.insert(run.host()).second, "twins do not share a host");
          Require(++busy[run.worker()] <= (run.host() == "h1" ? 2 : 1), "slots are kept to");
        }
        const std::string& result = run.outcome().stderr_tail();
        if (results_.contains(run.id())) {
          Require(result == results_[run.id()], "a result that was taken stays");
          Require(result == StrCat(run.id(), ".", run.attempt()),
                  "a result is of the last attempt");
        }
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
  std::vector<std::function<void(bool)>> late_;

  // What the server has said, to hold it to.
  std::map<int, std::string> acknowledged_;
  std::map<std::string, std::string> holders_;
  std::map<std::string, std::string> results_;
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
