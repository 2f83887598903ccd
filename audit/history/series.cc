#include "audit/history/series.h"

#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "audit/compare/scalars.h"

namespace twinrun {

SeriesPage ReadSeries(const v1::Run& run, const v1::Report& report, int64_t first_step, size_t size,
                      const AuditContext& context) {
  SeriesPage page;
  std::map<std::string, v1::Series, std::less<>> by_name;
  size_t count = 0;
  int64_t latest = 0;
  const auto read = [&](std::string_view suffix, int64_t offset, int64_t last) {
    const std::vector<TraceSummary> traces = ScanTraces(context.files(run, suffix));
    const std::vector<const TraceSummary*> streams = TrainedStreams(traces);
    if (streams.empty() || page.next_step != 0) return;
    ForEachScalar(streams[0]->path, [&](int64_t step, std::string_view name, double value) {
      if (step > last) return false;
      step += offset;
      if (step < first_step) return true;
      if (std::exchange(latest, step) != step && count >= size) page.next_step = step;
      if (page.next_step != 0) return false;
      ++count;
      auto series = by_name.find(name);
      if (series == by_name.end()) series = by_name.emplace(name, v1::Series()).first;
      series->second.add_steps(step);
      series->second.add_values(value);
      return true;
    });
  };
  const auto restart = std::ranges::find(report.restarts(), run.plan().name(), &v1::Restart::run);
  const int64_t resumed_from = restart == report.restarts().end() ? 0 : restart->resumed_from();
  if (resumed_from > 0) read(absl::StrCat(trace::kFileSuffix, ".1"), 0, resumed_from);
  read(trace::kFileSuffix, resumed_from, std::numeric_limits<int64_t>::max());
  for (auto& [name, series] : by_name) {
    series.set_name(name);
    page.series.push_back(std::move(series));
  }
  return page;
}

}  // namespace twinrun
