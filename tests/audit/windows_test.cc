#include "audit/kinds/record/windows.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace twinrun {
namespace {

using ::testing::ElementsAre;

TEST(Windows, TheFirstAndTheLastAreAlwaysDrawn) {
  EXPECT_THAT(DrawWindows(1, 5, "seal", "seed"), ElementsAre(0));
  EXPECT_THAT(DrawWindows(100, 2, "seal", "seed"), ElementsAre(0, 99));
  EXPECT_THAT(DrawWindows(4, 9, "seal", "seed"), ElementsAre(0, 1, 2, 3));
}

TEST(Windows, TheDrawDependsOnTheSealAndTheSeedAlone) {
  const std::vector<size_t> drawn = DrawWindows(200, 10, "seal", "seed");
  EXPECT_EQ(drawn, DrawWindows(200, 10, "seal", "seed"));
  EXPECT_NE(drawn, DrawWindows(200, 10, "other", "seed"));
  EXPECT_NE(drawn, DrawWindows(200, 10, "seal", "other"));
}

TEST(Windows, FiftyNineRandomOnesFindABadShareOfFivePercent) {
  EXPECT_LE(BadShareFound(100'000, 2 + 59), 0.05);
  EXPECT_GT(BadShareFound(100'000, 2 + 58), 0.05);
  EXPECT_EQ(BadShareFound(100, 2), 0);
}

TEST(Windows, TheStatedShareIsFoundAsOftenAsStated) {
  constexpr size_t kCount = 40;
  constexpr int kSeeds = 4000;
  const auto bad = static_cast<size_t>(std::lround(BadShareFound(kCount, 10) * kCount));
  const auto share_found = [&](size_t last_bad) {
    int found = 0;
    for (int seed = 0; seed < kSeeds; ++seed)
      found += DrawWindows(kCount, 10, "seal", std::to_string(seed))[1] <= last_bad ? 1 : 0;
    return found / static_cast<double>(kSeeds);
  };
  EXPECT_GT(share_found(bad), 0.945);
  EXPECT_LT(share_found(bad - 1), 0.955);
}

TEST(Windows, NeighboursShareAStepAndARestartCutsTheLastShort) {
  PartFiles first = {.run = {}, .steps = 350};
  PartFiles second = {.run = {}, .steps = 150};
  for (const int step : {100, 200, 300}) first.log.add_states()->set_step(step);
  first.log.mutable_states(0)->add_checkpoints()->set_path("rotated.pt");
  second.log.add_replaced("rotated.pt");
  second.log.add_states()->set_step(100);
  second.recorded.sound = true;
  const Chain chain = {.links = {{.part = &first, .kept_steps = 300, .is_kept = true},
                                 {.part = &second, .after_step = 300, .kept_steps = 150}},
                       .last = 1};
  std::vector<std::string> spans;
  for (const Window& window : WindowsOf(chain)) {
    spans.push_back(std::to_string(window.start()) + "-" + std::to_string(window.last_step) +
                    (window.runs_to_end ? " and the end" : ""));
  }
  EXPECT_THAT(spans, ElementsAre("0-201", "200-301", "0-101", "100-150 and the end"));
}

}  // namespace
}  // namespace twinrun
