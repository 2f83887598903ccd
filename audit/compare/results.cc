#include "audit/compare/results.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "audit/compare/evaluation.h"
#include "audit/compare/output_comparison.h"
#include "audit/compare/result_files.h"
#include "platform/files.h"
#include "platform/json.h"
#include "platform/node_files.h"

namespace twinrun {
namespace {

using v1::Coverage;

constexpr int kResultsVersion = 1;
constexpr int kTimedFieldsNamed = 20;

int64_t StepsOf(const RunResults& run) {
  int64_t steps = 0;
  for (const TraceSummary& trace : run.traces) steps = std::max(steps, trace.steps);
  return steps;
}

// Drops the last save to each file that the run left, since CompareFiles compares that file.
std::vector<TraceSummary> WithEarlierSavesOnly(std::vector<TraceSummary> traces,
                                               const v1::Results& results) {
  std::set<std::string> left;
  for (const v1::ResultFile& file : results.files()) left.insert(file.path());
  for (TraceSummary& trace : traces) {
    std::set<std::string> unseen = left;
    std::ranges::reverse(trace.saves);
    std::erase_if(trace.saves, [&](const Save& save) { return unseen.erase(save.path()) > 0; });
    std::ranges::reverse(trace.saves);
    for (Save& save : trace.saves) save.contents = save.contents_but_paths;
  }
  return traces;
}

// A trace's name is its time, its process's id, a number and perhaps its host, with hyphens between
// them. Ids repeat from one node or host to another.
std::string ProcessOf(const std::string& path) {
  const std::string_view name = SplitPath(path).second;
  const std::string_view own = WithoutNodePrefix(name);
  const std::vector<std::string_view> parts = absl::StrSplit(own.substr(0, own.find('.')), '-');
  if (parts.size() < 2) return "";
  return absl::StrCat(NodeOfFile(name), " ", parts[1], " ", parts.size() > 3 ? parts[3] : "");
}

EvaluationScope ScopeOf(const RunResults& first, const RunResults& second) {
  EvaluationScope scope = {.whole = !first.stopped && !second.stopped};
  for (const RunResults* run : {&first, &second}) {
    std::set<std::string> trainers;
    for (const TraceSummary* trace : TrainedStreams(run->traces)) {
      if ((trace->stream.flags & trace::kStreamPooled) == 0)
        trainers.insert(ProcessOf(trace->path));
    }
    for (const std::string& path : run->calls) {
      if (trainers.contains(ProcessOf(path))) scope.of_trainers.insert(path);
    }
    scope.cut_short.insert(run->cut_short.begin(), run->cut_short.end());
  }
  return scope;
}

void TakeEvaluation(EvaluationComparison evaluation, ResultComparison& result) {
  result.divergence = std::move(evaluation.divergence);
  result.dry_run = std::move(evaluation.dry_run);
  result.doubts.merge(evaluation.doubts);
  result.calls = evaluation.calls;
  result.fell_short = result.fell_short || evaluation.fell_short;
}

void TakeFiles(FileComparison files, ResultComparison& result) {
  result.doubts.merge(files.doubts);
  result.timed = std::move(files.timed);
  result.metrics = files.metrics;
  result.files = files.files;
}

v1::Divergence WithFinalStep(v1::Divergence divergence, int64_t steps) {
  const bool is_call = divergence.component() == v1::EVALUATION && !divergence.stream().empty();
  if (!is_call) divergence.clear_call();
  if (divergence.after_last_step()) divergence.set_step(steps);
  divergence.set_after_last_step(steps > 0 && divergence.step() >= steps);
  if (steps == 0 && is_call) divergence.set_step(divergence.call());
  return divergence;
}

// Nodes may each have a file of one name. Those of later nodes get the node in their names.
v1::Results JoinNodes(std::map<int, v1::Results> nodes) {
  v1::Results all = std::move(nodes.extract(nodes.begin()).mapped());
  std::set<std::string> paths;
  for (const v1::ResultFile& file : all.files()) paths.insert(file.path());
  for (auto& [node, own] : nodes) {
    for (const auto& [line, count] : own.time_limits()) (*all.mutable_time_limits())[line] += count;
    for (v1::ResultFile& file : *own.mutable_files()) {
      if (!paths.insert(file.path()).second) {
        absl::StrAppend(file.mutable_path(), " (node ", node, ")");
        if (!file.pattern().empty()) absl::StrAppend(file.mutable_pattern(), " (node ", node, ")");
      }
      *all.add_files() = std::move(file);
    }
  }
  return all;
}

}  // namespace

RunResults ReadResults(const v1::JobSpec& spec, const v1::Run& run, const AuditContext& context,
                       std::vector<TraceSummary> traces) {
  RunResults results;
  results.calls = context.files(run, trace::kCallsSuffix);
  for (const v1::Observation& seen : run.outcome().observations()) {
    if (seen.kind() != v1::Observation::KIND_DIED) continue;
    for (const std::string& path : results.calls) {
      if (path.ends_with("/" + seen.subject())) results.cut_short.insert(path);
    }
  }
  results.stopped = run.outcome().end() == v1::RunOutcome::END_STOPPED || AnyStopped(traces);
  results.traces = std::move(traces);
  for (const std::string& path : context.files(run, "stdout")) results.stdout_path = path;
  std::map<int, v1::Results> nodes;
  for (const std::string& path : context.files(run, trace::kResultsFile)) {
    const absl::StatusOr<std::string> json = ReadFile(path);
    if (!json.ok() && !absl::IsNotFound(json.status())) trace::NoteReadFailure();
    v1::Results read;
    if (json.ok() && ParseJson(*json, read).ok() && read.version() == kResultsVersion)
      nodes[NodeOfFile(fs::path(path).filename().native())] = std::move(read);
  }
  results.fell_short = std::ssize(results.calls) + std::ssize(nodes) < run.outcome().results_size();
  if (nodes.empty()) return results;
  const std::vector<std::string> ignored(spec.ignore_output().begin(), spec.ignore_output().end());
  for (auto& [node, own] : nodes) {
    google::protobuf::erase_if(*own.mutable_files(), [&](const v1::ResultFile& file) {
      return IsIgnored(file.path(), ignored);
    });
  }
  results.files = JoinNodes(std::move(nodes));
  return results;
}

ResultComparison CompareResults(const v1::JobSpec& spec, const std::array<RunResults, 2>& runs,
                                Tolerance tolerance) {
  ResultComparison result;
  const auto& [first, second] = runs;
  const bool whole = !first.stopped && !second.stopped;
  result.steps = std::min(StepsOf(first), StepsOf(second));
  result.fell_short = first.fell_short || second.fell_short;
  TakeEvaluation(CompareEvaluation({first.calls, second.calls}, ScopeOf(first, second)), result);

  const std::vector<std::string> ignored(spec.ignore_output().begin(), spec.ignore_output().end());
  const bool ended_alike =
      whole || (first.stopped && second.stopped && StepsOf(first) == StepsOf(second));
  std::optional<v1::Divergence> saved;
  if (first.files && second.files && ended_alike) {
    const std::array files = {&*first.files, &*second.files};
    TakeFiles(CompareFiles(files, whole, tolerance), result);
    result.printed = ComparePrinted(files, {first.stdout_path, second.stdout_path});
    saved = CompareSavesAtEachStep(WithEarlierSavesOnly(first.traces, *first.files),
                                   WithEarlierSavesOnly(second.traces, *second.files), ignored);
  } else {
    saved = CompareOutputs(first.traces, second.traces, whole, ignored).divergence;
  }
  if (saved) {
    const std::string tensor = saved->name().substr(saved->name().rfind('/') + 1);
    result.doubts.emplace(absl::StrCat("saved ", tensor), *saved);
  }
  return result;
}

ResultComparison CompareResultsAfterRestart(const RunResults& unbroken, const RunResults& restarted,
                                            int64_t resumed_from) {
  ResultComparison result;
  const bool whole = !unbroken.stopped && !restarted.stopped;
  result.steps = StepsOf(unbroken);
  result.fell_short = unbroken.fell_short || restarted.fell_short;
  EvaluationScope scope = ScopeOf(unbroken, restarted);
  scope.resumed_from = resumed_from;
  TakeEvaluation(CompareEvaluation({unbroken.calls, restarted.calls}, scope), result);
  if (whole && unbroken.files && restarted.files)
    TakeFiles(CompareFilesAfterRestart(*unbroken.files, *restarted.files, resumed_from), result);
  return result;
}

std::optional<v1::Divergence> JudgeResults(const ResultComparison& comparison,
                                           const std::set<std::string>& timing,
                                           Coverage& coverage) {
  std::set<std::string> timed = comparison.timed;
  std::vector<const v1::Divergence*> doubts;
  for (const auto& [key, doubt] : comparison.doubts) {
    if (timing.contains(key) && !key.ends_with(kNoTime)) {
      timed.insert(doubt.name());
    } else {
      doubts.push_back(&doubt);
    }
  }
  // Among many fields that differ, some pass the experiment by chance.
  if (!doubts.empty()) timed = comparison.timed;
  std::ranges::stable_sort(doubts, {}, [](const v1::Divergence* doubt) {
    return std::pair(doubt->component() == v1::OUTPUT, doubt->call());
  });
  std::optional<v1::Divergence> found = comparison.divergence;
  if (!found && comparison.printed.differing > 0) found = comparison.dry_run;
  if (!found && !doubts.empty()) {
    found = *doubts[0];
    found->set_may_be_timing(true);
  }

  const bool in_evaluation = found && found->component() == v1::EVALUATION;
  const bool files_differ = std::ranges::count(doubts, v1::OUTPUT, &v1::Divergence::component) > 0;
  coverage.set_model_calls(comparison.calls);
  coverage.set_logged_metrics(comparison.metrics);
  coverage.set_result_files(comparison.files.value_or(0));
  coverage.set_evaluation(in_evaluation                                ? Coverage::MATCH_DIFFERENT
                          : comparison.calls + comparison.metrics == 0 ? Coverage::MATCH_NONE
                                                                       : Coverage::MATCH_SAME);
  const bool any_compared = coverage.result_files() + coverage.outputs() > 0;
  coverage.set_files(files_differ       ? Coverage::MATCH_DIFFERENT
                     : any_compared     ? Coverage::MATCH_SAME
                     : comparison.files ? Coverage::MATCH_NONE
                                        : Coverage::MATCH_NOT_COMPARED);
  // Once evaluation differs, no experiment follows to tell the files' times from real differences.
  if (in_evaluation && files_differ) coverage.set_files(Coverage::MATCH_NOT_COMPARED);
  coverage.set_timed_count(static_cast<int>(timed.size()));
  for (const std::string& name : timed) {
    if (coverage.timed_size() < kTimedFieldsNamed) coverage.add_timed(name);
  }
  if (!found) return std::nullopt;
  return WithFinalStep(*std::move(found), comparison.steps);
}

}  // namespace twinrun
