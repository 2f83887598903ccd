#include "client/record/part_sender.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "client/snapshot/snapshot.h"
#include "platform/clock.h"

namespace twinrun {
namespace {

constexpr absl::Duration kLongestReport = absl::Minutes(10);

bool IsRecording(const v1::Job& job) {
  return std::ranges::any_of(job.runs(), [](const v1::Run& run) {
    return run.plan().has_part() && run.state() == v1::Run::STATE_RUNNING;
  });
}

}  // namespace

absl::Status PartSender::SendSource(Client& client, v1::Source& source) {
  v1::Snapshot snapshot;
  ABSL_ASSIGN_OR_RETURN(const std::string listed, ReadFile(spool_.path() / trace::kFileListFile));
  if (!snapshot.ParseFromString(listed) || snapshot.entries().empty()) return absl::OkStatus();
  const fs::path folder = spool_.path() / kChunksFolder;
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(folder / name));
    v1::PutChunksRequest chunks;
    if (!chunks.ParseFromString(bytes))
      return absl::DataLossError((folder / name).string() + " is damaged");
    ABSL_RETURN_IF_ERROR(SendMissingChunks(client, chunks));
  }
  ABSL_ASSIGN_OR_RETURN(*source.mutable_snapshot(), client.PutSnapshot(snapshot));
  return absl::OkStatus();
}

absl::Status PartSender::Start(Client& client) {
  v1::Spool& state = spool_.state();
  v1::StartPartRequest request;
  request.set_job(state.job());
  *request.mutable_spec() = state.spec();
  *request.mutable_source() = state.source();
  *request.mutable_plan() = state.plan();
  request.set_host(state.outcome().fingerprint().machine().host());
  if (state.job().empty()) ABSL_RETURN_IF_ERROR(SendSource(client, *request.mutable_source()));
  if (state.job().empty() && !state.continues().empty()) {
    const fs::path earlier = spool_.path().parent_path() / state.continues();
    request.set_job(ReadSpool(earlier).value_or(v1::Spool()).job());
    if (request.job().empty() && IsUnsent(earlier))
      return absl::UnavailableError("the part before it has not been sent yet");
  }
  absl::StatusOr<v1::StartPartResponse> started = client.StartPart(request);
  if (absl::IsNotFound(started.status())) {
    if (!state.job().empty()) return absl::AbortedError(started.status().message());
    // The record that it would have continued has been deleted.
    request.clear_job();
    started = client.StartPart(request);
  }
  ABSL_RETURN_IF_ERROR(started.status());
  lease_ = started->lease();
  state.set_job(started->job());
  // If this fails, the part's id leads to the same job again.
  spool_.Save().IgnoreError();
  return absl::OkStatus();
}

absl::Status PartSender::Append(Client& client, v1::AppendPartRequest request) {
  // A part that the server took for lost is opened again.
  for (int tries = 1;; ++tries) {
    if (!lease_) ABSL_RETURN_IF_ERROR(Start(client));
    *request.mutable_append()->mutable_lease() = lease_.value();
    request.mutable_append()->set_steps(output_.steps());
    absl::Status status = client.AppendPart(request);
    if (!absl::IsAborted(status) || tries == 2) return status;
    lease_.reset();
  }
}

absl::Status PartSender::Send(Client& client) {
  bool has_sent = false;
  ABSL_RETURN_IF_ERROR(output_.Send([&](v1::AppendRequest& pieces) {
    has_sent = true;
    v1::AppendPartRequest request;
    *request.mutable_append() = pieces;
    return Append(client, std::move(request));
  }));
  return has_sent ? absl::OkStatus() : Append(client, {});
}

absl::StatusOr<v1::Job> PartSender::Finish(Client& client) {
  output_.Follow(/*run_is_over=*/true);
  v1::AppendPartRequest last;
  *last.mutable_outcome() = spool_.state().outcome();
  absl::Status status = Send(client);
  if (status.ok()) status = Append(client, std::move(last));
  if (status.ok() || absl::IsAborted(status)) spool_.MarkSent();
  ABSL_RETURN_IF_ERROR(status);
  // An embedded server must live until it has stored the job's report.
  for (const absl::Duration start = SteadyTime();; Pause(absl::Milliseconds(20))) {
    ABSL_ASSIGN_OR_RETURN(v1::Job job, client.Job(spool_.state().job()));
    if (HasEnded(job) || IsRecording(job) || SteadyTime() - start > kLongestReport) return job;
  }
}

}  // namespace twinrun
