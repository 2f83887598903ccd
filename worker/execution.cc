#include "worker/execution.h"

#include <fcntl.h>

#include <cstring>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "platform/clock.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "platform/unknown_fields.h"
#include "platform/version.h"
#include "recorder/preload/file_log.h"
#include "worker/inputs/file_use.h"
#include "worker/inputs/input_digests.h"
#include "worker/machine/cpu_load.h"
#include "worker/machine/machine.h"
#include "worker/output/run_output.h"
#include "worker/output/run_secrets.h"
#include "worker/probe/attachment.h"
#include "worker/probe/installation.h"
#include "worker/probe/probe_notes.h"
#include "worker/probe/result_reader.h"
#include "worker/run_watch.h"
#include "worker/workspace/left_files.h"
#include "worker/workspace/metric_file.h"
#include "worker/workspace/patched_files.h"
#include "worker/workspace/rewound_files.h"

namespace twinrun {
namespace {

using v1::Observation;
using v1::RunOutcome;

// Output is sent at most this often, since the server syncs each piece to its disk.
constexpr absl::Duration kSendInterval = absl::Milliseconds(250);
constexpr absl::Duration kRetryInterval = absl::Milliseconds(200);
constexpr absl::Duration kDiskFullInterval = absl::Seconds(2);
// After this many tries the run is reported as lost, since the server may be refusing its outcome.
constexpr int kTriesWithOutcome = 30;
// A pre-emption may take this long to signal all of its processes.
constexpr absl::Duration kSignalSpread = absl::Seconds(1);

v1::JobSpec WithTimeLimit(v1::JobSpec spec, const v1::RunPlan& plan) {
  if (plan.has_timeout() &&
      (!spec.has_timeout() || FromProto(plan.timeout()) < FromProto(spec.timeout()))) {
    *spec.mutable_timeout() = plan.timeout();
  }
  return spec;
}

absl::Time RecordedAt(const v1::RunPlan& plan) {
  return plan.has_rewind() ? FromProto(plan.rewind().time()) : absl::InfiniteFuture();
}

// Turns the path at which the worker finds one of the run's files into the path that the run sees.
fs::path AsSeen(const RunFolder& run, const fs::path& own) {
  const bool in_layer = run.has_view() && !own.empty() && IsWithin(own, run.Own("/"));
  return in_layer ? "/" / own.lexically_relative(run.Own("/")) : own;
}

// Notes the files that earlier phases left, and fills in "{checkpoint}" in the next phase's
// arguments. Returns false if the arguments need a checkpoint and there is none.
bool HandOver(const LeftFiles& left, const RunFolder& run, v1::RunPlan& next, RunOutcome& outcome) {
  if (const std::string files = left.Describe(); !files.empty()) {
    Observation& varied = *outcome.add_observations();
    varied.set_kind(Observation::KIND_VARIED);
    varied.set_detail(files);
  }
  const fs::path newest = AsSeen(run, left.NewestCheckpoint());
  const bool is_inside = !newest.empty() && IsWithin(newest, run.root);
  outcome.set_checkpoint(
      ValidUtf8((is_inside ? newest.lexically_relative(run.folder) : newest).string()));
  for (std::string& word : *next.mutable_arguments()) {
    if (absl::StrReplaceAll({{"{checkpoint}", outcome.checkpoint()}}, &word) == 0 ||
        !newest.empty())
      continue;
    outcome.set_end(RunOutcome::END_NO_CHECKPOINT);
    return false;
  }
  return true;
}

void NoteEnd(const v1::Job& job, const RunFolder& run, const Process& process,
             const RunOutput& output, ProbeNotes& notes, RunOutcome& outcome) {
  notes.Conclude();
  if (!job.spec().fix().empty()) outcome.set_python(ValidUtf8(notes.python()));
  const std::string tail = output.StderrTail();
  outcome.set_stderr_tail(ValidUtf8(absl::StrReplaceAll(tail, {{(run.folder / "").string(), ""}})));
  if (outcome.exit_code() != 0) {
    // The last line is the error. Earlier ones quote source, whose words may happen to be paths.
    const std::string left_out =
        FindPathLeftOut(tail.substr(tail.rfind('\n') + 1), job, run, process.root());
    if (!left_out.empty()) notes.Observe(Observation::KIND_PATH_LEFT_OUT, left_out);
  }
  for (const std::string& log : output.LogsOverLimit())
    notes.Observe(Observation::KIND_LOG_CUT, log);
  // A process that only calls a model may be ended with SIGTERM, as a server is.
  for (const auto& [name, pid] : output.OpenTraces()) {
    if (name.ends_with(trace::kCallsSuffix)) notes.Observe(Observation::KIND_DIED, name);
  }
  for (const std::string& name : output.TraceNames()) outcome.add_traces(name);
  outcome.mutable_fingerprint()->set_stack_id(StackId(outcome.fingerprint()));
}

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
  ABSL_ASSIGN_OR_RETURN(const auto workspace, Workspace::Make(workplace_.site, job));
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
  workspace->Ready(CommandOf(assignment_), environment_);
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

absl::Status Execution::RunPhases(const Workspace& workspace, Process& process,
                                  RunOutcome& outcome) {
  const RunFolder& run = workspace.run();
  const v1::RunPlan& plan = assignment_.plan();
  if (plan.record_results() || !plan.earlier_phases().empty())
    left_.emplace(
        std::vector{run.has_view() ? run.Own("/") : run.top, workspace.scratch() / "tmp"});
  v1::Assignment phase = assignment_;
  for (int i = 0; i < plan.earlier_phases_size(); ++i) {
    phase.mutable_plan()->set_stop_after(plan.earlier_phases(i).kill_after());
    if (i == 0) phase.mutable_plan()->clear_arguments();
    ABSL_RETURN_IF_ERROR(RunPhase(phase, absl::StrCat(".", i + 1), workspace, process,
                                  *outcome.add_earlier_phases()));
    const fs::path probe = ProbeFolder(workspace.scratch());
    std::error_code error;
    fs::remove_all(probe, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot remove " + probe.string());
    phase = assignment_;
    if (!HandOver(left_.value(), run, *phase.mutable_plan(), outcome)) return absl::OkStatus();
  }
  return RunPhase(phase, "", workspace, process, outcome);
}

void Execution::ReadResults(const Workspace& workspace, Process& process, const Launch& launch,
                            RunOutcome& outcome, ProbeNotes& notes) {
  const bool ended_well = outcome.end() == RunOutcome::END_STOPPED ||
                          (outcome.end() == RunOutcome::END_EXITED && process.status() == 0);
  if (!assignment_.plan().record_results() || !ended_well || notes.python().empty()) return;
  ReaderLaunch reader = {notes.python(), launch.environment, left_.value().Paths()};
  for (fs::path& path : reader.left) path = AsSeen(workspace.run(), path);
  // The result reader treats an unlisted file as shared by all runs, which these files are.
  std::erase_if(reader.left, [&](const fs::path& path) {
    return std::ranges::count(workspace.writable(), path) > 0;
  });
  const absl::Status status =
      ReadResultFiles(std::move(reader), workspace, process, secrets_, [&] { return Wanted(); });
  if (status.ok()) return;
  if (!Wanted())
    return outcome.set_end(orders().cancel() ? RunOutcome::END_CANCELLED : RunOutcome::END_LOST);
  notes.Observe(Observation::KIND_RESULTS_UNREAD, "", status.message());
}

absl::Status Execution::RunPhase(const v1::Assignment& phase, const std::string& suffix,
                                 const Workspace& workspace, Process& process,
                                 RunOutcome& outcome) {
  const RunFolder& run = workspace.run();
  const fs::path& scratch = workspace.scratch();
  ABSL_ASSIGN_OR_RETURN(Launch launch,
                        PrepareLaunch(phase, workspace, workplace_.installation, environment_));
  // GPUs are named by UUID, which means the same under any order of devices and in any container.
  if (phase.job().spec().has_gpus() || phase.plan().hardware().has_gpus() ||
      !workplace_.shares_gpus) {
    launch.environment["CUDA_VISIBLE_DEVICES"] = absl::StrJoin(phase.gpus(), ",");
  }
  ProbeNotes notes(ProbeFolder(scratch), run.folder, outcome);
  NoteLaunch(launch, notes, *outcome.mutable_fingerprint());
  RunOutput output(ProbeFolder(scratch), suffix, secrets_);
  const auto append = [&](v1::AppendRequest& request) {
    *request.mutable_lease() = phase.lease();
    return workplace_.server.Append(request);
  };
  const CpuLoad load(phase.plan().vary() == v1::FACTOR_CPU_LOAD ? workplace_.machine.cores() : 0);
  const absl::Time launched = absl::Now();
  ABSL_RETURN_IF_ERROR(process.Launch(run.folder, launch.command, launch.environment));

  const v1::JobSpec limits = WithTimeLimit(phase.job().spec(), phase.plan());
  RunWatch watch(limits, process, output, notes);
  int64_t stop_after = phase.plan().stop_after();
  absl::Duration sent = -absl::InfiniteDuration();
  absl::Duration interval = kSendInterval;
  while (watch.Step()) {
    const v1::Orders now = orders();
    if (!Wanted()) watch.End(now.cancel() ? RunOutcome::END_CANCELLED : RunOutcome::END_LOST);
    if (suffix.empty() && now.stop_after() != stop_after &&
        SetStopStep(ProbeFolder(scratch), now.stop_after()).ok()) {
      stop_after = now.stop_after();
    }
    if (SteadyTime() - sent < interval) continue;
    // Whatever cannot be sent here goes with the final Send, whose result is checked.
    const absl::Status status = output.Send(append);
    if (absl::IsOutOfRange(status)) watch.End(RunOutcome::END_OVER_LIMIT);
    interval = absl::IsResourceExhausted(status) ? kDiskFullInterval : kSendInterval;
    sent = SteadyTime();
  }
  if (process.unprotected()) {
    return absl::InternalError(
        absl::StrCat("your files could not be protected (", output.StderrTail(), ")"));
  }
  if (process.start_error() != 0) {
    return absl::NotFoundError(
        absl::StrCat("cannot run ", launch.command[0], ": ", std::strerror(process.start_error())));
  }
  watch.Conclude(outcome);
  if (const std::string& pattern = phase.plan().metric_file(); !pattern.empty()) {
    CopyMetricFile(process.root(), run.folder, pattern, launched,
                   ProbeFolder(scratch) / kMetricsFile);
    output.Follow(/*run_is_over=*/true);
  }
  NoteFileUse(workspace, notes, *outcome.mutable_fingerprint());
  NoteEnd(phase.job(), run, process, output, notes, outcome);
  if (suffix.empty()) ReadResults(workspace, process, launch, outcome, notes);
  output.Follow(/*run_is_over=*/true);
  for (const std::string& name : output.ResultNames()) outcome.add_results(name);
  outcome.set_model_calls(output.model_calls());
  steps_ = std::max(steps_, output.steps());
  absl::Status status = Retry([&] { return output.Send(append); });
  over_limit_ = absl::IsOutOfRange(status);
  return status;
}

void Execution::NoteFileUse(const Workspace& workspace, ProbeNotes& notes,
                            v1::Fingerprint& fingerprint) {
  const v1::Job& job = assignment_.job();
  const FileUse use =
      ReadFileUse(ReadFile(ProbeFolder(workspace.scratch()) / preload::kFileLog).value_or(""),
                  {.job = job,
                   .snapshot = workspace.snapshot(),
                   .run = workspace.run(),
                   .start = start_,
                   .ignored = {workspace.run().top, workspace.ScratchInRun(),
                               workplace_.installation, RealPath(workplace_.home)},
                   .earlier_inputs = memory_->inputs(),
                   .recorded = RecordedAt(assignment_.plan())});
  memory_->AddInputs(use.inputs);
  for (const Observation& seen : use.observations) notes.Observe(seen);
  AddReadDigests(job, use, workplace_.home, secrets_, [&] { return Wanted(); }, fingerprint);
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
