// The ways in which a job opens other than by being submitted: more seeds, a part and a recheck.

#include <algorithm>
#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/job/secrets.h"
#include "google/protobuf/util/message_differencer.h"
#include "platform/crypto/random_id.h"
#include "platform/proto_time.h"
#include "platform/version.h"
#include "server/scheduling/scheduler.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Run;
using v1::RunOutcome;

bool IsPart(const Run& run) { return run.plan().has_part(); }

bool WasAskedBefore(const v1::Job& job, std::string_view request_id) {
  return !request_id.empty() &&
         std::ranges::count(job.reopenings(), request_id, &v1::Reopening::request_id) > 0;
}

absl::Status HasNotEnded(const v1::Job& job) {
  return absl::FailedPreconditionError(
      StrCat("job ", job.id(), " has not ended. Wait for it: twinrun watch ", job.id()));
}

void SetRunning(v1::Job& job) {
  job.set_state(v1::Job::STATE_RUNNING);
  job.clear_end_time();
  job.clear_cancelling();
  job.clear_verdict();
  job.clear_headline();
}

void AddReopening(v1::Job& job, std::string_view request_id, absl::Time now) {
  v1::Reopening& reopening = *job.add_reopenings();
  *reopening.mutable_time() = ToProto(now);
  reopening.set_request_id(request_id);
  SetRunning(job);
}

void AddPart(v1::Job& job, const v1::StartPartRequest& request) {
  const auto number = std::ranges::count_if(job.runs(), IsPart) + 1;
  Run& run = *job.add_runs();
  run.set_job(job.id());
  // Only these fields are taken, so that a part's plan asks nothing else of its rechecks.
  v1::RunPlan& plan = *run.mutable_plan();
  plan.set_name(StrCat("part-", number));
  *plan.mutable_part() = request.plan().part();
  plan.mutable_part()->set_snapshot(request.source().snapshot());
  *plan.mutable_command() = request.spec().command();
  *plan.mutable_settings() = request.plan().settings();
  plan.set_seed(request.spec().seed());
  plan.set_level(request.spec().level());
  run.set_state(Run::STATE_RUNNING);
  run.set_attempt(1);
  run.set_host(request.host());
  *run.mutable_start_time() = plan.part().start_time();
  job.add_part_snapshots(plan.part().snapshot());
}

// Leaves the request's part running in the job. Returns whether that part is a new one.
absl::StatusOr<bool> OpenPart(v1::Job& job, const v1::StartPartRequest& request) {
  if (job.spec().audit() != v1::AUDIT_KIND_RECORD)
    return absl::InvalidArgumentError(StrCat("job ", job.id(), " is no record"));
  const auto known = std::ranges::find(*job.mutable_runs(), request.plan().part().id(),
                                       [](const Run& run) { return run.plan().part().id(); });
  const bool is_new = known == job.mutable_runs()->end();
  if (!is_new && known->state() == Run::STATE_RUNNING) return false;
  if (!is_new && known->outcome().end() != RunOutcome::END_LOST)
    return absl::AbortedError(StrCat(known->plan().name(), " of job ", job.id(), " has ended"));
  const bool is_rechecking =
      IsOpen(job) && !job.rechecks().empty() &&
      job.rechecks().rbegin()->parts() == std::ranges::count_if(job.runs(), IsPart);
  if (is_rechecking) return HasNotEnded(job);
  SetRunning(job);
  if (is_new) {
    AddPart(job, request);
  } else {
    known->set_state(Run::STATE_RUNNING);
    known->clear_outcome();
    known->clear_end_time();
  }
  return is_new;
}

}  // namespace

absl::StatusOr<v1::Job> Scheduler::OpenJob(
    absl::FunctionRef<absl::Status(Tables&, v1::Job&, v1::Job&)> change) {
  const absl::MutexLock writing(writing_);
  v1::Job before;
  v1::Job job;
  ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) -> absl::Status {
    ABSL_RETURN_IF_ERROR(change(tables, before, job));
    if (google::protobuf::util::MessageDifferencer::Equals(before, job)) return absl::OkStatus();
    v1::Report report;
    report.set_job(job.id());
    ABSL_RETURN_IF_ERROR(tables.PutReport(report));
    ABSL_RETURN_IF_ERROR(tables.SetOwner(job.id(), options_.owner));
    return tables.UpdateJob(before, job);
  }));
  if (job.revision() == before.revision()) return job;
  Remember(job);
  options_.changed({before, job});
  return job;
}

absl::StatusOr<v1::Job> Scheduler::Reopen(
    const std::string& who, std::string_view id, std::string_view request_id,
    absl::FunctionRef<absl::StatusOr<v1::JobSpec>(const v1::JobSpec&)> change,
    const SecretValues& secrets) {
  return OpenJob([&](Tables& tables, v1::Job& before, v1::Job& job) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(before, tables.Job(id));
    job = before;
    if (WasAskedBefore(job, request_id)) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(*job.mutable_spec(), change(before.spec()));
    if (IsOpen(job)) return HasNotEnded(job);
    if (std::ssize(secrets) < job.secret_count()) {
      return absl::InvalidArgumentError(
          StrCat("job ", job.id(), " had secrets, which were not kept. Give them again."));
    }
    ABSL_RETURN_IF_ERROR(secrets_.Put(job.id(), secrets));
    AddReopening(job, request_id, options_.now());
    return tables.Log({options_.now(), who, "add-seeds", "job " + job.id(),
                       StrCat(before.spec().seeds(), " to ", job.spec().seeds())});
  });
}

absl::StatusOr<v1::Job> Scheduler::Recheck(const std::string& who, std::string_view id,
                                           std::string_view request_id, v1::JobSpec spec,
                                           v1::Recheck recheck) {
  const SecretValues secrets = TakeSecrets(spec);
  return OpenJob([&](Tables& tables, v1::Job& before, v1::Job& job) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(before, tables.Job(id));
    job = before;
    if (WasAskedBefore(job, request_id)) return absl::OkStatus();
    if (IsOpen(job)) return HasNotEnded(job);
    for (const Run& run : job.runs()) {
      if (!IsPart(run) || run.outcome().end() != RunOutcome::END_LOST) continue;
      return absl::FailedPreconditionError(
          StrCat(run.plan().name(), " of job ", job.id(),
                 " is not sealed. Once its command has ended, run "
                 "`twinrun list` on ",
                 run.host(), " with the same home and server, which seals it."));
    }
    recheck.set_parts(static_cast<int>(std::ranges::count_if(job.runs(), IsPart)));
    recheck.set_seed_is_random(recheck.seed().empty());
    if (recheck.seed().empty()) recheck.set_seed(RandomId());
    *job.add_rechecks() = recheck;
    *job.mutable_spec() = spec;
    job.set_secret_count(static_cast<int>(secrets.size()));
    // Each recheck may be on another kind of machine.
    job.clear_machine_id();
    job.clear_node_kinds();
    job.clear_gpu_model();
    ABSL_RETURN_IF_ERROR(secrets_.Put(job.id(), secrets));
    AddReopening(job, request_id, options_.now());
    return tables.Log({options_.now(), who, "recheck", "job " + job.id(),
                       recheck.at() > 0
                           ? StrCat("at step ", recheck.at())
                           : StrCat(recheck.windows(), " windows from the seed ", recheck.seed())});
  });
}

absl::StatusOr<Run> Scheduler::StartPart(const std::string& who,
                                         const v1::StartPartRequest& given) {
  v1::StartPartRequest request = given;
  // No worker runs a part, so its secrets are not needed.
  TakeSecrets(*request.mutable_spec());
  const std::string& part = request.plan().part().id();
  const auto change = [&](Tables& tables, v1::Job& before, v1::Job& job) -> absl::Status {
    ABSL_RETURN_IF_ERROR(CheckSource(tables, request.source()));
    // A record has the id of its first part as its request id.
    ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> first, tables.JobOfRequest(part));
    if (first || !request.job().empty()) {
      ABSL_ASSIGN_OR_RETURN(before, tables.Job(first.value_or(request.job())));
      if (before.id() != request.job() && before.submitter() != who)
        return absl::AlreadyExistsError("someone else has used that part's id. Make up another.");
      job = before;
    } else {
      *job.mutable_spec() = request.spec();
      *job.mutable_source() = request.source();
      *job.mutable_create_time() = request.plan().part().start_time();
      job.set_submitter(who);
      job.set_rules(kRules);
      ABSL_RETURN_IF_ERROR(tables.AddJob(job, options_.owner, part));
    }
    ABSL_ASSIGN_OR_RETURN(const bool is_new, OpenPart(job, request));
    if (!is_new) return absl::OkStatus();
    return tables.Log(
        {options_.now(), who, "record", "job " + job.id(),
         StrCat(job.runs().rbegin()->plan().name(), " of snapshot ", request.source().snapshot())});
  };
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, OpenJob(change));
  const Run& run =
      *std::ranges::find(job.runs(), part, [](const Run& one) { return one.plan().part().id(); });
  HearOfPart(run);
  return run;
}

}  // namespace twinrun
