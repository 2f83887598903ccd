#include "audit/kinds/resume/broken_run.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "audit/compare/output_comparison.h"
#include "audit/kinds/resume/restored_states.h"
#include "audit/verdict/obstacle.h"
#include "audit/verdict/repeat_audit.h"
#include "audit/verdict/run_summary.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Obstacle;

// Returns the trained stream with that key, or null unless there is exactly one.
const TraceSummary* StreamOf(const EndedRun& run, const std::string& key) {
  std::vector<const TraceSummary*> streams = TrainedStreams(run.traces);
  std::erase_if(streams, [&](const TraceSummary* trace) { return trace->stream.key != key; });
  return streams.size() == 1 ? streams[0] : nullptr;
}

class Judge {
 public:
  Judge(const v1::Job& job, const v1::Run& unbroken_run, const EndedRun& unbroken,
        const v1::Run& broken, const AuditContext& context)
      : job_(job),
        unbroken_run_(unbroken_run),
        unbroken_(unbroken),
        broken_(broken),
        context_(context),
        killed_(ReadEndedRun(context.files(broken, StrCat(trace::kFileSuffix, ".1")))),
        restarted_(ReadEndedRun(context.files(broken, trace::kFileSuffix))),
        kill_after_(broken.plan().earlier_phases(0).kill_after()) {}

  BrokenRun Run() && {
    v1::Restart& restart = result_.restart;
    restart.set_run(broken_.plan().name());
    restart.set_checkpoint(broken_.outcome().checkpoint());
    result_.summary = Summarise(broken_, restarted_.traces);
    std::optional<Trouble> trouble = CompareKilledPart();
    if (!trouble && !result_.unrepeatable) trouble = CompareRestart();
    if (!trouble && result_.comparison.fell_short) trouble = UnreadTrace();
    restart.set_kill_after(kill_after_);
    if (job_.rules() >= kRulesWithResults) NoteWhatMatched();
    if (const std::optional<v1::Divergence>& divergence = result_.comparison.divergence) {
      restart.set_verdict(v1::DIVERGED);
      *restart.mutable_divergence() = *divergence;
    } else if (trouble) {
      restart.set_verdict(v1::INCONCLUSIVE);
      *restart.mutable_obstacle() = trouble->obstacle;
      restart.mutable_obstacle()->set_run(restart.run());
    } else {
      restart.set_verdict(v1::IDENTICAL);
      if (result_.results) {
        const auto keys = std::views::keys(result_.results->doubts);
        SettleDoubts({keys.begin(), keys.end()}, result_);
      }
    }
    return std::move(result_);
  }

 private:
  std::vector<std::string> Ignored() const {
    return {job_.spec().ignore_output().begin(), job_.spec().ignore_output().end()};
  }

  bool HasResults() const { return broken_.plan().record_results(); }

  // Reads the results of the part of the run whose file names end in `phase`.
  RunResults ResultsOf(const v1::Run& run, const EndedRun& ended, std::string_view phase) const {
    AuditContext of_phase = context_;
    of_phase.files = [&](const v1::Run& one, std::string_view suffix) {
      return context_.files(one, StrCat(suffix, phase));
    };
    return ReadResults(job_.spec(), run, of_phase, ended.traces);
  }

  void NoteWhatMatched() {
    const std::optional<v1::Divergence>& divergence = result_.comparison.divergence;
    const auto match = [&](v1::Component component) {
      return divergence && divergence->component() == component ? v1::Coverage::MATCH_DIFFERENT
                                                                : v1::Coverage::MATCH_NOT_COMPARED;
    };
    v1::Coverage& coverage = result_.comparison.coverage;
    coverage.set_evaluation(match(v1::EVALUATION));
    coverage.set_files(match(v1::OUTPUT));
    const bool in_training = divergence && coverage.evaluation() == coverage.files();
    coverage.set_training(in_training ? v1::Coverage::MATCH_DIFFERENT : v1::Coverage::MATCH_SAME);
  }

  // For a run that is killed twice: makes its middle part a continuation of the first. A run that
  // was killed only once has shown that those steps match.
  void JoinMiddlePart(std::set<int64_t>& checkpoints) {
    const EndedRun middle = ReadEndedRun(context_.files(broken_, StrCat(trace::kFileSuffix, ".2")));
    int64_t from = 0;
    for (const TraceSummary* stream : TrainedStreams(middle.traces)) {
      if (const TraceSummary* whole = StreamOf(unbroken_, stream->stream.key))
        from = FindRestartPoint(*whole, *stream, kill_after_, checkpoints).resumed_from;
    }
    for (TraceSummary trace : middle.traces) {
      for (Save& save : trace.saves) {
        if (trace.steps > 0) save.step += from;
        if (save.step > 0) checkpoints.insert(save.step);
      }
      middle_.push_back(std::move(trace));
    }
    result_.restart.set_first_kill_after(kill_after_);
    kill_after_ = from + broken_.plan().earlier_phases(1).kill_after();
  }

  Trouble NoCheckpoint() const {
    int64_t first = 0;
    for (const TraceSummary& trace : unbroken_.traces) {
      for (const Save& save : trace.saves)
        first = save.step > 0 && (first == 0 || save.step < first) ? save.step : first;
    }
    return MakeTrouble(Obstacle::KIND_NO_CHECKPOINT,
                       StrCat("no checkpoint came before the kill at step ", kill_after_),
                       first >= kill_after_
                           ? StrCat("The first follows step ", first, ". Pass --kill-after ",
                                    first + 1, " or later.")
                           : "Make the script save a checkpoint as it trains.");
  }

  std::optional<Trouble> CompareKilledPart() {
    if (broken_.outcome().earlier_phases().empty()) return FindTrouble(job_, broken_, {});
    v1::Run part = broken_;
    *part.mutable_outcome() = broken_.outcome().earlier_phases(0);
    for (const v1::RunOutcome* outcome : {&part.outcome(), &broken_.outcome()}) {
      const auto* shared = FindObservation(*outcome, v1::Observation::KIND_SHARED_READ);
      if (shared == nullptr) continue;
      return MakeTrouble(
          Obstacle::KIND_SHARED_FILES,
          StrCat("the run read ", shared->subject(), ", which another run wrote"),
          "Drop that path from --allow-write, so that each run has its own checkpoints.");
    }
    std::optional<Trouble> trouble = FindTrouble(job_, part, killed_.traces);
    killed_.sound = !trouble;
    killed_.goes_on = true;
    using Saves = RunComparison::Saves;
    const Saves saves = job_.spec().training_only() ? Saves::kLeftOut
                        : HasResults()              ? Saves::kAmongResults
                                                    : Saves::kCount;
    result_.comparison = RunComparison(kStepsAfterDivergence, job_.rules())
                             .Finish(unbroken_, killed_, Ignored(), saves);
    if (HasResults() && !result_.comparison.divergence) {
      RunResults killed = ResultsOf(part, killed_, ".1");
      killed.stopped = true;
      ResultComparison results = CompareResults(
          job_.spec(), {ResultsOf(unbroken_run_, unbroken_, ""), killed}, Tolerance::kKnownTimes);
      results.doubts.clear();
      v1::Coverage unused;
      result_.comparison.divergence = JudgeResults(results, {}, unused);
    }
    result_.unrepeatable = result_.comparison.divergence.has_value();
    if (trouble || killed_.stopped) return trouble;
    return MakeTrouble(
        Obstacle::KIND_NOT_KILLED,
        StrCat("the script ended before step ", kill_after_, ", so it was never killed"),
        "Pass a smaller --kill-after.");
  }

  std::optional<Trouble> CompareRestart() {
    if (broken_.outcome().end() == v1::RunOutcome::END_NO_CHECKPOINT) return NoCheckpoint();
    std::optional<Trouble> trouble = FindTrouble(job_, broken_, restarted_.traces);
    if (trouble && trouble->obstacle.kind() == Obstacle::KIND_NO_STEPS) {
      return MakeTrouble(Obstacle::KIND_NO_STEPS, "no step followed the restart",
                         "Pass a --kill-after that leaves training to do after the checkpoint.");
    }
    if (trouble) trouble->obstacle.mutable_summary()->insert(0, "after the restart, ");
    std::set<int64_t> checkpoints;
    for (const TraceSummary& trace : killed_.traces) {
      for (const Save& save : trace.saves) checkpoints.insert(save.step);
    }
    checkpoints.erase(0);
    if (broken_.plan().earlier_phases_size() > 1) JoinMiddlePart(checkpoints);
    for (const TraceSummary* stream : TrainedStreams(unbroken_.traces)) {
      const std::string& key = stream->stream.key;
      const TraceSummary* killed = StreamOf(killed_, key);
      const TraceSummary* restarted = StreamOf(restarted_, key);
      if (killed == nullptr || restarted == nullptr ||
          TrainedStreams(restarted_.traces).size() != TrainedStreams(unbroken_.traces).size()) {
        return trouble.value_or(MakeTrouble(Obstacle::KIND_BAD_TRACE,
                                            StrCat(key, " cannot be followed through the restart"),
                                            "A resume audit needs the same processes to train "
                                            "before the kill and after it, each with one stream."));
      }
      const RestartPoint point = FindRestartPoint(*stream, *restarted, kill_after_, checkpoints);
      if (point.resumed_from == 0 && checkpoints.empty() && broken_.outcome().checkpoint().empty())
        return NoCheckpoint();
      CompareStream(*stream, *killed, *restarted, point, !trouble);
    }
    if (trouble) return trouble;
    result_.comparison.coverage.set_stopped_early(unbroken_.stopped || restarted_.stopped);
    if (HasResults() && !result_.comparison.divergence) {
      result_.results = CompareResultsAfterRestart(ResultsOf(unbroken_run_, unbroken_, ""),
                                                   ResultsOf(broken_, restarted_, ""),
                                                   result_.restart.resumed_from());
      result_.comparison.fell_short = result_.comparison.fell_short || result_.results->fell_short;
    }
    if (!job_.spec().training_only()) CompareSaves();
    return std::nullopt;
  }

  void CompareStream(const TraceSummary& unbroken, const TraceSummary& killed,
                     const TraceSummary& restarted, const RestartPoint& point, bool sound) {
    const int64_t from = point.resumed_from;
    StreamComparison comparison(unbroken.path, restarted.path, kStepsAfterDivergence, job_.rules());
    StreamComparison before(unbroken.path, killed.path, kStepsAfterDivergence, job_.rules());
    before.Advance();
    comparison.Resume(from, before);
    comparison.Finish(sound &&
                      (unbroken.end == restarted.end || unbroken.steps != from + restarted.steps));
    if (comparison.FellShortOf(unbroken, restarted)) result_.comparison.fell_short = true;
    std::optional<v1::Divergence> divergence = comparison.divergence();
    std::pair<int64_t, int> position = comparison.position();
    if (from == 0) {
      position = {0, 0};
      divergence.emplace().set_step(kill_after_ + 1);
      divergence->set_component(v1::STEP_COUNT);
      divergence->set_detail("the restart ignores its checkpoint, and starts again from nothing");
    }
    offsets_[unbroken.stream.key] = from;
    const bool is_first = offsets_.size() == 1;
    if (is_first) {
      result_.summary.set_steps(from + restarted.steps);
      result_.summary.set_seconds(broken_.outcome().seconds() +
                                  broken_.outcome().earlier_phases(0).seconds());
    }
    std::ranges::copy(comparison.Warnings(), std::back_inserter(result_.comparison.warnings));
    if (!is_first && position >= position_) return;
    position_ = position;
    if (divergence) {
      divergence->set_stream(unbroken.stream.key);
      divergence->set_rank(unbroken.stream.rank);
    }
    result_.comparison.divergence = divergence;
    result_.comparison.loss_gap = comparison.loss_gap();
    result_.comparison.steps_compared = from == 0 ? kill_after_ : comparison.steps_compared();
    result_.restart.set_resumed_from(from);
    if (from == 0) return result_.restart.clear_states();
    const auto states = RestoredStates(point, unbroken, killed, restarted, broken_.outcome(),
                                       divergence ? &*divergence : nullptr);
    result_.restart.mutable_states()->Assign(states.begin(), states.end());
  }

  // The killed part's saves were compared earlier, so here they only give files' last contents.
  void CompareSaves() {
    std::vector<TraceSummary> parts = restarted_.traces;
    std::set<std::string> again;
    for (TraceSummary& trace : parts) {
      const int64_t offset = trace.steps > 0 ? offsets_[trace.stream.key] : 0;
      trace.steps += offset;
      for (Save& save : trace.saves) {
        save.step += offset;
        again.insert(save.file);
      }
    }
    // The restart may write a file's later versions under another name, as in a folder of its own.
    for (const TraceSummary& trace : unbroken_.traces) {
      for (const Save& save : trace.saves) {
        if (save.step >= kill_after_) again.insert(save.file);
      }
    }
    const bool stopped = unbroken_.stopped || restarted_.stopped;
    std::vector<TraceSummary> earlier = killed_.traces;
    std::ranges::copy(middle_, std::back_inserter(earlier));
    for (TraceSummary& trace : earlier) {
      std::erase_if(trace.saves,
                    [&](const Save& save) { return !stopped && again.contains(save.file); });
      parts.push_back(std::move(trace));
    }
    OutputComparison outputs = CompareOutputs(unbroken_.traces, parts, !stopped, Ignored());
    Comparison& comparison = result_.comparison;
    comparison.coverage.set_outputs(outputs.tensors);
    if (result_.results) result_.in_saves = outputs.divergence;
    // The files that the runs left have been compared, with their times set aside.
    if (comparison.divergence || (result_.results && result_.results->files)) return;
    comparison.divergence = std::move(outputs.divergence);
    std::ranges::move(outputs.warnings, std::back_inserter(comparison.warnings));
  }

  const v1::Job& job_;
  const v1::Run& unbroken_run_;
  const EndedRun& unbroken_;
  const v1::Run& broken_;
  const AuditContext& context_;
  EndedRun killed_;
  const EndedRun restarted_;
  std::vector<TraceSummary> middle_;
  // The step of the last kill, numbered as in the unbroken run.
  int64_t kill_after_;
  // The step that each stream went on from, by key.
  std::map<std::string, int64_t> offsets_;
  std::pair<int64_t, int> position_;
  BrokenRun result_;
};

}  // namespace

BrokenRun CompareBrokenRun(const v1::Job& job, const v1::Run& unbroken_run,
                           const EndedRun& unbroken, const v1::Run& broken,
                           const AuditContext& context) {
  return Judge(job, unbroken_run, unbroken, broken, context).Run();
}

void SettleDoubts(const std::set<std::string>& timing, BrokenRun& run) {
  v1::Coverage& coverage = run.comparison.coverage;
  coverage.clear_timed();
  run.comparison.divergence = JudgeResults(run.results.value(), timing, coverage);
  if (!run.comparison.divergence) return;
  run.comparison.divergence->set_may_be_timing(false);
  run.restart.set_verdict(v1::DIVERGED);
  *run.restart.mutable_divergence() = *run.comparison.divergence;
}

EndedRun ReadEndedRun(const std::vector<std::string>& paths) {
  EndedRun run;
  run.traces = ScanTraces(paths);
  run.stopped = AnyStopped(run.traces);
  return run;
}

}  // namespace twinrun
