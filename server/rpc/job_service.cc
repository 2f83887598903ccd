#include <algorithm>
#include <atomic>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "audit/kinds/spec.h"
#include "platform/crypto/sha256.h"
#include "platform/limits.h"
#include "platform/net/rpc.h"
#include "server/core/worker_list.h"
#include "server/reports/job_reader.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "twinrun/v1/job_service.grpc.pb.h"

namespace twinrun {
namespace {

using grpc::ServerContext;

constexpr size_t kMaxSourceSize = 64 << 10;
constexpr size_t kMaxPartSize = 4 << 20;
// How often a watch rechecks what can change without a new revision, such as the wait reason.
constexpr absl::Duration kLookAgain = absl::Seconds(1);

absl::Status CheckSnapshot(const v1::Snapshot& snapshot, Tables& tables) {
  absl::Status too_large = absl::InvalidArgumentError(
      "a snapshot holds up to 1 GiB in 100,000 files. Name large inputs as the spec's data.");
  const auto in_place = std::ranges::count(snapshot.entries(), v1::SnapshotEntry::KIND_IN_PLACE,
                                           &v1::SnapshotEntry::kind);
  if (snapshot.entries_size() - in_place > kMaxSnapshotEntries) return too_large;
  int64_t bytes = 0;
  for (const v1::SnapshotEntry& entry : snapshot.entries()) {
    for (const std::string& sha256 : entry.chunks()) {
      ABSL_ASSIGN_OR_RETURN(const std::optional<int64_t> size, tables.ChunkSize(sha256));
      if (!size)
        return absl::FailedPreconditionError(absl::StrCat("send chunk ", sha256, " first"));
      bytes += *size;
      if (bytes > kMaxSnapshotBytes) return too_large;
    }
  }
  return absl::OkStatus();
}

// One WatchJob call. It sends the job when that has changed and no write is in flight.
class Watch : public grpc::ServerWriteReactor<v1::WatchJobResponse> {
 public:
  Watch(const Core& core, std::string job, std::string token)
      : core_(core), job_(std::move(job)), token_(std::move(token)) {}

  // A Waiters::Check. Once it has returned true, gRPC may have deleted this object.
  bool Check(bool closing) {
    if (closing || cancelled_) return End(absl::UnavailableError("the server is shutting down"));
    if (writing_) return false;
    if (response_.has_job() && !IsOpen(response_.job())) return End(absl::OkStatus());
    const bool unchanged = core_.scheduler.Revision(job_) == response_.job().revision();
    if (unchanged && absl::Now() - looked_ < kLookAgain) return false;
    looked_ = absl::Now();
    // The token is checked each time, since it can be revoked during the watch.
    if (const auto caller = core_.access.Admit(token_, v1::ROLE_VIEWER); !caller.ok())
      return End(caller.status());
    absl::StatusOr<v1::Job> job = JobReader(core_.store, core_.files).GetJob(job_);
    if (!job.ok()) return End(job.status());
    job->set_wait_reason(core_.wait_reason(*job));
    if (job->revision() != response_.job().revision() ||
        job->wait_reason() != response_.job().wait_reason()) {
      *response_.mutable_job() = *std::move(job);
      writing_ = true;
      StartWrite(&response_);
    }
    return false;
  }

  void OnWriteDone(bool ok) override {
    if (!ok) cancelled_ = true;
    writing_ = false;
    core_.waiters.Wake();
  }
  void OnCancel() override { cancelled_ = true; }
  void OnDone() override { delete this; }

 private:
  bool End(const absl::Status& status) {
    Finish(ToGrpc(status));
    return true;
  }

  Core core_;
  std::string job_;
  std::string token_;
  v1::WatchJobResponse response_;
  absl::Time looked_ = absl::InfinitePast();
  std::atomic<bool> writing_ = false;
  std::atomic<bool> cancelled_ = false;
};

class JobService final
    : public v1::JobService::WithCallbackMethod_WatchJob<v1::JobService::Service> {
 public:
  explicit JobService(const Core& core) : core_(core), jobs_(core.store, core.files) {}

  grpc::Status FindMissingChunks(ServerContext* context,
                                 const v1::FindMissingChunksRequest* request,
                                 v1::FindMissingChunksResponse* response) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller&) {
      if (request->sha256_size() > kMaxSnapshotEntries)
        return absl::InvalidArgumentError("ask about at most 100,000 chunks at once");
      return core_.store.Read([&](Tables& tables) -> absl::Status {
        for (const std::string& sha256 : request->sha256()) {
          ABSL_ASSIGN_OR_RETURN(const std::optional<int64_t> size, tables.ChunkSize(sha256));
          if (!size) response->add_sha256(sha256);
        }
        return absl::OkStatus();
      });
    });
  }

  grpc::Status PutChunks(ServerContext* context, const v1::PutChunksRequest* request,
                         v1::PutChunksResponse*) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_RETURN_IF_ERROR(core_.files.CheckRoom(static_cast<int64_t>(request->ByteSizeLong())));
      for (const v1::Chunk& chunk : request->chunks()) {
        if (Sha256Hex(chunk.data()) == chunk.sha256()) continue;
        return absl::InvalidArgumentError(
            absl::StrCat("chunk ", chunk.sha256(), " has other contents"));
      }
      return core_.store.Write([&](Tables& tables) -> absl::Status {
        for (const v1::Chunk& chunk : request->chunks())
          ABSL_RETURN_IF_ERROR(tables.PutChunk(chunk));
        return absl::OkStatus();
      });
    });
  }

  grpc::Status PutSnapshot(ServerContext* context, const v1::PutSnapshotRequest* request,
                           v1::PutSnapshotResponse* response) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller& caller) -> absl::Status {
      ABSL_RETURN_IF_ERROR(core_.files.CheckRoom(static_cast<int64_t>(request->ByteSizeLong())));
      v1::Snapshot snapshot = request->snapshot();
      snapshot.set_sender(caller.name);
      return core_.store.Write([&](Tables& tables) -> absl::Status {
        ABSL_RETURN_IF_ERROR(CheckSnapshot(snapshot, tables));
        return Reply(tables.PutSnapshot(snapshot), response->mutable_id());
      });
    });
  }

  grpc::Status SubmitJob(ServerContext* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller& caller) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const v1::JobSpec spec, CompleteSpec(request->spec()));
      if (spec.audit() == v1::AUDIT_KIND_RECORD)
        return absl::InvalidArgumentError("a record cannot be submitted. Run: twinrun record");
      if (request->source().ByteSizeLong() + request->request_id().size() > kMaxSourceSize) {
        return absl::InvalidArgumentError("the source and the request id are over 64 KiB together");
      }
      ABSL_RETURN_IF_ERROR(core_.files.CheckRoom());
      ABSL_RETURN_IF_ERROR(MayRun(caller, request->source().snapshot()));
      return Reply(
          core_.scheduler.Submit(caller.name, spec, request->source(), request->request_id()),
          response->mutable_job());
    });
  }

  grpc::Status GetJob(ServerContext* context, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller&) -> absl::Status {
      v1::Job& job = *response->mutable_job();
      ABSL_ASSIGN_OR_RETURN(job, jobs_.GetJob(request->job()));
      job.set_wait_reason(core_.wait_reason(job));
      return absl::OkStatus();
    });
  }

  grpc::Status ListJobs(ServerContext* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(*response, jobs_.ListJobs(*request));
      for (v1::Job& job : *response->mutable_jobs()) job.set_wait_reason(core_.wait_reason(job));
      return absl::OkStatus();
    });
  }

  grpc::ServerWriteReactor<v1::WatchJobResponse>* WatchJob(
      grpc::CallbackServerContext* context, const v1::WatchJobRequest* request) override {
    auto* watch = new Watch(core_, request->job(), Credentials::Of(*context).token);
    core_.waiters.Add([watch](bool closing) { return watch->Check(closing); });
    return watch;
  }

  grpc::Status CancelJob(ServerContext* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller& caller) -> absl::Status {
      ABSL_RETURN_IF_ERROR(MayChange(caller, request->job()));
      ABSL_RETURN_IF_ERROR(core_.scheduler.Cancel(caller.name, request->job()).status());
      return Reply(jobs_.GetJob(request->job()), response->mutable_job());
    });
  }

  grpc::Status ReadLog(ServerContext* context, const v1::ReadLogRequest* request,
                       v1::ReadLogResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller&) {
      return Reply(jobs_.ReadLog(*request), response->mutable_data());
    });
  }

  grpc::Status GetReport(ServerContext* context, const v1::GetReportRequest* request,
                         v1::GetReportResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller&) {
      return Reply(jobs_.GetReport(request->job()), response->mutable_report());
    });
  }

  grpc::Status ListWorkers(ServerContext* context, const v1::ListWorkersRequest*,
                           v1::ListWorkersResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto workers, twinrun::ListWorkers(core_.scheduler, core_.store));
      response->mutable_workers()->Assign(workers.begin(), workers.end());
      return absl::OkStatus();
    });
  }

  grpc::Status AddSeeds(ServerContext* context, const v1::AddSeedsRequest* request,
                        v1::AddSeedsResponse* response) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller& caller) -> absl::Status {
      ABSL_RETURN_IF_ERROR(MayChange(caller, request->job()));
      const auto change = [&](const v1::JobSpec& spec) {
        return WithMoreSeeds(spec, request->seeds());
      };
      const SecretValues secrets(request->secrets().begin(), request->secrets().end());
      ABSL_RETURN_IF_ERROR(
          core_.scheduler
              .Reopen(caller.name, request->job(), request->request_id(), change, secrets)
              .status());
      return Reply(jobs_.GetJob(request->job()), response->mutable_job());
    });
  }

  grpc::Status CompareRuns(ServerContext* context, const v1::CompareRunsRequest* request,
                           v1::CompareRunsResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context, [&](const Caller& caller) {
      return Reply(jobs_.CompareRuns(*request, caller), response->mutable_report());
    });
  }

  grpc::Status GetHistory(ServerContext* context, const v1::GetHistoryRequest* request,
                          v1::GetHistoryResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context,
              [&](const Caller&) { return Reply(jobs_.GetHistory(*request), response); });
  }

  grpc::Status ReadScalars(ServerContext* context, const v1::ReadScalarsRequest* request,
                           v1::ReadScalarsResponse* response) override {
    return As(v1::ROLE_VIEWER, core_, context,
              [&](const Caller&) { return Reply(jobs_.ReadScalars(*request), response); });
  }

  grpc::Status StartPart(ServerContext* context, const v1::StartPartRequest* request,
                         v1::StartPartResponse* response) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller& caller) -> absl::Status {
      v1::StartPartRequest complete = *request;
      ABSL_ASSIGN_OR_RETURN(*complete.mutable_spec(), CompleteSpec(request->spec()));
      if (complete.spec().audit() != v1::AUDIT_KIND_RECORD || request->plan().part().id().empty())
        return absl::InvalidArgumentError("a part needs a record's spec, and a plan with its id");
      if (request->ByteSizeLong() > kMaxPartSize)
        return absl::InvalidArgumentError("the part's description is over 4 MiB");
      ABSL_RETURN_IF_ERROR(core_.files.CheckRoom());
      ABSL_RETURN_IF_ERROR(MayRun(caller, request->source().snapshot()));
      if (!request->job().empty()) ABSL_RETURN_IF_ERROR(MayChange(caller, request->job()));
      ABSL_ASSIGN_OR_RETURN(const v1::Run run, core_.scheduler.StartPart(caller.name, complete));
      response->set_job(run.job());
      response->mutable_lease()->set_run_id(run.id());
      response->mutable_lease()->set_attempt(run.attempt());
      return absl::OkStatus();
    });
  }

  grpc::Status AppendPart(ServerContext* context, const v1::AppendPartRequest* request,
                          v1::AppendPartResponse*) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller& caller) -> absl::Status {
      const v1::AppendRequest& append = request->append();
      ABSL_ASSIGN_OR_RETURN(const auto run, core_.scheduler.HeldRun(append.lease()));
      ABSL_RETURN_IF_ERROR(MayChange(caller, run->job()));
      if (!run->plan().has_part())
        return absl::PermissionDeniedError(absl::StrCat("a worker holds run ", run->id()));
      core_.scheduler.HearOfPart(*run);
      ABSL_RETURN_IF_ERROR(AppendToRun(core_, *run, append));
      if (!request->has_outcome()) return absl::OkStatus();
      return core_.scheduler.Finish(append.lease(), request->outcome(), append.steps());
    });
  }

  grpc::Status RecheckJob(ServerContext* context, const v1::RecheckJobRequest* request,
                          v1::RecheckJobResponse* response) override {
    return As(v1::ROLE_SUBMITTER, core_, context, [&](const Caller& caller) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const v1::Job job, core_.store.Get(&Tables::Job, request->job()));
      ABSL_RETURN_IF_ERROR(caller.MayChange(job));
      ABSL_RETURN_IF_ERROR(core_.files.CheckRoom());
      ABSL_ASSIGN_OR_RETURN(v1::JobSpec spec, WithRecheckOptions(job.spec(), request->options()));
      ABSL_ASSIGN_OR_RETURN(v1::Recheck recheck, CompleteRecheck(request->recheck()));
      ABSL_RETURN_IF_ERROR(core_.scheduler
                               .Recheck(caller.name, job.id(), request->request_id(),
                                        std::move(spec), std::move(recheck))
                               .status());
      return Reply(jobs_.GetJob(job.id()), response->mutable_job());
    });
  }

 private:
  // Only a snapshot's sender or an admin may run it. Any viewer can learn a snapshot's id, and a
  // job can print its own source.
  absl::Status MayRun(const Caller& caller, const std::string& id) const {
    if (caller.role == v1::ROLE_ADMIN || id.empty()) return absl::OkStatus();
    const absl::StatusOr<v1::Snapshot> snapshot = core_.store.Get(&Tables::Snapshot, id);
    // The scheduler reports a missing snapshot, with advice.
    if (absl::IsNotFound(snapshot.status())) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(snapshot.status());
    if (snapshot->sender() == caller.name) return absl::OkStatus();
    return absl::PermissionDeniedError(
        "someone else sent that snapshot. Send your own, with PutChunks and PutSnapshot.");
  }

  absl::Status MayChange(const Caller& caller, const std::string& id) const {
    ABSL_ASSIGN_OR_RETURN(const v1::Job job, core_.store.Get(&Tables::Job, id));
    return caller.MayChange(job);
  }

  Core core_;
  JobReader jobs_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeJobService(const Core& core) {
  return std::make_unique<JobService>(core);
}

}  // namespace twinrun
