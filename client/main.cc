// The `twinrun` program. This file alone wires the server and the worker to the client.

#include <openssl/crypto.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "absl/log/initialize.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "audit/job/gpus.h"
#include "client/api/client.h"
#include "client/cli/arguments.h"
#include "client/cli/command_line.h"
#include "client/cli/completions.h"
#include "client/cli/endpoint.h"
#include "client/commands/admin.h"
#include "client/commands/audits.h"
#include "client/commands/evidence.h"
#include "client/commands/init.h"
#include "client/commands/python_script.h"
#include "client/commands/queries.h"
#include "client/commands/recheck.h"
#include "client/commands/send.h"
#include "client/commands/show.h"
#include "client/commands/verify.h"
#include "client/record/follower.h"
#include "client/record/left_parts.h"
#include "client/record/recorded_command.h"
#include "client/terminal/interrupts.h"
#include "client/terminal/terminal.h"
#include "platform/text.h"
#include "server/server.h"
#include "server/storage/backup.h"
#include "worker/probe/installation.h"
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

absl::StatusOr<ExitCode> Serve(const CommandLine& line) {
  ABSL_ASSIGN_OR_RETURN(const fs::path home, Home());
  absl::Notification interrupted;
  const InterruptHandler on_interrupt([&](int) { interrupted.Notify(); });
  std::signal(SIGPIPE, SIG_IGN);
  // Each worker takes a descriptor, and the usual 1,024 would leave none for reading traces.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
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

absl::StatusOr<ExitCode> Work(const CommandLine& line, const std::string& token) {
  if (line.server.empty()) {
    return absl::InvalidArgumentError(
        "a worker needs a server. Pass --server with the address that `twinrun serve` prints.");
  }
  ABSL_ASSIGN_OR_RETURN(const fs::path home, Home());
  ABSL_ASSIGN_OR_RETURN(const Endpoint server, FindEndpoint(line, token, home));
  if (!line.one_run_of.empty()) ABSL_RETURN_IF_ERROR(SpreadOverAllocation(token));
  // Jobs run as the same user, and could otherwise read the token from the worker's memory.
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
                                                          .address = line.address,
                                                          .log = PrintNote,
                                                          .stopped = end}));
  // SIGTERM drains a worker, but ends a cluster's one-run worker: its run gets the signal too, and
  // SIGKILL follows.
  const InterruptHandler on_interrupt([&](int signal) {
    signal == SIGTERM&& line.one_run_of.empty() ? worker->Drain() : end(absl::OkStatus());
  });
  ended.WaitForNotification();
  ABSL_RETURN_IF_ERROR(why);
  return kExitSuccess;
}

// Starts a worker for this command alone. `machine_id`, if set, is the kind of machine required.
absl::StatusOr<std::unique_ptr<Worker>> StartOwnWorker(const CommandLine& line,
                                                       const Server& server, const fs::path& home,
                                                       const v1::JobSpec& spec,
                                                       const std::string& machine_id) {
  int slots = spec.runs();
  if (spec.audit() == v1::AUDIT_KIND_SEEDS && (line.slots > 0 || !spec.parallel())) {
    // Runs with GPUs of their own can run at once. Others would compete for the same hardware.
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

absl::StatusOr<ExitCode> Done(const absl::Status& status) {
  if (!status.ok()) return status;
  return kExitSuccess;
}

// A connection to the server given with --server, or else to an embedded one that this owns.
struct Session {
  fs::path home;
  // Null with a shared server.
  std::unique_ptr<Server> server = {};
  std::unique_ptr<Client> client = {};
};

absl::StatusOr<Session> Connect(const CommandLine& line, const std::string& token) {
  ABSL_ASSIGN_OR_RETURN(const fs::path home, Home());
  Session session = {home};
  Endpoint endpoint;
  if (line.server.empty()) {
    if (MayHaveLocalLocks(home)) {
      PrintNote(
          absl::StrCat(home.string(),
                       " is on BeeGFS, whose locks may not reach other machines. "
                       "Use it from one machine at a time, or give each its own TWINRUN_HOME."));
    }
    ABSL_ASSIGN_OR_RETURN(session.server, Server::StartEmbedded(home));
    endpoint.address = session.server->address();
  } else {
    ABSL_ASSIGN_OR_RETURN(endpoint, FindEndpoint(line, token, home));
  }
  ABSL_ASSIGN_OR_RETURN(session.client, Client::Connect(endpoint));
  return session;
}

absl::StatusOr<ExitCode> RunAudit(const CommandLine& line, const std::string& token) {
  std::optional<JobToSubmit> job;
  if (line.add_seeds == 0) {
    ABSL_ASSIGN_OR_RETURN(job, ReadJob(line));
  }
  ABSL_ASSIGN_OR_RETURN(const Session session, Connect(line, token));
  v1::Job old;
  if (!job) {
    ABSL_ASSIGN_OR_RETURN(old, JobToExtend(*session.client, line));
  }
  std::unique_ptr<Worker> worker;
  if (session.server) {
    ABSL_ASSIGN_OR_RETURN(worker, StartOwnWorker(line, *session.server, session.home,
                                                 job ? job->spec : old.spec(), old.machine_id()));
  }
  return job ? RunJob(*session.client, line, *std::move(job), session.home)
             : AddSeeds(*session.client, line, old);
}

absl::StatusOr<ExitCode> Record(const CommandLine& line, const std::string& token) {
  ABSL_ASSIGN_OR_RETURN(const JobToSubmit job, ReadJob(line));
  const auto connect = [&]() -> absl::StatusOr<std::shared_ptr<Client>> {
    ABSL_ASSIGN_OR_RETURN(Session opened, Connect(line, token));
    const auto session = std::make_shared<Session>(std::move(opened));
    return std::shared_ptr<Client>(session, session->client.get());
  };
  RecordRequest request = {job.spec, Home(), line.server, {}, connect};
  if (!line.token_file.empty()) request.own_files.emplace_back(line.token_file);
  ABSL_ASSIGN_OR_RETURN(const InPlace command, RecordedCommand(request));
  RunInPlace(command, [&](Waiter& waiter) { FollowCommand(request, waiter); });
}

absl::StatusOr<ExitCode> Recheck(const Session& session, const CommandLine& line) {
  ABSL_ASSIGN_OR_RETURN(const v1::RecheckJobRequest request, ReadRecheck(*session.client, line));
  std::unique_ptr<Worker> worker;
  if (session.server) {
    ABSL_ASSIGN_OR_RETURN(
        worker, StartOwnWorker(line, *session.server, session.home, request.options(), ""));
  }
  return RunRecheck(*session.client, line, request);
}

absl::StatusOr<ExitCode> Delete(const Session& session, const CommandLine& line) {
  ABSL_ASSIGN_OR_RETURN(
      const ExitCode code,
      (line.command == Command::kGc ? CollectGarbage : DeleteJob)(*session.client, line));
  if (!line.dry_run) RemoveSpoolsOfDeletedJobs(*session.client, session.home, line.server);
  return code;
}

// The sign-off is kept even if no audit log can record it, as when a reviewer has only the export.
absl::Status Sign(const CommandLine& line, const std::string& token) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> envelopes, SignExport(line));
  std::error_code ignored;
  absl::Status recorded = absl::NotFoundError("that export was made elsewhere");
  if (!line.server.empty() || fs::exists(Home().value_or("") / "jobs", ignored)) {
    const absl::StatusOr<Session> session = Connect(line, token);
    recorded = session.ok() ? RecordSignOffs(*session->client, envelopes) : session.status();
  }
  if (recorded.ok() || line.record_only) return recorded;
  PrintNote(absl::StrCat("it is not in the audit log yet (", recorded.message(),
                         "). Where the export was made, run: twinrun sign --record ",
                         ShellWords({line.path})));
  return absl::OkStatus();
}

absl::Status Open(const Session& session, const CommandLine& line) {
  ABSL_ASSIGN_OR_RETURN(const std::string id, JobOrNewest(*session.client, line));
  if (!session.server) return OpenSavedReport(*session.client, id, session.home);
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, session.client->Job(id));
  ABSL_ASSIGN_OR_RETURN(const std::string url, session.server->ServePages("/jobs/" + job.id()));
  std::signal(SIGPIPE, SIG_IGN);
  ShowInBrowser(url);
  return absl::OkStatus();
}

absl::StatusOr<ExitCode> RunClientCommand(const CommandLine& line, const std::string& token) {
  ABSL_ASSIGN_OR_RETURN(const Session session, Connect(line, token));
  Client& client = *session.client;
  for (const std::string& note : SendLeftParts(client, session.home, line.server)) PrintNote(note);
  switch (line.command) {
    case Command::kRecheck:
      return Recheck(session, line);
    case Command::kToken:
      return ManageTokens(client, line);
    case Command::kLog:
      return ShowAuditLog(client, line);
    case Command::kDelete:
    case Command::kGc:
      return Delete(session, line);
    case Command::kKey:
      return Done(ManageServiceKeys(client, line));
    case Command::kExport: {
      ABSL_ASSIGN_OR_RETURN(const std::string job, JobOrNewest(client, line));
      return Done(ExportJob(client, line, job));
    }
    case Command::kSend: {
      ABSL_ASSIGN_OR_RETURN(const fs::path installation, FindInstallation());
      return SendToTracker(client, line, installation, session.home);
    }
    default:
      return line.open ? Done(Open(session, line)) : RunQuery(client, line);
  }
}

absl::StatusOr<ExitCode> BackUpHome(const CommandLine& line) {
  ABSL_ASSIGN_OR_RETURN(const fs::path home, Home());
  ABSL_ASSIGN_OR_RETURN(const int64_t jobs, BackUp(home, line.path));
  PrintNote(absl::StrCat("copied ", Counted(jobs, "job"), " to ", line.path,
                         ". To restore, make that folder TWINRUN_HOME"));
  return kExitSuccess;
}

absl::StatusOr<ExitCode> Run(const CommandLine& line) {
  const std::string token = TakeTokenFromEnvironment();
  switch (line.command) {
    case Command::kAudit:
    case Command::kSubmit:
      return RunAudit(line, token);
    case Command::kRecord:
      return Record(line, token);
    case Command::kSelftest:
    case Command::kDemo: {
      ABSL_ASSIGN_OR_RETURN(const fs::path installation, FindInstallation());
      return line.command == Command::kDemo ? RunDemo(line, installation)
                                            : RunSelftest(line, installation);
    }
    case Command::kInit:
      return Done(InitSpec(line));
    case Command::kCompletions:
      PrintOut(CompletionScript(line.shell));
      return kExitSuccess;
    case Command::kServe:
      return Serve(line);
    case Command::kWorker:
      return Work(line, token);
    case Command::kBackup:
      return BackUpHome(line);
    case Command::kVerify:
      return VerifyExport(line);
    case Command::kSign:
      return Done(Sign(line, token));
    default:
      return line.command == Command::kKey && line.action == "create"
                 ? Done(CreateKey(line))
                 : RunClientCommand(line, token);
  }
}

}  // namespace
}  // namespace twinrun

int main(int argc, char** argv) {
  absl::InitializeLog();
  // gRPC's threads outlive main, and OpenSSL's state must not be freed under them.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  const auto parsed = twinrun::ParseCommandLine({argv + 1, argv + argc});
  if (const auto* code = std::get_if<twinrun::ExitCode>(&parsed)) return *code;
  const auto& line = std::get<twinrun::CommandLine>(parsed);
  absl::StatusOr<twinrun::ExitCode> code = twinrun::Run(line);
  if (code.ok() && std::ferror(stdout) != 0)
    code =
        absl::DataLossError("could not write all of the output. Check the disk that it goes to.");
  if (!code.ok()) twinrun::PrintNote(code.status().message());
  const twinrun::ExitCode result = code.value_or(twinrun::kExitTrouble);
  // git bisect would take exit code 2 for a bad commit.
  return line.bisect && result == twinrun::kExitTrouble ? twinrun::kExitAbortBisect : result;
}
