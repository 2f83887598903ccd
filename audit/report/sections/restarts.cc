#include "audit/report/sections/restarts.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/report/plots/timeline_plots.h"
#include "audit/report/sections/causes.h"
#include "audit/report/sections/findings.h"

namespace twinrun {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string DescribeRestart(const v1::Restart& restart) {
  std::string text =
      restart.first_kill_after() > 0
          ? StrCat("twice, after steps ", restart.first_kill_after(), " and ", restart.kill_after())
          : StrCat("after step ", restart.kill_after());
  if (restart.resumed_from() > 0)
    StrAppend(&text, ", and went on from step ", restart.resumed_from());
  if (!restart.checkpoint().empty()) StrAppend(&text, " (", restart.checkpoint(), ")");
  StrAppend(&text, ": ", v1::Verdict_Name(restart.verdict()));
  if (restart.has_divergence()) StrAppend(&text, " at step ", restart.divergence().step());
  if (restart.has_obstacle()) StrAppend(&text, ", since ", restart.obstacle().summary());
  return text;
}

}  // namespace

void AddRestarts(const v1::Report& report, Outline& page) {
  for (const v1::Restart& restart : report.restarts()) {
    page.Row("killed", DescribeRestart(restart));
    std::vector<std::string> restored;
    std::string_view label = restart.has_divergence() ? "  lost" : "  differs";
    for (const v1::RestoredState& state : restart.states()) {
      if (state.restored()) {
        restored.push_back(state.name());
      } else {
        page.Row(std::exchange(label, ""), StrCat(state.name(), ": ", state.detail()));
      }
    }
    page.Row("  restored", absl::StrJoin(restored, "; "));
  }
  const v1::Cause& cause = report.cause();
  if (cause.kind() != v1::Cause::KIND_LOST_STATE) return;
  if (cause.confirmed()) {
    page.Row("cause", CauseLine(cause));
  } else if (!cause.file().empty()) {
    page.Row("saved at", StrCat(cause.file(), ":", cause.line()));
  }
  page.Row("fix", cause.fix());
  if (cause.confirmed()) page.Row("confirmed", cause.evidence());
}

void AddRestartSections(const v1::Report& report, Document& document) {
  for (const v1::Restart& restart : report.restarts()) {
    Outline& page = document.Add(StrCat(
        restart.first_kill_after() > 0 ? "Killed a second time after step " : "Killed after step ",
        restart.kill_after()));
    page.Row("killed", DescribeRestart(restart));
    if (restart.has_divergence()) page.Row("what differs", WhatDiffers(restart.divergence()));
    Grid grid = {{"state", "after the restart", "how it differs", "fix"}};
    for (const bool restored : {false, true}) {
      for (const v1::RestoredState& state : restart.states()) {
        if (state.restored() != restored) continue;
        grid.rows.push_back({{state.name()},
                             restored                   ? Cell{"restored", "identical"}
                             : restart.has_divergence() ? Cell{"lost", "diverged"}
                                                        : Cell{"differs", "inconclusive"},
                             {state.detail()},
                             {state.fix()}});
      }
    }
    if (!grid.rows.empty()) page.Add(std::move(grid));
    for (const v1::Timeline& timeline : report.timelines()) {
      if (std::ranges::count(timeline.runs(), restart.run()) == 0) continue;
      AddTimelinePlots(timeline, restart.has_divergence() ? &restart.divergence() : nullptr,
                       &restart, page);
    }
  }
}

}  // namespace twinrun
