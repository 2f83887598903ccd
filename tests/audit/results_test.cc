// The comparison of evaluation, of files and of printed lines.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "audit/compare/evaluation.h"
#include "audit/compare/printed.h"
#include "audit/compare/result_files.h"
#include "audit/compare/stream_comparison.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using absl::StrCat;
using enum trace::Component;
using testing::ElementsAre;
using testing::IsEmpty;
using testonly::Parse;
using testonly::TestTrace;
using Call = std::vector<testonly::Value>;

std::string File(const std::string& path, const std::string& fields, const std::string& more = "") {
  return StrCat("files { path: '", path, "' ", more, fields, " }");
}

std::string Field(const std::string& name, int digest, const std::string& more = "") {
  return StrCat(" fields { name: '", name, "' digest: '", digest, "' is_state: true ", more, " }");
}

std::vector<std::string> Names(const FileComparison& comparison) {
  std::vector<std::string> names;
  for (const auto& [key, doubt] : comparison.doubts) names.push_back(doubt.name());
  return names;
}

std::vector<std::string> Differing(const std::string& first, const std::string& second,
                                   bool whole = true) {
  const std::array runs = {Parse<v1::Results>(first), Parse<v1::Results>(second)};
  return Names(CompareFiles({runs.data(), &runs[1]}, whole, Tolerance::kKnownTimes));
}

std::vector<std::string> Lost(const std::string& unbroken, const std::string& restarted) {
  return Names(
      CompareFilesAfterRestart(Parse<v1::Results>(unbroken), Parse<v1::Results>(restarted), 4));
}

EvaluationComparison Calls(const std::vector<Call>& first, const std::vector<Call>& second,
                           const EvaluationScope& scope = {}, uint32_t flags = 0) {
  const auto write = [&](const std::vector<Call>& calls) {
    TestTrace trace({.key = "train.py", .flags = flags});
    trace.Step({}).Step({});
    for (const Call& call : calls) trace.Save("Net\ttrain.py:7\t", call);
    return std::vector{trace.Close().path()};
  };
  return CompareEvaluation({write(first), write(second)}, scope);
}

TEST(Files, OnlyATimeWithTheSameOriginInBothRunsIsTolerated) {
  const std::string first = File("a", Field("[x]", 1, "origin: 't'"));
  EXPECT_THAT(Differing(first, File("a", Field("[x]", 2, "origin: 't'"))), IsEmpty());
  EXPECT_THAT(Differing(first, File("a", Field("[x]", 2, "origin: 'u'"))), ElementsAre("a[x]"));
  EXPECT_THAT(Differing(File("a", Field("[x]", 1)), File("a", Field("[x]", 2))),
              ElementsAre("a[x]"));
}

TEST(Files, NamesThatOnlyOneRunHasArePairedByContentsAndThenByOrder) {
  const std::string first = File("mon/a.pt", Field("[w]", 1)) + File("tue/a.pt", Field("[w]", 2));
  const auto second = [](int last) {
    return File("wed/a.pt", Field("[w]", 2)) + File("thu/a.pt", Field("[w]", last));
  };
  EXPECT_THAT(Differing(first, second(1)), IsEmpty());
  EXPECT_THAT(Differing(first, second(3)), ElementsAre("mon/a.pt[w]"));
}

TEST(Files, ANameThatBothRunsHaveIsAResult) {
  const auto run = [](int digest, const std::string& name) {
    return File("kittens/a", "") + File("puppies/a", "") +
           File("b", Field("[x]", digest, StrCat("origin: 'o' names: '", name, "'")));
  };
  EXPECT_THAT(Differing(run(1, "kittens"), run(2, "puppies")), ElementsAre("b[x]"));
  EXPECT_THAT(Differing(run(1, "monday"), run(2, "friday")), IsEmpty());
}

TEST(Files, ATimedCheckpointCountsOnlyIfBothRunsSavedItAfterOneStep) {
  const std::string first = File("a", Field("[w]", 1), "by_clock: true step: 3");
  EXPECT_THAT(Differing(first, File("a", Field("[w]", 2), "step: 4")), IsEmpty());
  EXPECT_THAT(Differing(first, ""), IsEmpty());
  EXPECT_THAT(Differing(first, File("a", Field("[w]", 2), "step: 3")), ElementsAre("a[w]"));
}

TEST(Files, RunsThatWereStoppedMayBeHalfwayThroughTheirLogs) {
  const std::string first =
      File("log", Field(",1", 1), "is_log: true") + File("a", Field("[x]", 1));
  const std::string second =
      File("log", Field(",1", 2)) + File("a", Field("[x]", 2)) + File("b", "");
  EXPECT_THAT(Differing(first, second, /*whole=*/false), ElementsAre("a[x]"));
}

TEST(Files, AfterARestartOnlyStateCountsUnderWhateverNameItHasThen) {
  const std::string unbroken = File("v0/last.pt", Field("[best]", 1), "step: 9") +
                               File("args", Field("[start]", 1), "step: 0") +
                               File("log", Field(",1", 1), "is_log: true");
  const auto restarted = [](int best) {
    return File("v0/last.pt", Field("[best]", 7)) + File("args", Field("[start]", 2)) +
           File("v1/last.pt", Field("[best]", best), "step: 5");
  };
  EXPECT_THAT(Lost(unbroken, restarted(1)), IsEmpty());
  EXPECT_THAT(Lost(unbroken, restarted(2)), ElementsAre("v0/last.pt[best]"));
  EXPECT_THAT(Lost(unbroken, ""), ElementsAre("v0/last.pt"));
}

TEST(Printed, LinesArePairedByTheirWordsInAnyOrder) {
  const auto line = [](int number, const std::string& words, int value) {
    return Field(words, 0, StrCat("line: ", number)) +
           Field(words, value, StrCat("line: ", number));
  };
  const std::array runs = {
      Parse<v1::Results>(File(
          "log", line(1, "get", 1) + line(2, "loss", 1) + line(3, "loss", 2) + line(4, "score", 5),
          "kind: KIND_PRINTED")),
      Parse<v1::Results>(File("log", line(1, "loss", 2) + line(2, "loss", 1) + line(3, "score", 6),
                              "kind: KIND_PRINTED"))};
  const PrintedComparison printed = ComparePrinted({runs.data(), &runs[1]}, {});
  ASSERT_EQ(printed.differing, 1);
  EXPECT_EQ(printed.first_lines[0].line(), 4);
}

TEST(Evaluation, AnInputCountsIfItIsTheOnlyOneOrTheOutputFollows) {
  const Call usual = {{kInput, "x", 1}, {kInput, "timer", 1}, {kOutput, "output", 1}};
  const auto named = [&](const Call& first, const Call& second) {
    return Calls({first}, {second}).divergence.value_or(v1::Divergence()).name();
  };
  EXPECT_EQ(named(usual, {{kInput, "x", 1}, {kInput, "timer", 2}, {kOutput, "output", 1}}), "");
  EXPECT_EQ(named(usual, {{kInput, "x", 2}, {kInput, "timer", 1}, {kOutput, "output", 2}}),
            "x of Net");
  EXPECT_EQ(
      named({{kInput, "x", 1}, {kOutput, "output", 1}}, {{kInput, "x", 2}, {kOutput, "output", 1}}),
      "x of Net");
}

TEST(Evaluation, MoreCallsDifferUnlessTheyRepeatTheLastOrTheRunWasStopped) {
  const Call one = {{kOutput, "output", 1}};
  const Call two = {{kOutput, "output", 2}};
  EXPECT_FALSE(Calls({one}, {one, one}).divergence);
  EXPECT_TRUE(Calls({one}, {one, two}).divergence);
  const auto given = [](double x) -> Call { return {{kInput, "x", x}, {kOutput, "output", 1}}; };
  EXPECT_TRUE(Calls({given(1), given(2)}, {given(1), given(3)}).divergence);
  EXPECT_FALSE(Calls({one}, {one, two}, {.whole = false}).divergence);
  EXPECT_TRUE(Calls({one, two}, {two, one}).divergence);
  EXPECT_FALSE(Calls({one, two}, {two, one}, {}, trace::kStreamPooled).divergence);
  EXPECT_TRUE(Calls({one, two}, {one, one}, {}, trace::kStreamPooled).divergence);
}

TEST(Training, APartOfABatchThatChangesNothingCountsOnlyUnderTheOldRules) {
  const auto differing = [](double loss_at_step_2, int rules) {
    std::vector<TestTrace> traces(2);
    for (const int side : {0, 1}) {
      traces[side].Step({});
      for (const double loss : {0.0, side * loss_at_step_2}) {
        traces[side].Step(
            {{kInput, "timer", side * 1.0}, {kInput, "x", loss}, {kLoss, "loss", loss}});
      }
    }
    StreamComparison comparison(traces[0].Close().path(), traces[1].Close().path(), 0, rules);
    comparison.Finish(true);
    return comparison.divergence().value_or(v1::Divergence()).name();
  };
  EXPECT_EQ(differing(0, kRules), "");
  EXPECT_EQ(differing(1, kRules), "x");
  EXPECT_EQ(differing(0, kRulesWithResults - 1), "timer");
}

}  // namespace
}  // namespace twinrun
