#include "server/scheduling/scheduler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "server/storage/run_files.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using testing::IsEmpty;
using testonly::Parse;

constexpr absl::Duration kLease = absl::Seconds(30);

// Remembers what it holds, as a worker does.
struct TestWorker {
  v1::PollRequest request;
  v1::Lease lease() const { return request.held().rbegin()->lease(); }
};

class SchedulerTest : public testing::Test {
 protected:
  SchedulerTest() { Restart(); }

  void Restart(const std::string& owner = "me") {
    scheduler_.reset();
    store_ = *Store::Open(home_ / "db");
    scheduler_.emplace(*store_, Scheduler::Options{owner, kLease, [this] { return now_; }});
  }

  std::string SubmitTwins(const std::string& spec = "", const std::string& second = "",
                          const std::string& who = "me") {
    std::string id = scheduler_->Submit(who, Parse<v1::JobSpec>(spec), {}, "")->id();
    JobUpdate update;
    update.start = {Parse<v1::RunPlan>("name: 'a'"), Parse<v1::RunPlan>("name: 'b' " + second)};
    update.report.set_job(id);
    CHECK_OK(scheduler_->Update(id, update));
    return id;
  }

  static TestWorker NewWorker(const std::string& host, const std::string& machine = "m") {
    return {Parse<v1::PollRequest>("slots: 2 worker: '" + host + "' machine { id: '" + machine +
                                   "' host: '" + host + "' }")};
  }

  v1::PollResponse Ask(const TestWorker& worker) {
    CHECK_OK(scheduler_->Hear(worker.request));
    return *scheduler_->Instruct(worker.request);
  }

  // The names of the runs that it is given.
  std::string Poll(TestWorker& worker) {
    std::string names;
    const v1::PollResponse response = Ask(worker);
    for (const v1::Assignment& assignment : response.assignments()) {
      *worker.request.add_held()->mutable_lease() = assignment.lease();
      names += assignment.plan().name();
    }
    return names;
  }

  absl::Status Finish(const TestWorker& worker) {
    return scheduler_->Finish(worker.lease(), Parse<v1::RunOutcome>("end: END_EXITED"));
  }

  void Pass(absl::Duration time) {
    now_ += time;
    CHECK_OK(scheduler_->ExpireLeases());
  }

  v1::Run FirstRun(const std::string& job) { return store_->Get(&Tables::Job, job)->runs(0); }

  fs::path home_ = testonly::NewFolder();
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  std::unique_ptr<Store> store_;
  std::optional<Scheduler> scheduler_;
  TestWorker one_ = NewWorker("one");
  TestWorker two_ = NewWorker("two");
};

TEST_F(SchedulerTest, TwinsOnOneHostRunOneAfterTheOther) {
  SubmitTwins();
  EXPECT_EQ(Poll(one_), "a");
  Pass(absl::Seconds(5));
  EXPECT_EQ(Poll(one_), "");
  ASSERT_TRUE(Finish(one_).ok());
  EXPECT_EQ(Poll(one_), "b");
}

TEST_F(SchedulerTest, ParallelTwinsStillStartOverASecondApart) {
  SubmitTwins("parallel: true");
  EXPECT_EQ(Poll(one_), "a");
  Pass(absl::Seconds(1));
  EXPECT_EQ(Poll(one_), "");
  Pass(absl::Seconds(1));
  EXPECT_EQ(Poll(one_), "b");
}

TEST_F(SchedulerTest, ATwinGoesOnlyToALikeMachine) {
  SubmitTwins();
  EXPECT_EQ(Poll(one_), "a");
  Pass(absl::Seconds(5));
  TestWorker unlike = NewWorker("three", "other");
  EXPECT_EQ(Poll(unlike), "");
  EXPECT_EQ(Poll(two_), "b");
}

TEST_F(SchedulerTest, AWorkerGetsNoMoreRunsThanItHasSlots) {
  for (int i = 0; i < 3; ++i) SubmitTwins();
  EXPECT_EQ(Poll(one_), "aa");
  EXPECT_EQ(Poll(one_), "");
}

TEST_F(SchedulerTest, ALostReplyIsRepeatedWithTheSameAttempt) {
  SubmitTwins();
  Ask(one_);
  EXPECT_EQ(Poll(one_), "a");
  EXPECT_EQ(one_.lease().attempt(), 1);
}

TEST_F(SchedulerTest, AQuietWorkerLosesItsRunAndIsRefusedWhenItReturns) {
  const std::string job = SubmitTwins();
  Poll(one_);
  Pass(kLease + absl::Seconds(1));
  EXPECT_EQ(Poll(two_), "a");
  EXPECT_EQ(two_.lease().attempt(), 2);
  EXPECT_TRUE(absl::IsAborted(scheduler_->Progress(one_.lease(), 9)));
  EXPECT_TRUE(absl::IsAborted(Finish(one_)));
  EXPECT_TRUE(Ask(one_).orders(0).abandon());
  EXPECT_EQ(FirstRun(job).worker(), "two");
}

TEST_F(SchedulerTest, NodesThatCallAtOnceAreAllHeardAndEachOnlyOnce) {
  constexpr int kNodes = 32;
  std::vector<TestWorker> workers;
  for (int i = 0; i < kNodes; ++i) Poll(workers.emplace_back(NewWorker("h" + std::to_string(i))));
  const std::string job = SubmitTwins("nodes: " + std::to_string(kNodes));
  for (TestWorker& worker : workers) ASSERT_EQ(Poll(worker), "a");
  const auto outcome = Parse<v1::RunOutcome>("end: END_EXITED model_calls: 1");
  std::atomic<int> taken = 0;
  const auto call = [&](const v1::Lease& lease) {
    const absl::Status status = scheduler_->Finish(lease, outcome);
    EXPECT_TRUE(status.ok() || absl::IsAborted(status)) << status;
    taken += status.ok();
  };
  {
    std::vector<std::jthread> calls;
    calls.reserve(2 * workers.size());
    for (int i = 0; i < 2 * kNodes; ++i) calls.emplace_back(call, workers[i / 2].lease());
  }
  EXPECT_EQ(taken, kNodes);
  EXPECT_EQ(FirstRun(job).outcome().model_calls(), kNodes);
  EXPECT_TRUE(absl::IsAborted(scheduler_->HeldRun(workers[0].lease()).status()));
}

TEST_F(SchedulerTest, PollingKeepsALease) {
  SubmitTwins();
  for (int i = 0; i < 10; ++i) {
    Poll(one_);
    Pass(kLease / 2);
  }
  EXPECT_TRUE(Finish(one_).ok());
}

TEST_F(SchedulerTest, ARunIsGivenUpAfterItsLastAttempt) {
  const std::string job = SubmitTwins();
  for (int attempt = 1; attempt <= kDefaultAttempts; ++attempt) {
    EXPECT_EQ(Poll(one_), "a");
    Pass(2 * kLease);
  }
  EXPECT_EQ(FirstRun(job).outcome().end(), v1::RunOutcome::END_LOST);
}

TEST_F(SchedulerTest, ARestartedSchedulerGivesWorkersAWholeLeaseToReturn) {
  SubmitTwins();
  Poll(one_);
  now_ += absl::Hours(1);
  Restart();
  Pass(kLease / 2);
  EXPECT_THAT(Ask(one_).orders(), IsEmpty());
  EXPECT_TRUE(Finish(one_).ok());
}

TEST_F(SchedulerTest, AnotherOwnersJobIsNeverHandedOut) {
  SubmitTwins();
  Restart("someone else");
  EXPECT_EQ(Poll(one_), "");
}

TEST_F(SchedulerTest, CancellingEndsQueuedRunsAndOrdersTheRestToEnd) {
  const std::string job = SubmitTwins();
  Poll(one_);
  EXPECT_EQ(scheduler_->Cancel("me", job)->runs(1).outcome().end(), v1::RunOutcome::END_CANCELLED);
  EXPECT_TRUE(Ask(one_).orders(0).cancel());
}

TEST_F(SchedulerTest, ARepeatedRequestGivesTheSameJob) {
  const std::string first = scheduler_->Submit("me", {}, {}, "request")->id();
  EXPECT_EQ(scheduler_->Submit("me", {}, {}, "request")->id(), first);
  EXPECT_NE(scheduler_->Submit("me", {}, {}, "")->id(), scheduler_->Submit("me", {}, {}, "")->id());
}

TEST_F(SchedulerTest, RunFilesTakeARepeatedPieceOnceAndRefuseAGapOrAPath) {
  const v1::Run run = FirstRun(SubmitTwins());
  const RunFiles files(home_);
  ASSERT_TRUE(files.Append(run, "stdout", 0, "abc").ok());
  ASSERT_TRUE(files.Append(run, "stdout", 1, "bcde").ok());
  EXPECT_TRUE(absl::IsDataLoss(files.Append(run, "stdout", 9, "x")));
  EXPECT_TRUE(absl::IsInvalidArgument(files.Append(run, "../x", 0, "x")));
  EXPECT_EQ(*files.Read(run, "stdout", 0, 99), "abcde");
}

TEST_F(SchedulerTest, ARunCanAskForAnotherKindOfMachine) {
  const std::string job = SubmitTwins("", "machine_id: 'other'");
  TestWorker usual = NewWorker("h1");
  TestWorker other = NewWorker("h2", "other");
  EXPECT_EQ(Poll(usual), "a");
  ASSERT_TRUE(Finish(usual).ok());
  Pass(kStartGap);
  EXPECT_EQ(Poll(usual), "");
  EXPECT_EQ(Poll(other), "b");
  EXPECT_EQ(store_->Get(&Tables::Job, job)->machine_id(), "m");
  EXPECT_EQ(scheduler_->Machines().size(), 2);
}

TEST_F(SchedulerTest, AnExclusiveRunWaitsForAnIdleWorkerAndKeepsOthersOff) {
  SubmitTwins("parallel: true", "exclusive: true");
  TestWorker worker = NewWorker("h1");
  EXPECT_EQ(Poll(worker), "a");
  SubmitTwins();
  Pass(kStartGap);
  EXPECT_EQ(Poll(worker), "");
  ASSERT_TRUE(Finish(worker).ok());
  EXPECT_EQ(Poll(worker), "b");
  EXPECT_EQ(Poll(worker), "");
  ASSERT_TRUE(Finish(worker).ok());
  EXPECT_EQ(Poll(worker), "a");
}

class GpuSchedulerTest : public SchedulerTest {
 protected:
  // Each letter is a GPU's model, and its place is its UUID.
  static TestWorker WithGpus(const std::string& host, std::string_view models) {
    TestWorker worker = NewWorker(host);
    worker.request.set_slots(8);
    for (size_t i = 0; i < models.size(); ++i) {
      v1::Gpu& gpu = *worker.request.mutable_machine()->add_gpus();
      gpu.set_name(models.substr(i, 1));
      gpu.set_uuid(std::to_string(i));
    }
    return worker;
  }

  // As "job:GPUs " for each run that it is given.
  std::string Given(TestWorker& worker) {
    std::string given;
    const v1::PollResponse response = Ask(worker);
    for (const v1::Assignment& assignment : response.assignments()) {
      *worker.request.add_held()->mutable_lease() = assignment.lease();
      given += assignment.job().id() + ":";
      for (const std::string& uuid : assignment.gpus()) given += uuid;
      given += " ";
    }
    return given;
  }
};

TEST_F(GpuSchedulerTest, NoTwoRunsShareAGpuAndAJobTooLargeHoldsNoOtherBack) {
  for (const char* spec : {"gpus: 4", "gpus: 2", "", "gpus: 1", "gpus: 0"}) SubmitTwins(spec);
  TestWorker worker = WithGpus("one", "AAA");
  EXPECT_EQ(Given(worker), "2:01 3:2 5: ");
  Restart();
  EXPECT_EQ(Given(worker), "");
}

TEST_F(GpuSchedulerTest, AJobThatWaitsForSeveralGpusIsNotOvertaken) {
  for (const char* spec : {"gpus: 1", "gpus: 2", "gpus: 1"}) SubmitTwins(spec);
  TestWorker worker = WithGpus("one", "AA");
  EXPECT_EQ(Given(worker), "1:0 ");
  ASSERT_TRUE(Finish(worker).ok());
  EXPECT_EQ(Given(worker), "2:01 ");
}

TEST_F(GpuSchedulerTest, TwinsGetGpusOfOneModel) {
  SubmitTwins("parallel: true");
  TestWorker worker = WithGpus("one", "ABA");
  EXPECT_EQ(Given(worker), "1:0 ");
  Pass(kStartGap);
  EXPECT_EQ(Given(worker), "1:2 ");
}

TEST_F(SchedulerTest, SubmittersTakeTurnsHoweverManyJobsOneHas) {
  for (const char* who : {"a", "a", "a", "a", "b", "c"}) SubmitTwins("", "", who);
  TestWorker worker = NewWorker("w");
  worker.request.set_slots(1);
  std::string order;
  for (int i = 0; i < 8; ++i) {
    const v1::Assignment assignment = Ask(worker).assignments(0);
    order += assignment.job().submitter();
    CHECK_OK(scheduler_->Finish(assignment.lease(), Parse<v1::RunOutcome>("end: END_EXITED")));
    Pass(kStartGap);
  }
  EXPECT_EQ(order, "abcabcaa");
}

TEST_F(SchedulerTest, AJobSaysWhyNoWorkerCanServeIt) {
  // As in a list of jobs, without their runs.
  v1::Job large;
  v1::Job small;
  large.set_id(SubmitTwins("gpus: 2"));
  small.set_id(SubmitTwins());
  EXPECT_THAT(scheduler_->WhyUnservable(small), testing::HasSubstr("no worker is taking runs"));
  EXPECT_EQ(Poll(one_), "a");
  EXPECT_EQ(scheduler_->WhyUnservable(small), "");
  EXPECT_THAT(scheduler_->WhyUnservable(large), testing::HasSubstr("no worker has 2 GPUs"));
  Pass(kLease * 2);
  Ask(NewWorker("three", "other"));
  EXPECT_THAT(scheduler_->WhyUnservable(small), testing::HasSubstr("a machine of the kind m"));
  EXPECT_EQ(scheduler_->Count().queue.unservable, 2);
}

TEST_F(SchedulerTest, AJobSaysWhyItWaitsBeforeTheQueueHasHeardOfItsRuns) {
  const v1::Job stored = *store_->Get(&Tables::Job, SubmitTwins());
  EXPECT_THAT(Queue(absl::ZeroDuration()).WhyUnservable(stored, {}),
              testing::HasSubstr("no worker is taking runs"));
}

TEST_F(SchedulerTest, AWorkerForOneJobTakesNoOtherAndIsDismissedIfItIsUnlike) {
  SubmitTwins();
  const std::string second = SubmitTwins();
  TestWorker unlike = NewWorker("three", "other");
  for (TestWorker* worker : {&one_, &unlike}) worker->request.set_one_run_of(second);
  EXPECT_EQ(Poll(one_), "a");
  EXPECT_EQ(FirstRun(second).worker(), "one");
  EXPECT_TRUE(Ask(unlike).dismissed());
}

TEST_F(SchedulerTest, AWaitingWorkerHasNewsOnlyOfItsOwnRunsAndOfThoseThatItCouldStart) {
  int64_t seen = 0;
  const std::string job = SubmitTwins();
  EXPECT_EQ(Poll(one_), "a");
  scheduler_->HasNews("one", seen);
  SubmitTwins("gpus: 1");
  EXPECT_FALSE(scheduler_->HasNews("one", seen));
  CHECK_OK(scheduler_->Cancel("me", job));
  EXPECT_TRUE(scheduler_->HasNews("one", seen));
  EXPECT_FALSE(scheduler_->HasNews("one", seen));
  SubmitTwins();
  EXPECT_TRUE(scheduler_->HasNews("one", seen));
}

TEST_F(SchedulerTest, AJobThatAnotherProcessHasCancelledIsNotStarted) {
  const std::string job = SubmitTwins();
  const auto other = *Store::Open(home_ / "db");
  CHECK_OK(Scheduler(*other, {"other", kLease, [this] { return now_; }}).Cancel("me", job));
  EXPECT_EQ(Poll(one_), "");
  EXPECT_EQ(scheduler_->Count().queue.runs, 0);
}

TEST_F(SchedulerTest, AReopenedJobKeepsItsRunsAndGoesToItsNewOwner) {
  const std::string job = SubmitTwins("seeds: 2");
  const auto add = [](v1::JobSpec spec) -> absl::StatusOr<v1::JobSpec> {
    spec.set_seeds(spec.seeds() + 1);
    return spec;
  };
  EXPECT_TRUE(absl::IsFailedPrecondition(scheduler_->Reopen("me", job, "", add).status()));
  ASSERT_TRUE(scheduler_->Cancel("me", job).ok());
  JobUpdate update;
  update.report = Parse<v1::Report>("final: true job: '" + job + "'");
  ASSERT_TRUE(scheduler_->Update(job, update).ok());
  Restart("another");
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(scheduler_->Reopen("me", job, "once", add)->spec().seeds(), 3);
  update.report.set_final(false);
  update.start = {Parse<v1::RunPlan>("name: 'c' alongside: true"), Parse<v1::RunPlan>("name: 'd'")};
  ASSERT_TRUE(scheduler_->Update(job, update).ok());
  TestWorker worker = NewWorker("w");
  EXPECT_EQ(Poll(worker), "c");
  Pass(kStartGap);
  EXPECT_EQ(Poll(worker), "d");
}

TEST_F(SchedulerTest, OthersLeaveARunToItsPreferredWorkerForAWhile) {
  SubmitTwins("", "preferred_worker: 'near'");
  TestWorker near = NewWorker("near");
  TestWorker far = NewWorker("far");
  EXPECT_EQ(Poll(near), "a");
  now_ += absl::Minutes(5);
  EXPECT_EQ(Poll(far), "");
  CHECK_OK(Finish(near));
  now_ += absl::Seconds(20);
  EXPECT_EQ(Poll(far), "");
  now_ += absl::Seconds(20);
  EXPECT_EQ(Poll(far), "b");
}

}  // namespace
}  // namespace twinrun
