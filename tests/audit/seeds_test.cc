#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/kinds/seeds/metric_text.h"
#include "audit/kinds/seeds/plan.h"
#include "audit/kinds/seeds/seeds_audit.h"
#include "audit/kinds/spec.h"
#include "audit/report/formats/text.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testonly::Parse;
using testonly::TestTrace;

absl::StatusOr<v1::JobSpec> Spec(const std::string& text) {
  return CompleteSpec(Parse<v1::JobSpec>("audit: AUDIT_KIND_SEEDS " + text));
}

std::string Commands(const std::string& text) {
  const v1::JobSpec spec = *Spec(text);
  std::vector<std::string> commands;
  for (const v1::Variant& variant : spec.variants()) {
    const v1::RunPlan plan = PlanSeed(spec, variant, 2);
    commands.push_back(absl::StrCat(plan.name(), plan.seeding().mix() ? " mixed: " : ": ",
                                    absl::StrJoin(plan.command(), "|")));
  }
  return absl::StrJoin(commands, "; ");
}

TEST(SeedsSpec, PlacesTheSeedAndTheArguments) {
  EXPECT_EQ(Commands("command: 'a' variants { name: 'v' args: ['-x', '1'] }"),
            "base-seed-2 mixed: a; v-seed-2 mixed: a|-x|1");
  EXPECT_EQ(Commands("command: ['a', '{args}', '-s={seed}'] seed: 10 against: 'v' "
                     "variants { name: 'v' args: 'x y' }"),
            "v-seed-12: a|x y|-s=12");
  EXPECT_EQ(Commands("command: ['sh', '-c', 'a {args} && b'] variants { name: 'plain' } "
                     "variants { name: 'v' args: 'x; y' }"),
            "plain-seed-2 mixed: sh|-c|a  && b; v-seed-2 mixed: sh|-c|a 'x; y' && b");
}

TEST(SeedsSpec, IsUnchangedByBeingCompletedAgain) {
  const v1::JobSpec spec = *Spec("command: 'a' metric: 'val/acc' variants { name: 'v' args: 'x' }");
  EXPECT_EQ(spec.direction(), v1::DIRECTION_HIGHER);
  EXPECT_EQ(CompleteSpec(spec)->SerializeAsString(), spec.SerializeAsString());
}

TEST(SeedsSpec, APatternIsNamedForTheWordBeforeItsNumber) {
  for (const auto& [pattern, name] :
       std::map<std::string, std::string>{{"test accuracy:", "test accuracy"},
                                          {R"(val_loss=\S+ top1=(\S+))", "top1"},
                                          {R"((?i)loss.*val/acc\s*[:=] ([0-9.]+) loss)", "val/acc"},
                                          {R"((\S+) correct)", "metric"}}) {
    v1::JobSpec spec;
    spec.set_metric_pattern(pattern);
    EXPECT_EQ(MetricName(spec), name);
  }
}

TEST(SeedsSpec, SaysWhatToChange) {
  for (const auto& [text, message] : std::map<std::string, std::string>{
           {"seeds: 1", "at least 2"},
           {"seeds: 600 variants { name: 'v' args: 'x' }", "over the limit of 1000 runs"},
           {"variants { name: '../v' }", "cannot name a variant"},
           {"variants { name: 'v' } variants { name: 'v' }", "two variants are named v"},
           {"against: 'w' variants { name: 'v' args: 'x' }", "Give one of: base, v"},
           {"metric: 'score' variants { name: 'v' args: 'x' }", "Pass --direction"},
           {"metric: 'neg_log_loss' variants { name: 'v' args: 'x' }", "Pass --direction"},
           {"metric_pattern: '('", "is not valid"},
           {"metric_pattern: '(a)(b)'", "several groups"},
           {"metric_pattern: 'a' metric_file: 'b'", "Drop one"},
           {"keep_seed: 'train.py'", "train.py:12"}}) {
    EXPECT_THAT(Spec("command: 'a' " + text).status().message(), HasSubstr(message)) << text;
  }
  EXPECT_THAT(CompleteSpec(Parse<v1::JobSpec>("command: 'a' seeds: 3")).status().message(),
              HasSubstr("seeds belongs to a seeds audit"));
}

TEST(MetricText, FindsNumbersInOutput) {
  const std::string output = "\xff acc: 0.5, x\racc = 7e-1\nacc tensor(.75)\nacc info\nacc nan\n";
  EXPECT_THAT(*ValuesInOutput(output, "acc"), ElementsAre(0.5, 0.7, 0.75, IsNan()));
  EXPECT_THAT(*ValuesInOutput("got 95.5% right\ngot 97%", R"(^got (\S+))"), ElementsAre(95.5, 97));
  EXPECT_THAT(*ValuesInOutput("a 12 b", R"((\d*))"), ElementsAre(12));
  EXPECT_THAT(ValuesInOutput(output, R"(acc (\w+))").status().message(), HasSubstr("'tensor'"));
}

TEST(MetricText, FindsNumbersInJson) {
  const std::string nested =
      R"({"note": "NaN \" }", "train": {"acc": 1}, "test": {"acc": [0.5, NaN]}})";
  EXPECT_THAT(*ValuesInJson(nested, "test.acc"), ElementsAre(0.5, IsNan()));
  EXPECT_THAT(ValuesInJson(nested, "acc").status().message(),
              HasSubstr("one of test.acc, train.acc"));
  EXPECT_THAT(ValuesInJson(nested, "f1").status().message(), HasSubstr("it has no f1, but has"));
  EXPECT_THAT(*ValuesInJson("\xef\xbb\xbf{\"a\": 1e-3}\r\n{\"b\": 5}\r\n{\"a\": -Infinity}", "a"),
              ElementsAre(1e-3, -INFINITY));
  EXPECT_THAT(*ValuesInJson(R"({"log": [{"f1": 1}, {"f1": 2}]})", "f1"), ElementsAre(1, 2));
  EXPECT_THAT(*ValuesInJson("0.25\n", ""), ElementsAre(0.25));
  for (const char* bad : {"{\"a\": 1", "a,b\n1,2", "\"\\", ""})
    EXPECT_FALSE(ValuesInJson(bad, "a").ok());
}

TEST(Curve, RunsOfAnyLengthShareTheirBuckets) {
  std::vector<Curve> curves(2);
  for (int step = 1; step <= 1000; ++step) curves[0].Add(step, step);
  for (int step = 1; step <= 8; ++step) curves[1].Add(step, step + 2);
  const std::vector<v1::CurvePoint> band = Curve::Band(curves);
  ASSERT_EQ(band.size(), 250);
  EXPECT_EQ(band[0].step(), 4);
  EXPECT_EQ(band[0].mean(), 3.5);
  EXPECT_NEAR(band[0].band().high(), 3.5 + 12.7062, 1e-4);
  EXPECT_EQ(band.back().step(), 1000);
  EXPECT_FALSE(band.back().has_band());
}

class SeedsAuditTest : public testing::Test {
 protected:
  // A run's loss at every step, or nothing if it crashes before the first.
  using Script = std::function<std::optional<double>(const v1::RunPlan&)>;

  static double Noise(const v1::RunPlan& plan) {
    return std::sin(plan.seed() * 7.0 + plan.command_size()) / 10;
  }

  void Submit(const std::string& spec) {
    *job_.mutable_spec() = *Spec("command: 'python' " + spec);
  }

  // One run at a time, with a new audit for each, as after a restart.
  v1::Report Run(const Script& script) {
    AuditContext context;
    context.files = [&](const v1::Run& run, std::string_view) {
      const auto trace = traces_.find(run.id());
      return trace == traces_.end() ? std::vector<std::string>()
                                    : std::vector{trace->second.path()};
    };
    while (true) {
      const Actions actions = SeedsAudit().Advance(job_, context);
      if (actions.report.final()) return actions.report;
      for (const v1::RunPlan& plan : actions.start) {
        *job_.add_runs()->mutable_plan() = plan;
        job_.mutable_runs()->rbegin()->set_id(plan.name());
      }
      for (v1::Run& run : *job_.mutable_runs()) {
        if (run.state() == v1::Run::STATE_ENDED) continue;
        run.set_state(v1::Run::STATE_ENDED);
        run.mutable_outcome()->set_end(v1::RunOutcome::END_CANCELLED);
        if (std::ranges::count(actions.cancel, run.id()) > 0) continue;
        Train(run, script(run.plan()));
        break;
      }
    }
  }

  void Train(v1::Run& run, std::optional<double> loss) {
    started_.push_back(run.id());
    run.set_attempt(1);
    *run.mutable_outcome() = Parse<v1::RunOutcome>(
        "end: END_EXITED observations { kind: KIND_ATTACHED } "
        "observations { kind: KIND_TORCH_IMPORTED }");
    run.mutable_outcome()->set_exit_code(loss ? 0 : 1);
    if (!loss) return;
    TestTrace& trace = traces_[run.id()].Step({});
    for (int step = 1; step <= 20; ++step)
      trace.Step({{trace::Component::kLoss, "loss", *loss + 20 - step, trace::kSlotScalar}});
    trace.Close();
  }

  v1::Job job_;
  std::map<std::string, TestTrace> traces_;
  std::vector<std::string> started_;
};

TEST_F(SeedsAuditTest, TellsBetterWorseAndNoise) {
  Submit(
      "variants { name: 'good' args: 'a' } variants { name: 'bad' args: ['a', 'b'] } "
      "variants { name: 'idle' args: ['a', 'b', 'c'] }");
  const v1::Report report = Run([](const v1::RunPlan& plan) {
    return Noise(plan) + (plan.name().starts_with("good")  ? -1
                          : plan.name().starts_with("bad") ? 1
                                                           : 0);
  });
  EXPECT_EQ(report.headline(),
            "good is better than base; bad is worse than base; idle against base is not "
            "distinguishable from seed noise");
  EXPECT_THAT(report.seeds().comparisons(2).sentence(),
              HasSubstr("5 seeds can reliably show a difference"));
  EXPECT_EQ(report.verdict(), v1::IDENTICAL);
  EXPECT_EQ(started_.size(), 4 * (5 + 1));
  // The last tenth is two steps.
  EXPECT_THAT(report.seeds().variants(0).results(0).value(),
              DoubleNear(std::sin(1) / 10 + 0.5, 1e-12));
}

TEST_F(SeedsAuditTest, SeedsThatGiveTheSameBitsAreNoZeroVariance) {
  Submit("seeds: 50");
  const v1::Report report = Run([](const v1::RunPlan&) { return 1; });
  EXPECT_EQ(report.verdict(), v1::INCONCLUSIVE);
  EXPECT_EQ(report.obstacle().kind(), v1::Obstacle::KIND_SEED_HAS_NO_EFFECT);
  EXPECT_FALSE(report.seeds().answered() || report.seeds().variants(0).has_spread());
  EXPECT_EQ(started_.size(), 4);
}

TEST_F(SeedsAuditTest, FailedNanAndRepeatedSeedsAreShownAndLeftOut) {
  Submit("seeds: 6");
  const v1::Report report = Run([](const v1::RunPlan& plan) -> std::optional<double> {
    if (plan.seed() == 0) return std::nullopt;
    return plan.seed() == 2 ? NAN : std::min<double>(plan.seed(), 4);
  });
  EXPECT_EQ(report.seeds().variants(0).spread().count(), 3);
  EXPECT_THAT(report.headline(), HasSubstr("1 of the 6 runs of base gave NaN and 1 failed"));
  const std::string text = TextReport(report, {});
  EXPECT_THAT(text, HasSubstr("base, seed 0: failed with exit code 1"));
  EXPECT_THAT(text, HasSubstr("base, seed 2: its loss is nan at step 1"));
  EXPECT_THAT(text, HasSubstr("base, seed 5: the same bits as seed 4"));
  // The first seed failed, so the next is the one to run twice.
  EXPECT_EQ(report.seeds().variants(0).repeated_seed().seed(), 1);
  EXPECT_EQ(report.verdict(), v1::IDENTICAL);
}

TEST_F(SeedsAuditTest, AVariantThatCannotStartIsGivenUp) {
  Submit("variants { name: 'typo' args: 'a' }");
  const v1::Report report = Run([](const v1::RunPlan& plan) {
    return plan.command_size() > 1 ? std::nullopt : std::optional(Noise(plan));
  });
  EXPECT_EQ(report.headline(), "INCONCLUSIVE: typo-seed-0 failed with exit code 1");
  EXPECT_EQ(started_.size(), 6 + 2);
}

TEST_F(SeedsAuditTest, RunToRunNoiseStandsBesideTheSeeds) {
  Submit("");
  const v1::Report report = Run([](const v1::RunPlan& plan) {
    return plan.seed() + (plan.name().ends_with("again") ? 0.25 : 0);
  });
  EXPECT_TRUE(report.seeds().answered());
  EXPECT_EQ(report.verdict(), v1::DIVERGED);
  EXPECT_EQ(report.seeds().variants(0).repeated_seed().gap(), 0.25);
  EXPECT_THAT(TextReport(report, {}), HasSubstr("0.25 apart"));
}

TEST_F(SeedsAuditTest, AddedSeedsRunAloneAndAreNoted) {
  Submit("seeds: 2");
  Run(Noise);
  started_.clear();
  *job_.mutable_spec() = *WithMoreSeeds(job_.spec(), 2);
  job_.add_reopenings();
  const v1::Report report = Run(Noise);
  EXPECT_THAT(started_, ElementsAre("base-seed-2", "base-seed-3"));
  EXPECT_EQ(report.seeds().variants(0).spread().count(), 4);
  EXPECT_THAT(report.warnings(), Contains(HasSubstr("this is look 2")));
}

}  // namespace
}  // namespace twinrun
