#include "audit/kinds/seeds/study.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "audit/kinds/seeds/plan.h"
#include "audit/kinds/seeds/sentences.h"
#include "audit/statistics/statistics.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::SeedResult;
using v1::VariantComparison;

bool Counts(const SeedResult& result) { return result.status() == SeedResult::STATUS_COUNTED; }

v1::VariantResult SumUp(const v1::JobSpec& spec, const v1::Variant& variant,
                        const VariantRuns& runs) {
  v1::VariantResult result;
  result.set_name(variant.name());
  *result.mutable_args() = variant.args();
  if (runs.repeated_seed) *result.mutable_repeated_seed() = *runs.repeated_seed;
  std::vector<double> values;
  std::vector<Curve> losses;
  std::vector<Curve> logged;
  for (SeedResult& seed : ResultsOf(spec, variant, runs)) {
    if (Counts(seed)) {
      values.push_back(seed.value());
      losses.push_back(runs.samples[result.results_size()]->losses);
      logged.push_back(runs.samples[result.results_size()]->logged);
    }
    *result.add_results() = std::move(seed);
  }
  if (values.size() > 1) *result.mutable_spread() = Describe(values);
  for (auto& point : Curve::Band(std::move(losses))) *result.add_loss_curve() = std::move(point);
  for (auto& point : Curve::Band(std::move(logged))) *result.add_metric_curve() = std::move(point);
  return result;
}

void Compare(const v1::JobSpec& spec, const std::vector<VariantRuns>& runs, v1::SeedStudy& study) {
  const size_t base = std::ranges::find(spec.variants(), spec.against(), &v1::Variant::name) -
                      spec.variants().begin();
  const v1::VariantResult& against = study.variants(base);
  std::vector<Paired> pairs;
  std::vector<VariantComparison*> tested;
  std::vector<bool> alike;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (i == base) continue;
    VariantComparison& comparison = *study.add_comparisons();
    comparison.set_variant(study.variants(i).name());
    comparison.set_against(against.name());
    comparison.set_outcome(VariantComparison::OUTCOME_TOO_FEW_SEEDS);
    Paired pair;
    alike.push_back(true);
    for (int seed = 0; seed < spec.seeds(); ++seed) {
      if (!Counts(study.variants(i).results(seed)) || !Counts(against.results(seed))) continue;
      pair.variant.push_back(study.variants(i).results(seed).value());
      pair.against.push_back(against.results(seed).value());
      if (runs[i].samples[seed]->identity != runs[base].samples[seed]->identity)
        alike.back() = false;
    }
    if (pair.variant.size() < 2) continue;
    pairs.push_back(std::move(pair));
    tested.push_back(&comparison);
  }
  const std::vector<v1::Effect> effects = MeasureEffects(pairs, spec.direction());
  for (size_t i = 0; i < effects.size(); ++i) {
    *tested[i]->mutable_effect() = effects[i];
    tested[i]->set_outcome(Judge(effects[i], spec.direction()));
  }
  for (int i = 0; i < study.comparisons_size(); ++i) {
    study.mutable_comparisons(i)->set_sentence(Sentence(study, study.comparisons(i), alike[i]));
  }
}

// A call is fixed if it got the same seeds in two runs of a variant that should have differed.
void ListSeedingCalls(const v1::Job& job, v1::SeedStudy& study) {
  using CallSite = std::tuple<std::string, int, std::string>;
  using Seeds = std::set<std::string>;
  std::map<std::string, std::string> variant_of;
  for (const v1::VariantResult& variant : study.variants()) {
    for (const SeedResult& result : variant.results()) variant_of[result.run()] = variant.name();
  }
  std::map<CallSite, std::map<std::string, std::vector<Seeds>>> given;
  std::set<CallSite> mixed;
  for (const v1::Run& run : job.runs()) {
    if (!variant_of.contains(run.plan().name())) continue;
    std::map<CallSite, Seeds> in_run;
    for (const v1::Observation& seen : run.outcome().observations()) {
      const CallSite site(seen.file(), seen.line(), seen.subject());
      const bool is_mixed = seen.kind() == v1::Observation::KIND_SEED_MIXED;
      if (is_mixed) mixed.insert(site);
      if (is_mixed || seen.kind() == v1::Observation::KIND_SEEDED)
        in_run[site].insert(seen.detail());
    }
    for (auto& [site, seeds] : in_run)
      given[site][variant_of[run.plan().name()]].push_back(std::move(seeds));
  }
  for (const auto& [site, by_variant] : given) {
    v1::SeedingCall& call = *study.add_seeding_calls();
    call.set_file(std::get<0>(site));
    call.set_line(std::get<1>(site));
    call.set_call(std::get<2>(site));
    call.set_mixed(mixed.contains(site));
    call.set_varied(call.mixed() || std::ranges::any_of(by_variant, [](const auto& variant) {
                      return std::ranges::count(variant.second, variant.second[0]) <
                             std::ssize(variant.second);
                    }));
  }
}

std::optional<v1::Obstacle> WhyNoSpread(const v1::Job& job, const v1::VariantResult& variant,
                                        const VariantRuns& runs) {
  const v1::JobSpec& spec = job.spec();
  const auto count = [&](SeedResult::Status status) {
    return std::ranges::count(variant.results(), status, &SeedResult::status);
  };
  if (variant.has_spread()) return std::nullopt;
  if (count(SeedResult::STATUS_SAME_BITS) > 0) {
    return MakeTrouble(
               v1::Obstacle::KIND_SEED_HAS_NO_EFFECT,
               StrCat(count(SeedResult::STATUS_SAME_BITS) + 1, " seeds of ", variant.name(),
                      " gave the same bits, so the seed does not reach the training"),
               HasSeedPlaceholder(spec)
                   ? "Make the script use the seed that {seed} passes it. Or drop {seed}, and "
                     "twinrun varies the script's own seeding calls."
                   : "Pass the seed with {seed} in the command, or read TWINRUN_SEED. A script "
                     "that loads its weights and never shuffles has no seed noise.")
        .obstacle;
  }
  std::optional<v1::Obstacle> found;
  for (const Sample* sample : runs.samples) {
    if (sample == nullptr || sample->obstacle.summary().empty()) continue;
    const bool cancelled = sample->obstacle.kind() == v1::Obstacle::KIND_CANCELLED;
    if (!found || (found->kind() == v1::Obstacle::KIND_CANCELLED && !cancelled))
      found = sample->obstacle;
  }
  if (found && found->kind() == v1::Obstacle::KIND_CRASHED && variant.args().empty() &&
      spec.variants_size() > 2) {
    found->mutable_next_step()->append(". If it needs a variant's arguments, pass --against NAME.");
  }
  return found;
}

void Warn(const v1::Job& job, v1::Report& report) {
  const v1::SeedStudy& study = report.seeds();
  if (study.looks() > 1) {
    report.add_warnings(absl::StrFormat(
        "Seeds were added after the results had been seen, so this is look %d. Each look is "
        "another chance of a false finding, which the p-values do not allow for: trust only those "
        "below %.3g, or confirm with fresh seeds (--seed %d).",
        study.looks(), kSignificance / study.looks(), job.spec().seed() + job.spec().seeds()));
  }
  const auto has_two = [](const v1::VariantResult& variant) {
    return std::ranges::count_if(variant.results(), Counts) == 2;
  };
  if (std::ranges::any_of(study.variants(), has_two)) {
    report.add_warnings(
        "Two seeds say little about a spread, so the intervals are wide, and may reach beyond what "
        "the metric can be. Use 5 or more.");
  }
  for (const v1::VariantResult& variant : study.variants()) {
    if (!variant.has_spread() || variant.spread().standard_deviation() > 0) continue;
    report.add_warnings(StrCat("The seeds of ", variant.name(),
                               " train differently and end with the same metric, so it is too "
                               "coarse to show their spread. Try the loss."));
  }
  for (const std::string& line : job.spec().keep_seed()) {
    const auto is_there = [&](const v1::SeedingCall& call) {
      return StrCat(call.file(), ":", call.line()) == absl::StripPrefix(line, "./");
    };
    if (std::ranges::none_of(study.seeding_calls(), is_there)) {
      report.add_warnings(StrCat("--keep-seed names ", line, ", where nothing was seeded."));
    }
  }
  std::set<std::string> stacks;
  std::map<std::string, std::string> data;
  bool data_differs = false;
  for (const v1::RunSummary& run : report.runs()) {
    const v1::Fingerprint& fingerprint = run.fingerprint();
    if (fingerprint.stack_id().empty() || run.weights_digest().empty()) continue;
    stacks.insert(fingerprint.stack_id());
    for (const auto& [path, sha256] : fingerprint.data_sha256()) {
      // Which files of a folder a run reads can depend on its seed.
      if (!path.ends_with("/*") && data.emplace(path, sha256).first->second != sha256)
        data_differs = true;
    }
  }
  if (stacks.size() > 1 || data_differs) {
    report.add_warnings(StrCat("The runs did not all have the same ",
                               data_differs ? "data" : "hardware and libraries",
                               ", so the spread is not the seeds' alone. See: twinrun compare"));
  }
}

}  // namespace

std::vector<SeedResult> ResultsOf(const v1::JobSpec& spec, const v1::Variant& variant,
                                  const VariantRuns& runs) {
  std::vector<SeedResult> results;
  std::map<std::string, uint32_t> seen;
  for (const Sample* sample : runs.samples) {
    if (sample == nullptr) {
      const v1::RunPlan plan = PlanSeed(spec, variant, static_cast<int>(results.size()));
      results.emplace_back().set_status(SeedResult::STATUS_NOT_RUN);
      results.back().set_seed(plan.seed());
      results.back().set_run(plan.name());
      continue;
    }
    SeedResult& result = results.emplace_back(sample->result);
    if (!Counts(result)) continue;
    if (const auto [first, is_new] = seen.emplace(sample->identity, result.seed()); !is_new) {
      result.set_status(SeedResult::STATUS_SAME_BITS);
      result.set_detail(StrCat("the same bits as seed ", first->second));
    }
  }
  return results;
}

void ReportStudy(const v1::Job& job, const std::vector<VariantRuns>& variants, v1::Report& report) {
  const v1::JobSpec& spec = job.spec();
  v1::SeedStudy& study = *report.mutable_seeds();
  study.set_metric(MetricName(spec));
  study.set_metric_source(DescribeMetricSource(spec));
  study.set_direction(spec.direction());
  study.set_seeds(spec.seeds());
  study.set_looks(1 + job.reopenings_size());
  for (int i = 0; i < spec.variants_size(); ++i) {
    *study.add_variants() = SumUp(spec, spec.variants(i), variants[i]);
  }
  Compare(spec, variants, study);
  ListSeedingCalls(job, study);
  Warn(job, report);
  std::optional<v1::Obstacle> obstacle;
  for (int i = 0; i < spec.variants_size() && !obstacle; ++i) {
    obstacle = WhyNoSpread(job, study.variants(i), variants[i]);
  }
  // A cancelled job has no answer, since the user may have stopped it when the figures looked good.
  if (!obstacle && job.cancelling()) {
    obstacle =
        MakeTrouble(v1::Obstacle::KIND_CANCELLED, "the job was cancelled",
                    StrCat("To go on with new seeds: twinrun seeds --add N --job ", job.id()))
            .obstacle;
  }
  if (!obstacle && std::ranges::none_of(study.variants(), &v1::VariantResult::has_spread)) {
    obstacle = MakeTrouble(v1::Obstacle::KIND_NO_METRIC, "the runs gave NaN or infinity",
                           "Make the training converge, as with a lower learning rate.")
                   .obstacle;
  }
  study.set_answered(!obstacle);
  if (obstacle) *report.mutable_obstacle() = *obstacle;
  report.set_headline(obstacle ? StrCat("INCONCLUSIVE: ", obstacle->summary()) : Answer(study));
}

}  // namespace twinrun
