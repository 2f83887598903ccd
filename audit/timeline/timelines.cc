#include "audit/timeline/timelines.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "audit/compare/stream_comparison.h"
#include "audit/compare/trace_scan.h"
#include "audit/timeline/difference_map.h"
#include "audit/timeline/thinned_series.h"
#include "platform/text.h"

namespace twinrun {
namespace {

constexpr int64_t kStepsBefore = 4;
constexpr size_t kMostPairsTried = 64;

struct Stream {
  std::string path;
  std::string key;
  int rank;
};

// Returns the streams that trained and have the key. If none has it, uses the lowest rank's key.
std::vector<Stream> StreamsOf(const std::vector<std::string>& paths, std::string key) {
  std::vector<Stream> streams;
  for (const std::string& path : paths) {
    trace::Reader reader(path);
    if (IsStepRecord(reader.Next()))
      streams.push_back({path, ValidUtf8(reader.stream().key), reader.stream().rank});
  }
  std::ranges::stable_sort(streams, {}, &Stream::rank);
  if (!streams.empty() && std::ranges::count(streams, key, &Stream::key) == 0) key = streams[0].key;
  std::erase_if(streams, [&](const Stream& stream) { return stream.key != key; });
  return streams;
}

// The streams of a pool share a key. Returns the paths of the two that match longest and that
// diverge at the step which the report gives.
std::array<std::string, 2> Partners(const std::vector<Stream>& firsts,
                                    const std::vector<Stream>& seconds,
                                    const v1::Divergence* divergence) {
  if (firsts.size() == 1 && seconds.size() == 1) return {firsts[0].path, seconds[0].path};
  size_t tried = 0;
  for (const Stream& first : firsts) {
    std::pair<int64_t, std::string> best(-1, "");
    for (size_t i = 0; i < seconds.size() && tried++ < kMostPairsTried; ++i) {
      StreamComparison comparison(first.path, seconds[i].path, 0);
      comparison.Advance();
      best = std::max(best, {comparison.position().first, seconds[i].path});
    }
    if (best.first ==
        (divergence != nullptr ? divergence->step() : std::numeric_limits<int64_t>::max()))
      return {first.path, best.second};
  }
  return {firsts[0].path, ""};
}

// Reads one trace step by step, and builds its loss curve.
class Track {
 public:
  Track(const std::string& path, int64_t offset, const std::set<int64_t>& kept)
      : scan_(path), offset_(offset), losses_(kept) {}

  // Returns null after the last step.
  const trace::Record* record() {
    const trace::Record* front = scan_.Peek();
    return IsStepRecord(front) ? front : nullptr;
  }
  int64_t step() { return record()->step + offset_; }
  const trace::Reader& reader() const { return scan_.reader(); }

  // Moves to the next step, and returns the loss of the step that it leaves.
  std::optional<double> Next() {
    const std::optional<double> loss = LossOf(reader(), *record());
    if (loss) losses_.Add(step(), *loss);
    scan_.Pop();
    return loss;
  }

  void Finish(const std::string& name, v1::Timeline& timeline) {
    while (record() != nullptr) Next();
    if (v1::Series series = losses_.Take(name); !series.steps().empty())
      *timeline.add_losses() = std::move(series);
  }

 private:
  TraceScan scan_;
  int64_t offset_;
  ThinnedSeries losses_;
};

void FollowDifference(Track& first, Track& second, const v1::Divergence& divergence,
                      const std::set<int64_t>& kept, v1::Timeline& timeline) {
  DifferenceMapper mapper(divergence);
  ThinnedSeries gap(kept);
  while (first.record() != nullptr && second.record() != nullptr) {
    const int64_t step = first.step();
    if (step != second.step()) {
      (step < second.step() ? first : second).Next();
      continue;
    }
    // A restart's step 0 stands for a step that it never took.
    const bool shown = step >= divergence.step() - kStepsBefore &&
                       (second.record()->step > 0 || divergence.step() == 0);
    if (shown)
      mapper.Add(step, {&first.reader(), &second.reader()}, {first.record(), second.record()});
    const std::optional<double> a = first.Next();
    const std::optional<double> b = second.Next();
    if (!shown || !a || !b) continue;
    gap.Add(step, *a == *b || (std::isnan(*a) && std::isnan(*b)) ? 0 : std::abs(*a - *b));
  }
  *timeline.mutable_gap() = gap.Take("gap");
  *timeline.mutable_map() = mapper.Take();
}

class TimelineReader {
 public:
  TimelineReader(const std::map<std::string, const v1::Run*>& runs, const AuditContext& context)
      : runs_(runs), context_(context) {}

  // `restart` describes the second run's restart, or is null if that run was not killed.
  void Add(const std::vector<std::string>& names, const v1::Divergence* divergence,
           const v1::Restart* restart, v1::Report& report) const {
    const std::vector<Stream> firsts =
        Streams(names[0], "", divergence != nullptr ? divergence->stream() : "");
    if (firsts.empty()) return;
    const std::string& key = firsts[0].key;
    std::set<int64_t> kept;
    for (const int64_t step :
         {divergence != nullptr ? divergence->step() : 0, report.loss_gap().first_step(),
          restart != nullptr ? restart->resumed_from() : 0}) {
      kept.insert({step - 1, step, step + 1});
    }
    v1::Timeline& timeline = *report.add_timelines();
    timeline.mutable_runs()->Assign(names.begin(), names.end());
    timeline.set_stream(key);
    const std::string& other = names.back();
    const auto paths = names.size() == 1 ? std::array{firsts[0].path, std::string()}
                                         : Partners(firsts, Streams(other, "", key), divergence);
    const std::vector<Stream> before =
        restart != nullptr ? Streams(other, ".1", key) : std::vector<Stream>();
    const int64_t from = restart != nullptr ? restart->resumed_from() : 0;
    Track first(paths[0], 0, kept);
    Track second(paths[1], from, kept);
    Track killed(before.empty() ? "" : before[0].path, 0, kept);
    if (divergence != nullptr && divergence->component() != v1::STEP_COUNT &&
        divergence->component() != v1::OUTPUT && divergence->component() != v1::EVALUATION &&
        !divergence->after_last_step()) {
      FollowDifference(first, restart != nullptr && from == 0 ? killed : second, *divergence, kept,
                       timeline);
    }
    first.Finish(names[0], timeline);
    killed.Finish(other + ", up to the kill", timeline);
    second.Finish(restart != nullptr ? other + ", from the restart" : other, timeline);
  }

  // One curve for each part that leads to the record's end, and one for a run that differed from
  // it.
  void AddRecord(v1::Report& report) const {
    v1::Timeline& timeline = *report.add_timelines();
    const v1::Divergence& divergence = report.divergence();
    const std::set<int64_t> kept = {divergence.step() - 1, divergence.step()};
    for (const v1::RecordedPart& part : report.record().parts()) {
      std::vector<std::string> names = {part.run()};
      if (divergence.runs_size() == 2 && divergence.runs(0) == part.run())
        names.push_back(divergence.runs(1));
      for (const std::string& name : names) {
        const std::vector<Stream> streams = Streams(name, "", divergence.stream());
        if (part.kept_steps() == 0 || streams.empty()) continue;
        timeline.add_runs(name);
        timeline.set_stream(streams[0].key);
        Track(streams[0].path, part.after_step(), kept).Finish(name, timeline);
      }
    }
  }

 private:
  std::vector<Stream> Streams(const std::string& name, std::string_view phase,
                              const std::string& key) const {
    const auto run = runs_.find(name);
    if (run == runs_.end()) return {};
    return StreamsOf(context_.files(*run->second, absl::StrCat(trace::kFileSuffix, phase)), key);
  }

  const std::map<std::string, const v1::Run*>& runs_;
  const AuditContext& context_;
};

}  // namespace

void AddTimelines(const std::map<std::string, const v1::Run*>& runs, const AuditContext& context,
                  v1::Report& report) {
  if (report.runs().empty() || (report.has_seeds() && !report.has_divergence())) return;
  const TimelineReader reader(runs, context);
  if (report.has_record()) return reader.AddRecord(report);
  for (const v1::Restart& restart : report.restarts()) {
    reader.Add({report.runs(0).name(), restart.run()},
               restart.has_divergence() ? &restart.divergence() : nullptr, &restart, report);
  }
  if (!report.restarts().empty()) return;
  std::vector<std::string> names = {report.runs(0).name()};
  if (report.runs_size() > 1) names.push_back(report.runs(1).name());
  const auto& diverged = report.divergence().runs();
  if (!diverged.empty() && report.baseline().empty())
    names.assign(diverged.begin(), diverged.end());
  reader.Add(names, report.has_divergence() ? &report.divergence() : nullptr, nullptr, report);
}

void AddTimelines(const v1::Job& job, const AuditContext& context, v1::Report& report) {
  // The tensors of a diff's sides need not have the same names, and it has plots of its own.
  if (report.has_diff()) return;
  std::map<std::string, const v1::Run*> runs;
  for (const v1::Run& run : job.runs()) runs[run.plan().name()] = &run;
  AddTimelines(runs, context, report);
}

}  // namespace twinrun
