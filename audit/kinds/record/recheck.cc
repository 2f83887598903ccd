#include "audit/kinds/record/recheck.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "audit/causes/explanation.h"
#include "audit/verdict/headline.h"
#include "audit/verdict/places.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Obstacle;
using v1::RecheckResult;

// A run from the script's start is the surest second opinion, so it is made if it takes no longer.
constexpr double kSecondsFromTheStart = 600;

RecheckResult& ResultIn(v1::Report& report) {
  return *report.mutable_record()->mutable_rechecks(0);
}

std::string DeviceOf(const v1::Run& part, int rank) {
  const v1::Fingerprint& fingerprint = part.outcome().fingerprint();
  const RankPlace place = PlaceOfRank(part, rank);
  const bool is_cpu = place.device.empty() || place.device == "cpu";
  return StrCat(is_cpu ? StrCat("the CPU (", fingerprint.machine().cpu_model(), ")") : place.device,
                " of ", place.node ? place.host : fingerprint.machine().host());
}

std::string HeadlineOf(const v1::Report& report, const Chain& chain) {
  const RecheckResult& result = report.record().rechecks(0);
  if (report.verdict() == v1::DIVERGED) {
    const v1::Divergence& found = report.divergence();
    const std::string end = found.after_last_step() ? "the end" : StrCat("step ", found.step());
    const std::string where =
        found.earliest_step() > 0 ? StrCat("between step ", found.earliest_step(), " and ", end)
        : found.component() == v1::OUTPUT ? StrCat("in what was saved after ", end)
                                          : StrCat("at ", end);
    return StrCat("DIVERGED from the record ", where, ": ",
                  result.mismatch() == RecheckResult::MISMATCH_DOES_NOT_REPEAT
                      ? "the script does not repeat"
                  : result.mismatch() == RecheckResult::MISMATCH_CHANGED
                      ? result.detail() + " changed"
                      : "the replays agree with each other");
  }
  if (report.verdict() == v1::INCONCLUSIVE) return Headline(report, "");
  const auto same =
      std::ranges::count(result.windows(), v1::Window::MATCH_SAME, &v1::Window::match);
  if (report.verdict() != v1::IDENTICAL)
    return StrCat(same, " of ", Counted(result.windows_size(), "window"), " match so far");
  return StrCat("IDENTICAL: ", Counted(same, "window"), " of ", result.all_windows(),
                same == 1 ? " matches" : " match", " the record bit for bit, with ",
                result.matched_steps(), " of its ", Counted(chain.steps(), "step"));
}

}  // namespace

Recheck::Recheck(v1::Recheck request, int number)
    : request_(std::move(request)), prefix_(StrCat("r", number, "-")) {}

Recheck::Attempt Recheck::Repeat(const Window& window, const std::string& name) {
  Attempt attempt = {window, PlanWindow(*chain_, window, request_, lab_.context())};
  attempt.plan.set_name(prefix_ + name);
  if (!lab_.Complete({attempt.plan})) return attempt;
  const auto [cached, is_new] = compared_.try_emplace(attempt.plan.name());
  if (is_new) {
    cached->second = CompareWindow(job_, *chain_->links[window.link].part, window,
                                   *lab_.Find(attempt.plan.name()), lab_.context());
  }
  attempt.result = &cached->second;
  return attempt;
}

const v1::Report* Recheck::RepeatAgain(const Attempt& attempt) {
  v1::RunPlan again = attempt.plan;
  // The search for causes knows a second twin by this ending.
  again.set_name(attempt.plan.name() + "-2");
  return lab_.Complete({again}) ? lab_.Compare({attempt.plan, again}) : nullptr;
}

Window Recheck::FromEarlier(const std::vector<Window>& windows, size_t index) const {
  Window earlier = windows[index];
  const PartFiles& part = *chain_->links[earlier.link].part;
  const double seconds = part.run.outcome().seconds() * static_cast<double>(earlier.last_step) /
                         static_cast<double>(part.steps);
  earlier.state = seconds <= kSecondsFromTheStart ? nullptr : windows[index - 1].state;
  return earlier;
}

void Recheck::ReportMismatch(const Attempt& attempt, RecheckResult::Mismatch why,
                             v1::Report& report) {
  const ChainLink& link = chain_->links[attempt.window.link];
  v1::Divergence& divergence = *report.mutable_divergence() =
      attempt.result->comparison.divergence.value();
  divergence.set_step(link.after_step + divergence.step());
  if (divergence.earliest_step() > 0)
    divergence.set_earliest_step(link.after_step + divergence.earliest_step());
  divergence.add_runs(link.part->run.plan().name());
  divergence.add_runs(attempt.plan.name());
  report.set_verdict(v1::DIVERGED);
  ResultIn(report).set_mismatch(why);
  if (why == RecheckResult::MISMATCH_RECORD_ALONE) {
    ResultIn(report).set_detail(DeviceOf(link.part->run, divergence.rank()));
    if (attempt.window.start() > 0 && divergence.step() > link.after_step + 1) {
      report.add_warnings(StrCat("No replay computed the steps before ",
                                 link.after_step + attempt.window.start(),
                                 ". A value from those that the script keeps outside its modules "
                                 "would have this effect too."));
    }
  }
  if (why == RecheckResult::MISMATCH_CHANGED)
    ResultIn(report).set_detail(absl::StrJoin(attempt.result->changes, " and "));
  report.mutable_fingerprint_diff()->Assign(attempt.result->differences.begin(),
                                            attempt.result->differences.end());
}

void Recheck::ReportUnrepeatable(const Attempt& attempt, const v1::Report& twins,
                                 v1::Report& report) {
  ReportMismatch(attempt, RecheckResult::MISMATCH_DOES_NOT_REPEAT, report);
  if (request_.no_explain()) return;
  SearchRuns search(lab_, twins, prefix_);
  Explain(search, replays_, report);
}

bool Recheck::LookInto(const std::vector<Window>& windows, size_t index, const Attempt& first,
                       v1::Report& report) {
  const auto give_up = [&](const Trouble& trouble) {
    ReportTrouble(trouble, report);
    return false;
  };
  const bool has_changed = !first.result->changes.empty();
  const std::optional<v1::Divergence>& divergence = first.result->comparison.divergence;
  // Skipping to a snapshot can itself lead a script astray, but not before the second step.
  const bool may_be_the_skip = first.window.start() > 0 && !(divergence && divergence->step() <= 1);
  if (const std::optional<Trouble>& trouble = first.result->trouble) {
    const Obstacle::Kind kind = trouble->obstacle.kind();
    if (!may_be_the_skip ||
        (kind != Obstacle::KIND_CRASHED && kind != Obstacle::KIND_WINDOW_NOT_REACHED))
      return give_up(*trouble);
  } else {
    const v1::Report* twins = RepeatAgain(first);
    if (twins == nullptr) return false;
    if (twins->has_obstacle()) return give_up({twins->obstacle(), {}});
    if (twins->has_divergence()) {
      ReportUnrepeatable(first, *twins, report);
      return false;
    }
    const auto& lost = chain_->links[first.window.link].part->log.lost_inputs();
    if (!has_changed && !lost.empty() && divergence->step() <= 1) {
      return give_up(MakeTrouble(Obstacle::KIND_INPUT_CHANGED,
                                 StrCat("the recorded run read ", lost[0],
                                        " and then changed it, so its start cannot be repeated"),
                                 "Have the script save under another name, and record it again."));
    }
    if (has_changed || !may_be_the_skip) {
      ReportMismatch(
          first,
          has_changed ? RecheckResult::MISMATCH_CHANGED : RecheckResult::MISMATCH_RECORD_ALONE,
          report);
      return false;
    }
  }

  const Attempt second = Repeat(FromEarlier(windows, index), StrCat("earlier-", index + 1));
  if (second.result == nullptr) return false;
  if (second.result->matches()) return true;
  if (second.result->trouble) return give_up(*second.result->trouble);
  const v1::Report* both = divergence ? lab_.Compare({second.plan, first.plan}) : nullptr;
  if (divergence && both == nullptr) return false;
  // Two starts that give the same bits have both reached the window.
  // That does not hold for what they have made from the steps that both skipped.
  const bool is_confirmed = both != nullptr && both->verdict() == v1::IDENTICAL;
  const bool may_rest_on_skipped_steps =
      (divergence && ShowsAtEnd(*divergence)) ||
      FindObservation(lab_.Find(second.plan.name())->outcome(),
                      v1::Observation::KIND_OWN_CHECKPOINT_READ) != nullptr;
  if (second.window.start() > 0 && (!is_confirmed || may_rest_on_skipped_steps)) {
    return give_up(MakeTrouble(
        Obstacle::KIND_WINDOW_NOT_REACHED,
        StrCat("runs from two saved states did not lead to ", first.plan.purpose()),
        "The training may depend on something that no snapshot holds, such as a tensor outside "
        "all modules, or an earlier checkpoint that it loads again."));
  }
  const v1::Report* twins = is_confirmed ? both : RepeatAgain(second);
  if (twins == nullptr) return false;
  if (twins->has_obstacle()) return give_up({twins->obstacle(), {}});
  if (twins->has_divergence()) {
    ReportUnrepeatable(second, *twins, report);
  } else {
    ReportMismatch(second,
                   second.result->changes.empty() ? RecheckResult::MISMATCH_RECORD_ALONE
                                                  : RecheckResult::MISMATCH_CHANGED,
                   report);
  }
  return false;
}

void Recheck::RunWindows(v1::Report& report) {
  const Chain& chain = *chain_;
  const std::vector<Window> windows = WindowsOf(chain);
  const auto first_step = [&](const Window& window) {
    return chain.links[window.link].after_step + window.start() + 1;
  };
  const auto lacks_code = [&](const Window& window) {
    return chain.links[window.link].part->run.plan().part().snapshot().empty();
  };
  if (windows.empty() || chain.seal.empty() || request_.at() > chain.steps() ||
      std::ranges::any_of(windows, lacks_code)) {
    const bool is_past_end = request_.at() > chain.steps() && chain.missing_steps.empty();
    return ReportTrouble(
        is_past_end || chain.gaps.empty()
            ? MakeTrouble(Obstacle::KIND_NO_STEPS,
                          StrCat("the record has only ", Counted(chain.steps(), "step")),
                          "Give --at one of those.")
            : MakeTrouble(Obstacle::KIND_GAP, absl::StrJoin(chain.gaps, "; "), "Record it again."),
        report);
  }
  const size_t holder =
      std::ranges::upper_bound(windows, request_.at(), {}, first_step) - windows.begin();
  const std::vector<size_t> drawn =
      request_.at() > 0
          ? std::vector{std::max<size_t>(holder, 1) - 1}
          : DrawWindows(windows.size(), request_.windows(), chain.seal, request_.seed());
  RecheckResult& result = ResultIn(report);
  result.set_all_windows(static_cast<int>(windows.size()));
  for (const size_t index : drawn) {
    const ChainLink& link = chain.links[windows[index].link];
    v1::Window& shown = *result.add_windows();
    shown.set_first_step(first_step(windows[index]));
    shown.set_last_step(link.after_step + std::min(windows[index].last_step, link.kept_steps));
    shown.set_part(link.part->run.plan().name());
    if (const v1::SavedState* state = windows[index].state; state && !state->checkpoints().empty())
      shown.set_checkpoint(state->checkpoints(0).path());
  }

  // Windows are run one after another, since the first mismatch settles the verdict.
  int64_t matched_up_to = 0;
  for (int i = 0; i < result.windows_size(); ++i) {
    const Attempt first = Repeat(windows[drawn[i]], StrCat("window-", drawn[i] + 1));
    if (first.result == nullptr) return;
    v1::Window& shown = *result.mutable_windows(i);
    shown.set_run(first.plan.name());
    if (first.result->comparison.coverage.streams() > 0)
      *report.mutable_coverage() = first.result->comparison.coverage;
    if (!first.result->matches()) {
      if (!LookInto(windows, drawn[i], first, report)) {
        shown.set_match(report.has_obstacle() ? v1::Window::MATCH_NOT_REACHED
                                              : v1::Window::MATCH_DIFFERENT);
        return;
      }
      shown.set_run(StrCat(prefix_, "earlier-", drawn[i] + 1));
      shown.set_detail("from an earlier start, since its own did not lead to it");
    }
    shown.set_match(v1::Window::MATCH_SAME);
    result.set_matched_steps(result.matched_steps() + shown.last_step() -
                             std::max(matched_up_to, shown.first_step() - 1));
    matched_up_to = shown.last_step();
    std::set<std::string> warnings = first.result->warnings;
    for (const std::string& change : first.result->changes)
      warnings.insert(StrCat("Since the record, ", change, " changed."));
    for (const std::string& warning : warnings) {
      if (std::ranges::count(report.warnings(), warning) == 0) report.add_warnings(warning);
    }
  }
  if (request_.at() == 0 && !chain.missing_steps.empty()) {
    return ReportTrouble(
        MakeTrouble(
            Obstacle::KIND_GAP, StrCat("the windows match, but ", chain.missing_steps),
            "Start the script again under `twinrun record`, from a checkpoint before the gap."),
        report);
  }
  report.set_verdict(v1::IDENTICAL);
  result.set_bad_share(BadShareFound(windows.size(), drawn.size()));
}

v1::Report Recheck::Advance(const v1::Job& job, const Chain& chain, bool is_over,
                            const AuditContext& context, Actions& actions) {
  job_ = job;
  job_.clear_runs();
  for (const v1::Run& run : job.runs()) {
    if (absl::StripPrefix(run.plan().name(), "near-").starts_with(prefix_)) *job_.add_runs() = run;
  }
  job_.set_cancelling(job.cancelling() || is_over);
  chain_ = &chain;
  Actions ignored;
  lab_.Open(job_, context, job_.cancelling() ? ignored : actions);

  v1::Report report;
  *report.mutable_record()->add_rechecks()->mutable_request() = request_;
  RunWindows(report);
  const auto has_ended = [](const v1::Run& run) { return run.state() == v1::Run::STATE_ENDED; };
  report.set_final(std::ranges::all_of(job_.runs(), has_ended) &&
                   (job_.cancelling() || !lab_.waiting()));
  if (report.final() && report.verdict() == v1::VERDICT_UNSPECIFIED) {
    ReportTrouble(CutOff(job_, "the recheck"), report);
  }
  report.set_steps_compared(ResultIn(report).matched_steps());
  report.set_headline(HeadlineOf(report, chain));
  ResultIn(report).set_sentence(report.headline());
  return report;
}

}  // namespace twinrun
