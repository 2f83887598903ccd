#include "audit/causes/explanation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "audit/causes/catalogue.h"
#include "audit/causes/trials.h"
#include "audit/causes/usable_pins.h"
#include "audit/job/abilities.h"
#include "audit/planning/minimise.h"
#include "audit/verdict/source_lines.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using enum Suspect::Strength;

constexpr int kSuspectsShown = 3;
constexpr size_t kValuesTried = 4;

// A suspect, and what the search has learnt of it.
struct Candidate {
  Origin origin;
  Suspect::Strength strength = kPossible;
  // The pin to try. It is empty if none of the suspect's pins would change anything.
  std::optional<v1::Pin> pin = {};
  // The replay that found the suspect, and where the runs diverged before it was pinned.
  v1::RunPlan replay = {};
  MatchLength from = {};
  // That replay also diverged at `from`, and later replays further on. So if the divergence moves,
  // that is not chance.
  bool steady = false;
  // Adding only this pin made the runs match for longer.
  bool moved_alone = false;
  bool was_tried = false;
};

std::vector<v1::Pin> PinsOf(const std::vector<Candidate>& candidates) {
  std::vector<v1::Pin> pins;
  for (const Candidate& candidate : candidates) {
    if (candidate.pin) pins.push_back(*candidate.pin);
  }
  return pins;
}

// Such a pin makes runs match whatever the reason was, so it is tried only when no other helps.
bool CopiesValue(const Candidate& candidate) {
  return candidate.pin && candidate.pin->kind() == v1::Pin::KIND_SAME_VALUE;
}

class CauseSearch {
 public:
  CauseSearch(SearchRuns& search, Replays& replays)
      : search_(search),
        lab_(search.lab()),
        replays_(replays),
        first_(*lab_.Find(search.twins().divergence().runs(0))),
        trials_(search),
        best_(&trials_.twins()) {
    // An earlier twin matched the first one, so two runs of this job can match by chance.
    if (!search.twins().divergence().runs(1).ends_with("-2")) trials_.Distrust();
  }

  std::vector<v1::Pin> Run(v1::Report& report) {
    while (!matched() && Round()) {
    }
    Prune(report);
    if (!matched()) AddSuspects(report);
    if (!report.causes().empty()) *report.mutable_cause() = report.causes(0);
    v1::Explanation& explanation = *report.mutable_explanation();
    explanation.set_complete(matched() &&
                             std::ranges::all_of(report.causes(), &v1::Cause::confirmed));
    std::ranges::copy(trials_.notes(), std::back_inserter(notes_));
    if (!search_.note().empty()) notes_.push_back(search_.note());
    for (const std::string& note : notes_) {
      if (std::ranges::count(explanation.notes(), note) == 0) explanation.add_notes(note);
    }
    return needed_;
  }

 private:
  bool matched() const { return best_->length.stage == MatchLength::Stage::kMatched; }

  Framework framework() const {
    return LanguageOf(first_) == v1::Probe::LANGUAGE_CPP
               ? Framework::kLibTorch
               : FrameworkOf(first_.outcome().fingerprint());
  }
  bool has_lines() const { return HasAbility(first_, v1::Probe::ABILITY_SOURCE_LINES); }
  bool can_rerun() const {
    return HasAbility(first_, v1::Probe::ABILITY_RERUN) && IsTorch(framework());
  }

  bool IsUsable(const v1::Pin& pin, const Origin& origin) const {
    if (!WouldChangeAnything(pin, origin, first_, framework())) return false;
    return std::ranges::none_of(PinsOf(held_),
                                [&](const v1::Pin& held) { return IsSamePin(held, pin); });
  }

  Candidate MakeCandidate(const Suspect& suspect, const Finding& finding) const {
    Candidate candidate = {
        .origin = suspect.origin, .strength = suspect.strength, .replay = finding.plan};
    const auto usable = std::ranges::find_if(
        suspect.pins, [&](const v1::Pin& pin) { return IsUsable(pin, suspect.origin); });
    if (usable != suspect.pins.end()) candidate.pin = *usable;
    candidate.from = best_->length;
    candidate.steady = finding.matching_pairs == 0 && finding.divergence &&
                       MatchLength::Of(*finding.divergence) == best_->length;
    return candidate;
  }

  // Handles a divergence that no replay showed, where matching runs prove nothing: runs each traced
  // operator again, and tries an untraced pair. Returns false if the lab gave no answer.
  bool RerunOperators(const Finding& finding) {
    notes_.push_back(StrCat("The divergence did not recur in ",
                            Counted(finding.matching_pairs, "pair"), " of traced runs."));
    const std::vector<Origin> none;
    const std::vector<Origin>* unsteady =
        can_rerun() ? replays_.Rerun(lab_, StrCat(search_.prefix(), "rerun", ++reruns_),
                                     finding.plan, nullptr)
                    : &none;
    if (unsteady == nullptr) return false;
    if (unsteady->empty() && can_rerun())
      notes_.emplace_back("Each traced operator gave the same result when it was run again.");
    const Trial* control = trials_.Run(PinsOf(held_));
    if (control == nullptr) return false;
    if (!control->report->has_divergence()) {
      notes_.emplace_back(
          "Nor did it recur in untraced runs, so it is rare or came from outside the script.");
      for (const Candidate& candidate : open_) {
        const v1::JournalSite& site = candidate.origin.site;
        if (candidate.origin.kind != v1::Cause::KIND_AUTOTUNING ||
            first_.outcome().fingerprint().software().gpus().empty())
          continue;
        notes_.push_back(
            StrCat(site.file(), ":", site.line(),
                   " switches cudnn.benchmark on, which picks other algorithms now and then."));
      }
      open_.clear();
    }
    if (!unsteady->empty())
      open_.insert(open_.begin(), MakeCandidate(MakeSuspect(unsteady->front(), kTraced), finding));
    return true;
  }

  // Keeps the candidates pinned if the runs then match beyond `from`, and returns whether they do.
  // Returns nothing if the trial gave no answer.
  std::optional<bool> Try(std::vector<Candidate> candidates, MatchLength from) {
    std::vector<Candidate> all = held_;
    std::ranges::copy(candidates, std::back_inserter(all));
    const Trial* trial = trials_.Run(PinsOf(all));
    if (trial == nullptr || trial->length.stage == MatchLength::Stage::kFailed) return std::nullopt;
    if (trial->length <= from) return false;
    all.back().moved_alone = all.size() == useful_ + 1;
    held_ = std::move(all);
    useful_ = held_.size();
    best_ = trial;
    open_.clear();
    return true;
  }

  // Runs one replay and tries its suspects. Returns whether another round could find more.
  bool Round() {
    const std::optional<Finding> finding = replays_.Look(
        search_, StrCat("replay", ++rounds_), trials_.Plan(PinsOf(held_)), *best_->report);
    if (!finding) return false;
    std::ranges::copy(finding->notes, std::back_inserter(notes_));
    for (Candidate& candidate : held_) {
      candidate.steady = candidate.steady && finding->divergence &&
                         MatchLength::Of(*finding->divergence) > candidate.from;
    }
    open_.clear();
    for (const Suspect& suspect : finding->suspects)
      open_.push_back(MakeCandidate(suspect, *finding));
    if (finding->matching_pairs > 0 && !finding->divergence && !RerunOperators(*finding))
      return false;
    if (finding->matching_pairs > 0) trials_.Distrust();

    std::vector<Candidate> usable;
    std::ranges::copy_if(open_, std::back_inserter(usable),
                         [](const Candidate& one) { return one.pin && !CopiesValue(one); });
    const MatchLength from = finding->divergence
                                 ? std::max(best_->length, MatchLength::Of(*finding->divergence))
                                 : best_->length;
    if (usable.empty()) return TryValues(from);
    std::ranges::stable_sort(usable, {}, &Candidate::strength);
    const size_t traced = std::ranges::count(usable, kTraced, &Candidate::strength);
    const std::vector<Candidate> first(usable.begin(),
                                       usable.begin() + std::max<size_t>(traced, 1));
    // Suspects that are merely possible are equally likely, so they are tried together.
    std::optional<bool> moved = Try(first[0].strength == kPossible ? usable : first, from);
    if (moved == false && traced > 0) {
      // These pins may be necessary but not sufficient, if another cause acts in the same step.
      std::ranges::copy(first, std::back_inserter(held_));
      return true;
    }
    if (moved == false && first[0].strength == kLikely && usable.size() > 1)
      moved = Try(usable, from);
    if (moved == false) RuleOut(usable);
    return moved == true || (!lab_.waiting() && TryValues(from));
  }

  // Copies one suspect's value at a time, the earliest first, since later ones may follow from it.
  bool TryValues(MatchLength from) {
    std::vector<Candidate*> values;
    for (Candidate& candidate : open_) {
      if (CopiesValue(candidate) && candidate.strength != kPossible) values.push_back(&candidate);
    }
    std::ranges::stable_sort(values, {},
                             [](const Candidate* one) { return one->origin.event.time_ns(); });
    if (values.size() > kValuesTried)
      values.erase(values.begin() + kValuesTried - 1, values.end() - 1);
    for (Candidate* candidate : values) {
      const std::optional<bool> moved = Try({*candidate}, from);
      if (moved == true) return true;
      candidate->was_tried = moved.has_value();
    }
    return false;
  }

  void RuleOut(const std::vector<Candidate>& candidates) {
    notes_.push_back(
        StrCat("The runs part no later with ", DescribePins(PinsOf(candidates), ", "), "."));
    std::erase_if(open_, [](const Candidate& one) { return one.pin && !CopiesValue(one); });
  }

  // Takes the pins out again, and reports as causes those that the result may depend on.
  void Prune(v1::Report& report) {
    std::vector<Candidate> candidates(held_.begin(), held_.begin() + useful_);
    const auto doubtful = std::ranges::stable_partition(
        candidates, [](const Candidate& candidate) { return candidate.strength != kPossible; });
    const auto pins = [&](const std::vector<int>& indexes) {
      std::vector<Candidate> some;
      some.reserve(indexes.size());
      for (const int index : indexes) some.push_back(candidates[index]);
      return PinsOf(some);
    };
    const MatchLength goal = best_->length;
    const Minimal minimal =
        Minimise(candidates.size(), doubtful.begin() - candidates.begin(),
                 [&](const std::vector<int>& kept) -> std::optional<bool> {
                   if (trials_.FellShort(pins(kept), goal) != nullptr) return false;
                   const Trial* trial = trials_.Run(pins(kept));
                   if (trial == nullptr || trial->length.stage == MatchLength::Stage::kFailed)
                     return std::nullopt;
                   return trial->length >= goal;
                 });
    const size_t count = minimal.needed.size() + minimal.unsettled.size();
    std::vector<v1::Cause> causes;
    for (int index = 0; index < std::ssize(candidates); ++index) {
      const Candidate& candidate = candidates[index];
      const bool needed = std::ranges::count(minimal.needed, index) > 0;
      if (!needed && std::ranges::count(minimal.unsettled, index) == 0) continue;
      // If the step of the divergence varies from pair to pair, a later step may be chance.
      const bool no_chance =
          candidate.steady ||
          (needed && (matched() || goal > MatchLength{MatchLength::Stage::kSteps,
                                                      2 * candidate.from.step + 10}));
      v1::Cause& cause = causes.emplace_back(Describe(candidate));
      cause.set_confirmed((needed || candidate.moved_alone) && no_chance);
      if (cause.confirmed()) needed_.push_back(*candidate.pin);
      std::string evidence = StrCat("with ", DescribePin(*candidate.pin),
                                    count > 1 ? " and the others pinned too, " : ", ", Result());
      if (needed && count > 1) {
        std::vector<int> others = minimal.needed;
        std::erase(others, index);
        if (const Trial* without = trials_.FellShort(pins(others), goal)) {
          absl::StrAppend(&evidence, "; without it they part ", without->length.Where());
        }
      }
      cause.set_evidence(evidence);
    }
    std::ranges::stable_sort(causes, {}, [](const v1::Cause& cause) {
      return std::pair(!cause.confirmed(), cause.step());
    });
    report.mutable_causes()->Add(causes.begin(), causes.end());
  }

  std::string Result() const {
    if (!matched()) return StrCat("the runs part later, ", best_->length.Where());
    const v1::Report& report = *best_->report;
    return StrCat(
        report.coverage().runs(), " runs match for ",
        report.coverage().stopped_early() ? "the first " : "all ",
        Counted(report.steps_compared(), report.coverage().streams() > 0 ? "step" : "model call"));
  }

  void AddSuspects(v1::Report& report) {
    std::vector<Candidate> candidates = open_;
    std::erase_if(candidates, [](const Candidate& candidate) {
      return candidate.strength == kPossible || (candidate.strength == kLikely && !candidate.pin);
    });
    const size_t untried = candidates.size();
    // Memory that still differs once it is zeroed is written by something, and not read too early.
    std::copy_if(held_.begin() + useful_, held_.end(), std::back_inserter(candidates),
                 [](const Candidate& one) {
                   return one.origin.kind != v1::Cause::KIND_UNINITIALISED_MEMORY;
                 });
    int shown = 0;
    for (size_t i = 0; i < candidates.size() && shown < kSuspectsShown; ++i) {
      const v1::JournalSite& site = candidates[i].origin.site;
      const auto is_there = [&](const v1::Cause& cause) {
        return FileAndLineOf(cause) == StrCat(site.file(), ":", site.line()) &&
               (has_lines() || cause.op() == site.name());
      };
      if ((site.file().empty() && has_lines()) || std::ranges::any_of(report.causes(), is_there))
        continue;
      ++shown;
      v1::Cause& cause = *report.add_causes() = Describe(candidates[i]);
      cause.set_evidence(
          i >= untried || candidates[i].was_tried
              ? StrCat("its difference reaches the divergence, but with ",
                       DescribePin(*candidates[i].pin), " the runs part no later")
          : candidates[i].pin
              ? "no trial has shown it or ruled it out"
              : "its difference reaches the divergence, but twinrun has no way to pin it");
    }
  }

  v1::Cause Describe(const Candidate& candidate) {
    Origin origin = candidate.origin;
    const bool wanted = !origin.event.has_rerun() || lab_.job().spec().save_reproducer();
    if ((origin.kind == v1::Cause::KIND_OPERATOR || origin.kind == v1::Cause::KIND_KERNEL) &&
        wanted && can_rerun()) {
      const std::vector<Origin>* tried = replays_.Rerun(
          lab_, StrCat(search_.prefix(), "rerun", ++reruns_), candidate.replay, &origin);
      for (size_t i = 0; tried != nullptr && i < tried->size(); ++i) {
        const v1::Rerun& rerun = (*tried)[i].event.rerun();
        if (rerun.distinct_results() >= origin.event.rerun().distinct_results())
          *origin.event.mutable_rerun() = rerun;
      }
    }
    // Dropout and sampling are intended in training, where only the seed is missing. After
    // training, they are the cause themselves.
    const bool of_generator = origin.kind == v1::Cause::KIND_UNSEEDED_GENERATOR ||
                              origin.kind == v1::Cause::KIND_SEEDED_LATE;
    if (of_generator && candidate.from.stage >= MatchLength::Stage::kEvaluation &&
        origin.site.source() != v1::Cause::KIND_UNSPECIFIED)
      origin.kind = origin.site.source();
    v1::Cause cause = DescribeCause(origin, candidate.pin ? &*candidate.pin : nullptr, framework());
    cause.set_step(candidate.from.step);
    const auto& runs = best_->report->runs();
    AdaptStrictness(first_, useful_ == 0 || runs.empty() ? nullptr : lab_.Find(runs[0].name()),
                    cause);
    return cause;
  }

  SearchRuns& search_;
  Lab& lab_;
  Replays& replays_;
  const v1::Run& first_;
  Trials trials_;
  // The trial that matched longest. It pinned the first `useful_` candidates of `held_`.
  const Trial* best_;
  std::vector<Candidate> held_;
  size_t useful_ = 0;
  // The suspects of the last replay that no trial has ruled out.
  std::vector<Candidate> open_;
  std::vector<v1::Pin> needed_;
  std::vector<std::string> notes_;
  int rounds_ = 0;
  int reruns_ = 0;
};

}  // namespace

std::vector<v1::Pin> Explain(SearchRuns& search, Replays& replays, v1::Report& report) {
  Lab& lab = search.lab();
  if (!lab.context().finds_causes) return {};
  const int before = lab.asked();
  const int budget = lab.job().spec().explain_runs();
  lab.Limit(budget);
  std::vector<v1::Pin> pins = CauseSearch(search, replays).Run(report);
  lab.Unlimit();
  v1::Explanation& explanation = *report.mutable_explanation();
  explanation.set_runs(lab.asked() - before);
  explanation.set_budget(budget);
  if (lab.waiting() || explanation.complete()) return pins;
  if (lab.halted()) {
    explanation.add_notes("The search for causes was cut off.");
  } else if (lab.over_limit()) {
    explanation.add_notes(StrCat("The search would need more than its ", Counted(budget, "run"),
                                 ". Raise --explain-runs."));
  } else if (report.causes().empty()) {
    explanation.add_notes("No line of the script was found at fault.");
  }
  return pins;
}

}  // namespace twinrun
