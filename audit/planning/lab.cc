#include "audit/planning/lab.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "audit/planning/looks.h"
#include "audit/verdict/headline.h"
#include "audit/verdict/run_summary.h"
#include "platform/proto_time.h"

namespace twinrun {
namespace {

// Tracing, a single thread or a loaded machine can make a run this many times slower.
constexpr int kSlowestRatio = 20;
constexpr absl::Duration kLeastTimeout = absl::Minutes(2);

std::string KeyOf(const std::vector<v1::RunPlan>& plans, const RepeatAudit::Options& options) {
  std::string key;
  for (const v1::RunPlan& plan : plans) absl::StrAppend(&key, plan.name(), " ");
  return absl::StrCat(key, options.timing.size());
}

}  // namespace

void Lab::Open(const v1::Job& job, const AuditContext& context, Actions& actions) {
  job_ = &job;
  context_ = &context;
  actions_ = &actions;
  asked_.clear();
  limit_.reset();
  waiting_ = over_limit_ = false;
  halted_ = job.cancelling() || std::ranges::any_of(job.runs(), [](const v1::Run& run) {
              return run.outcome().end() == v1::RunOutcome::END_LOST;
            });
}

const v1::Run* Lab::Find(const std::string& name) const {
  const auto found =
      std::ranges::find(job_->runs(), name, [](const v1::Run& run) { return run.plan().name(); });
  return found == job_->runs().end() ? nullptr : &*found;
}

bool Lab::Ask(const std::vector<v1::RunPlan>& plans) {
  if (waiting_) return false;
  std::set<std::string> names = asked_;
  std::vector<v1::RunPlan> missing;
  for (const v1::RunPlan& plan : plans) {
    names.insert(plan.name());
    if (Find(plan.name()) == nullptr) missing.push_back(plan);
  }
  if (limit_ && std::ssize(names) > *limit_) {
    over_limit_ = true;
    return false;
  }
  // Even a job that is cancelled at once gets its twins, since its report is made from them.
  if (halted_ && !missing.empty() && !job_->runs().empty()) return false;
  asked_ = std::move(names);
  waiting_ = !missing.empty();
  std::ranges::move(missing, std::back_inserter(actions_->start));
  return !waiting_;
}

v1::Job Lab::Part(const std::vector<v1::RunPlan>& plans) const {
  v1::Job part;
  part.set_id(job_->id());
  part.set_rules(job_->rules());
  *part.mutable_spec() = job_->spec();
  for (const v1::RunPlan& plan : plans) {
    if (const v1::Run* run = Find(plan.name())) *part.add_runs() = *run;
  }
  return part;
}

const v1::Report& Lab::Advance(const std::vector<v1::RunPlan>& plans,
                               const RepeatAudit::Options& options) {
  Experiment& experiment =
      experiments_.try_emplace(KeyOf(plans, options), RepeatAudit(options)).first->second;
  if (experiment.report.final()) return experiment.report;
  Actions steering = experiment.audit.Advance(Part(plans), *context_);
  actions_->stop_after.merge(steering.stop_after);
  std::ranges::move(steering.cancel, std::back_inserter(actions_->cancel));
  experiment.report = std::move(steering.report);
  waiting_ = !experiment.report.final();
  return experiment.report;
}

const v1::Report& Lab::AdvanceTwins(const std::vector<v1::RunPlan>& plans) {
  RepeatAudit::Options options;
  if (!job_->spec().to_end()) options.steps_after = kStepsAfterDivergence;
  const v1::Report& report = Advance(plans, options);
  const v1::Job twins = Part(plans);
  StopLookOnTime(twins, context_->now, *actions_);
  const std::vector<v1::RunPlan> again = PlansAfterLook(twins, report);
  const bool has_verdict = report.verdict() == v1::IDENTICAL || report.has_divergence();
  if (again.empty() && has_verdict) return report;

  v1::Report& so_far = so_far_[KeyOf(plans, options)] = report;
  int64_t matched = report.has_divergence() ? 0 : report.steps_compared();
  for (const v1::Run& run : twins.runs()) matched = std::max(matched, run.plan().matched_steps());
  for (const v1::RunPlan& plan : again) matched = std::max(matched, plan.matched_steps());
  so_far.set_matched_steps(matched);
  if (!again.empty() && !halted_) {
    so_far.clear_verdict();
    so_far.clear_divergence();
    so_far.clear_obstacle();
    so_far.clear_final();
    std::ranges::copy(again, std::back_inserter(actions_->again));
    experiments_.erase(KeyOf(plans, options));
    waiting_ = true;
  } else if (!again.empty() && report.final() && !WasCutOff(report)) {
    ReportTrouble(CutOff(*job_, "the job"), so_far);
  }
  if (!so_far.final()) so_far.set_steps_compared(matched);
  so_far.set_headline(Headline(so_far, ""));
  return so_far;
}

const v1::Report& Lab::Twins() {
  const std::vector<v1::RunPlan> plans = WithFirstLook(*job_, PlanTwins(*job_));
  Ask(plans);
  return AdvanceTwins(plans);
}

const v1::Report& Lab::TwinsWithEveryOperator() {
  const v1::Report& strict = Twins();
  if (!strict.has_obstacle() || !WasRefused(strict.obstacle().run())) return strict;
  const std::vector<v1::RunPlan> plans =
      WithFirstLook(*job_, Copies(Lenient(PlanTwins(*job_)[0]), "lenient", job_->spec().runs()));
  return Ask(plans) || waiting_ ? AdvanceTwins(plans) : strict;
}

const v1::Report* Lab::OtherTwins(const std::vector<v1::RunPlan>& plans) {
  if (!Ask(WithFirstLook(*job_, plans))) return nullptr;
  const v1::Report& report = AdvanceTwins(plans);
  return waiting_ || WasCutOff(report) ? nullptr : &report;
}

bool Lab::WasCutOff(const v1::Report& report) const {
  return halted_ && report.verdict() == v1::INCONCLUSIVE &&
         (report.obstacle().kind() == v1::Obstacle::KIND_CANCELLED ||
          report.obstacle().kind() == v1::Obstacle::KIND_INTERRUPTED);
}

bool Lab::WasRefused(const std::string& name) const {
  const v1::Run* run = Find(name);
  return run != nullptr && ProfileRefused(*job_, *run);
}

const v1::Report& Lab::CompareAgain(const std::vector<v1::RunPlan>& plans,
                                    const std::set<std::string>& timing) {
  return Advance(plans, {.steps_after = kStepsAfterDivergence, .timing = timing});
}

const v1::Report* Lab::Compare(const std::vector<v1::RunPlan>& plans, bool across_stacks) {
  if (!Ask(plans)) return nullptr;
  const v1::Report& report = Advance(plans, {.steps_after = 1, .across_stacks = across_stacks});
  return waiting_ || WasCutOff(report) ? nullptr : &report;
}

bool Lab::Complete(const std::vector<v1::RunPlan>& plans) {
  if (!Ask(plans)) return false;
  bool cut_off = false;
  for (const v1::RunPlan& plan : plans) {
    const v1::Run& run = *Find(plan.name());
    waiting_ = waiting_ || run.state() != v1::Run::STATE_ENDED;
    cut_off = cut_off || run.outcome().end() == v1::RunOutcome::END_CANCELLED ||
              run.outcome().end() == v1::RunOutcome::END_LOST;
  }
  return !waiting_ && !cut_off;
}

const v1::RunSummary& Lab::Summary(const std::string& name) {
  const auto [cached, is_new] = summaries_.try_emplace(name);
  if (is_new) {
    const v1::Run& run = *Find(name);
    cached->second = Summarise(run, ScanTraces(context_->files(run, trace::kFileSuffix)));
  }
  return cached->second;
}

v1::RunPlan PlanLike(const v1::Job& job, const v1::Run& run, double seconds, int64_t least_steps) {
  v1::RunPlan plan = run.plan();
  plan.clear_look();
  plan.clear_keep_snapshots();
  plan.clear_skip_to();
  plan.clear_preferred_worker();
  if (run.steps() > 0) plan.clear_stop_after_calls();
  const double took = run.outcome().seconds();
  // Allows extra steps, since the number of steps may be what differs between runs.
  int64_t steps = run.steps() + kStepsAfterDivergence;
  if (took > seconds) steps = static_cast<int64_t>(run.steps() * seconds / took);
  steps = std::max({steps, least_steps, int64_t{2}});
  plan.set_stop_after(job.spec().steps() > 0 ? std::min(steps, job.spec().steps()) : steps);
  // The time of a run that skipped steps says nothing of how long they take.
  if (run.plan().skip_to() == 0)
    *plan.mutable_timeout() = ToProto(absl::Seconds(took) * kSlowestRatio + kLeastTimeout);
  return plan;
}

}  // namespace twinrun
