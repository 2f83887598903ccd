// The `twinrun` program. This file alone wires the server and the worker to the client.

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "absl/log/initialize.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "audit/gpus.h"
#include "client/admin.h"
#include "client/client.h"
#include "client/command_line.h"
#include "client/commands.h"
#include "client/endpoint.h"
#include "client/interrupts.h"
#include "client/python_script.h"
#include "client/queries.h"
#include "client/send.h"
#include "client/terminal.h"
#include "platform/text.h"
#include "server/backup.h"
#include "server/server.h"
#include "worker/installation.h"
#include "worker/worker.h"

namespace twinrun {
namespace {

using Command = CommandLine::Command;

absl::StatusOr<fs::path> Home() {
  for (const auto& [variable, below] :
       {std::pair("TWINRUN_HOME", "."), std::pair("XDG_DATA_HOME", "twinrun"),
        std::pair("HOME", ".local/share/twinrun")}) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') continue;
    std::error_code ignored;
    return (fs::absolute(value, ignored) / below / "").lexically_normal().parent_path();
  }
  return absl::FailedPreconditionError(
      "there is nowhere to keep jobs. Set TWINRUN_HOME to a folder.");
}

absl::StatusOr<std::optional<Address>> HttpAddress(const CommandLine& line, Address address) {
  if (line.http == "none" || (line.http.empty() && !address.socket.empty())) return std::nullopt;
  if (line.http.empty()) {
    if (address.port != 0) ++address.port;
  } else {
    ABSL_ASSIGN_OR_RETURN(address, Address::Parse(line.http));
  }
  if (address.socket.empty() && address.port <= UINT16_MAX) return address;
  return absl::InvalidArgumentError("--http takes HOST:PORT, or none.");
}

Address Shown(Address address) {
  if (address.host == "0.0.0.0" || address.host == "[::]") address.host = "THIS-HOST";
  return address;
}

absl::StatusOr<ExitCode> Serve(const CommandLine& line, const fs::path& home) {
  absl::Notification interrupted;
  const InterruptHandler on_interrupt([&](int) { interrupted.Notify(); });
  std::signal(SIGPIPE, SIG_IGN);
  ABSL_ASSIGN_OR_RETURN(const Address address, Address::Parse(line.listen));
  ABSL_ASSIGN_OR_RETURN(const std::optional<Address> http, HttpAddress(line, address));
  ABSL_ASSIGN_OR_RETURN(const auto server,
                        Server::StartService(home, {.address = address,
                                                    .http = http,
                                                    .tls_certificate = line.tls_certificate,
                                                    .tls_key = line.tls_key,
                                                    .lease = absl::Seconds(line.lease_seconds),
                                                    .attempts = line.attempts,
                                                    .queue_limit = line.queue_limit,
                                                    .trace_limit = line.trace_limit,
                                                    .keep = line.keep,
                                                    .slurm_script = line.slurm_script,
                                                    .slurm_limit = line.slurm_limit,
                                                    .log = STDOUT_FILENO}));
  PrintNote("serving. Workers and clients connect with: --server " +
            ShellWords({Shown(server->address()).Text()}));
  if (const Address* pages = server->http_address()) {
    PrintNote(absl::StrCat("pages and metrics are at ", pages->tls ? "" : "http://",
                           Shown(*pages).Text()));
  }
  PrintNote(absl::StrCat("your own token is in ",
                         (home / kServiceFolder / kOwnersTokenFile).string(),
                         ". Make others with: twinrun token create NAME --role ROLE"));
  interrupted.WaitForNotification();
  return kExitSuccess;
}

absl::StatusOr<ExitCode> Work(const CommandLine& line, const Endpoint& server,
                              const fs::path& home) {
  // Its jobs run as the same user, who could otherwise read the token from its memory.
  prctl(PR_SET_DUMPABLE, 0);
  absl::Notification ended;
  std::once_flag once;
  absl::Status why;
  const auto end = [&](const absl::Status& status) {
    std::call_once(once, [&] {
      why = status;
      ended.Notify();
    });
  };
  ABSL_ASSIGN_OR_RETURN(const auto worker, Worker::Start({.server = server,
                                                          .home = home,
                                                          .slots = line.slots,
                                                          .one_run_of = line.one_run_of,
                                                          .log = PrintNote,
                                                          .stopped = end}));
  // On a cluster, SIGTERM reaches the run too, and SIGKILL follows.
  const InterruptHandler on_interrupt([&](int signal) {
    signal == SIGTERM&& line.one_run_of.empty() ? worker->Drain() : end(absl::OkStatus());
  });
  ended.WaitForNotification();
  ABSL_RETURN_IF_ERROR(why);
  return kExitSuccess;
}

// A worker for the length of the command. `machine_id` is the kind that the job needs, or empty.
absl::StatusOr<std::unique_ptr<Worker>> StartOwnWorker(const CommandLine& line,
                                                       const Server& server, const fs::path& home,
                                                       const v1::JobSpec& spec,
                                                       const std::string& machine_id) {
  int slots = spec.runs();
  if (spec.audit() == v1::AUDIT_KIND_SEEDS && (line.slots > 0 || !spec.parallel())) {
    // Runs that get GPUs of their own can all go at once. Others would share the same hardware.
    slots = line.slots > 0 || spec.gpus() > 0 ? line.slots : 1;
  }
  ABSL_ASSIGN_OR_RETURN(
      auto worker,
      Worker::Start(
          {.server = {server.address()}, .home = home, .slots = slots, .is_local = true}));
  ABSL_RETURN_IF_ERROR(CheckGpus(spec, worker->machine()));
  if (!machine_id.empty() && machine_id != worker->machine().id()) {
    return absl::FailedPreconditionError(
        "that job ran on another kind of machine, and its seeds must all run on one. Add them "
        "there, or start a new job here.");
  }
  return worker;
}

absl::StatusOr<ExitCode> Run(const CommandLine& line) {
  const std::string token = TakeTokenFromEnvironment();
  if (line.command == Command::kSelftest) {
    ABSL_ASSIGN_OR_RETURN(const fs::path installation, FindInstallation());
    return RunSelftest(line, installation);
  }
  ABSL_ASSIGN_OR_RETURN(const fs::path home, Home());
  if (line.command == Command::kServe) return Serve(line, home);
  if (line.command == Command::kBackup) {
    ABSL_ASSIGN_OR_RETURN(const int64_t jobs, BackUp(home, line.backup_folder));
    PrintNote(absl::StrCat("copied ", Counted(jobs, "job"), " to ", line.backup_folder,
                           ". To restore, make that folder TWINRUN_HOME"));
    return kExitSuccess;
  }
  Endpoint endpoint;
  if (!line.server.empty()) {
    ABSL_ASSIGN_OR_RETURN(endpoint, FindEndpoint(line, token, home));
    if (line.command == Command::kWorker) return Work(line, endpoint, home);
  } else if (line.command == Command::kWorker) {
    return absl::InvalidArgumentError(
        "a worker needs a server. Pass --server with the address that `twinrun serve` prints.");
  }

  std::optional<JobToSubmit> job;
  if ((line.command == Command::kAudit && line.add_seeds == 0) ||
      line.command == Command::kSubmit) {
    ABSL_ASSIGN_OR_RETURN(job, ReadJob(line));
  }
  std::unique_ptr<Server> server;
  std::unique_ptr<Worker> worker;
  if (line.server.empty()) {
    ABSL_ASSIGN_OR_RETURN(server, Server::StartEmbedded(home));
    endpoint.address = server->address();
  }
  ABSL_ASSIGN_OR_RETURN(const auto client, Client::Connect(endpoint));
  if (line.command == Command::kToken) return ManageTokens(*client, line);
  if (line.command == Command::kLog) return ShowAuditLog(*client, line);
  if (line.command == Command::kDelete) return DeleteJob(*client, line);
  if (line.command == Command::kGc) return CollectGarbage(*client, line);
  if (line.add_seeds > 0) {
    ABSL_ASSIGN_OR_RETURN(const v1::Job old, JobToExtend(*client, line));
    if (server) {
      ABSL_ASSIGN_OR_RETURN(worker,
                            StartOwnWorker(line, *server, home, old.spec(), old.machine_id()));
    }
    return AddSeeds(*client, line, old.id());
  }
  if (line.command == Command::kSend) {
    ABSL_ASSIGN_OR_RETURN(const fs::path installation, FindInstallation());
    return SendToTracker(*client, line, installation, home);
  }
  if (!job) return RunQuery(*client, line);
  if (server) {
    ABSL_ASSIGN_OR_RETURN(worker, StartOwnWorker(line, *server, home, job->spec, ""));
  }
  return RunJob(*client, line, *std::move(job), home);
}

}  // namespace
}  // namespace twinrun

int main(int argc, char** argv) {
  absl::InitializeLog();
  const auto parsed = twinrun::ParseCommandLine({argv + 1, argv + argc});
  if (const auto* code = std::get_if<twinrun::ExitCode>(&parsed)) return *code;
  const auto& line = std::get<twinrun::CommandLine>(parsed);
  const absl::StatusOr<twinrun::ExitCode> code = twinrun::Run(line);
  if (!code.ok()) twinrun::PrintNote(code.status().message());
  const twinrun::ExitCode result = code.value_or(twinrun::kExitTrouble);
  // git would take trouble for a bad commit.
  return line.bisect && result == twinrun::kExitTrouble ? twinrun::kExitAbortBisect : result;
}
