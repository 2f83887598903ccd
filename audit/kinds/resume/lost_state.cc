#include "audit/kinds/resume/lost_state.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/causes/replays.h"
#include "audit/causes/trials.h"
#include "audit/job/abilities.h"
#include "audit/job/framework.h"
#include "audit/kinds/resume/advice.h"
#include "audit/planning/minimise.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Observation;

// Experiments are given up after this many runs.
constexpr int kMostRuns = 12;

v1::Cause FromTraces(const v1::Restart& restart, const v1::Run& unbroken) {
  v1::Cause cause;
  cause.set_kind(v1::Cause::KIND_LOST_STATE);
  cause.set_step(restart.divergence().step());
  cause.set_rank(restart.divergence().rank());
  if (const auto* save = FindObservation(unbroken.outcome(), Observation::KIND_SAVED)) {
    cause.set_file(save->file());
    cause.set_line(save->line());
  }
  std::vector<std::string> names;
  std::vector<std::string> fixes;
  for (const v1::RestoredState& state : restart.states()) {
    if (state.restored()) continue;
    names.push_back(state.name());
    fixes.push_back(state.fix());
  }
  if (restart.resumed_from() == 0) {
    cause.set_summary("the restart does not load this checkpoint");
    cause.set_fix(
        "make the script look for it under the name that it is saved with, or pass its path, "
        "as in --resume-args='--resume {checkpoint}'");
    return cause;
  }
  const v1::Component component = restart.divergence().component();
  if (names.empty() || component == v1::OUTPUT) {
    cause.set_summary(
        StrCat("the restart trains alike, and gives another ", restart.divergence().name()));
    cause.set_fix(StrCat(
        "save all that it follows from, such as the best score so far or a stream's position, and "
        "load that into the objects that the script goes on using",
        component == v1::OUTPUT
            ? ". If the file is meant to differ, leave it out with --ignore-output"
            : ""));
    return cause;
  }
  cause.set_summary(StrCat("the restart does not get back ", absl::StrJoin(names, "; ")));
  const v1::Fingerprint& fingerprint = unbroken.outcome().fingerprint();
  if (IsTorch(FrameworkOf(fingerprint))) {
    fixes.emplace_back(
        "or use twinrun.checkpoint, which does all of that, in a plain loop or a framework");
  } else if (fingerprint.software().keras().starts_with("3.")) {
    fixes.emplace_back(
        "or give fit the callback of twinrun.checkpoint.keras, which does all of that");
  }
  cause.set_fix(absl::StrJoin(fixes, "; "));
  cause.set_evidence("it differs going into the first step after the restart");
  return cause;
}

// The probe names a generator by its module, as in "<torch>".
bool IsGenerator(const std::string& name) { return name.starts_with('<'); }

class PutBackSearch {
 public:
  PutBackSearch(Lab& lab, const v1::Restart& restart, BreakRun run)
      : lab_(lab), restart_(restart), run_(run) {}

  void Run(v1::Cause& cause) {
    const MatchLength from = MatchLength::Of(restart_.divergence());
    std::optional<MatchLength> goal = Try({});
    if (!goal) return;
    const v1::RunOutcome& all = lab_.Find("put-back-1")->outcome();
    std::vector<std::string> names = NamesIn(all);
    // A script may set a generator back on purpose, to shuffle the epoch again.
    if (*goal <= from && std::erase_if(names, IsGenerator) > 0 && !names.empty()) goal = Try(names);
    if (!goal || *goal <= from || names.empty()) return;
    const auto at = [&](const std::vector<int>& indexes) {
      std::vector<std::string> some;
      some.reserve(indexes.size());
      for (const int index : indexes) some.push_back(names[index]);
      return some;
    };
    const int count = static_cast<int>(names.size());
    const Minimal minimal = Minimise(count, count, [&](const std::vector<int>& kept) {
      if (kept.empty()) return std::optional(false);
      const std::optional<MatchLength> length = Try(at(kept));
      return length ? std::optional(*length >= *goal) : std::nullopt;
    });
    std::vector<std::string> needed = at(minimal.needed);
    std::ranges::stable_sort(needed, {}, IsGenerator);
    if (minimal.unsettled.empty()) Describe(needed, all, *goal, cause);
  }

 private:
  static std::vector<std::string> NamesIn(const v1::RunOutcome& outcome) {
    std::set<std::string> names;
    for (const Observation& seen : outcome.observations()) {
      if (seen.kind() == Observation::KIND_PUT_BACK) names.insert(seen.subject());
    }
    return {names.begin(), names.end()};
  }

  // Returns how long a restart matches with those variables put back, or with all if none is named.
  std::optional<MatchLength> Try(const std::vector<std::string>& names) {
    if (++runs_ > kMostRuns) return std::nullopt;
    v1::RunPlan plan = lab_.Find(restart_.run())->plan();
    plan.set_name(StrCat("put-back-", runs_));
    plan.set_purpose("putting back what the restart lacks");
    plan.mutable_put_back()->set_after_step(restart_.resumed_from());
    plan.mutable_put_back()->mutable_names()->Assign(names.begin(), names.end());
    const int64_t steps = restart_.divergence().step() - restart_.resumed_from();
    if (!ShowsAtEnd(restart_.divergence()))
      plan.set_stop_after(std::min(plan.stop_after(), steps + kStepsAfterDivergence));
    const v1::Restart* tried = run_(plan);
    if (tried == nullptr) return std::nullopt;
    if (tried->has_divergence()) return MatchLength::Of(tried->divergence());
    return tried->has_obstacle() ? MatchLength() : MatchLength{MatchLength::Stage::kMatched, 0};
  }

  std::string Extent() const {
    const v1::Run& run = *lab_.Find("put-back-1");
    const bool was_stopped = run.outcome().end() == v1::RunOutcome::END_STOPPED;
    return was_stopped ? StrCat(" through step ", restart_.resumed_from() + run.plan().stop_after())
                       : "";
  }

  // Returns " on rank 1" if only some ranks lost it.
  static std::string OnRanks(const std::string& name, const v1::RunOutcome& outcome) {
    std::set<std::string> ranks;
    std::set<std::string> all;
    for (const Observation& seen : outcome.observations()) {
      if (seen.kind() == Observation::KIND_RANK) all.insert(seen.subject());
      if (seen.kind() == Observation::KIND_PUT_BACK && seen.subject() == name)
        ranks.insert(seen.detail());
    }
    if (ranks.size() >= all.size()) return "";
    return StrCat(ranks.size() > 1 ? " on ranks " : " on rank ", absl::StrJoin(ranks, ", "));
  }

  static const Observation* DrawAfterRestore(const std::string& module,
                                             const v1::RunOutcome& outcome) {
    const auto found = std::ranges::find_if(outcome.observations(), [&](const Observation& seen) {
      return seen.kind() == Observation::KIND_DRAWS_AGAIN && seen.subject() == module;
    });
    return found == outcome.observations().end() ? nullptr : &*found;
  }

  void Describe(const std::vector<std::string>& names, const v1::RunOutcome& outcome,
                MatchLength length, v1::Cause& cause) const {
    std::vector<std::string> lost;
    std::vector<std::string> faults;
    std::vector<std::string> fixes;
    std::vector<std::string> shown;
    for (const std::string& name : names) {
      const std::string ranks = OnRanks(name, outcome);
      if (!IsGenerator(name)) {
        lost.push_back(StrCat("`", shown.emplace_back(name), "`", ranks));
        fixes.push_back(
            AdviceFor(outcome, name, StrCat("save `", name, "` in the checkpoint, and load it")));
        continue;
      }
      const std::string module = name.substr(1, name.size() - 2);
      const Generator generator = GeneratorOf(module);
      shown.emplace_back(generator.name);
      if (const Observation* draw = DrawAfterRestore(module, outcome)) {
        const std::string line = StrCat(draw->file(), ":", draw->line());
        faults.push_back(
            StrCat(line, " draws from ", generator.name, " again after it is restored"));
        fixes.push_back(
            StrCat("restore the generator after ", line, ", or skip that line in a restart"));
        if (names.size() > 1) continue;
        cause.set_file(draw->file());
        cause.set_line(draw->line());
      } else {
        lost.push_back(StrCat(generator.name, ranks));
        fixes.push_back(ranks.empty()
                            ? AdviceFor(outcome, module, generator.fix)
                            : "save each rank's own generator, and give each its own back");
      }
    }
    if (!lost.empty())
      faults.insert(faults.begin(),
                    "the restart does not get back " + absl::StrJoin(lost, " and "));
    cause.set_subject(absl::StrJoin(shown, " and "));
    cause.set_summary(absl::StrJoin(faults, "; "));
    cause.set_fix(absl::StrJoin(fixes, "; "));
    cause.set_confirmed(true);
    cause.set_evidence(
        StrCat("with ", cause.subject(), " put back as the killed run had ",
               names.size() > 1 ? "them" : "it",
               length.stage == MatchLength::Stage::kMatched
                   ? StrCat(", the restart matches the unbroken run", Extent())
                   : StrCat(", the runs part later, ", length.Where(), ", so more is lost")));
  }

  Lab& lab_;
  const v1::Restart& restart_;
  BreakRun run_;
  int runs_ = 0;
};

}  // namespace

v1::Cause FindLostState(Lab& lab, const v1::Run& unbroken, const v1::Restart& restart,
                        BreakRun run) {
  v1::Cause cause = FromTraces(restart, unbroken);
  if (lab.context().finds_causes && !lab.job().spec().no_explain() && restart.resumed_from() > 0 &&
      restart.first_kill_after() == 0 && HasAbility(unbroken, v1::Probe::ABILITY_ANSWER_CALLS))
    PutBackSearch(lab, restart, run).Run(cause);
  return cause;
}

}  // namespace twinrun
