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
#include "worker/cpu_load.h"
#include "worker/data_digest.h"
#include "worker/installation.h"
#include "worker/left_files.h"
#include "worker/machine.h"
#include "worker/metric_file.h"
#include "worker/probe_notes.h"
#include "worker/run_output.h"
#include "worker/run_watch.h"

namespace twinrun {
namespace {

using v1::Observation;
using v1::RunOutcome;

// Each sending is synced to the server's disk.
constexpr absl::Duration kSendInterval = absl::Milliseconds(250);
constexpr absl::Duration kRetryInterval = absl::Milliseconds(200);
constexpr absl::Duration kRoomInterval = absl::Seconds(2);
// It may be the outcome itself that the server refuses.
constexpr int kTriesWithOutcome = 30;
// Between the first and the last signal of a pre-emption.
constexpr absl::Duration kSignalSpread = absl::Seconds(1);

v1::JobSpec WithTimeLimit(v1::JobSpec spec, const v1::RunPlan& plan) {
  if (plan.has_timeout() &&
      (!spec.has_timeout() || FromProto(plan.timeout()) < FromProto(spec.timeout()))) {
    *spec.mutable_timeout() = plan.timeout();
  }
  return spec;
}

// Notes what earlier phases have left, and puts the checkpoint into the last one's arguments.
// Returns false if they need one and there is none.
bool HandOver(const LeftFiles& left, const RunFolder& run, v1::RunPlan& last, RunOutcome& outcome) {
  if (const std::string files = left.Describe(); !files.empty()) {
    Observation& varied = *outcome.add_observations();
    varied.set_kind(Observation::KIND_VARIED);
    varied.set_detail(files);
  }
  const fs::path newest = left.NewestCheckpoint();
  outcome.set_checkpoint(
      newest.empty() ? "" : ValidUtf8(newest.lexically_relative(run.folder).string()));
  for (std::string& word : *last.mutable_arguments()) {
    if (absl::StrReplaceAll({{"{checkpoint}", outcome.checkpoint()}}, &word) == 0 ||
        !newest.empty())
      continue;
    outcome.set_end(RunOutcome::END_NO_CHECKPOINT);
    return false;
  }
  return true;
}

void NoteLaunch(const Launch& launch, ProbeNotes& notes, v1::Fingerprint& fingerprint) {
  for (const v1::Setting setting : launch.own_settings) {
    Observation own;
    own.set_kind(Observation::KIND_SETTING_OWN);
    own.set_setting(setting);
    notes.Observe(own);
  }
  for (const auto& [name, value] : launch.environment) {
    if (CanChangeBits(name)) (*fingerprint.mutable_environment())[name] = ValidUtf8(value);
  }
}

void NoteEnd(const v1::Job& job, const RunFolder& run, const RunOutput& output, ProbeNotes& notes,
             RunOutcome& outcome) {
  notes.Conclude();
  const std::string tail = output.StderrTail();
  outcome.set_stderr_tail(ValidUtf8(absl::StrReplaceAll(tail, {{(run.folder / "").string(), ""}})));
  if (outcome.exit_code() != 0) {
    // The last line is the error. Earlier ones quote source, whose words may happen to be paths.
    const std::string left_out = FindPathLeftOut(tail.substr(tail.rfind('\n') + 1), job, run);
    if (!left_out.empty()) notes.Observe(Observation::KIND_PATH_LEFT_OUT, left_out);
  }
  for (const std::string& log : output.LogsOverLimit())
    notes.Observe(Observation::KIND_LOG_CUT, log);
  for (const std::string& name : output.TraceNames()) outcome.add_traces(name);
  outcome.mutable_fingerprint()->set_stack_id(StackId(outcome.fingerprint()));
}

}  // namespace

absl::Status CheckWorkplace(const Workplace& workplace) {
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder top,
                        TemporaryFolder::In(workplace.home / "work", "run-"));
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

absl::Status Execution::Persist(absl::FunctionRef<absl::Status()> call) {
  while (true) {
    absl::Status status = call();
    const bool full = absl::IsResourceExhausted(status) && workplace_.is_shared && Wanted();
    if (!(full || IsPassing(status)) || closing_ || orders().abandon()) return status;
    Pause(full ? kRoomInterval : kRetryInterval);
  }
}

void Execution::Run() {
  v1::FinishRequest finish;
  *finish.mutable_lease() = assignment_.lease();
  RunOutcome& outcome = *finish.mutable_outcome();
  *outcome.mutable_fingerprint()->mutable_machine() = workplace_.machine;
  outcome.mutable_fingerprint()->set_twinrun(kVersion);
  outcome.mutable_fingerprint()->set_git_commit(assignment_.job().source().git_commit());
  if (const absl::Status status = Execute(outcome); !status.ok()) {
    // Once the command has run, what fails is the sending. Another attempt may fare better then,
    // and so may another worker if the fault is this one's or the server's.
    const bool ran = outcome.end() != RunOutcome::END_UNSPECIFIED;
    const bool own_fault =
        workplace_.is_shared && (absl::IsResourceExhausted(status) || absl::IsInternal(status) ||
                                 absl::IsUnknown(status) || !CheckWorkplace(workplace_).ok());
    outcome.set_end(ran || own_fault || !Wanted() ? RunOutcome::END_LOST
                                                  : RunOutcome::END_NOT_STARTED);
    if (over_limit_) outcome.set_end(RunOutcome::END_OVER_LIMIT);
    outcome.set_error(ValidUtf8(status.message()));
  }
  // A script that gets the signal first may even save and exit as if it had finished.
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
  Report(finish);
  done_ = true;
}

// The run stays held until the server knows that it is over. It would otherwise send the same
// attempt again, whose files would join those of this one.
void Execution::Report(v1::FinishRequest& finish) {
  for (int tries = 1;; ++tries) {
    const absl::Status status = Persist([&] { return workplace_.server.Finish(finish); });
    if (status.ok() || absl::IsAborted(status) || closing_ || orders().abandon()) return;
    if (tries == kTriesWithOutcome) {
      finish.clear_outcome();
      finish.mutable_outcome()->set_end(RunOutcome::END_LOST);
      finish.mutable_outcome()->set_error(ValidUtf8(status.message()));
    }
    Pause(kRoomInterval);
  }
}

absl::Status Execution::Execute(RunOutcome& outcome) {
  if (HasUnknownFields(assignment_.plan()) || HasUnknownFields(assignment_.job().spec())) {
    return absl::UnimplementedError(absl::StrCat("it asks for something that its worker's twinrun ",
                                                 kVersion, " lacks. Upgrade the workers"));
  }
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder top,
                        TemporaryFolder::In(workplace_.home / "work", "run-"));
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder scratch, TemporaryFolder::Short());
  const fs::path probe = ProbeFolder(scratch.path());
  // One for each phase. Each removes the folders when it goes, so all are kept to the end.
  std::vector<std::unique_ptr<Process>> processes(assignment_.plan().earlier_phases_size() + 1);
  for (std::unique_ptr<Process>& process : processes) {
    ABSL_ASSIGN_OR_RETURN(process, Process::Prepare(workplace_.installation / kSupervisorFile,
                                                    probe, {top.path(), scratch.path()}));
  }
  ABSL_ASSIGN_OR_RETURN(const RunFolder run,
                        FetchFolder(top.path(), *outcome.mutable_fingerprint()));
  ABSL_RETURN_IF_ERROR(DigestData(*outcome.mutable_fingerprint()));

  v1::Assignment last = assignment_;
  if (processes.size() > 1) {
    const LeftFiles left({top.path(), scratch.path() / "tmp"});
    for (int i = 0; i < assignment_.plan().earlier_phases_size(); ++i) {
      v1::Assignment phase = assignment_;
      phase.mutable_plan()->set_stop_after(assignment_.plan().earlier_phases(i).kill_after());
      phase.mutable_plan()->clear_arguments();
      ABSL_RETURN_IF_ERROR(RunPhase(phase, absl::StrCat(".", i + 1), run, scratch.path(),
                                    *processes[i], *outcome.add_earlier_phases()));
      std::error_code error;
      fs::remove_all(probe, error);
      if (error) return absl::ErrnoToStatus(error.value(), "cannot remove " + probe.string());
    }
    if (!HandOver(left, run, *last.mutable_plan(), outcome)) return absl::OkStatus();
  }
  return RunPhase(last, "", run, scratch.path(), *processes.back(), outcome);
}

absl::Status Execution::RunPhase(const v1::Assignment& phase, const std::string& suffix,
                                 const RunFolder& run, const fs::path& scratch, Process& process,
                                 RunOutcome& outcome) {
  ABSL_ASSIGN_OR_RETURN(Launch launch, PrepareLaunch(phase, run, scratch, workplace_.installation,
                                                     workplace_.environment, start_));
  // By UUID, which means the same under any order of devices and in any container.
  if (phase.job().spec().has_gpus() || !workplace_.shares_gpus) {
    launch.environment["CUDA_VISIBLE_DEVICES"] = absl::StrJoin(phase.gpus(), ",");
  }
  ProbeNotes notes(ProbeFolder(scratch), run.folder, outcome);
  NoteLaunch(launch, notes, *outcome.mutable_fingerprint());
  RunOutput output(ProbeFolder(scratch), phase.lease(), suffix);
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
        SetStopStep(scratch, now.stop_after()).ok()) {
      stop_after = now.stop_after();
    }
    if (SteadyTime() - sent < interval) continue;
    // Whatever fails to go now goes with the last sending, which is checked.
    const absl::Status status = output.Send(workplace_.server);
    if (absl::IsOutOfRange(status)) watch.End(RunOutcome::END_OVER_LIMIT);
    interval = absl::IsResourceExhausted(status) ? kRoomInterval : kSendInterval;
    sent = SteadyTime();
  }
  if (process.start_error() != 0) {
    return absl::NotFoundError(
        absl::StrCat("cannot run ", launch.command[0], ": ", std::strerror(process.start_error())));
  }
  watch.Conclude(outcome);
  if (const std::string& pattern = phase.plan().metric_file(); !pattern.empty()) {
    CopyMetricFile(run.folder, pattern, launched, ProbeFolder(scratch) / kMetricsFile);
    output.Follow(/*run_is_over=*/true);
  }
  NoteEnd(phase.job(), run, output, notes, outcome);
  steps_ = std::max(steps_, output.steps());
  absl::Status status = Persist([&] { return output.Send(workplace_.server); });
  over_limit_ = absl::IsOutOfRange(status);
  return status;
}

absl::StatusOr<RunFolder> Execution::FetchFolder(const fs::path& top,
                                                 v1::Fingerprint& fingerprint) {
  v1::GetSnapshotRequest request;
  *request.mutable_lease() = assignment_.lease();
  absl::StatusOr<v1::GetSnapshotResponse> found = v1::GetSnapshotResponse();
  if (!assignment_.job().source().snapshot().empty()) {
    ABSL_RETURN_IF_ERROR(
        Persist([&] { return (found = workplace_.server.GetSnapshot(request)).status(); }));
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
        Persist([&] { return (given = workplace_.server.GetChunks(asked)).status(); }));
    std::vector<std::string> chunks;
    for (v1::Chunk& chunk : *given->mutable_chunks())
      chunks.push_back(std::move(*chunk.mutable_data()));
    return chunks;
  };
  return MakeRunFolder(top, assignment_.job(), found->snapshot(), fetch);
}

absl::Status Execution::DigestData(v1::Fingerprint& fingerprint) {
  for (const std::string& data : assignment_.job().spec().data()) {
    const absl::StatusOr<std::string> sha256 =
        DataSha256(OriginalPath(assignment_.job(), data), workplace_.home / "cache/data",
                   [&] { return Wanted(); });
    if (absl::IsCancelled(sha256.status())) return sha256.status();
    if (sha256.ok()) {
      (*fingerprint.mutable_data_sha256())[data] = *sha256;
    } else {
      (*fingerprint.mutable_unreadable())["data." + data] = ValidUtf8(sha256.status().message());
    }
  }
  return absl::OkStatus();
}

}  // namespace twinrun
