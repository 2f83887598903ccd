#include "client/commands/follow.h"

#include <unistd.h>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/report/formats/junit.h"
#include "audit/report/formats/text.h"
#include "audit/report/sections/findings.h"
#include "audit/verdict/headline.h"
#include "client/spec/users_file.h"
#include "client/terminal/interrupts.h"
#include "client/terminal/progress.h"
#include "client/terminal/terminal.h"

namespace twinrun {
namespace {

bool IsExplaining(const v1::Job& job) {
  return job.verdict() == v1::DIVERGED && !HasEnded(job) && !job.cancelling() &&
         !job.spec().no_explain() && job.spec().audit() != v1::AUDIT_KIND_RESUME &&
         job.spec().audit() != v1::AUDIT_KIND_RECORD && job.spec().audit() != v1::AUDIT_KIND_DIFF;
}

std::string FirstFinding(const v1::Job& job, const v1::Report& report) {
  return absl::StrCat(report.headline(), ": ", WhatDiffers(report.divergence()), ". Looking for ",
                      report.divergence().earliest_step() > 0 ? "the step in 2 runs, and " : "",
                      "the cause in up to ", job.spec().explain_runs(), " more runs.");
}

absl::StatusOr<v1::Job> ShowProgress(Client& client, const std::string& job) {
  Progress progress;
  bool told = false;
  return client.Watch(job, [&](const v1::Job& now) {
    if (!told && IsExplaining(now)) {
      const absl::StatusOr<v1::Report> so_far = client.Report(job);
      told = so_far.ok() && so_far->has_divergence();
      if (told) progress.Announce(FirstFinding(now, *so_far));
    }
    progress.Show(now);
  });
}

}  // namespace

void PrintWaitReason(const v1::Job& job) {
  if (!job.wait_reason().empty())
    PrintNote(absl::StrCat("job ", job.id(), " waits: ", job.wait_reason()));
}

void PrintReport(const v1::Report& report, const CommandLine& line) {
  if (line.json) {
    v1::Report brief = report;
    brief.clear_timelines();
    return PrintJson(brief);
  }
  const Terminal terminal = Terminal::Of(STDOUT_FILENO);
  PrintOut(TextReport(report, {.colour = terminal.colour,
                               .width = terminal.width,
                               .names_job = line.command != CommandLine::Command::kCompare}));
}

ExitCode ExitCodeOf(const v1::Report& report, const CommandLine& line) {
  if (report.has_diagnosis()) return report.diagnosis().complete() ? kExitSuccess : kExitTrouble;
  if (report.has_seeds()) return report.seeds().answered() ? kExitSuccess : kExitTrouble;
  if (report.has_record() && report.verdict() == v1::VERDICT_UNSPECIFIED)
    return report.record().gaps().empty() ? kExitSuccess : kExitTrouble;
  if (Passes(report)) return kExitSuccess;
  if (report.verdict() == v1::DIVERGED) return kExitDiverged;
  const bool cancelled = report.obstacle().kind() == v1::Obstacle::KIND_CANCELLED;
  return line.bisect && !cancelled ? kExitSkipCommit : kExitTrouble;
}

absl::StatusOr<v1::Report> Follow(Client& client, const CommandLine& line, const std::string& job) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job ended, ShowProgress(client, job));
  ABSL_ASSIGN_OR_RETURN(v1::Report report, client.Report(job));
  if (line.command == CommandLine::Command::kRecheck && report.has_last_recheck())
    report = v1::Report(report.last_recheck());
  PrintReport(report, line);
  if (!line.junit.empty())
    ABSL_RETURN_IF_ERROR(WriteUsersFile(line.junit, JunitReport(ended, report)));
  return report;
}

absl::StatusOr<v1::Report> FollowOwnJob(Client& client, const CommandLine& line,
                                        const std::string& job) {
  const InterruptHandler on_interrupt([&](int) {
    if (const absl::Status status = client.Cancel(job).status(); !status.ok())
      PrintNote(status.message());
  });
  return Follow(client, line, job);
}

}  // namespace twinrun
