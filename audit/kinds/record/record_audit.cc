#include "audit/kinds/record/record_audit.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "audit/verdict/observations.h"
#include "audit/verdict/run_summary.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

std::vector<const v1::Run*> PartsOf(const v1::Job& job) {
  std::vector<const v1::Run*> parts;
  for (const v1::Run& run : job.runs()) {
    if (run.plan().has_part()) parts.push_back(&run);
  }
  return parts;
}

std::string NotRechecked(const Chain& chain) {
  const size_t parts = chain.links.size();
  return StrCat("RECORDED: ", Counted(chain.steps(), "step"),
                parts > 1 ? StrCat(" in ", parts, " parts") : "",
                chain.missing_steps.empty() ? "" : ", with a gap", ", not rechecked yet");
}

// Adds to a recheck's report, or to an empty one, what the record itself holds.
void AddRecord(const v1::Job& job, const Chain& chain, const v1::Record& record,
               v1::Report& report) {
  report.set_job(job.id());
  *report.mutable_record() = record;
  v1::Job last_part;
  *last_part.mutable_spec() = job.spec();
  last_part.set_rules(job.rules());
  for (const ChainLink& link : chain.links) {
    if (link.is_kept) *report.add_runs() = Summarise(link.part->run, link.part->recorded.traces);
  }
  v1::Run& run = *last_part.add_runs() = chain.links[chain.last].part->run;
  // An audit warns of these, but a real run is meant to do them.
  auto& seen = *run.mutable_outcome()->mutable_observations();
  const auto is_meant = [](const v1::Observation& one) {
    return one.kind() == v1::Observation::KIND_CONNECTION ||
           one.kind() == v1::Observation::KIND_CHECKPOINT_READ;
  };
  seen.erase(std::remove_if(seen.begin(), seen.end(), is_meant), seen.end());
  ReportObservations(last_part, report);
}

}  // namespace

const Chain& RecordAudit::ChainOf(const v1::Job& job, int count, const AuditContext& context) {
  if (const auto known = chains_.find(count); known != chains_.end()) return known->second;
  const std::vector<const v1::Run*> runs = PartsOf(job);
  std::vector<const PartFiles*> parts;
  for (int i = 0; i < count; ++i) {
    if (i == std::ssize(parts_)) parts_.push_back(ReadPart(job, *runs[i], context));
    parts.push_back(&parts_[i]);
  }
  return chains_[count] = JoinParts(parts);
}

Actions RecordAudit::Advance(const v1::Job& job, const AuditContext& context) {
  Actions actions;
  v1::Report& report = actions.report;
  const std::vector<const v1::Run*> parts = PartsOf(job);
  const auto running = std::ranges::find(parts, v1::Run::STATE_RUNNING, &v1::Run::state);
  if (running != parts.end() || parts.empty()) {
    // A part that was lost may be running again, so what was read of it no longer holds.
    *this = RecordAudit();
    report.set_job(job.id());
    if (parts.empty()) return actions;
    report.set_headline(
        StrCat("recording ", (*running)->plan().name(), ", at its step ", (*running)->steps()));
    return actions;
  }

  const int count = static_cast<int>(parts.size());
  const Chain& chain = ChainOf(job, count, context);
  v1::Record record = DescribeChain(chain);
  std::vector<v1::Report> reports = earlier_;
  for (int i = static_cast<int>(earlier_.size()); i < job.rechecks_size(); ++i) {
    const v1::Recheck& request = job.rechecks(i);
    if (i == std::ssize(rechecks_)) rechecks_.emplace_back(request, i + 1);
    const bool is_over = i + 1 < job.rechecks_size() || request.parts() != count;
    reports.push_back(
        rechecks_[i].Advance(job, ChainOf(job, std::clamp(request.parts(), 1, count), context),
                             is_over, context, actions));
    if (is_over) earlier_.push_back(reports.back());
  }
  for (const v1::Report& one : reports) *record.add_rechecks() = one.record().rechecks(0);

  // A match says nothing of parts that were added later, but a mismatch stands.
  const auto diverged = std::ranges::find(reports, v1::DIVERGED, &v1::Report::verdict);
  const bool is_current = !reports.empty() && job.rechecks().rbegin()->parts() == count;
  if (diverged != reports.end() || is_current) {
    report = diverged != reports.end() ? *diverged : reports.back();
  } else {
    report.set_headline(NotRechecked(chain));
  }
  report.set_final(reports.empty() || reports.back().final());
  AddRecord(job, chain, record, report);
  if (is_current && diverged != reports.end() && &*diverged != &reports.back()) {
    *report.mutable_last_recheck() = reports.back();
    AddRecord(job, chain, record, *report.mutable_last_recheck());
  }
  return actions;
}

}  // namespace twinrun
