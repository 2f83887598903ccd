#include "audit/kinds/diff/diff_audit.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "audit/compare/fingerprint_diff.h"
#include "audit/job/framework.h"
#include "audit/kinds/diff/conclusion.h"
#include "audit/kinds/diff/files.h"
#include "audit/kinds/diff/hidden.h"
#include "audit/kinds/diff/nudged.h"
#include "audit/kinds/diff/origin.h"
#include "audit/kinds/diff/places.h"
#include "audit/kinds/diff/rows.h"
#include "audit/kinds/diff/sides.h"
#include "audit/kinds/diff/steps.h"
#include "audit/verdict/observations.h"
#include "audit/verdict/run_summary.h"
#include "audit/verdict/source_lines.h"
#include "platform/text.h"
#include "platform/version.h"

namespace twinrun::diff {
namespace {

using absl::StrCat;
using v1::Obstacle;
using Kind = Finding::Kind;

// The steps of the rounds that run the sides as they are. The last has no limit.
constexpr std::array<int64_t, 3> kTypedSteps = {16, 1024, 0};
// The first precise round has the steps that really take this long. Each later one is this many
// times as long as the one before.
constexpr double kFirstPreciseSeconds = 0.25;
constexpr int64_t kGrowth = 16;

std::string RunName(int side, std::string_view rest) { return StrCat(side == 0 ? "a" : "b", rest); }

std::string Numbered(std::string_view name, size_t round) {
  return round == 0 ? std::string(name) : StrCat(name, "-", round + 1);
}

void ReportObstacle(const Trouble& trouble, v1::Report& report) {
  ReportTrouble(trouble, report);
  report.set_headline("INCONCLUSIVE: " + trouble.obstacle.summary());
}

bool IsInTorch(const v1::Run& run) { return IsTorch(FrameworkOf(run.outcome().fingerprint())); }

Trouble DoesNotRepeat(const v1::Job& job, int side, const v1::Divergence& divergence) {
  const auto& words = side == 0 ? job.spec().before() : job.spec().command();
  const bool has_variables = !PlanSide(job, side, nullptr).env().empty();
  return MakeTrouble(
      Obstacle::KIND_DOES_NOT_REPEAT,
      StrCat("side ", kSideNames[side], " does not repeat by itself: two runs of it differ ",
             IsInTraining(divergence) ? "at" : "after", " step ", divergence.step()),
      StrCat("Find out why: twinrun check -- ", has_variables ? "env " : "",
             ShellWords({words.begin(), words.end()}),
             job.spec().enforce()
                 ? ""
                 : "  Or give both sides seeds and deterministic kernels with --enforce."));
}

}  // namespace

Actions DiffAudit::Advance(const v1::Job& job, const AuditContext& context) {
  Actions actions;
  lab_.Open(job, context, actions);
  v1::Report& report = actions.report;
  report.set_job(job.id());
  report.set_headline("no steps compared yet");
  report.mutable_diff()->set_allow_rounding(job.spec().allow_rounding());
  for (const int side : {0, 1})
    report.mutable_diff()->add_sides()->set_summary(DescribeSide(job, side));
  Conduct(report);
  report.set_final(!lab_.waiting());
  if (report.final() && report.verdict() == v1::VERDICT_UNSPECIFIED) {
    Trouble trouble = CutOff(job, "the job");
    if (!job.cancelling()) trouble.obstacle.set_kind(Obstacle::KIND_INTERRUPTED);
    absl::StrAppend(trouble.obstacle.mutable_summary(), " (", report.headline(), ")");
    ReportObstacle(trouble, report);
  }
  return actions;
}

void DiffAudit::Conduct(v1::Report& report) {
  const Round* typed = RunAsTyped(report);
  if (typed == nullptr) return;
  const bool trains = typed->runs[1]->steps() > 0;
  if (!first_bits_) return ReportBitwise(trains, report);
  const v1::Divergence first_bits = *first_bits_;
  report.set_headline(StrCat("the bits differ from step ", first_bits.step(), " on"));
  if (const std::optional<TokenPlace> token = FirstOtherToken(typed->runs, lab_.context())) {
    report.mutable_diff()->set_token(token->token);
    report.mutable_diff()->set_sequence(token->sequence);
  }
  if (!IsInTorch(*typed->runs[0]) || !IsInTorch(*typed->runs[1]))
    return CompareByNudging(*typed, first_bits, report);
  const Round* precise = RunPrecisely(*typed, first_bits, report);
  if (precise == nullptr) return;
  if (std::optional<Finding> finding = Compare(*precise).findings.first) {
    report.set_headline(StrCat("a value differs at step ", finding->divergence.step(),
                               ", and its origin is not known yet"));
    if (Explain(*precise, *finding, report)) ReportFinding(*finding, trains, report);
    return;
  }
  ExplainRounding(*precise, first_bits, report);
  if (!lab_.waiting() && !report.has_obstacle()) ReportRounding(first_bits, trains, report);
}

v1::RunPlan DiffAudit::Plan(int side, const std::string& name, const std::string& purpose,
                            int64_t steps) const {
  v1::RunPlan plan =
      PlanSide(lab_.job(), side, name.empty() ? nullptr : lab_.Find(RunName(side, "")));
  plan.set_name(RunName(side, name));
  plan.set_purpose(StrCat("side ", kSideNames[side], purpose));
  const int64_t limit = lab_.job().spec().steps();
  plan.set_stop_after(steps == 0 || (limit > 0 && limit < steps) ? limit : steps);
  return plan;
}

const DiffAudit::Round* DiffAudit::Complete(const Both<v1::RunPlan>& plans, v1::Report& report) {
  // B may need the weights that A gives.
  const bool waits_for_a = plans[1].measure().weights_from() == plans[0].name();
  if (waits_for_a && !lab_.Complete({plans[0]})) return nullptr;
  if (!lab_.Complete({plans[0], plans[1]})) return nullptr;
  const auto [known, is_new] = rounds_.try_emplace(plans[1].name());
  Round& round = known->second;
  round.runs = {lab_.Find(plans[0].name()), lab_.Find(plans[1].name())};
  for (int side = 0; side < 2 && is_new; ++side) {
    const v1::Run& run = *round.runs[side];
    round.results[side] = ReadResults(lab_.job().spec(), run, lab_.context(),
                                      ScanTraces(lab_.context().files(run, trace::kFileSuffix)));
    if (!round.trouble) round.trouble = FindTrouble(lab_.job(), run, round.results[side].traces);
    if (!round.trouble && round.results[side].fell_short) round.trouble = UnreadTrace();
  }
  const bool was_stopped = round.results[0].stopped || round.results[1].stopped;
  round.is_last = !was_stopped || plans[1].stop_after() == lab_.job().spec().steps();
  if (round.trouble) {
    ReportObstacle(*round.trouble, report);
    return nullptr;
  }
  if (!plans[1].name().ends_with("-traced"))
    report.mutable_coverage()->set_stopped_early(was_stopped);
  return &round;
}

const DiffAudit::Round* DiffAudit::RunAsTyped(v1::Report& report) {
  const bool with_results = !lab_.job().spec().training_only();
  for (size_t number = 0;; ++number) {
    const std::string name = Numbered("", number);
    const Round* round = Complete(
        {Plan(0, name, "", kTypedSteps[number]), Plan(1, name, "", kTypedSteps[number])}, report);
    if (round == nullptr) return nullptr;
    const auto [known, is_new] = bits_.try_emplace(round->runs[1]->plan().name());
    BitComparison& bits = known->second;
    if (is_new) bits = CompareBitsOfSides(round->results, with_results);
    Findings files;
    if (!bits.divergence && with_results && !report.coverage().stopped_early())
      CompareResultFiles(round->runs, round->results, /*is_precise=*/false, files);
    first_bits_ = files.first ? files.first->divergence : bits.divergence;
    // One side has ended while the other was stopped.
    if (!first_bits_ && round->results[0].stopped != round->results[1].stopped) {
      first_bits_ = MakeFinding(Kind::kKnown, bits.steps + 1, v1::STEP_COUNT, "").divergence;
    }
    report.set_steps_compared(bits.steps > 0 ? bits.steps : bits.calls);
    report.set_headline(
        StrCat("the same bits in the first ", Counted(bits.steps, "step"), " so far"));
    if (!first_bits_ && !round->is_last && number + 1 < kTypedSteps.size()) continue;
    v1::Job pair = lab_.job();
    pair.clear_runs();
    for (const int side : {0, 1}) {
      *pair.add_runs() = *round->runs[side];
      *report.add_runs() = Summarise(*round->runs[side], round->results[side].traces);
    }
    ReportObservations(pair, report);
    ReportCoverage(files, report);
    const auto& [first, second] = round->results;
    if (!first_bits_ && first.files && second.files) {
      const PrintedComparison printed =
          ComparePrinted({&*first.files, &*second.files}, {first.stdout_path, second.stdout_path});
      report.mutable_printed()->Assign(printed.first_lines.begin(), printed.first_lines.end());
      report.set_printed_differing(printed.differing);
    }
    report.mutable_coverage()->set_runs(2);
    report.mutable_coverage()->set_model_calls(bits.calls);
    for (auto& difference :
         DiffFingerprints(report.runs(0).fingerprint(), report.runs(1).fingerprint()))
      *report.add_fingerprint_diff() = std::move(difference);
    return round;
  }
}

// The real values of a precise run are rounded anew after each step, so it can vouch only for the
// first.
bool DiffAudit::ShowsRepeat(const Round& typed, const Round& precise) {
  const std::optional<Finding>& finding = Compare(precise).findings.first;
  if (!finding || finding->divergence.step() != 1 || !IsInTraining(finding->divergence))
    return false;
  return std::ranges::all_of(std::array{0, 1}, [&](int side) {
    const BitComparison bits =
        CompareBitsOfSides({typed.results[side], precise.results[side]}, /*with_results=*/false);
    return !bits.divergence || bits.divergence->step() > 1;
  });
}

bool DiffAudit::EachSideRepeats(const Round& typed, v1::Report& report) {
  for (const int side : {0, 1}) {
    const v1::RunPlan& plan = typed.runs[side]->plan();
    const v1::Report* twins =
        lab_.Compare({plan, Plan(side, "-again", ", to see that it repeats", plan.stop_after())});
    if (twins == nullptr) return false;
    if (twins->has_obstacle()) {
      ReportObstacle({twins->obstacle(), std::nullopt}, report);
    } else if (twins->has_divergence() && !twins->divergence().may_be_timing()) {
      ReportObstacle(DoesNotRepeat(lab_.job(), side, twins->divergence()), report);
    }
    if (report.has_obstacle()) return false;
  }
  return true;
}

const DiffAudit::Round* DiffAudit::RunPrecisely(const Round& typed,
                                                const v1::Divergence& first_bits,
                                                v1::Report& report) {
  const double seconds = report.runs(1).seconds_per_step();
  int64_t steps = std::max<int64_t>(
      first_bits.step() + 1, seconds > 0 ? std::min(kFirstPreciseSeconds / seconds, 1e4) : 0);
  for (size_t number = 0;; ++number, steps *= kGrowth) {
    Both<v1::RunPlan> plans;
    for (const int side : {0, 1}) {
      plans[side] = Plan(side, Numbered("-precise", number), ", in float64 too", steps);
      plans[side].mutable_measure()->set_precise(true);
      // That is where most faults are, and where rounding begins.
      if (number == 0 && IsInTraining(first_bits))
        plans[side].mutable_measure()->set_traced_step(first_bits.step());
    }
    plans[0].mutable_measure()->set_gives_weights(true);
    plans[1].mutable_measure()->set_weights_from(plans[0].name());
    const Round* round = Complete(plans, report);
    if (round == nullptr) return nullptr;
    const Precise& precise = Compare(*round);
    if (precise.trouble) {
      ReportObstacle(*precise.trouble, report);
      return nullptr;
    }
    if (number == 0 && !ShowsRepeat(typed, *round) && !EachSideRepeats(typed, report))
      return nullptr;
    const int64_t compared = std::min(round->runs[0]->steps(), round->runs[1]->steps());
    if (typed.runs[1]->steps() > 0) report.set_steps_compared(compared);
    report.mutable_coverage()->set_model_calls(round->runs[1]->outcome().model_calls());
    ReportCoverage(precise.findings, report);
    if (precise.findings.first || round->is_last) return round;
    report.set_headline(
        StrCat("only rounding in the first ", Counted(compared, "step"), " so far"));
  }
}

void DiffAudit::CompareByNudging(const Round& typed, const v1::Divergence& first_bits,
                                 v1::Report& report) {
  if (!EachSideRepeats(typed, report)) return;
  report.mutable_diff()->set_by_nudging(true);
  const bool trains = typed.runs[1]->steps() > 0;
  if (const std::optional<Finding> doubt = WhyNotNudged(typed.runs, first_bits))
    return ReportFinding(*doubt, trains, report);
  int64_t steps = first_bits.step() + kGrowth;
  for (size_t number = 0;; ++number, steps *= kGrowth * kGrowth) {
    Both<const Round*> rounds = {};
    for (const int nudged : {0, 1}) {
      Both<v1::RunPlan> plans;
      for (const int side : {0, 1}) {
        plans[side] =
            Plan(side, Numbered(nudged ? "-nudged" : "-measured", number),
                 nudged ? ", with its weights nudged" : ", to measure its tensors", steps);
        plans[side].mutable_measure()->set_precise(true);
        plans[side].mutable_measure()->set_nudged(nudged);
      }
      if (rounds[nudged] = Complete(plans, report); rounds[nudged] == nullptr) return;
    }
    const auto [known, is_new] = precise_.try_emplace(rounds[0]->runs[1]->plan().name());
    Findings& findings = known->second.findings;
    if (is_new)
      findings = CompareWithNudged(rounds[0]->runs, rounds[1]->runs, first_bits, lab_.context());
    if (trains)
      report.set_steps_compared(std::min(rounds[0]->runs[0]->steps(), rounds[0]->runs[1]->steps()));
    ReportCoverage(findings, report);
    if (findings.first) return ReportFinding(*findings.first, trains, report);
    if (rounds[0]->is_last) return ReportRounding(first_bits, trains, report);
  }
}

const DiffAudit::Precise& DiffAudit::Compare(const Round& round) {
  const auto [known, is_new] = precise_.try_emplace(round.runs[1]->plan().name());
  Precise& precise = known->second;
  if (!is_new) return precise;
  const AuditContext& context = lab_.context();
  const Both<ValuesSummary> values = {SummariseValues(*round.runs[0], context),
                                      SummariseValues(*round.runs[1], context)};
  Findings& findings = precise.findings;
  for (const int side : {1, 0}) {
    const std::string why = values[side].is_whole ? values[side].end.unsupported()
                                                  : "a process of it did not end its measurements";
    if (!why.empty()) {
      precise.trouble = MakeTrouble(
          Obstacle::KIND_UNSUPPORTED,
          StrCat("side ", kSideNames[side], " cannot be computed in float64: ", why),
          "Compare a form of it that runs its model in the main thread of a Python process.");
    }
    for (const std::string& name : values[side].end.imprecise())
      findings.not_compared.insert(
          StrCat("the inside of ", name, ", which has no form in float64"));
  }
  if (precise.trouble) return precise;
  // An operator with no form in float64 brings its own rounding into its side alone.
  const bool rounds_on_one_side =
      lab_.job().rules() >= kRulesWithNodes &&
      !std::ranges::equal(values[0].end.imprecise(), values[1].end.imprecise()) &&
      std::max(values[0].epsilon, values[1].epsilon) > 0x1p-23;
  precise.band = Band({values[0].epsilon, values[1].epsilon},
                      values[0].coarse_inputs != values[1].coarse_inputs || rounds_on_one_side);
  const bool with_results = !lab_.job().spec().training_only();
  const bool is_whole = !round.results[0].stopped && !round.results[1].stopped;
  const int64_t steps = std::min(round.runs[0]->steps(), round.runs[1]->steps());
  CompareSteps(round.runs, context, precise.band, with_results, findings);
  CompareRows(round.runs, context, precise.band, is_whole ? steps : steps - 1, findings);
  AddWhatFloat64Hides(values, findings);
  if (!findings.first && with_results && is_whole)
    CompareResultFiles(round.runs, round.results, /*is_precise=*/true, findings);
  return precise;
}

const DiffAudit::Round* DiffAudit::Trace(const Round& precise, const v1::Divergence& at,
                                         const Both<CallRange>& calls, v1::Report& report) {
  const auto first = rounds_.find(RunName(1, "-precise"));
  if (IsInTraining(at) && first->second.runs[1]->plan().measure().traced_step() == at.step())
    return &first->second;
  Both<v1::RunPlan> plans;
  for (const int side : {0, 1}) {
    const int64_t steps = !at.file().empty() ? 0 : at.step() + (IsInTraining(at) ? 0 : 1);
    plans[side] = Plan(side, "-traced", ", to find the operator", steps);
    v1::Measure& measure = *plans[side].mutable_measure();
    measure.set_precise(true);
    measure.set_weights_from(precise.runs[side]->plan().measure().weights_from());
    measure.set_traced_step(IsInTraining(at) ? at.step() : 0);
    measure.set_first_call(calls[side].first);
    measure.set_last_call(calls[side].last);
  }
  return Complete(plans, report);
}

bool DiffAudit::Explain(const Round& precise, Finding& finding, v1::Report& report) {
  const bool is_in_file = !finding.divergence.file().empty();
  if (finding.kind == Kind::kDoubt || (finding.kind == Kind::kKnown && !is_in_file)) return true;
  const Round* traced = Trace(precise, finding.divergence, finding.calls, report);
  if (traced == nullptr) return false;
  // The runs as typed may have been too short to show that a side repeats this far.
  for (int side = 0; side < 2 && traced != &precise; ++side) {
    const Both<RunResults> own = {precise.results[side], traced->results[side]};
    const std::optional<v1::Divergence> bits =
        CompareBitsOfSides(own, !lab_.job().spec().training_only()).divergence;
    if (bits && bits->step() <= finding.divergence.step()) {
      ReportObstacle(DoesNotRepeat(lab_.job(), side, *bits), report);
      return false;
    }
    Findings files;
    if (is_in_file)
      CompareResultFiles({precise.runs[side], traced->runs[side]}, own, /*is_precise=*/true, files);
    if (!files.first) continue;
    finding = *std::move(files.first);
    finding.kind = Kind::kDoubt;
    finding.divergence.set_detail(
        StrCat("it also differs between two runs of ", kSideNames[side], ", as a time would"));
    return true;
  }
  if (is_in_file) return true;

  const Precise& compared = Compare(precise);
  const AuditContext& context = lab_.context();
  Both<OperatorGraph> graphs = {OperatorGraph(*traced->runs[0], context),
                                OperatorGraph(*traced->runs[1], context)};
  const bool has_trained = finding.divergence.step() > (IsInTraining(finding.divergence) ? 1 : 0);
  const Origin origin =
      FindOrigin(graphs, compared.band, finding, has_trained || compared.findings.starts_alike);
  finding.places = PlacesOf(origin, finding, graphs, lab_.job(), context);
  if (origin.is_tie) {
    finding.kind = Kind::kDoubt;
    finding.divergence.set_detail(
        StrCat("the inputs of ", origin.nodes[1]->site->name(),
               " agree, but lie so near a tie that they fall on either side of it"));
  }
  v1::Diff& diff = *report.mutable_diff();
  if (origin.nodes[1] != nullptr)
    diff.set_marked_operator(origin.nodes[1] - graphs[1].nodes.data() + 1);
  AddPoints(ErrorsOfOperators(graphs, compared.band), diff.marked_operator(),
            *diff.mutable_operators());
  return true;
}

void DiffAudit::ExplainRounding(const Round& precise, const v1::Divergence& first_bits,
                                v1::Report& report) {
  const Precise& compared = Compare(precise);
  const auto calls = compared.findings.first_calls.find(first_bits.step());
  const bool has_calls =
      first_bits.component() == v1::EVALUATION && calls != compared.findings.first_calls.end();
  if (!IsInTraining(first_bits) && !has_calls) return;
  const Round* traced =
      Trace(precise, first_bits, has_calls ? calls->second : Both<CallRange>(), report);
  if (traced == nullptr) return;
  Both<OperatorGraph> graphs = {OperatorGraph(*traced->runs[0], lab_.context()),
                                OperatorGraph(*traced->runs[1], lab_.context())};
  const Origin origin = FindFirstRounded(graphs, compared.band);
  v1::Diff& diff = *report.mutable_diff();
  if (origin.nodes[1] != nullptr) {
    for (const int side : {0, 1}) {
      if (origin.nodes[side] != nullptr)
        *diff.mutable_sides(side)->mutable_place() = PlaceOf(*origin.nodes[side]);
    }
    diff.set_marked_operator(origin.nodes[1] - graphs[1].nodes.data() + 1);
  }
  AddPoints(ErrorsOfOperators(graphs, compared.band), diff.marked_operator(),
            *diff.mutable_operators());
}

}  // namespace twinrun::diff
