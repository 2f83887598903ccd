#include "client/commands/audits.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "audit/job/secrets.h"
#include "audit/kinds/baseline/entries.h"
#include "audit/kinds/spec.h"
#include "client/commands/follow.h"
#include "client/commands/patch_file.h"
#include "client/commands/sides.h"
#include "client/snapshot/snapshot.h"
#include "client/spec/baseline_file.h"
#include "client/spec/spec_file.h"
#include "client/spec/spec_values.h"
#include "client/spec/users_file.h"
#include "client/terminal/terminal.h"
#include "platform/crypto/sha256.h"
#include "platform/text.h"

namespace twinrun {
namespace {

constexpr absl::Duration kLongestPlanning = absl::Seconds(10);

// If the file to check against or to save to has entries, the job adopts that file's conditions.
absl::Status ReadBaseline(JobToSubmit& job) {
  const bool saving = job.spec.baseline().empty();
  const std::string& name = saving ? job.spec.save_baseline() : job.spec.baseline();
  if (name.empty()) return absl::OkStatus();
  const fs::path path = (job.folder / name).lexically_normal();
  if (saving) ABSL_RETURN_IF_ERROR(PrepareUsersFile(path));
  ABSL_ASSIGN_OR_RETURN(v1::Baseline baseline,
                        (saving ? ReadBaselineToSave : ReadBaselineFile)(path));
  if (baseline.stacks().empty()) return absl::OkStatus();
  if (const absl::Status status = AdoptConditions(baseline.conditions(), job.spec); !status.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", status.message()));
  }
  if (!saving) job.baseline = std::move(baseline);
  return absl::OkStatus();
}

absl::StatusOr<v1::Source> SendSource(Client& client, const CommandLine& line, JobToSubmit& job,
                                      const fs::path& home) {
  v1::Source source;
  if (job.spec.reference().empty()) {
    // The snapshot leaves out twinrun's own files, and a spec file that holds a secret.
    std::vector<fs::path> left_out = {home};
    for (const std::string& name : {line.junit, line.token_file}) {
      if (!name.empty()) left_out.emplace_back(name);
    }
    for (const std::string& name :
         {job.spec.baseline(), job.spec.save_baseline(), job.spec.fix()}) {
      if (!name.empty()) left_out.push_back(job.folder / name);
    }
    if (v1::JobSpec spec = job.spec;
        line.command == CommandLine::Command::kSubmit && !TakeSecrets(spec).empty())
      left_out.emplace_back(line.spec_file);
    const auto send = job.spec.audit() == v1::AUDIT_KIND_DIFF ? SendSides : SendSnapshot;
    ABSL_ASSIGN_OR_RETURN(source,
                          send(client, job.folder, left_out, line.server.empty(), job.spec));
  }
  if (job.baseline) {
    v1::PutChunksRequest request;
    v1::Chunk& chunk = *request.add_chunks();
    chunk.set_data(job.baseline->SerializeAsString());
    chunk.set_sha256(Sha256Hex(chunk.data()));
    source.set_baseline_sha256(chunk.sha256());
    ABSL_RETURN_IF_ERROR(client.PutChunks(request));
  }
  return source;
}

absl::StatusOr<v1::Job> SendJob(Client& client, const CommandLine& line, JobToSubmit& job,
                                const fs::path& home) {
  ABSL_ASSIGN_OR_RETURN(const v1::Source source, SendSource(client, line, job, home));
  return client.Submit(job.spec, source);
}

// Prints why the job waits, if it does. That is known only once the server has planned its runs.
void TellIfWaiting(Client& client, const std::string& id) {
  const absl::Time deadline = absl::Now() + kLongestPlanning;
  absl::StatusOr<v1::Job> job = client.Job(id);
  while (job.ok() && job->state() == v1::Job::STATE_QUEUED && job->runs().empty() &&
         job->wait_reason().empty() && absl::Now() < deadline) {
    absl::SleepFor(absl::Milliseconds(10));
    job = client.Job(id);
  }
  if (job.ok()) PrintWaitReason(*job);
}

// A job's secrets are not stored, so `seeds --add` takes them from the command and options that the
// user has typed again, or from environment variables of the same names.
absl::StatusOr<SecretValues> RetypedSecrets(const CommandLine& line, const v1::Job& job) {
  const auto may_be_typed = [&](const auto& field) {
    const std::string& name = field.first;
    return name == "audit" ||
           (job.secret_count() > 0 && (name == "command" || name == "env" || name == "variants"));
  };
  if (!std::ranges::all_of(line.spec_fields, may_be_typed)) {
    return absl::InvalidArgumentError(
        "--add runs a job's own command, with its own options. Write: twinrun seeds --add N --job "
        "JOB");
  }
  v1::JobSpec typed;
  ABSL_RETURN_IF_ERROR(SetFlags(line, typed));
  for (const auto& [name, value] : job.spec().env()) {
    if (const char* own = std::getenv(name.c_str())) typed.mutable_env()->emplace(name, own);
  }
  SecretValues secrets = MatchSecrets(job.spec(), typed);
  if (std::ssize(secrets) >= job.secret_count()) return secrets;
  std::vector<std::string> words = {"twinrun", "seeds", "--add", absl::StrCat(line.add_seeds),
                                    "--job",   job.id()};
  for (const auto& [name, value] : job.spec().env()) {
    if (absl::StrContains(value, "(hidden"))
      words.insert(words.end(), {"--env", absl::StrCat(name, "=", value)});
  }
  for (const v1::Variant& variant : job.spec().variants()) {
    const std::string arguments = ShellWords({variant.args().begin(), variant.args().end()});
    if (absl::StrContains(arguments, "(hidden"))
      words.insert(words.end(), {"--variant", absl::StrCat(variant.name(), "=", arguments)});
  }
  words.emplace_back("--");
  words.insert(words.end(), job.spec().command().begin(), job.spec().command().end());
  return absl::InvalidArgumentError(
      absl::StrCat("job ", job.id(),
                   " had secrets, which were not kept. Fill them in and run: ", ShellWords(words)));
}

}  // namespace

absl::Status SetFlags(const CommandLine& line, v1::JobSpec& spec) {
  for (const auto& [name, text] : line.spec_fields) {
    // The sides of a diff are typed as whole lines.
    const bool is_line =
        name == "resume_args" || name == "before" || (name == "command" && line.has_sides);
    const absl::Status status = (is_line ? SetSpecWords : SetSpecField)(
        spec, *v1::JobSpec::descriptor()->FindFieldByName(name), text);
    const bool lacks_path = (name.ends_with("baseline") || name == "fix") && text.empty();
    if (status.ok() && !lacks_path) continue;
    const std::string flag =
        name == "command" || name == "before"
            ? "the command"
            : "--" + absl::StrReplaceAll(name, {{"_", "-"}, {"variants", "variant"}});
    return absl::InvalidArgumentError(
        absl::StrCat(flag, ": ", lacks_path ? "the file's name is empty" : status.message()));
  }
  return absl::OkStatus();
}

absl::Status PrepareJunit(const fs::path& path) {
  ABSL_RETURN_IF_ERROR(PrepareUsersFile(path));
  const std::string start = ReadFile(path, 0, 256).value_or("");
  if (start.empty()) return absl::OkStatus();
  if (!absl::StrContains(start, "<testsuite")) {
    return absl::InvalidArgumentError(
        path.string() + " is there already, and is no JUnit report. Give --junit another name.");
  }
  std::error_code error;
  fs::remove(fs::canonical(path, error), error);
  return error ? absl::ErrnoToStatus(error.value(), "cannot remove " + path.string())
               : absl::OkStatus();
}

absl::StatusOr<JobToSubmit> ReadJob(const CommandLine& line) {
  JobToSubmit job = {.spec = {}, .folder = ".", .baseline = {}};
  if (!line.junit.empty()) ABSL_RETURN_IF_ERROR(PrepareJunit(line.junit));
  if (line.command == CommandLine::Command::kSubmit) {
    ABSL_ASSIGN_OR_RETURN(job.spec, ReadSpecFile(line.spec_file));
    // A pipe, as from <(...), is in no folder.
    std::error_code ignored;
    const bool is_descriptor =
        line.spec_file == "/dev/stdin" || line.spec_file.starts_with("/dev/fd/");
    if (!is_descriptor && line.spec_file != "-" && fs::is_regular_file(line.spec_file, ignored))
      job.folder = (job.folder / line.spec_file).parent_path();
  }
  ABSL_RETURN_IF_ERROR(SetFlags(line, job.spec));
  if (line.detach && line.server.empty()) {
    return absl::InvalidArgumentError(
        "--detach needs a server to leave the job with. Pass --server, or drop --detach.");
  }
  if (line.detach && (line.bisect || !line.junit.empty() || !job.spec.save_baseline().empty() ||
                      !job.spec.fix().empty())) {
    return absl::InvalidArgumentError(
        "--junit, --bisect, fix and save_baseline wait for the verdict. Drop --detach.");
  }
  if (line.command == CommandLine::Command::kSubmit &&
      (job.spec.audit() == v1::AUDIT_KIND_RECORD || job.spec.audit() == v1::AUDIT_KIND_LAUNCH))
    return absl::InvalidArgumentError("a record cannot be submitted. Run: twinrun record");
  ABSL_RETURN_IF_ERROR(CompleteSpec(job.spec).status());
  ABSL_RETURN_IF_ERROR(ReadBaseline(job));
  ABSL_ASSIGN_OR_RETURN(job.spec, CompleteSpec(job.spec));
  const bool takes_ci_flags = job.spec.audit() == v1::AUDIT_KIND_CHECK ||
                              job.spec.audit() == v1::AUDIT_KIND_RESUME ||
                              job.spec.audit() == v1::AUDIT_KIND_DIFF;
  if (!takes_ci_flags && (line.bisect || !line.junit.empty())) {
    return absl::InvalidArgumentError(
        "--junit and --bisect are for check, resume and diff. Drop them.");
  }
  if (!line.junit.empty() && fs::path(line.junit).lexically_normal() ==
                                 (job.folder / job.spec.save_baseline()).lexically_normal()) {
    return absl::InvalidArgumentError("--junit names the baseline's file. Give it one of its own.");
  }
  if (!job.spec.fix().empty()) ABSL_RETURN_IF_ERROR(PreparePatchFile(job.folder / job.spec.fix()));
  return job;
}

absl::StatusOr<ExitCode> RunJob(Client& client, const CommandLine& line, JobToSubmit job,
                                const fs::path& home) {
  const fs::file_time_type began = fs::file_time_type::clock::now();
  absl::StatusOr<v1::Job> sent = SendJob(client, line, job, home);
  // Garbage collection may have removed the upload before the job referred to it, so send again.
  if (absl::IsFailedPrecondition(sent.status())) sent = SendJob(client, line, job, home);
  ABSL_ASSIGN_OR_RETURN(const v1::Job submitted, std::move(sent));
  if (line.detach) {
    TellIfWaiting(client, submitted.id());
    line.json ? PrintJson(submitted) : PrintOut(submitted.id() + "\n");
    return kExitSuccess;
  }
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, FollowOwnJob(client, line, submitted.id()));
  if (!job.spec.fix().empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::string done,
                          WritePatchFile((job.folder / job.spec.fix()).lexically_normal(),
                                         job.folder, began, report));
    PrintNote(done);
  }
  if (report.has_baseline_entry()) {
    ABSL_ASSIGN_OR_RETURN(
        const std::string done,
        SaveBaselineEntry((job.folder / job.spec.save_baseline()).lexically_normal(), job.spec,
                          report.baseline_entry()));
    PrintNote(done);
  } else if (!job.spec.save_baseline().empty()) {
    PrintNote("no baseline was saved");
    if (report.verdict() == v1::IDENTICAL) return kExitTrouble;
  }
  return ExitCodeOf(report, line);
}

absl::StatusOr<v1::Job> JobToExtend(Client& client, const CommandLine& line) {
  if (!line.job.empty()) return client.Job(line.job);
  v1::ListJobsRequest seeds;
  seeds.set_audit(v1::AUDIT_KIND_SEEDS);
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Job> newest, client.Jobs(1, seeds));
  if (!newest.empty()) return newest[0];
  return absl::NotFoundError(
      "there is no seeds audit to add to. Start one: twinrun seeds -- python train.py");
}

absl::StatusOr<ExitCode> AddSeeds(Client& client, const CommandLine& line, const v1::Job& job) {
  ABSL_ASSIGN_OR_RETURN(const SecretValues secrets, RetypedSecrets(line, job));
  ABSL_RETURN_IF_ERROR(client.AddSeeds(job.id(), line.add_seeds, secrets).status());
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, FollowOwnJob(client, line, job.id()));
  return ExitCodeOf(report, line);
}

}  // namespace twinrun
