#include "audit/kinds/check/patching.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/causes/explanation.h"
#include "platform/files.h"
#include "platform/json.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr int kMostRounds = 4;
// Two runs can match by luck, as with a small set. So this many more go past the divergence.
constexpr int kShortRuns = 2;
constexpr int64_t kStepsPastDivergence = 8;

class PatchSearch {
 public:
  PatchSearch(Lab& lab, TimingTrials& timing, Replays& replays, const v1::Report& report)
      : lab_(lab),
        timing_(timing),
        replays_(replays),
        report_(report),
        first_(*lab.Find(report.divergence().runs(0))) {}

  v1::Patch Run() && {
    int round = 1;
    while (round <= kMostRounds && Write(round) && !Test(round)) ++round;
    if (round > kMostRounds)
      patch_.add_refusals(
          StrCat("The runs still differ after ", kMostRounds, " rounds of changes."));
    if (patch_.evidence().empty()) {
      patch_.clear_edits();
      patch_.clear_changes();
      if (lab_.halted()) patch_.add_refusals("The job was cut off before a patch had been tested.");
    }
    return std::move(patch_);
  }

 private:
  bool Refuse(const std::string& reason) {
    patch_.add_refusals(reason);
    return false;
  }

  v1::RunPlan PlanWriting(int round) const {
    v1::RunPlan plan;
    plan.set_name(StrCat("patch", round));
    plan.set_purpose("writing a patch");
    plan.add_command(first_.outcome().python());
    plan.add_arguments(StrCat("--ranks=", report_.coverage().ranks()));
    plan.add_arguments(StrCat("--gpus=", first_.outcome().fingerprint().software().gpus_size()));
    plan.add_arguments(StrCat("--evaluated-at=", report_.divergence().called_at()));
    *plan.mutable_edits() = patch_.edits();
    for (const v1::Cause& cause : report_.causes()) {
      if (!cause.confirmed()) continue;
      v1::Cause& added = *plan.add_causes_to_fix() = cause;
      added.clear_trace();
      if (cause.kind() == v1::Cause::KIND_MISSING_SETTINGS)
        added.set_subject(absl::StrJoin(report_.profile().trial().lines(), "\n"));
    }
    return plan;
  }

  // Adds edits for the causes of `report_`. Returns whether each of them got some.
  bool Write(int round) {
    if (lab_.waiting() || lab_.halted()) return false;
    if (first_.outcome().python().empty()) return Refuse("twinrun patches only Python scripts.");
    const v1::RunPlan plan = PlanWriting(round);
    if (plan.causes_to_fix().empty()) {
      return Refuse(round == 1 ? "No cause was confirmed, so there is nothing to change."
                               : StrCat("With the changes made, no further cause was confirmed: ",
                                        report_.headline(), "."));
    }
    if (!lab_.Complete({plan})) return false;
    const v1::Run& run = *lab_.Find(plan.name());
    const std::vector<std::string> files = lab_.context().files(run, "patch");
    v1::Patch written;
    if (files.empty() || !ParseJson(ReadFile(files[0]).value_or(""), written).ok()) {
      const std::string& tail = run.outcome().stderr_tail();
      return Refuse(StrCat("No patch could be written: ", run.outcome().error(),
                           tail.substr(tail.rfind('\n') + 1)));
    }
    patch_.MergeFrom(written);
    return written.refusals().empty() && !written.edits().empty();
  }

  // Returns the report of further short runs against the first patched twin, or null.
  const v1::Report* TryLuck(const v1::Report& twins, const std::string& name) {
    const v1::Run& twin = *lab_.Find(twins.runs(0).name());
    v1::RunPlan plan = PlanLike(lab_.job(), twin, 0, furthest_ + kStepsPastDivergence);
    // Stopping one stream of a pool can keep another from ever starting.
    if (twins.coverage().streams() > twins.coverage().ranks())
      plan.set_stop_after(lab_.job().spec().steps());
    plan.set_scramble_memory(true);
    std::vector<v1::RunPlan> plans = Copies(plan, name + "-luck", kShortRuns);
    plans.insert(plans.begin(), twin.plan());
    return lab_.Compare(plans);
  }

  // Audits the patched copy. Returns false if `report_` then has further causes to patch.
  bool Test(int round) {
    const std::string name = StrCat("patched", round);
    v1::RunPlan plan = PlanTwins(lab_.job())[0];
    plan.clear_settings();
    plan.set_scramble_memory(true);
    plan.set_purpose("trying the patch");
    *plan.mutable_edits() = patch_.edits();
    const v1::Report* twins = lab_.OtherTwins(Copies(plan, name, lab_.job().spec().runs()));
    if (twins == nullptr) return true;
    TimingTrials::Outcome settled = timing_.Settle(lab_, *twins, name + "-timing");
    if (lab_.waiting()) return true;
    furthest_ = std::max(furthest_, report_.divergence().step());
    if (settled.report.verdict() == v1::IDENTICAL) {
      const v1::Report* more = TryLuck(*twins, name);
      if (more == nullptr) return true;
      if (more->has_obstacle() || (more->has_divergence() && !more->divergence().may_be_timing()))
        settled = {*more, more};
    }
    if (settled.report.verdict() == v1::IDENTICAL) {
      patch_.set_evidence(
          StrCat("audited as typed, the patched copy is ", settled.report.headline()));
      return true;
    }
    if (settled.report.verdict() != v1::DIVERGED) {
      patch_.add_refusals(
          StrCat("With the changes made, the audit is ", settled.report.headline(), "."));
      return true;
    }
    report_ = std::move(settled.report);
    SearchRuns runs(lab_, *settled.to_explain, name + "-");
    Explain(runs, replays_, report_);
    return false;
  }

  Lab& lab_;
  TimingTrials& timing_;
  Replays& replays_;
  // That of the latest runs that diverged.
  v1::Report report_;
  const v1::Run& first_;
  int64_t furthest_ = 0;
  v1::Patch patch_;
};

}  // namespace

v1::Patch FindPatch(Lab& lab, TimingTrials& timing, Replays& replays, const v1::Report& report) {
  return PatchSearch(lab, timing, replays, report).Run();
}

}  // namespace twinrun
