#include "audit/kinds/seeds/seeds_audit.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "audit/kinds/seeds/plan.h"
#include "audit/verdict/observations.h"
#include "audit/verdict/repeat_audit.h"

namespace twinrun {
namespace {

using v1::SeedResult;

// The second run of a seed starts after this many rounds, so that it is not the last to end.
constexpr int kRoundsBeforeRepeat = 2;

bool IsUnsound(const Sample* sample) {
  return sample != nullptr && (sample->result.status() == SeedResult::STATUS_FAILED ||
                               sample->result.status() == SeedResult::STATUS_NO_METRIC ||
                               sample->result.status() == SeedResult::STATUS_NOT_RUN);
}

// Whether a variant's first runs show that more would be a waste: two cannot start or have no
// metric, or three give the same bits.
bool IsHopeless(const std::vector<SeedResult>& results, const VariantRuns& runs) {
  const auto is_broken = [](const Sample* sample) {
    return sample != nullptr &&
           (sample->result.status() == SeedResult::STATUS_NO_METRIC ||
            (sample->result.status() == SeedResult::STATUS_FAILED && sample->summary.steps() == 0));
  };
  if (is_broken(runs.samples[0]) && is_broken(runs.samples[1])) return true;
  return results.size() > 2 && results[1].status() == SeedResult::STATUS_SAME_BITS &&
         results[2].status() == SeedResult::STATUS_SAME_BITS;
}

// A report on several pairs of runs takes the verdict with the highest weight.
int Weight(const v1::Report* report) {
  if (report == nullptr) return 0;
  return report->verdict() == v1::DIVERGED ? 3 : report->verdict() == v1::INCONCLUSIVE ? 2 : 1;
}

}  // namespace

const Sample* SeedsAudit::SampleOf(const std::string& name) {
  const auto run = runs_.find(name);
  if (run == runs_.end() || run->second->state() != v1::Run::STATE_ENDED) return nullptr;
  const auto [found, is_new] = samples_.try_emplace(name);
  if (is_new) found->second = TakeSample(*job_, *run->second, *context_);
  return &found->second;
}

void SeedsAudit::Start(const v1::RunPlan& plan, Actions& actions) const {
  const auto is_it = [&](const v1::RunPlan& other) { return other.name() == plan.name(); };
  if (!runs_.contains(plan.name()) && std::ranges::none_of(actions.start, is_it)) {
    actions.start.push_back(plan);
  }
}

const v1::Report* SeedsAudit::Repeat(const v1::Variant& variant, VariantRuns& runs,
                                     Actions& actions) {
  for (int seed = 0; seed < std::ssize(runs.samples); ++seed) {
    const v1::RunPlan first = PlanSeed(job_->spec(), variant, seed);
    const v1::RunPlan second = PlanAgain(first);
    const Sample* again = SampleOf(second.name());
    if (IsUnsound(runs.samples[seed])) {
      if (again == nullptr) actions.cancel.push_back(second.name());
      continue;
    }
    if (again != nullptr && again->result.status() == SeedResult::STATUS_NOT_RUN) continue;
    if (runs.samples[seed] == nullptr) return nullptr;
    if (!job_->cancelling()) Start(second, actions);
    if (again == nullptr) return nullptr;
    const auto [report, is_new] = repeats_.try_emplace(second.name());
    if (is_new) {
      v1::Job pair;
      pair.set_id(job_->id());
      pair.set_rules(job_->rules());
      *pair.mutable_spec() = job_->spec();
      for (const v1::RunPlan* plan : {&first, &second}) *pair.add_runs() = *runs_[plan->name()];
      report->second = RepeatAudit({}).Advance(pair, *context_).report;
    }
    if (report->second.verdict() != v1::INCONCLUSIVE) {
      v1::RepeatedSeed& repeated = runs.repeated_seed.emplace();
      repeated.set_seed(first.seed());
      repeated.set_identical(report->second.verdict() == v1::IDENTICAL);
      repeated.set_first_step(report->second.divergence().step());
      if (again->result.has_value() && runs.samples[seed]->result.has_value()) {
        repeated.set_gap(std::abs(again->result.value() - runs.samples[seed]->result.value()));
      }
    }
    return &report->second;
  }
  return nullptr;
}

v1::Report SeedsAudit::Report(const std::vector<VariantRuns>& variants,
                              const std::vector<const v1::Report*>& repeats) {
  const v1::Report* twins = *std::ranges::max_element(repeats, {}, Weight);
  v1::Report report;
  report.set_job(job_->id());
  report.set_final(true);
  report.set_verdict(twins == nullptr ? v1::INCONCLUSIVE : twins->verdict());
  if (twins != nullptr) {
    report.set_steps_compared(twins->steps_compared());
    *report.mutable_coverage() = twins->coverage();
    report.mutable_coverage()->clear_skipped();
    if (twins->has_divergence()) *report.mutable_divergence() = twins->divergence();
    if (twins->has_loss_gap()) *report.mutable_loss_gap() = twins->loss_gap();
    if (twins->has_obstacle()) *report.mutable_obstacle() = twins->obstacle();
  }
  for (const v1::Run& run : job_->runs()) {
    if (run.attempt() > 0) *report.add_runs() = SampleOf(run.plan().name())->summary;
  }
  ReportObservations(*job_, report);
  ReportStudy(*job_, variants, report);
  if (report.seeds().answered() && report.has_obstacle()) {
    report.add_warnings(
        absl::StrCat("Run-to-run noise was not measured: ", report.obstacle().summary(), "."));
  }
  // A study with no answer is INCONCLUSIVE, unless a divergence has been seen.
  if (!report.seeds().answered() && !report.has_divergence()) report.set_verdict(v1::INCONCLUSIVE);
  return report;
}

Actions SeedsAudit::Advance(const v1::Job& job, const AuditContext& context) {
  job_ = &job;
  context_ = &context;
  runs_.clear();
  for (const v1::Run& run : job.runs()) runs_[run.plan().name()] = &run;
  const v1::JobSpec& spec = job.spec();
  Actions actions;
  std::vector<VariantRuns> variants(spec.variants_size());
  std::vector<std::vector<std::string>> names(spec.variants_size());
  // Start runs seed by seed, so that a job that is cut off has whole pairs.
  for (int seed = 0; seed < spec.seeds(); ++seed) {
    for (int i = 0; i < spec.variants_size(); ++i) {
      const v1::RunPlan plan = PlanSeed(spec, spec.variants(i), seed);
      Start(plan, actions);
      variants[i].samples.push_back(SampleOf(plan.name()));
      names[i].push_back(plan.name());
    }
    for (const v1::Variant& variant : spec.variants()) {
      if (seed + 1 == kRoundsBeforeRepeat) Start(PlanAgain(PlanSeed(spec, variant, 0)), actions);
    }
  }
  std::vector<const v1::Report*> repeats;
  for (int i = 0; i < spec.variants_size(); ++i) {
    repeats.push_back(Repeat(spec.variants(i), variants[i], actions));
    if (IsHopeless(ResultsOf(spec, spec.variants(i), variants[i]), variants[i])) {
      std::ranges::copy(names[i], std::back_inserter(actions.cancel));
    }
  }
  const auto ended = std::ranges::count(job.runs(), v1::Run::STATE_ENDED, &v1::Run::state);
  if (actions.start.empty() && ended == job.runs_size()) {
    actions.report = Report(variants, repeats);
  } else {
    // Give no figures yet, since they would tempt the reader to stop when they look good.
    actions.report.set_job(job.id());
    actions.report.set_headline(absl::StrCat(
        ended, " of ", job.runs_size() + std::ssize(actions.start), " runs have ended"));
  }
  return actions;
}

}  // namespace twinrun
