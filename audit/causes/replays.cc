#include "audit/causes/replays.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "audit/journals/hazards.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

// How many steps before a divergence each attempt traces. Twice as many are traced after it, since
// a race or a random choice seldom falls on the same step again.
constexpr int64_t kMargins[] = {4, 16, 48};

v1::RunPlan PlanReplay(v1::RunPlan plan, const v1::Report& diverged,
                       const v1::Divergence& divergence, int64_t margin) {
  const int64_t step = divergence.step();
  v1::Replay& replay = *plan.mutable_replay();
  replay.set_first_step(step <= 3 * margin ? 1 : step - margin);
  replay.set_last_step(divergence.after_last_step() ? 0 : step + 2 * margin);
  replay.set_call(divergence.call());
  // Stopping one stream can keep another, which it would start later, from ever running.
  const bool one_stream = diverged.coverage().streams() <= diverged.coverage().ranks();
  if (one_stream && !ShowsAtEnd(divergence)) {
    plan.set_stop_after(std::min(plan.stop_after(), replay.last_step()));
  }
  plan.set_purpose(StrCat("tracing step ", step));
  return plan;
}

bool IsTraced(const v1::Replay& replay, const v1::Divergence& divergence) {
  const int64_t step = divergence.step();
  return step <= 1 ||
         (step >= replay.first_step() && (replay.last_step() == 0 || step <= replay.last_step()));
}

Journal JournalOf(const Lab& lab, const std::string& run, SiteTable& sites) {
  return ReadJournal(lab.context().files(*lab.Find(run), kJournalSuffix), sites);
}

void NoteFaults(const v1::Run& run, std::vector<std::string>& notes) {
  for (const v1::Observation& seen : run.outcome().observations()) {
    if (seen.kind() != v1::Observation::KIND_REPLAY_FAULT) continue;
    notes.push_back(StrCat("A replay was traced only in part: ", seen.detail(), "."));
  }
}

// Notes when tracing may have changed the bits: torch computes a few operators differently under a
// dispatch mode.
void NoteObserverEffect(Lab& lab, const v1::Report& diverged, const v1::RunPlan& replay,
                        Finding& finding) {
  const v1::RunPlan& recorded = lab.Find(diverged.divergence().runs(0))->plan();
  const v1::Report* against = lab.Compare({recorded, replay});
  if (against == nullptr || !against->has_divergence() || !finding.divergence ||
      recorded.pins_size() != replay.pins_size()) {
    return;
  }
  const int64_t step = against->divergence().step();
  if (step >= std::min(diverged.divergence().step(), finding.divergence->step())) return;
  finding.notes.push_back(StrCat("From step ", step,
                                 ", the traced runs match each other but not the recorded ones. "
                                 "That can be chance, but tracing also changes the bits of a few "
                                 "operators. Replays are compared only with each other."));
}

}  // namespace

bool ShowsAtEnd(const v1::Divergence& divergence) {
  return divergence.after_last_step() || divergence.component() == v1::OUTPUT ||
         divergence.may_be_timing() || divergence.component() == v1::STEP_COUNT;
}

std::optional<Finding> Replays::Look(SearchRuns& search, const std::string& name,
                                     const v1::RunPlan& base, const v1::Report& diverged) {
  Lab& lab = search.lab();
  std::optional<Finding> found;
  v1::Divergence target = diverged.divergence();
  int matching_pairs = 0;
  char attempt = 'a';
  for (const int64_t margin : kMargins) {
    std::vector<v1::RunPlan> plans =
        Copies(PlanReplay(base, diverged, target, margin), name + attempt++, 2);
    const v1::Report* report = search.CompareReplays(plans, target);
    if (report == nullptr) return lab.waiting() ? std::nullopt : found;
    const v1::Divergence* divergence = report->has_divergence() ? &report->divergence() : nullptr;
    matching_pairs += report->verdict() == v1::IDENTICAL ? 1 : 0;
    const auto [cached, is_new] = suspects_.try_emplace(plans[0].name());
    if (is_new) {
      SiteTable sites;
      const Journal first = JournalOf(lab, plans[0].name(), sites);
      cached->second =
          FindSuspects(first, JournalOf(lab, plans[1].name(), sites), sites, divergence);
    }
    if (divergence != nullptr || !found || !found->divergence) {
      found = {.suspects = cached->second, .divergence = {}, .plan = plans[0], .notes = {}};
      if (divergence != nullptr) found->divergence = target = *divergence;
      NoteFaults(*lab.Find(plans[0].name()), found->notes);
      NoteObserverEffect(lab, diverged, plans[0], *found);
    }
    found->matching_pairs = matching_pairs;
    if (report->verdict() == v1::INCONCLUSIVE) {
      found->notes.push_back(StrCat("A replay failed: ", report->obstacle().summary(), "."));
      break;
    }
    if (divergence != nullptr && IsTraced(plans[0].replay(), *divergence)) break;
  }
  return found;
}

const std::vector<Origin>* Replays::Rerun(Lab& lab, const std::string& name,
                                          const v1::RunPlan& base, const Origin* op) {
  v1::RunPlan plan = base;
  plan.set_name(name);
  plan.set_purpose(StrCat("running ", op != nullptr ? op->site.name() : "each operator", " again"));
  v1::Replay& replay = *plan.mutable_replay();
  replay.set_rerun(true);
  if (op != nullptr) {
    replay.set_op(op->site.name());
    replay.set_file(op->site.file());
    replay.set_line(op->site.line());
    replay.set_save_reproducer(lab.job().spec().save_reproducer());
  }
  if (!lab.Complete({plan})) return nullptr;
  const auto [cached, is_new] = reruns_.try_emplace(name);
  if (is_new) {
    SiteTable sites;
    cached->second = Reruns(JournalOf(lab, name, sites), sites);
    const bool saved = !lab.context().files(*lab.Find(name), "reproducer").empty();
    for (Origin& origin : cached->second) {
      if (saved) origin.event.mutable_rerun()->set_reproducer_run(name);
    }
  }
  return &cached->second;
}

}  // namespace twinrun
