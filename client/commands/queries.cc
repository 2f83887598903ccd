#include "client/commands/queries.h"

#include <unistd.h>

#include <array>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "audit/job/gpus.h"
#include "client/commands/follow.h"
#include "client/commands/show.h"
#include "client/terminal/terminal.h"
#include "platform/crypto/file_sha256.h"
#include "platform/enum_word.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using Command = CommandLine::Command;

constexpr size_t kMostReasons = 5;
constexpr char kNoJobs[] = "there are no jobs yet. Start one: twinrun check -- python train.py";

absl::StatusOr<ExitCode> List(Client& client, const CommandLine& line) {
  v1::ListJobsRequest request;
  if (line.wrote) {
    ABSL_ASSIGN_OR_RETURN(*request.mutable_wrote_sha256(), FileSha256(*line.wrote));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, client.Jobs(line.limit, request));
  v1::ListJobsResponse all;
  std::vector<std::vector<std::string>> rows = {
      {"JOB", "SUBMITTED", "AUDIT", "STATE", "VERDICT", "COMMAND"}};
  for (const v1::Job& job : jobs) {
    *all.add_jobs() = job;
    const v1::JobSpec& spec = job.spec();
    rows.push_back(
        {job.id(), LocalTime(job.create_time()), EnumWord(spec.audit()), EnumWord(job.state()),
         job.verdict() == v1::VERDICT_UNSPECIFIED ? "-" : v1::Verdict_Name(job.verdict()),
         absl::StrCat(spec.name(), spec.name().empty() ? "" : ": ",
                      ShellWords({spec.command().begin(), spec.command().end()}))});
  }
  if (line.json) {
    PrintJson(all);
  } else if (jobs.empty()) {
    PrintNote(line.wrote ? "no job wrote a file with the contents of " + *line.wrote : kNoJobs);
  } else {
    PrintTable(rows);
    std::set<std::string> told;
    for (const v1::Job& job : std::views::reverse(jobs)) {
      if (told.size() < kMostReasons && told.insert(job.wait_reason()).second) PrintWaitReason(job);
    }
  }
  return line.wrote && jobs.empty() ? kExitDiverged : kExitSuccess;
}

absl::Status ListWorkers(Client& client, const CommandLine& line) {
  if (!line.cleared_device.empty()) return client.ClearSuspect(ValidUtf8(line.cleared_device));
  ABSL_ASSIGN_OR_RETURN(const v1::ListWorkersResponse all, client.Workers());
  std::vector<std::vector<std::string>> rows = {
      {"WORKER", "BUSY", "VERSION", "MACHINE", "GPUS", "CPU"}};
  for (const v1::WorkerStatus& worker : all.workers()) {
    const v1::Machine& machine = worker.machine();
    rows.push_back({worker.id(), absl::StrCat(worker.busy(), "/", worker.slots()), worker.twinrun(),
                    machine.id().substr(0, 6), DescribeGpus(machine),
                    absl::StrCat(machine.cpu_model(), ", ", machine.instruction_set(), ", ",
                                 Counted(machine.cores(), "core"))});
  }
  if (line.json) {
    PrintJson(all);
  } else if (!all.workers().empty()) {
    PrintTable(rows);
    for (const v1::WorkerStatus& worker : all.workers()) {
      for (const v1::SuspectDevice& suspect : worker.suspect_devices())
        PrintOut(PrintableLines(
            absl::StrCat("SUSPECT ", suspect.device(), ": ", suspect.evidence(), "\n")));
    }
  } else {
    PrintNote(line.server.empty()
                  ? "with no --server, each command runs its own worker"
                  : "no worker is connected. Start one: twinrun worker --server ADDRESS");
  }
  return absl::OkStatus();
}

// Copies a log from the request's offset to its current end, and advances the offset.
absl::Status CopyLog(Client& client, v1::ReadLogRequest& request, FILE* to) {
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const std::string data, client.ReadLog(request));
    if (data.empty()) return absl::OkStatus();
    request.set_offset(request.offset() + std::ssize(data));
    // On a terminal, the script's escape codes are made visible so that they have no effect.
    const std::string shown = isatty(fileno(to)) == 0 ? data : PrintableLines(data);
    std::fwrite(shown.data(), 1, shown.size(), to);
    std::fflush(to);
  }
}

absl::Status PrintLogs(Client& client, const CommandLine& line, const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, client.Report(id));
  v1::ReadLogRequest out;
  out.set_job(id);
  out.set_run(line.run.empty() ? report.obstacle().run() : ValidUtf8(line.run));
  out.set_log("stdout");
  out.set_node(line.node);
  v1::ReadLogRequest err = out;
  err.set_log("stderr");
  // If the run was killed and restarted, its logs from before the restart are printed first.
  std::array<v1::ReadLogRequest, 2> before = {out, err};
  for (int attempt = 0;; absl::SleepFor(absl::Milliseconds(250))) {
    ABSL_ASSIGN_OR_RETURN(const v1::Job job, client.Job(id));
    bool ended = HasEnded(job);
    for (const v1::Run& run : job.runs()) {
      if (out.run().empty()) out.set_run(run.plan().name());
      if (run.plan().name() != out.run()) continue;
      if (run.plan().has_part())
        return absl::NotFoundError(
            "a recorded command prints to its own terminal, so no log is kept.");
      ended = run.state() == v1::Run::STATE_ENDED;
      if (std::exchange(attempt, run.attempt()) == run.attempt()) continue;
      out.set_offset(0);
      err.set_offset(0);
    }
    err.set_run(out.run());
    if (!job.runs().empty()) {
      for (v1::ReadLogRequest& log : before) {
        log.set_run(out.run());
        log.set_log(&log == before.data() ? "stdout.1" : "stderr.1");
        ABSL_RETURN_IF_ERROR(CopyLog(client, log, &log == before.data() ? stdout : stderr));
      }
      ABSL_RETURN_IF_ERROR(CopyLog(client, out, stdout));
      ABSL_RETURN_IF_ERROR(CopyLog(client, err, stderr));
    }
    if (ended || !line.follow) return absl::OkStatus();
  }
}

absl::Status PrintReproducer(Client& client, const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, client.Report(id));
  for (const v1::Cause& cause : report.causes()) {
    if (cause.rerun().reproducer_run().empty()) continue;
    v1::ReadLogRequest request;
    request.set_job(id);
    request.set_run(cause.rerun().reproducer_run());
    request.set_log("reproducer");
    return CopyLog(client, request, stdout);
  }
  return absl::NotFoundError(
      absl::StrCat("job ", id,
                   " has no reproducer. One is stored when an operator is at fault and "
                   "the audit has --save-reproducer, if its inputs are under 128 MiB."));
}

absl::Status Cancel(Client& client, const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, client.Cancel(id));
  PrintNote(HasEnded(job) ? absl::StrCat("job ", job.id(), " has ended already")
                          : absl::StrCat("cancelling job ", job.id()));
  return absl::OkStatus();
}

absl::Status PrintHistory(Client& client, const CommandLine& line, const std::string& job) {
  ABSL_ASSIGN_OR_RETURN(const v1::GetHistoryResponse history, client.History(job));
  std::vector<std::vector<std::string>> rows = {
      {"JOB", "SUBMITTED", "STACK", "COMMIT", "VERDICT", "WEIGHTS", "CHANGE"}};
  const auto start = [](const std::string& id, size_t size) {
    return id.empty() ? "-" : id.substr(0, size);
  };
  const v1::HistoryEntry* changed = nullptr;
  for (const v1::HistoryEntry& entry : history.entries()) {
    rows.push_back({entry.job(), LocalTime(entry.create_time()), start(entry.stack_id(), 6),
                    start(entry.git_commit(), 7), v1::Verdict_Name(entry.verdict()),
                    start(entry.weights_digest(), 8), entry.summary()});
    if (entry.change() == v1::HistoryEntry::CHANGE_BITS) changed = &entry;
  }
  if (line.json) {
    PrintJson(history);
  } else if (history.entries().empty()) {
    PrintNote(absl::StrCat("no check that has ended shares job ", job,
                           "'s name, or its command and folder. A history is made of those."));
  } else {
    // PrintTable would clip the last column, which matters most here.
    PrintOut(absl::StrJoin(AlignColumns(rows), "\n") + "\n");
    if (changed == nullptr) return absl::OkStatus();
    PrintOut(absl::StrCat("\nFor the step and every difference: twinrun compare ", changed->since(),
                          " ", changed->job(), "\n"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> JobOrNewest(Client& client, const CommandLine& line) {
  if (!line.job.empty()) return line.job;
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, client.Jobs(1, {}));
  if (jobs.empty()) return absl::NotFoundError(kNoJobs);
  return jobs[0].id();
}

absl::StatusOr<ExitCode> RunQuery(Client& client, const CommandLine& line) {
  if (line.command == Command::kCompare) return Compare(client, line);
  if (line.command == Command::kList) return List(client, line);
  absl::Status status;
  if (line.command == Command::kWorkers) {
    status = ListWorkers(client, line);
  } else {
    ABSL_ASSIGN_OR_RETURN(const std::string job, JobOrNewest(client, line));
    if (line.command == Command::kWatch) {
      ABSL_ASSIGN_OR_RETURN(const v1::Report report, Follow(client, line, job));
      return ExitCodeOf(report, line);
    }
    status = line.reproducer                     ? PrintReproducer(client, job)
             : line.command == Command::kShow    ? Show(client, line, job)
             : line.command == Command::kLogs    ? PrintLogs(client, line, job)
             : line.command == Command::kHistory ? PrintHistory(client, line, job)
                                                 : Cancel(client, job);
  }
  if (!status.ok()) return status;
  return kExitSuccess;
}

}  // namespace twinrun
