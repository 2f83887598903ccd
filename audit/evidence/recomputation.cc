#include "audit/evidence/recomputation.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "audit/evidence/bag.h"
#include "audit/kinds/planner.h"
#include "audit/kinds/spec.h"
#include "audit/verdict/places.h"
#include "google/protobuf/util/field_comparator.h"
#include "google/protobuf/util/message_differencer.h"
#include "platform/version.h"

namespace twinrun {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int kMostRounds = 10'000;
// Statistics may differ in their last digits from one C library to another.
constexpr double kTolerance = 1e-9;

AuditContext ContextFromBag(const v1::Job& job, const fs::path& folder) {
  AuditContext context;
  context.finds_causes = false;
  context.files = [folder](const v1::Run& run, std::string_view suffix) {
    const fs::path own = folder / bag::kRuns / run.plan().name();
    std::vector<std::string> paths;
    for (const std::string& name : ListFolder(own).value_or(std::vector<std::string>())) {
      if (name.ends_with(suffix)) paths.push_back(own / name);
    }
    return paths;
  };
  context.chunk = [folder](const std::string&) { return bag::ReadText(folder / bag::kBaseline); };
  for (const v1::Run& run : job.runs()) {
    if (run.plan().machine_id().empty()) continue;
    context.machines.emplace_back(run.outcome().fingerprint().machine())
        .set_id(run.plan().machine_id());
  }
  return context;
}

// Adds the recorded run of each plan to `job`, and returns whether there was any.
bool AddRuns(const std::vector<v1::RunPlan>& plans,
             const std::map<std::string, const v1::Run*>& recorded, v1::Job& job) {
  const int before = job.runs_size();
  for (const v1::RunPlan& plan : plans) {
    const auto found = recorded.find(plan.name());
    if (found == recorded.end()) continue;
    v1::Run& run = *job.add_runs() = *found->second;
    // Use the planner's plan, so that a recorded plan cannot ask for a different comparison.
    *run.mutable_plan() = plan;
    run.mutable_plan()->set_stop_after(found->second->plan().stop_after());
    run.mutable_plan()->set_look(found->second->plan().look());
    run.set_id(plan.name());
    run.set_state(v1::Run::STATE_ENDED);
  }
  return job.runs_size() > before;
}

bool IsWording(const FieldDescriptor& field) {
  static const std::set<std::string_view> anywhere = {
      "detail",        "summary", "next_step", "sentence", "fix",   "stderr_tail",
      "metric_source", "skipped", "lines",     "args",     "timed", "gaps"};
  const std::string_view owner = field.containing_type()->name();
  return anywhere.contains(field.name()) ||
         (field.name() == "name" && (owner == "RestoredState" || owner == "Sensitivity"));
}

void ClearWording(Message& message) {
  const auto& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (IsWording(*field)) {
      access.ClearField(&message, field);
    } else if (field->message_type() != nullptr && !field->is_map()) {
      if (!field->is_repeated()) ClearWording(*access.MutableMessage(&message, field));
      for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i)
        ClearWording(*access.MutableRepeatedMessage(&message, field, i));
    }
  }
}

v1::Report Findings(v1::Report report) {
  // The record's own list of rechecks has the findings of the last.
  report.clear_last_recheck();
  report.clear_headline();
  report.clear_warnings();
  report.clear_timelines();
  report.clear_fingerprint_diff();
  report.clear_baseline_entry();
  report.clear_printed();
  // An export does not have the traces of the looks.
  report.clear_matched_steps();
  // These fields depend on the search for causes, which is not repeated.
  if (report.has_profile()) report.mutable_profile()->clear_trial();
  report.clear_cause();
  report.clear_causes();
  report.clear_explanation();
  report.clear_patch();
  report.clear_suspect_devices();
  if (report.has_diff()) {
    for (v1::DiffSide& side : *report.mutable_diff()->mutable_sides()) side.clear_place();
  }
  if (report.has_diagnosis()) {
    report.mutable_diagnosis()->clear_runs();
    report.mutable_diagnosis()->clear_complete();
    report.mutable_diagnosis()->clear_operators();
  }
  std::ranges::sort(*report.mutable_runs(), {}, &v1::RunSummary::name);
  for (v1::RunSummary& run : *report.mutable_runs())
    run.mutable_fingerprint()->clear_hyperparameters();
  ClearWording(report);
  return report;
}

}  // namespace

absl::StatusOr<v1::Report> Recompute(const v1::Job& recorded, const fs::path& folder) {
  if (recorded.rules() > kRules) {
    return absl::UnimplementedError(
        absl::StrCat("was audited by rules of version ", recorded.rules(),
                     ", and this twinrun has version ", kRules, ". Upgrade twinrun"));
  }
  v1::Job job = recorded;
  job.clear_runs();
  job.set_cancelling(false);
  absl::StatusOr<v1::JobSpec> spec = CompleteSpec(recorded.spec());
  if (!spec.ok())
    return absl::InvalidArgumentError(
        absl::StrCat("has a spec that is not sound: ", spec.status().message()));
  *job.mutable_spec() = *std::move(spec);
  std::map<std::string, const v1::Run*> runs;
  for (const v1::Run& run : recorded.runs()) runs[run.plan().name()] = &run;
  // No planner asks for a record's parts, nor for the runs of its earlier rechecks.
  if (job.spec().audit() == v1::AUDIT_KIND_RECORD) *job.mutable_runs() = recorded.runs();
  const AuditContext context = ContextFromBag(recorded, folder);
  const std::unique_ptr<Audit> audit = MakeAudit(job.spec());
  for (int round = 0; round < kMostRounds; ++round) {
    Actions actions = audit->Advance(job, context);
    if (actions.report.final()) {
      if (!job.cancelling() && recorded.cancelling()) {
        // It was cancelled when all its runs had been planned.
        job.set_cancelling(true);
        actions = MakeAudit(job.spec())->Advance(job, context);
      }
      AddPlaces(job, actions.report);
      return std::move(actions.report);
    }
    if (!actions.again.empty() && recorded.state() != v1::Job::STATE_DONE) {
      job.set_cancelling(true);
      continue;
    }
    if (actions.start.empty()) break;
    const auto is_missing = [&](const v1::RunPlan& plan) { return !runs.contains(plan.name()); };
    const auto missing = std::ranges::find_if(actions.start, is_missing);
    // A job that was cut off never got some of the runs that its audit would have asked for.
    const bool may_lack =
        !job.runs().empty() && !job.cancelling() && recorded.state() != v1::Job::STATE_DONE;
    if (missing != actions.start.end() && !may_lack)
      return absl::InvalidArgumentError(
          absl::StrCat("lacks the run ", missing->name(), ", which its audit needs"));
    if (!AddRuns(actions.start, runs, job)) job.set_cancelling(true);
  }
  return absl::InvalidArgumentError("has runs that lead to no verdict");
}

std::string FirstDisagreement(const v1::Report& stated, const v1::Report& recomputed) {
  if (stated.verdict() != recomputed.verdict())
    return absl::StrCat("verdict: ", v1::Verdict_Name(stated.verdict()), " against ",
                        v1::Verdict_Name(recomputed.verdict()));
  google::protobuf::util::DefaultFieldComparator numbers;
  numbers.set_float_comparison(google::protobuf::util::DefaultFieldComparator::APPROXIMATE);
  numbers.SetDefaultFractionAndMargin(kTolerance, 0);
  numbers.set_treat_nan_as_equal(true);
  std::string text;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.set_field_comparator(&numbers);
    differencer.ReportDifferencesToString(&text);
    if (differencer.Compare(Findings(stated), Findings(recomputed))) return "";
  }
  return absl::StrReplaceAll(absl::StripPrefix(text.substr(0, text.find('\n')), "modified: "),
                             {{" -> ", " against "}});
}

}  // namespace twinrun
