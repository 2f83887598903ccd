#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <deque>
#include <functional>

#include "absl/strings/str_cat.h"
#include "audit/kinds/check/check_audit.h"
#include "audit/kinds/spec.h"
#include "audit/report/formats/text.h"
#include "audit/verdict/obstacle.h"
#include "platform/version.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using enum trace::Component;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;
using testonly::Parse;
using testonly::TestTrace;
using testonly::Value;
using trace::kSlotCarried;
using trace::kSlotOptional;
using Values = std::vector<Value>;
using Edit = std::function<void(int step, Values& values)>;

Values StepValues(int step) {
  const double n = step;
  return {{kLearningRate, "lr", 1, kSlotCarried},
          {kInput, "x", n},
          {kLoss, "loss", n},
          {kRng, "torch", n},
          {kGradient, "a", n},
          {kGradient, "b", n},
          {kParameter, "a", n},
          {kOptimizer, "a.m", n}};
}

// From the step on, changes each value with one of the names.
Edit From(int first, const std::vector<std::string>& names) {
  return [=](int step, Values& values) {
    for (Value& value : values)
      value.number += step >= first && std::ranges::count(names, value.name) > 0 ? 0.5 : 0;
  };
}

class RepeatAuditTest : public testing::Test {
 protected:
  RepeatAuditTest() { Submit(""); }

  void Submit(const std::string& spec) {
    job_.Clear();
    traces_.clear();
    *job_.mutable_spec() =
        *CompleteSpec(Parse<v1::JobSpec>("command: 'python' no_explain: true " + spec));
    for (const v1::RunPlan& plan : Advance().start) {
      v1::Run& run = *job_.add_runs();
      run.set_id(absl::StrCat(job_.runs_size() - 1));
      run.set_state(v1::Run::STATE_QUEUED);
      *run.mutable_plan() = plan;
    }
  }

  TestTrace& Train(int twin, int steps, const Edit& edit = nullptr,
                   const trace::StreamInfo& stream = {.key = "train.py"}) {
    job_.mutable_runs(twin)->set_state(v1::Run::STATE_RUNNING);
    job_.mutable_runs(twin)->set_attempt(1);
    TestTrace& trace = traces_[absl::StrCat(twin)].emplace_back(stream);
    for (int step = 0; step <= steps; ++step) {
      Values values = step == 0 ? Values{{kRng, "torch", 0}} : StepValues(step);
      if (edit) edit(step, values);
      trace.Step(values);
    }
    return trace;
  }

  void End(int twin, const std::string& outcome = "end: END_EXITED") {
    job_.mutable_runs(twin)->set_state(v1::Run::STATE_ENDED);
    *job_.mutable_runs(twin)->mutable_outcome() = Parse<v1::RunOutcome>(
        "observations { kind: KIND_ATTACHED } observations { kind: KIND_TORCH_IMPORTED } " +
        outcome);
  }

  // With a new audit each time, as after a restart.
  Actions Advance() {
    return CheckAudit().Advance(job_, {.files =
                                           [&](const v1::Run& run, std::string_view) {
                                             std::vector<std::string> paths;
                                             for (const TestTrace& trace : traces_[run.id()])
                                               paths.push_back(trace.path());
                                             return paths;
                                           },
                                       .machines = {}});
  }

  v1::Report Finish() {
    for (int twin = 0; twin < job_.runs_size(); ++twin) {
      if (job_.runs(twin).state() != v1::Run::STATE_ENDED) End(twin);
    }
    v1::Report report = Advance().report;
    EXPECT_TRUE(report.final());
    return report;
  }

  // "STEP COMPONENT NAME" for a second twin with the edit, or the verdict.
  std::string Outcome(const Edit& second, const Edit& first = nullptr) {
    Submit("");
    Train(0, 5, first).Close();
    Train(1, 5, second).Close();
    return Describe(Finish());
  }

  static std::string Describe(const v1::Report& report) {
    if (report.has_obstacle())
      return std::string(v1::Obstacle::Kind_Name(report.obstacle().kind()));
    if (!report.has_divergence()) return std::string(v1::Verdict_Name(report.verdict()));
    const v1::Divergence& found = report.divergence();
    return absl::StrCat(found.step(), " ", v1::Component_Name(found.component()), " ",
                        found.name());
  }

  v1::Job job_;
  std::map<std::string, std::deque<TestTrace>> traces_;
};

TEST_F(RepeatAuditTest, ATraceThatIsCutAfterItsRunHasEndedIsNeverIdentical) {
  for (const int steps : {6, 7}) {
    Submit("");
    const std::string path = Train(0, 6).Close({{kParameter, "a", 1}}).path();
    const std::string whole = *ReadFile(path);
    const std::string other = Train(1, steps).Close({{kParameter, "a", 2}}).path();
    End(0), End(1);
    const AuditContext context = {
        .files = [&](const v1::Run& run,
                     auto) { return std::vector{run.id() == "0" ? path : other}; },
        .machines = {}};
    v1::Job earlier = job_;
    earlier.mutable_runs(1)->set_state(v1::Run::STATE_QUEUED);
    for (size_t size = 0; size < whole.size(); size += 11) {
      CheckAudit audit;
      CHECK_OK(WriteFile(path, whole));
      audit.Advance(earlier, context);
      fs::resize_file(path, size);
      EXPECT_NE(audit.Advance(job_, context).report.verdict(), v1::IDENTICAL) << size;
    }
  }
}

TEST_F(RepeatAuditTest, ReportsTheDifferenceThatComesFirstInTheStep) {
  EXPECT_EQ(Outcome(nullptr), "IDENTICAL");
  EXPECT_EQ(Outcome(From(3, {"lr", "x", "loss", "a"})), "3 LEARNING_RATE lr");
  EXPECT_EQ(Outcome(From(3, {"x", "loss", "a"})), "3 INPUT x");
  EXPECT_EQ(Outcome(From(3, {"loss", "a"})), "3 LOSS loss");
  EXPECT_EQ(Outcome(From(3, {"a", "b"})), "3 GRADIENT b");
  EXPECT_EQ(Outcome(From(5, {"a.m"})), "5 OPTIMIZER a.m");
}

TEST_F(RepeatAuditTest, EntriesAreMatchedByNameNotByPlace) {
  EXPECT_EQ(Outcome([](int, Values& values) { std::ranges::reverse(values); }), "IDENTICAL");
  EXPECT_EQ(Outcome([](int step, Values& values) {
              if (step == 2) values.erase(values.begin() + 4);
            }),
            "2 GRADIENT a");
  EXPECT_EQ(Outcome([](int step, Values& values) {
              if (step == 2) values.push_back({kBuffer, "new"});
            }),
            "2 BUFFER new");
  EXPECT_EQ(Outcome([](int step, Values& values) {
              if (step == 4) values[1].shape = {1};
            }),
            "4 INPUT x");
}

TEST_F(RepeatAuditTest, NanEqualsItselfButZeroDiffersFromMinusZero) {
  const auto loss = [](double value) {
    return [=](int step, Values& values) {
      if (step == 2) values[2].number = value;
    };
  };
  EXPECT_EQ(Outcome(loss(-0.0), loss(0.0)), "2 LOSS loss");
  EXPECT_EQ(Outcome(loss(NAN), loss(NAN)), "IDENTICAL");
  EXPECT_THAT(Finish().warnings(), Contains(HasSubstr("NaN at step 2")));
}

TEST_F(RepeatAuditTest, AGeneratorIsBlamedOnlyIfItDifferedGoingInAndWasDrawnFrom) {
  EXPECT_EQ(Outcome(From(2, {"torch"})), "IDENTICAL");
  EXPECT_THAT(Finish().warnings(), Contains(HasSubstr("generator of torch")));
  EXPECT_EQ(Outcome(From(2, {"torch", "loss"})), "2 LOSS loss");
  EXPECT_EQ(Outcome([](int step, Values& v) {
              From(2, {"torch"})(step, v);
              From(3, {"loss"})(step, v);
            }),
            "3 RNG torch");
  const auto unused = [](double state) {
    return [=](int step, Values& v) {
      v.push_back({kRng, "numpy", state});
      From(3, {state == 1 ? "loss" : ""})(step, v);
    };
  };
  EXPECT_EQ(Outcome(unused(1), unused(2)), "3 LOSS loss");
}

TEST_F(RepeatAuditTest, AModuleOutsideTrainingCountsOnceItChanges) {
  const auto copy = [](double start, int moves_at) {
    return [=](int step, Values& v) {
      if (step > 0) v.push_back({kParameter, "ema", start + (step >= moves_at), kSlotOptional});
    };
  };
  EXPECT_EQ(Outcome(copy(1, 99), copy(5, 99)), "IDENTICAL");
  EXPECT_THAT(Finish().warnings(), Contains(HasSubstr("ema differs")));
  EXPECT_EQ(Outcome(copy(1, 3), copy(5, 3)), "1 PARAMETER ema");
  EXPECT_EQ(Outcome(copy(1, 3), copy(1, 4)), "3 PARAMETER ema");
  EXPECT_EQ(Outcome(copy(1, 3), nullptr), "IDENTICAL");
}

TEST_F(RepeatAuditTest, MoreStepsInOneRunIsADivergence) {
  Train(0, 5).Close();
  Train(1, 7).Close();
  EXPECT_EQ(Describe(Finish()), "6 STEP_COUNT ");
}

TEST_F(RepeatAuditTest, TheClosingRecordCounts) {
  Train(0, 5).Close({{kBuffer, "mean", 1, kSlotOptional}});
  Train(1, 5).Close({{kBuffer, "mean", 2, kSlotOptional}});
  EXPECT_EQ(Finish().headline(), "DIVERGED after the last step (identical through step 5)");
}

TEST_F(RepeatAuditTest, SavedTensorsArePairedByFileOrElseByContents) {
  const auto saves = [&](const std::string& spec, const std::string& file, double weight) {
    Submit(spec);
    Train(0, 2).Save("a.pt", {{kOutput, "[w]", 1}}).Close();
    TestTrace& second = Train(1, 2);
    if (!file.empty()) second.Save(file, {{kOutput, "[w]", weight}});
    second.Close();
    return Describe(Finish());
  };
  EXPECT_EQ(saves("", "a.pt", 2), "2 OUTPUT a.pt[w]");
  EXPECT_EQ(saves("", "dated.pt", 1), "IDENTICAL");
  EXPECT_EQ(saves("", "dated.pt", 2), "2 OUTPUT a.pt[w]");
  EXPECT_EQ(saves("", "", 0), "2 OUTPUT a.pt");
  EXPECT_EQ(saves("ignore_output: '*.pt'", "a.pt", 2), "IDENTICAL");
}

TEST_F(RepeatAuditTest, StreamsOfAPoolArePairedByContents) {
  const auto pool = [&](const std::vector<Edit>& second) {
    Submit("");
    const trace::StreamInfo stream = {.key = "thread", .flags = trace::kStreamPooled};
    for (const Edit& edit : {Edit(), From(1, {"x"})}) Train(0, 5, edit, stream).Close();
    for (const Edit& edit : second) Train(1, 5, edit, stream).Close();
    return Describe(Finish());
  };
  EXPECT_EQ(pool({From(1, {"x"}), nullptr}), "IDENTICAL");
  EXPECT_EQ(pool({From(1, {"x"}), From(4, {"loss"})}), "4 LOSS loss");
  EXPECT_EQ(pool({nullptr, nullptr}), "1 INPUT x");
  EXPECT_EQ(pool({nullptr}), "1 STEP_COUNT ");
}

TEST_F(RepeatAuditTest, NothingShortOfTwoWholeRunsIsIdentical) {
  for (const auto& [outcome, expected] : std::map<std::string, std::string>{
           {"end: END_EXITED exit_code: 3", "KIND_CRASHED"},
           {"end: END_EXITED signal: 9", "KIND_CRASHED"},
           {"end: END_EXITED observations { kind: KIND_EXCEPTION }", "KIND_CRASHED"},
           {"end: END_EXITED observations { kind: KIND_RECORDER_FAULT }", "KIND_RECORDER_FAULT"},
           {"end: END_EXITED observations { kind: KIND_NOT_ATTACHED }", "KIND_NOT_ATTACHED"},
           {"end: END_EXITED observations { kind: KIND_LEFT_RUNNING }", "KIND_NOT_ATTACHED"},
           {"end: END_EXITED traces: '2.trace'", "KIND_BAD_TRACE"},
           {"end: END_TIMED_OUT", "KIND_TIMED_OUT"},
           {"end: END_CANCELLED", "KIND_CANCELLED"},
           {"end: END_LOST", "KIND_INTERRUPTED"},
           {"", "KIND_INTERRUPTED"}}) {
    Submit("");
    Train(0, 5).Close();
    Train(1, 5).Close();
    End(1, outcome);
    EXPECT_EQ(Describe(Finish()), expected) << outcome;
  }
}

TEST(CutOffTest, NamesWhatLostARunUnlessTheJobWasCancelled) {
  auto job = Parse<v1::Job>(
      "runs { plan { name: 'window-1' } outcome { end: END_LOST error: 'the disk is full' } }");
  job.set_rules(kRules);
  EXPECT_EQ(CutOff(job, "the recheck").obstacle.summary(), "window-1 was lost: the disk is full");
  job.set_cancelling(true);
  EXPECT_EQ(CutOff(job, "the recheck").obstacle.summary(), "the recheck was cut off");
}

TEST_F(RepeatAuditTest, ACutOrDamagedTraceIsNeverIdentical) {
  const std::string whole = *ReadFile(Train(0, 3).Close().path());
  const std::string path = Train(1, 3).Close().path();
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(~flipped[at]);
    for (const std::string& bytes : {whole.substr(0, at), flipped}) {
      ASSERT_TRUE(WriteFile(path, bytes).ok());
      ASSERT_EQ(Describe(Finish()), "KIND_BAD_TRACE") << at;
    }
  }
}

TEST_F(RepeatAuditTest, ADifferenceStandsThoughARunDiesLater) {
  Train(0, 9).Close();
  Train(1, 4, From(2, {"x"}));
  End(1, "end: END_EXITED signal: 11");
  EXPECT_EQ(Describe(Finish()), "2 INPUT x");
}

TEST_F(RepeatAuditTest, TwinsOnDifferentStacksAreInconclusiveWithTheDiff) {
  Train(0, 5).Close();
  Train(1, 5, From(2, {"loss"})).Close();
  End(0, "end: END_EXITED fingerprint { stack_id: 'a' software { torch: '2.12' } }");
  End(1, "end: END_EXITED fingerprint { stack_id: 'b' software { torch: '2.13' } }");
  EXPECT_EQ(Describe(Finish()), "KIND_STACKS_DIFFER");
  EXPECT_THAT(TextReport(Finish(), {}), HasSubstr("software.torch: 2.12 against 2.13"));
}

TEST_F(RepeatAuditTest, TwinsThatDifferentVersionsRecordedAreInconclusive) {
  Train(0, 5).Close();
  Train(1, 5, From(2, {"loss"})).Close();
  End(0, "end: END_EXITED fingerprint { stack_id: 'a' twinrun: '0.1.0' }");
  End(1, "end: END_EXITED fingerprint { stack_id: 'a' twinrun: '0.2.0' }");
  EXPECT_EQ(Describe(Finish()), "KIND_STACKS_DIFFER");
  EXPECT_THAT(TextReport(Finish(), {}), HasSubstr("twinrun: 0.1.0 against 0.2.0"));
}

TEST(Spec, AFieldOfALaterVersionIsRefused) {
  auto spec = Parse<v1::JobSpec>("command: 'a'");
  v1::JobSpec::GetReflection()->MutableUnknownFields(&spec)->AddVarint(999, 1);
  EXPECT_THAT(CompleteSpec(spec).status().message(), HasSubstr("Upgrade"));
}

TEST_F(RepeatAuditTest, DivergedTwinsStopAHundredStepsLaterAndTheRestAreSpared) {
  for (const std::string spec : {"runs: 3", "runs: 3 to_end: true"}) {
    Submit(spec);
    Train(0, 300).Close();
    End(0);
    Train(1, 20, From(7, {"loss"}));
    const Actions actions = Advance();
    EXPECT_FALSE(actions.report.final());
    EXPECT_EQ(actions.report.loss_gap().first(), 0.5);
    if (job_.spec().to_end()) {
      EXPECT_THAT(actions.stop_after, IsEmpty());
      EXPECT_THAT(actions.cancel, IsEmpty());
    } else {
      EXPECT_THAT(actions.stop_after, ElementsAre(Pair("twin-2", 107)));
      EXPECT_THAT(actions.cancel, ElementsAre("twin-3"));
    }
  }
}

TEST_F(RepeatAuditTest, AfterACrashTheNextTwinGoesOnlyAsFar) {
  Train(0, 6);
  End(0, "end: END_EXITED exit_code: 1");
  EXPECT_THAT(Advance().stop_after, ElementsAre(Pair("twin-2", 6)));
}

TEST_F(RepeatAuditTest, OneOddRunAmongManyIsFound) {
  Submit("runs: 4");
  for (int twin = 0; twin < 4; ++twin) Train(twin, 5, twin == 2 ? From(4, {"b"}) : nullptr).Close();
  EXPECT_THAT(Finish().divergence().runs(), ElementsAre("twin-1", "twin-3"));
}

TEST_F(RepeatAuditTest, ANameFromTheScriptCannotControlTheTerminal) {
  Outcome([](int step, Values& values) {
    if (step == 1) values.push_back({kBuffer, "\x1b[2J\n\xff"});
  });
  EXPECT_THAT(TextReport(Finish(), {}), HasSubstr("buffer \\x1b[2J\\x0a?"));
}

}  // namespace
}  // namespace twinrun
