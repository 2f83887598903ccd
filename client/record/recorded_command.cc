#include "client/record/recorded_command.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/terminal/interrupts.h"
#include "client/terminal/terminal.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "worker/machine/given_gpus.h"
#include "worker/machine/machine.h"
#include "worker/nodes/rendezvous.h"
#include "worker/probe/installation.h"
#include "worker/probe/launch.h"

namespace twinrun {
namespace {

// Nothing ends the user's real training for being quiet.
constexpr absl::Duration kNever = absl::Hours(24 * 365 * 100);
constexpr int kExitNotRun = 125;

v1::JobSpec LaunchOf(const v1::JobSpec& record, const std::vector<std::string>& variables) {
  v1::JobSpec spec;
  spec.set_audit(v1::AUDIT_KIND_LAUNCH);
  spec.set_name(record.name());
  *spec.mutable_command() = record.command();
  *spec.mutable_env() = record.env();
  spec.set_nodes(record.nodes());
  if (record.has_gpus()) spec.set_gpus(record.gpus());
  spec.add_allow_write("/");
  *spec.mutable_stall_timeout() = ToProto(kNever);
  for (const std::string& variable : variables) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(variable, absl::MaxSplits('=', 1));
    (*spec.mutable_env())[parts.first] = ValidUtf8(parts.second);
  }
  return spec;
}

// Prints what each node has printed since the last call. `logs` has two for each node.
void CopyLogs(Client& client, std::vector<v1::ReadLogRequest>& logs) {
  for (v1::ReadLogRequest& log : logs) {
    FILE* to = log.log() == "stdout" ? stdout : stderr;
    for (std::string data; !(data = client.ReadLog(log).value_or("")).empty();) {
      log.set_offset(log.offset() + std::ssize(data));
      std::fwrite(data.data(), 1, data.size(), to);
    }
    std::fflush(to);
  }
}

absl::StatusOr<int> RunOnWorkers(const RecordRequest& request,
                                 const std::vector<std::string>& variables) {
  std::atomic<bool> is_interrupted = false;
  const InterruptHandler on_interrupt([&](int) { is_interrupted = true; });
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Client> client, request.connect());
  v1::Source source;
  source.set_origin(ValidUtf8(RealPath(".").native()));
  ABSL_ASSIGN_OR_RETURN(v1::Job job, client->Submit(LaunchOf(request.spec, variables), source));
  std::vector<v1::ReadLogRequest> logs(2 * static_cast<size_t>(request.spec.nodes()));
  for (size_t i = 0; i < logs.size(); ++i) {
    logs[i].set_job(job.id());
    logs[i].set_run("launch");
    logs[i].set_node(static_cast<int>(i / 2));
    logs[i].set_log(i % 2 == 0 ? "stdout" : "stderr");
  }
  // The training goes on while the server is away, so no failed call ends the wait.
  for (std::string told; !HasEnded(job); absl::SleepFor(absl::Milliseconds(250))) {
    if (is_interrupted && !job.cancelling()) client->Cancel(job.id()).IgnoreError();
    job = client->Job(job.id()).value_or(job);
    if (job.wait_reason() != std::exchange(told, job.wait_reason()) && !told.empty())
      PrintNote(absl::StrCat("job ", job.id(), " waits: ", told));
    CopyLogs(*client, logs);
  }
  const v1::RunOutcome& outcome =
      job.runs().empty() ? v1::RunOutcome::default_instance() : job.runs(0).outcome();
  if (outcome.end() != v1::RunOutcome::END_EXITED) return absl::AbortedError(job.headline());
  return outcome.signal() != 0 ? 128 + outcome.signal() : outcome.exit_code();
}

}  // namespace

absl::StatusOr<InPlace> RecordedCommand(const RecordRequest& request) {
  const v1::JobSpec& spec = request.spec;
  InPlace command = {{spec.command().begin(), spec.command().end()}};
  if (spec.nodes() > 0 && !request.server.empty()) {
    command.instead = [&request](const std::vector<std::string>& variables) {
      const absl::StatusOr<int> code = RunOnWorkers(request, variables);
      if (!code.ok()) PrintNote(code.status().message());
      return code.value_or(kExitNotRun);
    };
    return command;
  }
  if (spec.has_gpus()) {
    return absl::InvalidArgumentError(
        "a recorded command sees the GPUs that you see. --gpus is for --nodes with a server.");
  }
  for (const auto& [name, value] : spec.env()) setenv(name.c_str(), value.c_str(), 1);
  if (spec.nodes() == 0) return command;
  ABSL_ASSIGN_OR_RETURN(const fs::path installation, FindInstallation());
  // The port stays reserved for as long as this process lives.
  static absl::StatusOr<ReservedPort> port = ReservePort(RealPath("."));
  ABSL_RETURN_IF_ERROR(port.status());
  const std::vector<std::string> gpus =
      GpuItems({}, DescribeMachine(OwnEnvironment()), GpuNumbers());
  command.words =
      AllNodesHere(installation / kSupervisorFile, {.nodes = spec.nodes(), .port = port->number},
                   spec, command.words, gpus);
  return command;
}

}  // namespace twinrun
