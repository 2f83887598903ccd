#include "worker/execution.h"

#include <fcntl.h>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/clock.h"
#include "platform/text.h"
#include "platform/unknown_fields.h"
#include "platform/version.h"
#include "recorder/trace/trace_format.h"
#include "worker/inputs/input_digests.h"
#include "worker/output/run_secrets.h"
#include "worker/probe/installation.h"
#include "worker/workspace/patched_files.h"
#include "worker/workspace/rewound_files.h"

namespace twinrun {
namespace {

using v1::RunOutcome;

constexpr absl::Duration kRetryInterval = absl::Milliseconds(200);
// After this many tries the run is reported as lost, since the server may be refusing its outcome.
constexpr int kTriesWithOutcome = 30;
// A pre-emption may take this long to signal all of its processes.
constexpr absl::Duration kSignalSpread = absl::Seconds(1);

}  // namespace

absl::Status CheckWorkplace(const Workplace& workplace) {
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder top,
                        TemporaryFolder::In(workplace.site.folder, "twinrun-"));
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder scratch, TemporaryFolder::Short());
  for (const fs::path& folder : {top.path(), scratch.path()}) {
    ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(folder / "room", O_WRONLY | O_CREAT));
    ABSL_RETURN_IF_ERROR(WriteAt(file, folder / "room", 0, std::string(64 << 10, ' ')));
  }
  return absl::OkStatus();
}

Execution::Execution(const Workplace& workplace, v1::Assignment assignment)
    : workplace_(workplace), assignment_(std::move(assignment)) {
  *orders_.mutable_lease() = assignment_.lease();
  orders_.set_stop_after(assignment_.plan().stop_after());
  const auto report = [this](const v1::NodeState& state) {
    v1::ReportNodeRequest request;
    *request.mutable_lease() = assignment_.lease();
    *request.mutable_state() = state;
    return Retry([&] { return workplace_.server.ReportNode(request); });
  };
  if (assignment_.workers() > 1)
    others_.emplace(report, [this] { return orders().nodes(); }, [this] { return Wanted(); });
  thread_ = std::thread([this] { Run(); });
}

Execution::~Execution() {
  closing_ = true;
  thread_.join();
}

v1::Orders Execution::orders() const {
  const absl::MutexLock lock(mutex_);
  return orders_;
}

void Execution::Obey(const v1::Orders& orders) {
  const absl::MutexLock lock(mutex_);
  orders_ = orders;
}

bool Execution::Wanted() const {
  const absl::MutexLock lock(mutex_);
  return !closing_ && !orders_.cancel() && !orders_.abandon();
}

absl::Status Execution::Retry(absl::FunctionRef<absl::Status()> call) {
  while (true) {
    absl::Status status = call();
    const bool full = absl::IsResourceExhausted(status) && workplace_.is_shared && Wanted();
    if (!(full || IsTransient(status)) || closing_ || orders().abandon()) return status;
    Pause(full ? kDiskFullInterval : kRetryInterval);
  }
}

void Execution::Run() {
  v1::FinishRequest finish;
  *finish.mutable_lease() = assignment_.lease();
  RunOutcome& outcome = *finish.mutable_outcome();
  *outcome.mutable_fingerprint()->mutable_machine() = workplace_.machine;
  outcome.mutable_fingerprint()->set_twinrun(kVersion);
  outcome.mutable_fingerprint()->set_git_commit(assignment_.plan().has_code()
                                                    ? assignment_.plan().code().git_commit()
                                                    : assignment_.job().source().git_commit());
  if (const absl::Status status = Execute(outcome); !status.ok()) {
    // If the command has run, it was the sending that failed, and another attempt may succeed.
    // Another worker may also succeed if the fault lies with this worker or with the server.
    const bool ran = outcome.end() != RunOutcome::END_UNSPECIFIED;
    const bool own_fault =
        workplace_.is_shared && (absl::IsResourceExhausted(status) || absl::IsInternal(status) ||
                                 absl::IsUnknown(status) || !CheckWorkplace(workplace_).ok());
    outcome.set_end(ran || own_fault || !Wanted() ? RunOutcome::END_LOST
                                                  : RunOutcome::END_NOT_STARTED);
    if (over_limit_) outcome.set_end(RunOutcome::END_OVER_LIMIT);
    outcome.set_error(ValidUtf8(status.message()));
  }
  // A script that is signalled before the worker may save and exit as if it had finished.
  if (workplace_.can_be_preempted && outcome.end() == RunOutcome::END_EXITED) {
    Pause(kSignalSpread);
    if (closing_) outcome.set_end(RunOutcome::END_LOST);
  }
  if (outcome.end() == RunOutcome::END_LOST && outcome.error().empty()) {
    outcome.set_error(workplace_.can_be_preempted
                          ? "its worker was pre-empted, or reached its time limit"
                          : "its worker was stopped");
  }
  finish.set_steps(steps_);
  secrets_.HideIn(outcome);
  Report(finish);
  memory_.reset();
  done_ = true;
}

// The worker holds the run until the server knows that it is over. Otherwise the server would
// assign the same attempt again, and the files of both would be mixed.
void Execution::Report(v1::FinishRequest& finish) {
  for (int tries = 1;; ++tries) {
    const absl::Status status = Retry([&] { return workplace_.server.Finish(finish); });
    if (status.ok() || absl::IsAborted(status) || closing_ || orders().abandon()) return;
    if (tries == kTriesWithOutcome) {
      finish.clear_outcome();
      finish.mutable_outcome()->set_end(RunOutcome::END_LOST);
      finish.mutable_outcome()->set_error(ValidUtf8(status.message()));
    }
    Pause(kDiskFullInterval);
  }
}

absl::Status Execution::Execute(RunOutcome& outcome) {
  if (HasUnknownFields(assignment_.plan()) || HasUnknownFields(assignment_.job().spec())) {
    return absl::UnimplementedError(absl::StrCat("it asks for something that its worker's twinrun ",
                                                 kVersion, " lacks. Upgrade the workers"));
  }
  ABSL_RETURN_IF_ERROR(RestoreSecrets(assignment_, secrets_));
  const v1::Job& job = assignment_.job();
  memory_ = workplace_.recent_jobs.Of(job.id());
  const bool has_slurm_tasks =
      !IsLaunch() && assignment_.workers() == 0 && StartsSlurmTasks(job, CommandOf(assignment_));
  ABSL_ASSIGN_OR_RETURN(const auto workspace,
                        Workspace::Make(workplace_.site, job, has_slurm_tasks));
  ABSL_ASSIGN_OR_RETURN(
      const auto process,
      Process::Prepare(workplace_.installation / kSupervisorFile, workspace->run().protection,
                       workspace->run().top, workspace->scratch(), workspace->writable()));
  ABSL_RETURN_IF_ERROR(FillWorkspace(*workspace, *outcome.mutable_fingerprint()));
  ABSL_RETURN_IF_ERROR(RewindFiles(assignment_, *workspace, ProbeFolder(workspace->scratch()),
                                   [&] { return Wanted(); }));
  ABSL_RETURN_IF_ERROR(PatchFiles(assignment_.plan(), *workspace));
  ABSL_RETURN_IF_ERROR(AddDataDigests(
      job, workplace_.home, [&] { return Wanted(); }, *outcome.mutable_fingerprint()));
  environment_ = EnvironmentOf(assignment_, workplace_.environment);
  LearnInherited(environment_, job, workspace->snapshot(), secrets_);
  if (!IsLaunch()) workspace->Ready(CommandOf(assignment_), environment_);
  memory_->ProvideDownloads(workspace->DownloadsFolder());
  memory_->ProvideProbeFiles(assignment_.plan(), ProbeFolder(workspace->scratch()));
  ABSL_RETURN_IF_ERROR(FetchWeights(ProbeFolder(workspace->scratch())));

  start_ = absl::Now();
  ABSL_RETURN_IF_ERROR(RunPhases(*workspace, *process, outcome));
  ABSL_RETURN_IF_ERROR(workspace->WriteBack());
  memory_->KeepProbeFiles(assignment_.plan(), ProbeFolder(workspace->scratch()),
                          workspace->writable());
  memory_->KeepDownloads(workspace->DownloadsFolder(), workplace_.site.folder);
  return absl::OkStatus();
}

absl::Status Execution::FetchWeights(const fs::path& probe_folder) {
  if (assignment_.plan().measure().weights_from().empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(MakeFolders(probe_folder));
  const fs::path path = probe_folder / trace::kGivenWeightsFile;
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT));
  v1::GetWeightsRequest request;
  *request.mutable_lease() = assignment_.lease();
  while (Wanted()) {
    absl::StatusOr<v1::GetWeightsResponse> part;
    ABSL_RETURN_IF_ERROR(
        Retry([&] { return (part = workplace_.server.GetWeights(request)).status(); }));
    if (part->data().empty()) break;
    ABSL_RETURN_IF_ERROR(WriteAt(file, path, request.offset(), part->data()));
    request.set_offset(request.offset() + std::ssize(part->data()));
  }
  return absl::OkStatus();
}

absl::Status Execution::FillWorkspace(Workspace& workspace, v1::Fingerprint& fingerprint) {
  v1::GetSnapshotRequest request;
  *request.mutable_lease() = assignment_.lease();
  absl::StatusOr<v1::GetSnapshotResponse> found = v1::GetSnapshotResponse();
  if (!assignment_.job().source().snapshot().empty() || assignment_.plan().has_rewind()) {
    ABSL_RETURN_IF_ERROR(
        Retry([&] { return (found = workplace_.server.GetSnapshot(request)).status(); }));
  }
  fingerprint.set_code_sha256(CodeSha256(found->snapshot()));
  const auto fetch =
      [&](const std::vector<std::string>& wanted) -> absl::StatusOr<std::vector<std::string>> {
    if (!Wanted()) return absl::CancelledError("the run is no longer wanted");
    v1::GetChunksRequest asked;
    *asked.mutable_lease() = assignment_.lease();
    asked.mutable_sha256()->Add(wanted.begin(), wanted.end());
    absl::StatusOr<v1::GetChunksResponse> given;
    ABSL_RETURN_IF_ERROR(
        Retry([&] { return (given = workplace_.server.GetChunks(asked)).status(); }));
    std::vector<std::string> chunks;
    for (v1::Chunk& chunk : *given->mutable_chunks())
      chunks.push_back(std::move(*chunk.mutable_data()));
    return chunks;
  };
  return workspace.Fill(std::move(*found->mutable_snapshot()), fetch);
}

}  // namespace twinrun
