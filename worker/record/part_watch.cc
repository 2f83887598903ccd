#include "worker/record/part_watch.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "platform/clock.h"
#include "platform/crypto/file_sha256.h"
#include "platform/json.h"
#include "platform/proto_time.h"
#include "platform/version.h"
#include "recorder/preload/file_log.h"
#include "worker/inputs/input_digests.h"
#include "worker/machine/machine.h"
#include "worker/output/run_secrets.h"
#include "worker/probe/attachment.h"
#include "worker/probe/launch.h"
#include "worker/record/saved_states.h"

namespace twinrun {
namespace {

using preload::FileEvent;

// The state is saved, and the processes are inspected, this often.
constexpr absl::Duration kChoreInterval = absl::Seconds(2);
// A script may write its last files for this long after its last sign of life in the spool.
constexpr absl::Duration kLongestLastWrite = absl::Minutes(10);

bool Always() { return true; }

// A later command does not know the run's secrets, so it keeps no text that could hold one.
void DropFreeText(v1::RunOutcome& outcome) {
  for (v1::Observation& seen : *outcome.mutable_observations()) {
    if (seen.kind() == v1::Observation::KIND_EXCEPTION)
      seen.mutable_detail()->resize(std::min(seen.detail().find(':'), seen.detail().size()));
  }
  for (auto& [name, value] : *outcome.mutable_fingerprint()->mutable_hyperparameters()) {
    double number = 0;
    bool truth = false;
    if (!absl::SimpleAtod(value, &number) && !absl::SimpleAtob(value, &truth)) value = kHidden;
  }
}

// Calls back with each whole record of a file log, and returns how many bytes those take.
size_t ForEachEvent(
    std::string_view log,
    absl::FunctionRef<void(FileEvent, const std::string& detail, const fs::path&)> visit) {
  for (size_t start = 0;;) {
    const size_t middle = log.find('\0', start);
    const size_t end = middle == log.npos ? middle : log.find('\0', middle + 1);
    if (end == log.npos) return start;
    if (middle > start && log[middle + 1] == '/') {
      visit(static_cast<FileEvent>(log[start]),
            std::string(log.substr(start + 1, middle - start - 1)),
            log.substr(middle + 1, end - middle - 1));
    }
    start = end + 1;
  }
}

}  // namespace

absl::StatusOr<Environment> PreparePart(Spool& spool, const v1::Snapshot& snapshot,
                                        const fs::path& library) {
  const v1::Job job = spool.AsJob();
  v1::ProbeConfig config;
  *config.mutable_plan() = spool.state().plan();
  config.set_root(OriginalRoot(job).string());
  config.set_origin(config.root());
  config.set_folder(OriginalPath(job, ".").string());
  config.set_scratch(spool.path().string());
  const Environment before = OwnEnvironment();
  Launch launch = {.command = {}, .environment = before};
  ABSL_ASSIGN_OR_RETURN(
      launch.own_settings,
      AttachProbe(config, {spool.path(), spool.path(), library}, launch.environment));
  v1::RunOutcome& outcome = *spool.state().mutable_outcome();
  v1::Fingerprint& fingerprint = *outcome.mutable_fingerprint();
  *fingerprint.mutable_machine() = DescribeMachine(before);
  fingerprint.set_twinrun(kVersion);
  fingerprint.set_git_commit(job.source().git_commit());
  if (!snapshot.entries().empty()) fingerprint.set_code_sha256(CodeSha256(snapshot));
  ProbeNotes notes(spool.path(), config.folder(), outcome);
  NoteLaunch(launch, notes, fingerprint);
  ABSL_RETURN_IF_ERROR(
      WriteFile(spool.path() / trace::kFileListFile, snapshot.SerializeAsString()));
  ABSL_RETURN_IF_ERROR(spool.Save());
  std::erase_if(launch.environment, [&](const auto& variable) {
    return before.contains(variable.first) && before.at(variable.first) == variable.second;
  });
  return launch.environment;
}

PartWatch::PartWatch(Spool& spool, Secrets secrets)
    : spool_(spool),
      secrets_(std::move(secrets)),
      outcome_(spool.state().outcome()),
      notes_(spool.path(), OriginalPath(spool.AsJob(), "."), outcome_),
      output_(spool.path(), "", secrets_),
      written_(spool.AsJob(), spool.home(), *spool.state().mutable_log()),
      loaded_(spool),
      file_log_(spool.path(), preload::kFileLog) {}

void PartWatch::Take(FileEvent event, const std::string& detail, const fs::path& path) {
  Opening opening = {event};
  FileStamp& stamp = opening.stamp;
  // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion)
  if (event == FileEvent::kCreated) {
    written_.NoteCreated(path);
  } else if (event == FileEvent::kRead) {
    if (!is_placed_ && !written_.WasWritten(path) &&
        std::sscanf(detail.c_str(), "%ld %ld", &stamp.size, &stamp.modified_ns) == 2)
      loaded_.NoteRead(path, stamp);
  } else if (std::sscanf(detail.c_str(), "%ld %lu %ld %ld", &opening.step, &opening.inode,
                         &stamp.size, &stamp.modified_ns) == 4) {
    if (opening.step < 0) opening.step = output_.steps();
    event == FileEvent::kSaved ? written_.NoteSaved(path, opening)
                               : written_.NoteWritten(path, opening);
  }
  // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
}

void PartWatch::ReadFileLog() {
  file_log_
      .Read([this](int, std::string_view log) {
        return ForEachEvent(log, std::bind_front(&PartWatch::Take, this));
      })
      .IgnoreError();
}

void PartWatch::CatchUp() {
  // The traces are read first, so that the log then has all that came before their steps.
  output_.Follow(/*run_is_over=*/false);
  ReadFileLog();
  notes_.Read();
  if (is_placed_ || output_.steps() == 0) return;
  is_placed_ = is_unsaved_ = true;
  if (!spool_.state().job().empty()) return;
  loaded_.Settle(std::ranges::count(outcome_.observations(), v1::Observation::KIND_OPTIMIZER_LOADED,
                                    &v1::Observation::kind) > 0);
}

void PartWatch::Look() {
  CatchUp();
  is_unsaved_ = written_.Look(output_.steps(), spool_.state().pid()) || is_unsaved_;
  if (SteadyTime() - last_chores_ < kChoreInterval) return;
  std::vector<Descendant> processes = Descendants(spool_.state().pid());
  processes.insert(processes.begin(), {spool_.state().pid(), getpid()});
  notes_.Inspect(processes);
  DigestNextSnapshot(spool_);
  spool_.ShowLife();
  if (is_unsaved_) is_unsaved_ = !spool_.Save().ok();
  last_chores_ = SteadyTime();
}

void PartWatch::DigestInputs(const v1::Snapshot& snapshot) {
  const v1::Job job = spool_.AsJob();
  // What the run wrote itself, and the checkpoints that it resumed from, are listed apart.
  std::string reads;
  std::set<fs::path> known;
  for (const v1::SnapshotEntry& entry : snapshot.entries()) {
    if (entry.kind() == v1::SnapshotEntry::KIND_FILE)
      known.insert(OriginalRoot(job) / entry.path());
  }
  v1::PartLog& log = *spool_.state().mutable_log();
  const auto take = [&](FileEvent event, const std::string& detail, const fs::path& path) {
    if (event != FileEvent::kRead || loaded_.WasLoaded(path)) return;
    if (!written_.WasWritten(path)) {
      reads.append(1, static_cast<char>(event)).append(detail).append(1, '\0');
      reads.append(path.native()).append(1, '\0');
      return;
    }
    const std::vector<std::string> fields = absl::StrSplit(detail, ' ');
    int64_t changed_ns = 0;
    if (!absl::SimpleAtoi(fields.back(), &changed_ns) ||
        absl::FromUnixNanos(changed_ns) > FromProto(job.create_time()) ||
        !known.insert(path).second)
      return;
    log.add_lost_inputs(NameOfInput(job, path));
    if (IsCheckpointName(path))
      log.add_gaps(absl::StrCat("it read ", NameOfInput(job, path),
                                " and then changed it, so what it read has no digest"));
  };
  ForEachEvent(HostLogs(spool_.path(), preload::kFileLog).ReadAll(), take);
  const RunFolder in_place = {
      .top = spool_.path(), .root = OriginalRoot(job), .folder = OriginalPath(job, ".")};
  const FileUse use = ReadFileUse(
      reads, {.job = job,
              .snapshot = snapshot,
              .run = in_place,
              .start = FromProto(job.create_time()),
              .ignored = {spool_.home(), RealPath(spool_.path() / "recorder.so").parent_path()}});
  for (const v1::Observation& seen : use.observations) notes_.Observe(seen);
  AddDataDigests(job, spool_.home(), Always, *outcome_.mutable_fingerprint()).IgnoreError();
  AddReadDigests(job, use, spool_.home(), secrets_, Always, *outcome_.mutable_fingerprint());
}

absl::Status PartWatch::Seal(std::optional<int> status, bool is_late) {
  const absl::Time end = is_late ? absl::FromUnixNanos(spool_.LastActivity()) : absl::Now();
  const absl::Duration followed = SteadyTime() - start_;
  spool_.FreeReserve();
  CatchUp();
  v1::PartLog& log = *spool_.state().mutable_log();
  log.set_version(1);
  log.set_end_unseen(!status);
  if (is_late) {
    log.add_gaps(
        absl::StrCat("twinrun was killed, so the run's last files got their digests only at ",
                     absl::FormatTime("%Y-%m-%d %H:%M UTC", absl::Now(), absl::UTCTimeZone())));
  } else if (!status) {
    log.add_gaps("twinrun was killed, so the command's exit code is not known");
  }
  written_.Finish(output_.steps(), is_late ? absl::ToUnixNanos(end + kLongestLastWrite)
                                           : std::numeric_limits<int64_t>::max());
  loaded_.NoteReplaced();
  ListSavedStates(spool_, written_);
  for (const std::string& name : output_.TraceNames()) {
    outcome_.add_traces(name);
    ABSL_ASSIGN_OR_RETURN((*log.mutable_traces())[name], FileSha256(spool_.path() / name));
  }

  v1::Snapshot snapshot;
  if (!snapshot.ParseFromString(ReadFile(spool_.path() / trace::kFileListFile).value_or("")))
    snapshot.Clear();
  LearnInherited(OwnEnvironment(), spool_.AsJob(), snapshot, secrets_);
  DigestInputs(snapshot);
  notes_.Conclude();
  outcome_.mutable_fingerprint()->set_stack_id(StackId(outcome_.fingerprint()));
  outcome_.set_end(v1::RunOutcome::END_EXITED);
  outcome_.set_seconds(absl::ToDoubleSeconds(
      is_late ? end - FromProto(spool_.state().plan().part().start_time()) : followed));
  if (status && WIFSIGNALED(*status)) outcome_.set_signal(WTERMSIG(*status));
  if (status && WIFEXITED(*status)) outcome_.set_exit_code(WEXITSTATUS(*status));
  if (is_late) DropFreeText(outcome_);
  secrets_.HideIn(outcome_);
  ABSL_RETURN_IF_ERROR(
      WriteFile(spool_.path() / trace::kPartLogFile, ToJson(log, JsonStyle::kAsTyped)));
  *spool_.state().mutable_outcome() = outcome_;
  return spool_.Save();
}

}  // namespace twinrun
