// The part of an Execution that starts the command, once for each phase, and follows it.

#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "platform/clock.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "recorder/preload/file_log.h"
#include "worker/execution.h"
#include "worker/inputs/file_use.h"
#include "worker/inputs/input_digests.h"
#include "worker/machine/cpu_load.h"
#include "worker/machine/given_gpus.h"
#include "worker/output/run_output.h"
#include "worker/probe/attachment.h"
#include "worker/probe/host_logs.h"
#include "worker/probe/installation.h"
#include "worker/probe/probe_notes.h"
#include "worker/probe/result_reader.h"
#include "worker/record/launched_part.h"
#include "worker/run_watch.h"
#include "worker/workspace/metric_file.h"

namespace twinrun {
namespace {

using v1::Observation;
using v1::RunOutcome;

// Output is sent at most this often, since the server syncs each piece to its disk.
constexpr absl::Duration kSendInterval = absl::Milliseconds(250);

v1::JobSpec WithTimeLimit(v1::JobSpec spec, const v1::RunPlan& plan) {
  if (plan.has_timeout() &&
      (!spec.has_timeout() || FromProto(plan.timeout()) < FromProto(spec.timeout()))) {
    *spec.mutable_timeout() = plan.timeout();
  }
  return spec;
}

bool EndedWell(const RunOutcome& outcome) {
  return outcome.end() == RunOutcome::END_STOPPED ||
         (outcome.end() == RunOutcome::END_EXITED && outcome.exit_code() == 0 &&
          outcome.signal() == 0);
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

absl::Status Execution::RunPhases(const Workspace& workspace, Process& process,
                                  RunOutcome& outcome) {
  const RunFolder& run = workspace.run();
  const v1::RunPlan& plan = assignment_.plan();
  if (plan.record_results() || !plan.earlier_phases().empty())
    left_.emplace(
        std::vector{run.has_view() ? run.Own("/") : run.top, workspace.scratch() / "tmp"});
  const absl::Cleanup end_exchange = [this] { exchange_.reset(); };
  if (others_ && !IsLaunch()) {
    exchange_.emplace(run, assignment_, workplace_.server,
                      std::bind_front(&Execution::Retry, this));
    ABSL_RETURN_IF_ERROR(exchange_->Serve(workspace.scratch()));
  }
  v1::Assignment phase = assignment_;
  for (int i = 0; i < plan.earlier_phases_size(); ++i) {
    phase.mutable_plan()->set_stop_after(plan.earlier_phases(i).kill_after());
    if (i == 0) phase.mutable_plan()->clear_arguments();
    ABSL_RETURN_IF_ERROR(RunPhase(phase, i, workspace, process, *outcome.add_earlier_phases()));
    const fs::path probe = ProbeFolder(workspace.scratch());
    std::error_code error;
    fs::remove_all(probe, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot remove " + probe.string());
    phase = assignment_;
    if (!HandOver(left_.value(), run, *phase.mutable_plan(), outcome)) return absl::OkStatus();
  }
  return RunPhase(phase, plan.earlier_phases_size(), workspace, process, outcome);
}

void Execution::ReadResults(const Workspace& workspace, Process& process, const Launch& launch,
                            RunOutcome& outcome, ProbeNotes& notes) {
  if (!assignment_.plan().record_results() || !EndedWell(outcome)) return;
  ReaderLaunch reader = {notes.python(), launch.environment, left_.value().Paths()};
  if (exchange_) {
    std::erase_if(reader.left,
                  [&](const fs::path& path) { return exchange_->IsAnotherNodes(path); });
  }
  // A node with no probe may still have written some of the run's results.
  const bool has_probe = std::ranges::count(outcome.observations(), Observation::KIND_ATTACHED,
                                            &Observation::kind) > 0;
  if (others_ && !has_probe && !reader.left.empty()) reader.python = "python3";
  if (reader.python.empty()) return;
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

absl::StatusOr<std::optional<Launch>> Execution::Place(const v1::Assignment& phase, int number,
                                                       const Workspace& workspace) {
  const v1::JobSpec& spec = phase.job().spec();
  Launch launch = {.command = CommandOf(phase), .environment = environment_};
  // Slurm gives each task its own GPUs.
  launch.keeps_to_gpus =
      !workspace.has_slurm_tasks() &&
      (spec.has_gpus() || phase.plan().hardware().has_gpus() || !workplace_.shares_gpus);
  const std::vector<std::string> gpus =
      GpuItems(launch.keeps_to_gpus ? std::optional(phase.gpus()) : std::nullopt,
               workplace_.machine, workplace_.gpu_numbers);
  if (launch.keeps_to_gpus) ShowOnly(gpus, launch.environment);
  Rendezvous rendezvous = {.nodes = spec.nodes()};
  const bool has_nodes = spec.nodes() > 0 && phase.plan().causes_to_fix().empty();
  if (has_nodes && phase.lease().node() == 0) {
    port_.lock = Fd();
    ABSL_ASSIGN_OR_RETURN(port_, ReservePort(phase.job().create_time().SerializeAsString()));
    rendezvous.port = port_.number;
  }
  if (others_) {
    const OwnAddress own = workplace_.address();
    rendezvous.leader = own.address;
    ABSL_ASSIGN_OR_RETURN(const bool goes_on, others_->Begin(number, rendezvous));
    if (!goes_on) return std::nullopt;
    // Left to itself, gloo takes the address of the host's name, which is often loopback.
    if (!own.interface.empty()) launch.environment.try_emplace("GLOO_SOCKET_IFNAME", own.interface);
  }
  const bool is_all_here = has_nodes && !others_ && spec.nodes() > 1;
  if (has_nodes && !is_all_here) {
    for (auto& [name, value] : PlaceNode(rendezvous, phase.lease().node(), spec, launch.command))
      launch.environment[name] = value;
  }
  if (IsLaunch()) {
    ABSL_RETURN_IF_ERROR(MakeFolders(ProbeFolder(workspace.scratch())));
    ABSL_RETURN_IF_ERROR(JoinLaunchedPart(phase, workplace_.machine, launch.environment));
  } else {
    ABSL_ASSIGN_OR_RETURN(launch, PrepareLaunch(phase, workspace, workplace_.installation, launch));
  }
  if (is_all_here) {
    launch.command = AllNodesHere(workplace_.installation / kSupervisorFile, rendezvous, spec,
                                  launch.command, gpus);
  }
  return launch;
}

absl::Status Execution::RunPhase(const v1::Assignment& phase, int number,
                                 const Workspace& workspace, Process& process,
                                 RunOutcome& outcome) {
  const bool is_last = number == phase.plan().earlier_phases_size();
  const std::string suffix = is_last ? "" : absl::StrCat(".", number + 1);
  const RunFolder& run = workspace.run();
  const fs::path& scratch = workspace.scratch();
  ABSL_ASSIGN_OR_RETURN(const std::optional<Launch> placed, Place(phase, number, workspace));
  if (!placed) {
    outcome.set_end(Wanted() || orders().cancel() ? RunOutcome::END_CANCELLED
                                                  : RunOutcome::END_LOST);
    return absl::OkStatus();
  }
  const Launch& launch = *placed;
  ProbeNotes notes(ProbeFolder(scratch), run.folder, outcome);
  NoteLaunch(launch, notes, *outcome.mutable_fingerprint());
  RunOutput output(ProbeFolder(scratch), suffix, secrets_);
  const auto append = [&](v1::AppendRequest& request) {
    *request.mutable_lease() = phase.lease();
    return workplace_.server.Append(request);
  };
  const CpuLoad load(phase.plan().vary() == v1::FACTOR_CPU_LOAD ? workplace_.machine.cores() : 0);
  const absl::Time launched = absl::Now();
  ABSL_RETURN_IF_ERROR(process.Launch(IsLaunch() ? OriginalPath(phase.job(), ".") : run.folder,
                                      launch.command, launch.environment));

  const v1::JobSpec limits = WithTimeLimit(phase.job().spec(), phase.plan());
  RunWatch watch(limits, process, output, notes, others_ ? &*others_ : nullptr);
  int64_t stop_after = phase.plan().stop_after();
  absl::Duration sent = -absl::InfiniteDuration();
  absl::Duration interval = kSendInterval;
  while (watch.Step()) {
    if (exchange_ && process.root() != "/") exchange_->SetRoot(process.root());
    const v1::Orders now = orders();
    if (!Wanted()) watch.End(now.cancel() ? RunOutcome::END_CANCELLED : RunOutcome::END_LOST);
    if (is_last && now.stop_after() != stop_after &&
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
  if (exchange_) ABSL_RETURN_IF_ERROR(is_last ? exchange_->failure() : exchange_->Give());
  if (others_) ABSL_RETURN_IF_ERROR(others_->End(!EndedWell(outcome), /*wait=*/!is_last));
  if (exchange_ && !is_last) ABSL_RETURN_IF_ERROR(exchange_->Take());
  if (const std::string& pattern = phase.plan().metric_file(); !pattern.empty()) {
    CopyMetricFile(process.root(), run.folder, pattern, launched,
                   ProbeFolder(scratch) / kMetricsFile);
    output.Follow(/*run_is_over=*/true);
  }
  NoteFileUse(workspace, notes, *outcome.mutable_fingerprint());
  NoteEnd(phase.job(), run, process, output, notes, outcome);
  // Nobody expects a GPU of their own machine if it has none.
  if (!workplace_.is_shared && workplace_.machine.gpus().empty() &&
      workplace_.machine.gpu_problem().empty()) {
    google::protobuf::erase_if(*outcome.mutable_observations(), [](const Observation& seen) {
      return seen.kind() == Observation::KIND_NO_GPU;
    });
  }
  if (is_last) ReadResults(workspace, process, launch, outcome, notes);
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
      ReadFileUse(HostLogs(ProbeFolder(workspace.scratch()), preload::kFileLog).ReadAll(),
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

}  // namespace twinrun
