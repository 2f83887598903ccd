#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "audit/job/secrets.h"
#include "audit/report/formats/csv.h"
#include "audit/report/formats/markdown.h"
#include "audit/report/plots/axis.h"
#include "audit/timeline/thinned_series.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testonly::Parse;

TEST(ThinnedSeries, KeepsTheDivergenceAndEachSpike) {
  std::mt19937 random(1);
  for (const int steps : {4, 321, 5'000, 1'000'000}) {
    std::uniform_int_distribution<int64_t> step_of(1, steps);
    const int64_t divergence = step_of(random), spike = step_of(random), nan = step_of(random);
    ThinnedSeries thinned({divergence});
    for (int step = 1; step <= steps; ++step)
      thinned.Add(step, step == nan ? NAN : step == spike ? 5 : std::sin(step));
    const v1::Series series = thinned.Take("loss");
    EXPECT_THAT(series.steps(), IsSupersetOf(std::set<int64_t>{1, divergence, spike, nan, steps}));
    EXPECT_TRUE(std::ranges::is_sorted(series.steps()));
    EXPECT_LT(series.steps_size(), 1000);
  }
}

TEST(Axis, PlacesAnyFiniteRangeOnThePlot) {
  for (const auto& [low, high] :
       {std::pair(0.0, 0.0), {1.0, std::nextafter(1.0, 2.0)}, {5e-324, 1e308}, {3.0, 3.0}}) {
    for (const Axis& axis : {Axis::Linear(low, high), Axis::Linear(-high, high),
                             Axis::Logarithmic(std::max(low, 5e-324), std::max(high, 5e-324))}) {
      EXPECT_GE(axis.Position(low), 0) << low;
      EXPECT_LE(axis.Position(high), 100) << high;
      EXPECT_LT(axis.ticks().size(), 15U) << high;
    }
  }
}

TEST(Csv, NoCellBecomesAFormula) {
  EXPECT_EQ(CsvText("=1+1"), "'=1+1");
  EXPECT_EQ(CsvText(" @SUM(A1)"), "' @SUM(A1)");
  EXPECT_EQ(CsvText("a;-2"), "a;'-2");
  EXPECT_EQ(CsvText("a,\"b\"\n+c"), "\"a,\"\"b\"\"\n'+c\"");
  EXPECT_EQ(CsvNumber(-0.1), "-0.1");
  EXPECT_THAT(CsvReport(Parse<v1::Report>("divergence { name: '=cmd' }")),
              HasSubstr("divergence.name,'=cmd\r\n"));
}

TEST(Markdown, UsersTextStaysText) {
  Document document = {.title = "<img src=x> [a](b) @someone #12"};
  Outline& page = document.Add("Section");
  page.Table({{"name"}, {"a|b\nc"}});
  page.Code("```\n<b>");
  const std::string text = Markdown(document);
  EXPECT_THAT(text, HasSubstr(R"(\<img src=x\> \[a\](b) `@someone` `#12`)"));
  EXPECT_THAT(text, HasSubstr(R"(| a\|b; c |)"));
  EXPECT_THAT(text, HasSubstr("````\n```\n<b>\n````"));
}

TEST(Secrets, AreHiddenWhereverTheyTurnUpAndOrdinaryWordsAreNot) {
  const auto spec = Parse<v1::JobSpec>(
      "command: ['train', '--api-key', 'abcd12345678', '--password=x', '--lr', '0.1'] "
      "env { key: 'HF_TOKEN' value: 'efgh12345678' } env { key: 'TOKENIZERS' value: 'true' }");
  const Secrets secrets = SecretsOf(spec);
  const v1::JobSpec hidden = secrets.Hidden(spec);
  EXPECT_THAT(hidden.command(),
              ElementsAre("train", "--api-key", kHidden, "--password=(hidden)", "--lr", "0.1"));
  EXPECT_EQ(hidden.env().at("HF_TOKEN"), kHidden);
  EXPECT_EQ(hidden.env().at("TOKENIZERS"), "true");
  EXPECT_EQ(secrets.Hide("efgh12345678 abcd12345678 s3://me:pw@host/x"),
            "(hidden) (hidden) s3://(hidden)@host/x");
  const auto shell = Parse<v1::JobSpec>(
      "command: ['bash', 'a PGPASSWORD=correcthorse --password Tr0ub4dor!x', '--sort-key', 'len']");
  EXPECT_THAT(
      SecretsOf(shell).Hidden(shell).command(),
      ElementsAre("bash", "a PGPASSWORD=(hidden) --password (hidden)", "--sort-key", "len"));
  EXPECT_THAT(
      secrets.HideCommand({"--token", "abc123", "DB_PASS=hunter2", "--metric-key", "val_top1_acc"}),
      ElementsAre("--token", kHidden, "DB_PASS=(hidden)", "--metric-key", "val_top1_acc"));
  EXPECT_EQ(secrets.Hide("sorted(a, key=operator.itemgetter(0))"),
            "sorted(a, key=operator.itemgetter(0))");
}

}  // namespace
}  // namespace twinrun
