#include "audit/kinds/seeds/sample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "audit/compare/scalars.h"
#include "audit/kinds/seeds/metric_text.h"
#include "audit/kinds/seeds/plan.h"
#include "audit/verdict/obstacle.h"
#include "audit/verdict/run_summary.h"
#include "platform/crypto/sha256.h"
#include "platform/files.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::SeedResult;

bool IsFromTrace(const v1::JobSpec& spec) {
  return spec.metric_pattern().empty() && spec.metric_file().empty();
}

double MeanOfLast(std::span<const double> values, size_t count) {
  values = values.last(std::clamp<size_t>(count, 1, values.size()));
  return std::reduce(values.begin(), values.end()) / std::ssize(values);
}

struct Recorded {
  // The metric of each stream that has it.
  std::vector<double> by_stream;
  bool last_loss_is_finite = true;
};

// Also fills in the sample's curves and identity.
Recorded ReadTraces(const v1::JobSpec& spec, const std::vector<TraceSummary>& traces,
                    Sample& sample) {
  const std::string metric = MetricName(spec);
  Recorded recorded;
  // Sorted, since timing decides the order of a pool's streams.
  std::multiset<std::string> identities;
  for (const TraceSummary* stream : TrainedStreams(traces)) {
    const int64_t last = spec.last() > 0 ? spec.last() : metric == kLoss ? stream->steps / 10 : 1;
    std::vector<double> values;
    Sha256 identity;
    std::optional<double> last_loss;
    ForEachScalar(stream->path, [&](int64_t step, std::string_view name, double value) {
      if (name == kLoss) {
        last_loss = value;
        identity.Add({reinterpret_cast<const char*>(&value), sizeof value});
        sample.losses.Add(step, value);
        if (!std::isfinite(value) && sample.result.detail().empty()) {
          sample.result.set_detail(StrCat("its loss is ", std::abs(value), " at step ", step));
        }
      }
      if (name != metric || !IsFromTrace(spec)) return true;
      if (name != kLoss) sample.logged.Add(step, value);
      values.push_back(value);
      if (std::ssize(values) > 2 * last + 1024)
        values.erase(values.begin(), values.end() - last - 1);
      return true;
    });
    if (!std::isfinite(last_loss.value_or(0))) recorded.last_loss_is_finite = false;
    identities.insert(last_loss ? identity.Hex() : sample.summary.weights_digest());
    if (!values.empty()) recorded.by_stream.push_back(MeanOfLast(values, last));
  }
  sample.identity = absl::StrJoin(identities, "");
  std::ranges::sort(recorded.by_stream, {},
                    [](double value) { return std::bit_cast<uint64_t>(value); });
  return recorded;
}

absl::Status NotLogged(const v1::JobSpec& spec, const v1::RunSummary& summary) {
  std::vector<std::string> names;
  for (const auto& [name, value] : summary.metrics()) names.push_back(name);
  std::ranges::sort(names);
  // If some names contain the metric's, as eval_accuracy contains accuracy, suggest only those.
  const auto is_unlike = [&](const std::string& name) {
    return !absl::StrContainsIgnoreCase(name, spec.metric());
  };
  if (!std::ranges::all_of(names, is_unlike)) std::erase_if(names, is_unlike);
  return absl::NotFoundError(
      StrCat(MetricName(spec) == kLoss ? "its steps have no loss that is one number"
                                       : StrCat("it logged no ", spec.metric()),
             names.empty() ? "" : StrCat(", but it logged ", SomeOf(names))));
}

absl::StatusOr<std::vector<double>> ReadOutput(const v1::JobSpec& spec, const v1::Run& run,
                                               const AuditContext& context) {
  for (const char* log : {"stdout", "stderr"}) {
    for (const v1::Observation& seen : run.outcome().observations()) {
      if (seen.kind() != v1::Observation::KIND_LOG_CUT || seen.subject() != log) continue;
      return absl::OutOfRangeError(StrCat("the end of its ", log, " was over the limit, and lost"));
    }
    // Node 0's log is listed last.
    for (const auto paths = context.files(run, log);
         const std::string& path : std::views::reverse(paths)) {
      ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
      auto values = ValuesInOutput(text, spec.metric_pattern());
      if (!values.ok() || !values->empty()) return values;
    }
  }
  return absl::NotFoundError(StrCat("it printed no number after '", spec.metric_pattern(), "'"));
}

absl::StatusOr<std::vector<double>> ReadMetricFile(const v1::JobSpec& spec, const v1::Run& run,
                                                   const AuditContext& context) {
  const std::string& name = run.plan().metric_file();
  const std::vector<std::string> paths = context.files(run, "metrics");
  if (paths.empty()) return absl::NotFoundError(StrCat("it wrote no ", name, " of up to 64 MiB"));
  ABSL_ASSIGN_OR_RETURN(const std::string json, ReadFile(paths[0]));
  auto values = ValuesInJson(json, spec.metric());
  if (values.ok()) return values;
  return absl::NotFoundError(StrCat(name, ": ", values.status().message()));
}

absl::StatusOr<double> ReadMetric(const v1::JobSpec& spec, const v1::Run& run,
                                  const AuditContext& context) {
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<double> values,
      (spec.metric_file().empty() ? ReadOutput : ReadMetricFile)(spec, run, context));
  return MeanOfLast(values, spec.last());
}

std::string_view MetricAdvice(const v1::JobSpec& spec) {
  if (!spec.metric_pattern().empty()) return "Give --metric-pattern the text before the number";
  if (!spec.metric_file().empty()) return "Check the file of --metric-file and the key of --metric";
  return "Give --metric a name that is logged, or use --metric-pattern or --metric-file";
}

}  // namespace

Sample TakeSample(const v1::Job& job, const v1::Run& run, const AuditContext& context) {
  const v1::JobSpec& spec = job.spec();
  const std::vector<TraceSummary> traces = ScanTraces(context.files(run, trace::kFileSuffix));
  Sample sample;
  SeedResult& result = sample.result;
  result.set_seed(run.plan().seed());
  result.set_run(run.plan().name());
  sample.summary = Summarise(run, traces);
  if (const std::optional<Trouble> trouble = FindTrouble(job, run, traces)) {
    sample.obstacle = trouble->obstacle;
    const bool cancelled = sample.obstacle.kind() == v1::Obstacle::KIND_CANCELLED;
    result.set_status(cancelled ? SeedResult::STATUS_NOT_RUN : SeedResult::STATUS_FAILED);
    if (!cancelled)
      result.set_detail(absl::StripPrefix(sample.obstacle.summary(), result.run() + " "));
    return sample;
  }
  const auto [by_stream, last_loss_is_finite] = ReadTraces(spec, traces, sample);
  const absl::StatusOr<double> value = !IsFromTrace(spec) ? ReadMetric(spec, run, context)
                                       : by_stream.empty()
                                           ? absl::StatusOr<double>(NotLogged(spec, sample.summary))
                                           : MeanOfLast(by_stream, by_stream.size());
  // A pattern for digits skips a "nan" and finds an older value, and a script may give up before it
  // logs. So a loss that never recovers counts as NaN, whatever the metric says.
  if (value.ok() && std::isfinite(*value) && last_loss_is_finite) {
    result.set_status(SeedResult::STATUS_COUNTED);
    result.set_value(*value);
  } else if (value.ok() || !last_loss_is_finite) {
    result.set_status(SeedResult::STATUS_NOT_FINITE);
    if (result.detail().empty()) result.set_detail(StrCat("its metric is ", std::abs(*value)));
  } else {
    result.set_status(SeedResult::STATUS_NO_METRIC);
    result.set_detail(ValidUtf8(value.status().message()));
    sample.obstacle =
        MakeTrouble(v1::Obstacle::KIND_NO_METRIC,
                    StrCat(result.run(), " gave no metric: ", result.detail()),
                    StrCat(MetricAdvice(spec),
                           spec.steps() > 0 ? ", or drop --steps if it comes at the end" : "",
                           ". What the run printed: twinrun logs ", job.id()))
            .obstacle;
    sample.obstacle.set_run(result.run());
  }
  return sample;
}

std::string DescribeMetricSource(const v1::JobSpec& spec) {
  if (IsFromTrace(spec) && MetricName(spec) == kLoss) {
    return spec.last() > 0 ? StrCat("the mean over the last ", Counted(spec.last(), "step"))
                           : "the mean over the last tenth of the steps";
  }
  return StrCat(
      spec.last() > 1 ? StrCat("the mean of the last ", spec.last(), " values") : "the last value",
      IsFromTrace(spec)            ? " logged"
      : spec.metric_file().empty() ? " printed"
                                   : StrCat(" in ", spec.metric_file()));
}

}  // namespace twinrun
