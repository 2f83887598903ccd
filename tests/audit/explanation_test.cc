// The search for causes, on runs whose traces and journals follow from their pins by a rule.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <functional>

#include "absl/strings/str_cat.h"
#include "audit/kinds/check/check_audit.h"
#include "audit/kinds/spec.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using absl::StrCat;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testonly::Parse;

constexpr int kSteps = 40;

// A line that asks for entropy before step 1, and the step from which the loss depends on it.
struct Draw {
  int line = 0;
  std::optional<int> step;
};

// The parameter is Python's version, which a LibTorch program lacks.
class ExplanationTest : public testing::TestWithParam<std::string> {
 protected:
  // Advances a new audit each time, as after a restart.
  v1::Report Audit(const std::string& spec = "") {
    *job_.mutable_spec() = *CompleteSpec(Parse<v1::JobSpec>("command: 'python' " + spec));
    const auto files = [&](const v1::Run& run, std::string_view suffix) {
      std::vector<std::string> paths = files_[run.id()];
      std::erase_if(paths, [&](const std::string& path) { return !path.ends_with(suffix); });
      return paths;
    };
    while (true) {
      const Actions actions = CheckAudit().Advance(job_, {.files = files, .machines = {}});
      if (actions.report.final() || actions.start.empty()) return actions.report;
      for (const v1::RunPlan& plan : actions.start) Carry(plan);
      job_.set_cancelling(job_.runs_size() >= cancel_at_);
    }
  }

  void Carry(const v1::RunPlan& plan) {
    const int number = job_.runs_size();
    v1::Run& run = *job_.add_runs() =
        Parse<v1::Run>(StrCat("state: STATE_ENDED attempt: 1 steps: ", kSteps, " id: '", number,
                              "' outcome { end: END_EXITED observations { kind: KIND_ATTACHED } "
                              "observations { kind: KIND_TORCH_IMPORTED } }"));
    *run.mutable_plan() = plan;
    run.mutable_outcome()->mutable_fingerprint()->mutable_software()->set_python(GetParam());
    std::vector<Draw> live = draws_;
    std::erase_if(live, [&](const Draw& draw) {
      return std::ranges::count(plan.pins(), draw.line, &v1::Pin::line) > 0;
    });
    std::optional<Draw> first;
    for (const Draw& draw : live) {
      if (draw.step && (!first || draw.step < first->step)) first = draw;
    }
    const int parts_at =
        std::min(first.value_or(Draw()).step.value_or(kSteps + 1), other_cause_(plan));
    testonly::TestTrace trace;
    for (int step = 0; step <= kSteps; ++step) {
      trace.Step({{trace::Component::kLoss, "loss", step >= parts_at ? number : -1.0}});
    }
    files_[run.id()] = {trace.Close().path(), testonly::NewFolder() / "1.journal"};
    std::ofstream journal(files_[run.id()][1]);
    journal << R"({"version":1})" << '\n' << R"({"lane":{"key":"main"}})" << '\n';
    for (size_t i = 0; i < live.size(); ++i) {
      journal << R"({"site":{"kind":8,"source":"KIND_ENTROPY","file":")" << file_ << R"(","line":)"
              << live[i].line << "}}\n"
              << R"({"event":{"depth":)" << i << R"(,"site":)" << i << R"(,"outputs":[{"digest":")"
              << live[i].line << "/" << number << "\"}]}}\n";
    }
    if (!first || first->step != parts_at) return;
    journal << R"({"site":{"kind":9,"name":"step"}})" << '\n'
            << R"({"event":{"site":)" << live.size() << R"(,"step":)" << parts_at
            << R"(,"inputs":[{"component":3,"digest":")" << first->line << "/" << number
            << "\"}]}}\n";
  }

  static std::vector<int> Confirmed(const v1::Report& report) {
    std::vector<int> lines;
    for (const v1::Cause& cause : report.causes()) {
      if (cause.confirmed()) lines.push_back(cause.line());
    }
    return lines;
  }

  std::vector<Draw> draws_;
  std::string file_ = "a.py";
  // The step at which runs part for a reason that no journal shows.
  std::function<int(const v1::RunPlan&)> other_cause_ = [](const v1::RunPlan&) {
    return kSteps + 1;
  };
  int cancel_at_ = 1000;
  v1::Job job_;
  std::map<std::string, std::vector<std::string>> files_;
};

TEST_P(ExplanationTest, OneCauseTakesAReplayAndATrial) {
  draws_ = {{1, std::nullopt}, {2, 5}};
  const v1::Report report = Audit();
  EXPECT_THAT(Confirmed(report), ElementsAre(2));
  EXPECT_EQ(report.causes_size(), 1);
  EXPECT_EQ(report.explanation().runs(), 4);
  EXPECT_TRUE(report.explanation().complete());
  EXPECT_EQ(job_.runs(2).plan().stop_after(), 13);
}

TEST_P(ExplanationTest, ListsEveryCauseWhetherInOneStepOrLater) {
  draws_ = {{1, 30}, {2, 5}, {3, 5}, {4, std::nullopt}};
  const v1::Report report = Audit();
  EXPECT_THAT(Confirmed(report), ElementsAre(2, 3, 1));
  EXPECT_EQ(report.causes(2).step(), 30);
}

TEST_P(ExplanationTest, ACauseIsConfirmedWhenTheDivergenceMovesLater) {
  draws_ = {{1, 5}};
  other_cause_ = [](const v1::RunPlan&) { return 9; };
  const v1::Report report = Audit();
  EXPECT_THAT(Confirmed(report), ElementsAre(1));
  EXPECT_THAT(report.cause().evidence(), HasSubstr("later, at step 9"));
  EXPECT_FALSE(report.explanation().complete());
}

TEST_P(ExplanationTest, AMoveThatMayBeChanceConfirmsNothing) {
  draws_ = {{1, std::nullopt}};
  other_cause_ = [](const v1::RunPlan& plan) { return plan.name().starts_with("trial") ? 9 : 5; };
  EXPECT_THAT(Confirmed(Audit()), IsEmpty());
}

TEST_P(ExplanationTest, MatchingRunsConfirmNothingIfUnpinnedOnesMatchToo) {
  draws_ = {{1, std::nullopt}};
  other_cause_ = [](const v1::RunPlan& plan) { return plan.name().starts_with("twin") ? 5 : 99; };
  const v1::Report report = Audit();
  EXPECT_EQ(report.verdict(), v1::DIVERGED);
  EXPECT_THAT(report.causes(), IsEmpty());
  EXPECT_THAT(report.explanation().notes(), Contains(HasSubstr("did not recur in 3 pairs")));
  // Only Python can run each operator again by itself.
  const auto reruns = [](const v1::Run& run) { return run.plan().replay().rerun(); };
  const int expected = GetParam().empty() ? 0 : 1;
  EXPECT_EQ(std::ranges::count_if(job_.runs(), reruns), expected);
  EXPECT_THAT(report.explanation().notes(),
              Contains(HasSubstr("Each traced operator gave the same result")).Times(expected));
  EXPECT_GT(job_.runs(6).plan().replay().last_step(), job_.runs(2).plan().replay().last_step());
}

TEST_P(ExplanationTest, KeepsToItsBudget) {
  draws_ = {{1, 5}};
  const v1::Report report = Audit("explain_runs: 3");
  EXPECT_TRUE(report.final());
  EXPECT_EQ(job_.runs_size(), 4);
  EXPECT_EQ(report.cause().line(), 1);
  EXPECT_FALSE(report.cause().confirmed());
  EXPECT_THAT(report.explanation().notes(), Contains(HasSubstr("--explain-runs")));
}

TEST_P(ExplanationTest, ACancelKeepsTheVerdictAndStartsNothing) {
  draws_ = {{1, 5}};
  cancel_at_ = 4;
  const v1::Report report = Audit();
  EXPECT_TRUE(report.final());
  EXPECT_EQ(report.verdict(), v1::DIVERGED);
  EXPECT_EQ(job_.runs_size(), 4);
}

TEST_P(ExplanationTest, ASuspectWithNoLineIsShownOnlyForAProgramThatHasNoLines) {
  draws_ = {{1, 5}};
  file_ = "";
  EXPECT_EQ(Audit("explain_runs: 3").causes_size(), GetParam().empty() ? 1 : 0);
}

INSTANTIATE_TEST_SUITE_P(, ExplanationTest, testing::Values("3.11.0", ""), [](const auto& test) {
  return test.param.empty() ? "LibTorch" : "Python";
});

}  // namespace
}  // namespace twinrun
