#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "absl/strings/str_cat.h"
#include "audit/history/code_diff.h"
#include "audit/history/series.h"
#include "audit/kinds/baseline/bits.h"
#include "audit/kinds/baseline/bits_comparison.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using enum trace::Component;
using testing::ElementsAre;
using testing::HasSubstr;
using testonly::TestTrace;
using testonly::Value;
using trace::kSlotCarried;
using trace::kSlotOptional;
using Values = std::vector<Value>;
using Edit = std::function<void(int step, Values& values)>;

constexpr int kSteps = 50;
// The numbers under which edits see the last two records.
constexpr int kSave = -1;
constexpr int kClosing = -2;

Values Recorded(int step) {
  const double n = step;
  if (step == kSave) return {{kOutput, "w", 7}};
  if (step == kClosing)
    return {{kParameter, "Net.w", kSteps, kSlotOptional},
            {kParameter, "Ema.w", kSteps, kSlotOptional}};
  if (step == 0) return {{kParameter, "Net.w", 0, kSlotCarried | kSlotOptional}};
  return {{kLearningRate, "lr", 1, kSlotCarried},
          {kInput, "x", n},
          {kLoss, "loss", n, trace::kSlotScalar},
          {kGradient, "Net.w", n},
          {kOptimizer, "Net.w.m", n},
          {kParameter, "Net.w", n},
          {kBuffer, "Net.mean", n},
          {kParameter, "Ema.w", n, kSlotOptional}};
}

v1::BaselineEntry Bits(const Edit& edit = nullptr, int steps = kSteps) {
  const auto values = [&](int step) {
    Values all = Recorded(step);
    if (edit) edit(step, all);
    return all;
  };
  TestTrace trace;
  for (int step = 0; step <= steps; ++step) trace.Step(values(step));
  trace.Save("model.pt", values(kSave)).Close(values(kClosing));
  return DigestRun(ScanTraces({trace.path()}), {}).entry;
}

BitsComparison Against(const Edit& edit, int steps = kSteps) {
  return CompareBits(Bits(), Bits(edit, steps), true);
}

// Baselines that users have committed hold these. See audit/kinds/baseline/bits.h before changing
// them.
TEST(Baseline, DigestsAreThoseOfVersionOne) {
  const v1::BaselineEntry entry = Bits();
  std::vector<int64_t> steps;
  for (const v1::Mark& mark : entry.streams(0).marks()) steps.push_back(mark.step());
  EXPECT_THAT(std::vector(steps.begin() + 15, steps.end()),
              ElementsAre(15, 16, 20, 24, 28, 32, 40, 48, 50));
  EXPECT_EQ(entry.streams(0).end(), "62f8bfaa3efb4f2bed37a0d3b00ef478");
  EXPECT_EQ(entry.outputs(0).digest(), "2e223c969eb29fb534a04441e67ecdec");
}

TEST(Baseline, AnySingleValueThatChangesIsFoundInItsStretchOfSteps) {
  const v1::BaselineEntry baseline = Bits();
  for (int at = kClosing; at <= kSteps; ++at) {
    for (size_t place = 0; place < Recorded(at).size(); ++place) {
      const Value changed = Recorded(at)[place];
      // A module outside training counts from its first change.
      if (at == 1 && changed.flags == kSlotOptional) continue;
      SCOPED_TRACE(absl::StrCat(at, " ", changed.name));
      const auto edit = [&](int step, Values& values) {
        if (step == at) values[place].number += 0.5;
      };
      const auto found = CompareBits(baseline, Bits(edit), true).divergence;
      ASSERT_TRUE(found.has_value());
      EXPECT_EQ(found->component(), static_cast<v1::Component>(changed.component));
      EXPECT_EQ(found->after_last_step(), at < 0);
      if (at < 0) continue;
      EXPECT_GE(found->step(), at);
      EXPECT_LE(found->earliest_step() > 0 ? found->earliest_step() : found->step(), at);
    }
  }
}

TEST(Baseline, ShapesOrderAndTheNumberOfStepsCount) {
  EXPECT_EQ(Against([](int step, Values& values) {
              if (step == 3) values[1].shape = {1};
            }).divergence->step(),
            3);
  EXPECT_EQ(Against([](int step, Values& values) {
              if (step == 21 || step == 22) values[1].number = 43 - step;
            }).divergence->earliest_step(),
            21);
  for (const int steps : {45, 60}) {
    EXPECT_EQ(Against(nullptr, steps).divergence->component(), v1::STEP_COUNT);
  }
}

TEST(Baseline, NamesGeneratorsMetricsAndIdleModulesDoNotCount) {
  const BitsComparison result = Against([](int step, Values& values) {
    if (step == kSave) return;
    for (Value& value : values) value.name = "Renamed" + value.name;
    std::ranges::reverse(values);
    values.push_back({kRng, "torch", 1});
    values.push_back({kLoss, "speed", 1, trace::kSlotClue | trace::kSlotAuxiliary});
    if (step > 0 && step < 9) values.push_back({kParameter, "Garbage.w", 5, kSlotOptional});
  });
  EXPECT_FALSE(result.divergence.has_value());
  EXPECT_EQ(result.steps_compared, kSteps);
}

TEST(Baseline, AModelMadeAfterTheLastStepCountsIfBothHaveOne) {
  const auto averaged = [](const std::string& name, double number) {
    return Bits([=](int step, Values& values) {
      if (step == kClosing) values.push_back({kParameter, name, number, kSlotOptional});
    });
  };
  EXPECT_FALSE(CompareBits(averaged("A.w", 1), averaged("B.w", 1), true).divergence.has_value());
  EXPECT_TRUE(CompareBits(averaged("A.w", 1), averaged("B.w", 2), true).divergence.has_value());
  EXPECT_THAT(CompareBits(averaged("A.w", 1), Bits(), true).warnings,
              ElementsAre(HasSubstr("Only the baseline has A")));
  // As pruning adds a mask.
  EXPECT_TRUE(CompareBits(Bits(), averaged("Net.mask", 1), true).divergence.has_value());
}

TEST(Baseline, AMissingStreamOrFileIsADifference) {
  v1::BaselineEntry more = Bits();
  *more.add_streams() = Bits().streams(0);
  EXPECT_EQ(CompareBits(more, Bits(), true).divergence->component(), v1::STEP_COUNT);
  EXPECT_EQ(CompareBits(Bits(), more, true).divergence->component(), v1::STEP_COUNT);
  v1::BaselineEntry fewer = Bits();
  fewer.clear_outputs();
  EXPECT_EQ(CompareBits(Bits(), fewer, true).divergence->detail(), "it is no longer saved");
}

TEST(Baseline, SavedFilesGoByNameAndThenByContents) {
  using Files = std::map<std::string, std::string>;
  const auto outcome = [](const Files& before, const Files& now) {
    std::array<v1::BaselineEntry, 2> entries;
    for (const int side : {0, 1}) {
      for (const auto& [name, digest] : side == 0 ? before : now) {
        v1::NamedDigest& file = *entries[side].add_outputs();
        file.set_name(name);
        file.set_digest(digest);
      }
    }
    const BitsComparison result = CompareBits(entries[0], entries[1], true);
    return result.divergence         ? result.divergence->name()
           : result.warnings.empty() ? "same"
                                     : "warned";
  };
  EXPECT_EQ(outcome({{"best", "1"}, {"last", "2"}}, {{"best", "2"}, {"last", "1"}}), "best");
  EXPECT_EQ(outcome({{"monday", "1"}}, {{"friday", "1"}}), "same");
  EXPECT_EQ(outcome({{"/out/1/model", "1"}}, {{"/out/2/model", "2"}}), "/out/2/model");
  EXPECT_EQ(outcome({{"/cache", "1"}}, {}), "warned");
  EXPECT_EQ(outcome({{"/cache", "1"}, {"model", "2"}}, {}), "model");
}

TEST(Baseline, TensorsThatSwapPlacesAfterTheLastStepCount) {
  const auto ending = [](double w, double v) {
    return Bits([=](int step, Values& values) {
      if (step > 0) values.push_back({kParameter, "Net.v", -1});
      if (step != kClosing) return;
      values = {{kParameter, "Net.w", w, kSlotOptional}, {kParameter, "Net.v", v, kSlotOptional}};
    });
  };
  EXPECT_TRUE(CompareBits(ending(1, 2), ending(2, 1), true).divergence.has_value());
}

TEST(Baseline, ARunThatCrashedShowsOnlyWhatItGotTo) {
  const BitsComparison result = CompareBits(Bits(), Bits(nullptr, 10), false);
  EXPECT_FALSE(result.divergence.has_value());
  EXPECT_EQ(result.steps_compared, 10);
}

TEST(CodeDiff, GivesUnifiedHunks) {
  EXPECT_EQ(DiffLines("a\nb\nc\nd\ne\nf\ng\nh\ni\n", "a\nB\nc\nd\ne\nf\ng\nh\ni\nj"),
            "@@ -1,5 +1,5 @@\n a\n-b\n+B\n c\n d\n e\n@@ -7,3 +7,4 @@\n g\n h\n i\n+j\n"
            "\\ No newline at end of file\n");
  EXPECT_EQ(DiffLines("", "a\n"), "@@ -0,0 +1,1 @@\n+a\n");
  EXPECT_EQ(DiffLines("a\n", "a\n"), "");
}

TEST(Series, PagesJoinAKilledRunsPartsWithNoStepTwice) {
  std::array<TestTrace, 2> parts;
  for (const int part : {0, 1}) {
    parts[part].Step({});
    for (int step = 1; step <= 4; ++step)
      parts[part].Step({{kLoss, "loss", 10.0 * part + step, trace::kSlotScalar}});
  }
  AuditContext context;
  context.files = [&](const v1::Run&, std::string_view suffix) {
    return std::vector{parts[suffix.ends_with(".1") ? 0 : 1].path()};
  };
  const auto report = testonly::Parse<v1::Report>("restarts { resumed_from: 3 }");
  std::vector<std::string> points;
  int64_t next = 0;
  do {
    const SeriesPage page = ReadSeries({}, report, next, 2, context);
    for (int i = 0; i < page.series[0].steps_size(); ++i)
      points.push_back(absl::StrCat(page.series[0].steps(i), ":", page.series[0].values(i)));
    next = page.next_step;
  } while (next != 0);
  EXPECT_THAT(points, ElementsAre("1:1", "2:2", "3:3", "4:11", "5:12", "6:13", "7:14"));
}

}  // namespace
}  // namespace twinrun
