// The pure parts of finding a cause, on journals written by hand.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/causes/catalogue.h"
#include "audit/causes/suspects.h"
#include "audit/journals/alignment.h"
#include "audit/kinds/diagnose/slowdown.h"
#include "audit/planning/minimise.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using absl::StrCat;
using testing::ElementsAre;
using testing::IsEmpty;
using testonly::Parse;

size_t LongestCommon(const std::vector<int>& a, const std::vector<int>& b) {
  std::vector<std::vector<size_t>> best(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 1; i <= a.size(); ++i) {
    for (size_t j = 1; j <= b.size(); ++j) {
      best[i][j] =
          a[i - 1] == b[j - 1] ? best[i - 1][j - 1] + 1 : std::max(best[i - 1][j], best[i][j - 1]);
    }
  }
  return best.back().back();
}

// Checks that each item is there once and in order, and returns how many are matched.
size_t CountMatches(const std::vector<int>& a, const std::vector<int>& b) {
  Aligned next = {0, 0};
  size_t matches = 0;
  for (const Aligned& places : Align(a, b)) {
    for (const int side : {0, 1}) {
      if (places[side] < 0) continue;
      EXPECT_EQ(places[side], next[side]++);
    }
    if (places[0] < 0 || places[1] < 0) continue;
    EXPECT_EQ(a[places[0]], b[places[1]]);
    ++matches;
  }
  EXPECT_THAT(next, ElementsAre(a.size(), b.size()));
  return matches;
}

TEST(AlignmentTest, MatchesAsManyAsCanBe) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<int> a(random() % 20);
    std::vector<int> b(random() % 20);
    for (std::vector<int>* list : {&a, &b}) {
      for (int& item : *list) item = static_cast<int>(random() % 4);
    }
    EXPECT_EQ(CountMatches(a, b), LongestCommon(a, b));
  }
}

TEST(AlignmentTest, ListsThatAreFarApartKeepTheirCommonEnds) {
  std::vector<int> a(3000, 1);
  std::vector<int> b(2000, 2);
  a.front() = b.front() = 8;
  a.back() = b.back() = 9;
  EXPECT_EQ(CountMatches(a, b), 2);
}

TEST(MinimiseTest, FindsExactlyTheNeededItems) {
  for (unsigned wanted = 0; wanted < 64; ++wanted) {
    std::vector<int> needed;
    for (int item = 0; item < 6; ++item) {
      if (((wanted >> item) & 1U) != 0) needed.push_back(item);
    }
    const auto passes = [&](const std::vector<int>& kept) {
      return std::ranges::includes(kept, needed);
    };
    EXPECT_EQ(Minimise(6, 2, passes).needed, needed);
  }
}

TEST(MinimiseTest, NothingIsCalledNeededWithoutAnAnswer) {
  const Minimal minimal = Minimise(2, 1, [](const std::vector<int>&) { return std::nullopt; });
  EXPECT_THAT(minimal.needed, IsEmpty());
  EXPECT_THAT(minimal.unsettled, ElementsAre(0, 1));
}

TEST(SlowdownTest, IsTheGeometricMeanWithStudentsInterval) {
  // The logarithms of the ratios are 0.1, 0.2 and 0.3; t(2) at 97.5% is 4.3027. A failed run is 0.
  const std::vector<double> with = {std::exp(0.1), 2 * std::exp(0.2), 5, 3 * std::exp(0.3)};
  const std::vector<double> without = {1, 2, 0, 3};
  const v1::Slowdown slowdown = SlowdownOf(with, without).value_or(v1::Slowdown());
  EXPECT_EQ(slowdown.rounds(), 3);
  EXPECT_NEAR(std::log(slowdown.ratio()), 0.2, 1e-9);
  EXPECT_NEAR(std::log(slowdown.high()), 0.2 + 4.3027 * 0.1 / std::sqrt(3), 1e-4);
  EXPECT_FALSE(SlowdownOf(std::span(with).first(1), without));
}

class FlowTest : public testing::Test {
 protected:
  // In the event's text, '?' is "a" in the first run and "b" in the second.
  void Add(const std::string& site, const std::string& event,
           const std::vector<int>& sides = {0, 1}) {
    for (const int side : sides) {
      std::string text = event;
      std::ranges::replace(text, '?', "ab"[side]);
      v1::JournalEvent& added =
          journals_[side]["main"].events.emplace_back(Parse<v1::JournalEvent>(text));
      added.set_site(sites_.Number(Parse<v1::JournalSite>(site)));
      added.set_step(1);
      added.set_time_ns(++time_);
    }
  }

  void Op(int line, const std::string& inputs, const std::string& output,
          const std::vector<int>& sides = {0, 1}) {
    Add(StrCat("kind: KIND_OPERATOR name: 'aten.op' line: ", line),
        StrCat("inputs { kind: KIND_TENSOR ", inputs, " } outputs { kind: KIND_TENSOR ", output,
               " }"),
        sides);
  }

  // "KIND line" of each suspect whose difference reaches a gradient with this digest.
  std::vector<std::string> Traced(const std::string& digest) {
    Add("kind: KIND_RECORD name: 'step'", StrCat("inputs { component: 4 digest: '", digest, "' }"));
    const auto divergence = Parse<v1::Divergence>("step: 1 component: GRADIENT");
    std::vector<std::string> found;
    for (const Suspect& suspect : FindSuspects(journals_[0], journals_[1], sites_, &divergence)) {
      if (suspect.strength != Suspect::Strength::kTraced) continue;
      found.push_back(StrCat(v1::Cause::Kind_Name(suspect.origin.kind), " ",
                             suspect.origin.site.line(),
                             absl::StrJoin(suspect.origin.also_at, "")));
    }
    return found;
  }

  SiteTable sites_;
  std::array<Journal, 2> journals_;
  int64_t time_ = 0;
};

TEST_F(FlowTest, AnOperatorWhoseDifferenceDiesOutIsNotBlamed) {
  Op(1, "digest: 'x'", "digest: 'workspace?'");
  Op(2, "digest: 'workspace?'", "digest: 'y'");
  Op(3, "digest: 'y'", "digest: 'race?'");
  Op(4, "digest: 'race?'", "digest: 'grad?'");
  EXPECT_THAT(Traced("grad?"), ElementsAre("KIND_OPERATOR 3"));
}

TEST_F(FlowTest, LinesThatShareAPinAreAllNamed) {
  Op(1, "digest: 'x'", "digest: 'first?'");
  Op(2, "digest: 'x'", "digest: 'second?'");
  Op(3, "digest: 'first?' } inputs { digest: 'second?'", "digest: 'grad?'");
  EXPECT_THAT(Traced("grad?"), ElementsAre("KIND_OPERATOR 1:2"));
}

TEST_F(FlowTest, ListsOfOtherLengthsAreAligned) {
  Op(1, "digest: 'x'", "digest: 'y'");
  Op(7, "digest: 'y'", "digest: 'logged'", {1});
  Op(2, "digest: 'y'", "digest: 'grad?'");
  EXPECT_THAT(Traced("grad?"), ElementsAre("KIND_OPERATOR 2"));
}

TEST_F(FlowTest, ADifferenceIsFollowedThroughAView) {
  Op(1, "digest: 'x'", "digest: 'whole?' storage: 50 whole: true");
  Op(2, "digest: 'part?' storage: 50", "digest: 'grad?'");
  EXPECT_THAT(Traced("grad?"), ElementsAre("KIND_OPERATOR 1"));
}

TEST_F(FlowTest, MemoryThatIsFilledIsNotUninitialised) {
  Add("kind: KIND_OPERATOR name: 'aten.empty' line: 1",
      "outputs { kind: KIND_UNDEFINED storage: 50 whole: true }");
  Op(2, "digest: 'x'", "digest: 'filled' storage: 50 whole: true");
  Op(3, "digest: 'changed?' storage: 50", "digest: 'grad?'");
  EXPECT_THAT(Traced("grad?"), ElementsAre("KIND_OUTSIDE_CHANGE 3"));
}

TEST_F(FlowTest, ABranchPassesOnWhatDecidedIt) {
  Add("kind: KIND_STATEMENT line: 1", "");
  Add("kind: KIND_SOURCE source: KIND_CLOCK line: 1", "depth: 1 outputs { digest: 'time?' }");
  Op(2, "digest: 'x'", "digest: 'scaled'", {0});
  for (const int side : {0, 1})
    Op(3, side == 0 ? "digest: 'scaled'" : "digest: 'x'", "digest: 'grad?'", {side});
  EXPECT_THAT(Traced("grad?"), ElementsAre("KIND_CLOCK 1"));
}

TEST(JournalTest, WhatComesBeforeDamageIsRead) {
  const std::string start = R"({"version":1}
{"lane":{"key":"main"}}
{"site":{"kind":1}}
{"event":{"lane":0,"site":0}}
)";
  for (const char* rest : {R"({"event":{"la)", R"({"event":{"site":1}})",
                           R"({"event":{"lane":-1}})", R"({"event":{"depth":2000000000}})"}) {
    const std::string path = testonly::NewFolder() / "1.journal";
    std::ofstream(path) << start << rest;
    SiteTable sites;
    EXPECT_EQ(ReadJournal({path}, sites).at("main").events.size(), 1) << rest;
  }
}

TEST(Catalogue, HasAnEntryForEachKindThatASearchCanFind) {
  const std::set<int> worded_elsewhere = {v1::Cause::KIND_REFUSED_OPERATOR,
                                          v1::Cause::KIND_LOST_STATE,
                                          v1::Cause::KIND_MISSING_SETTINGS};
  std::set<std::string> summaries;
  for (int kind = 1; kind <= v1::Cause::Kind_MAX; ++kind) {
    // A diff words its own causes.
    if (worded_elsewhere.contains(kind) || v1::Cause::Kind_Name(kind).starts_with("KIND_OTHER_"))
      continue;
    const Origin origin = {.kind = static_cast<v1::Cause::Kind>(kind), .subject = "x"};
    const v1::Cause cause = DescribeCause(origin, nullptr, Framework::kTorch);
    EXPECT_TRUE(summaries.insert(cause.summary()).second) << kind;
    EXPECT_EQ((cause.summary() + cause.fix()).find('{'), std::string::npos) << kind;
    for (const v1::Pin& pin : PinsFor(origin)) EXPECT_NE(DescribePin(pin), "") << kind;
  }
}

TEST(Catalogue, WordsAFixInTheScriptsLanguage) {
  const Origin origin = {.kind = v1::Cause::KIND_UNSEEDED_GENERATOR, .subject = "torch"};
  EXPECT_EQ(DescribeCause(origin, nullptr, Framework::kTorch).fix(),
            "call torch.manual_seed(0) at the top");
  EXPECT_EQ(DescribeCause(origin, nullptr, Framework::kLibTorch).fix(),
            "call torch::manual_seed(0) at the top");
}

}  // namespace
}  // namespace twinrun
