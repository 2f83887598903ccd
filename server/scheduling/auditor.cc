#include "server/scheduling/auditor.h"

#include <algorithm>
#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/kinds/planner.h"
#include "audit/timeline/timelines.h"
#include "audit/verdict/places.h"
#include "platform/clock.h"
#include "recorder/trace/trace_reader.h"
#include "server/reports/job_reader.h"
#include "server/scheduling/ownership.h"

namespace twinrun {

namespace {

// A silent owner on another machine may only be suspended, so its job is interrupted after a week,
// or sooner if the user has cancelled the job.
constexpr absl::Duration kLongestSilence = absl::Hours(7 * 24);
constexpr absl::Duration kSilenceIfCancelled = absl::Minutes(2);
// A job whose files have been unreadable for this long is judged by what can be read.
constexpr absl::Duration kLongestUnreadable = absl::Hours(1);

}  // namespace

absl::StatusOr<bool> Auditor::Advance(Audit& audit, const v1::Job& job, bool interrupted) {
  AuditContext context = JobReader(store_, files_).audit_context();
  context.machines = machines_;
  context.now = scheduler_.options().now();
  context.workers = [this] {
    std::map<std::string, v1::Machine> standing;
    for (const Scheduler::Worker& worker : scheduler_.Workers()) {
      if (worker.request.one_run_of().empty() && worker.request.slots() > 0)
        standing[worker.request.worker()] = worker.request.machine();
    }
    return standing;
  };
  const uint64_t failures = trace::ReadFailures();
  Actions actions = audit.Advance(job, context);
  AddPlaces(job, actions.report);
  if (actions.report.final()) AddTimelines(job, context, actions.report);
  if (trace::ReadFailures() != failures &&
      SteadyTime() - unreadable_since_.try_emplace(job.id(), SteadyTime()).first->second <
          kLongestUnreadable) {
    return absl::UnavailableError(
        absl::StrCat("the files of job ", job.id(), " cannot be read now, so it waits"));
  }
  if (trace::ReadFailures() == failures || actions.report.final())
    unreadable_since_.erase(job.id());
  // This precedes the job's end, so that no crash can leave them behind.
  if (actions.report.final() && actions.report.has_diff()) files_.RemoveWeights(job.id());
  const JobUpdate update = {.start = std::move(actions.start),
                            .again = std::move(actions.again),
                            .stop_after = std::move(actions.stop_after),
                            .cancel = std::move(actions.cancel),
                            .report = std::move(actions.report),
                            .interrupted = interrupted};
  ABSL_RETURN_IF_ERROR(scheduler_.Update(job.id(), update));
  return update.report.final();
}

absl::Status Auditor::AdvanceJob(int64_t number) {
  const std::string id = absl::StrCat(number);
  std::unique_ptr<Audit> audit = std::move(audits_[number]);
  audits_.erase(number);
  if (!scheduler_.Revision(id)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(&Tables::Job, id));
  if (!audit) audit = MakeAudit(job.spec());
  const absl::StatusOr<bool> ended = Advance(*audit, job, /*interrupted=*/false);
  // An audit is kept only for a running job, since a queued one has read no trace yet. It is
  // dropped after a failure, because it may have recorded an unreadable file as truncated.
  if (job.state() == v1::Job::STATE_RUNNING && !ended.value_or(true))
    audits_[number] = std::move(audit);
  return ended.status();
}

absl::Status Auditor::AdvanceJobs() {
  ABSL_RETURN_IF_ERROR(scheduler_.Refresh());
  due_.merge(scheduler_.TakeChanged());
  std::vector<v1::Machine> machines = scheduler_.Machines();
  if (!std::ranges::equal(machines, machines_, {}, &v1::Machine::id, &v1::Machine::id)) {
    machines_ = std::move(machines);
    for (const auto& [id, audit] : audits_) due_.insert(id);
  }
  // One job's failure must not hold up the others.
  absl::Status first_failure;
  std::erase_if(due_, [&](int64_t id) {
    const absl::Status status = AdvanceJob(id);
    first_failure.Update(status);
    return status.ok();
  });
  return first_failure;
}

absl::Status Auditor::InterruptOrphans() {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> owners,
                        store_.Get(&Tables::OwnersOfOpenJobs));
  for (const std::string& owner : owners) {
    if (owner == kServiceOwner || owner == scheduler_.options().owner) continue;
    const bool is_local = IsOfThisMachine(owner);
    const absl::Duration silence = Silence(home_, owner, scheduler_.options().now());
    if (!is_local && silence < kSilenceIfCancelled) continue;
    std::optional<absl::StatusOr<Ownership>> ownership;
    if (is_local) {
      if (absl::IsUnavailable(ownership.emplace(Ownership::Take(home_, owner)).status())) continue;
      ABSL_RETURN_IF_ERROR(ownership->status());
    }
    ABSL_ASSIGN_OR_RETURN(const auto open, store_.Get(&Tables::OpenJobs, owner));
    for (const auto& [id, revision] : open) {
      ABSL_ASSIGN_OR_RETURN(const v1::Job stored, store_.Get(&Tables::Job, absl::StrCat(id)));
      if (!is_local && silence < kLongestSilence && !stored.cancelling()) continue;
      // The planner may ask for more runs, which are abandoned in their turn.
      for (bool ended = false; !ended;) {
        ABSL_ASSIGN_OR_RETURN(const v1::Job job, scheduler_.Abandon(absl::StrCat(id)));
        const absl::StatusOr<bool> advanced =
            Advance(*MakeAudit(job.spec()), job, /*interrupted=*/true);
        // A job whose files cannot be read now is left for later, so that it does not keep a
        // command from starting.
        if (absl::IsUnavailable(advanced.status())) break;
        ABSL_ASSIGN_OR_RETURN(ended, advanced);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace twinrun
