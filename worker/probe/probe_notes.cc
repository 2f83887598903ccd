#include "worker/probe/probe_notes.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/json/json.h"
#include "platform/text.h"
#include "recorder/session/contract.h"

namespace twinrun {
namespace {

using v1::Observation;

constexpr int kMaxObservationsOfAKind = 1000;
constexpr size_t kLongestSubject = 500;

// Known fields win, so that the settings are the first step's. Later notes add only what is new.
void AddMissingFields(v1::Fingerprint later, v1::Fingerprint& known) {
  if (!known.software().gpus().empty()) later.mutable_software()->clear_gpus();
  later.MergeFrom(known);
  known = std::move(later);
}

// In version 1 of the contract, a LibTorch program said hello with an observation.
void UpgradeFirstVersion(v1::ProbeNote& note) {
  note.clear_observation();
  note.set_could_train("the program");
  note.mutable_hello()->set_version(session::kVersion);
  note.mutable_hello()->mutable_probe()->set_language(v1::Probe::LANGUAGE_CPP);
  note.mutable_hello()->mutable_probe()->add_frameworks("torch");
}

}  // namespace

ProbeNotes::ProbeNotes(const fs::path& probe_folder, const fs::path& run_folder,
                       v1::RunOutcome& outcome)
    : path_(probe_folder / session::kNotesFile),
      folder_prefix_(run_folder / ""),
      outcome_(outcome) {}

void ProbeNotes::Read() {
  const absl::StatusOr<std::string> text = ReadFile(path_, offset_);
  if (!text.ok()) return Observe(Observation::KIND_RECORDER_FAULT, "", text.status().message());
  const std::string_view lines = std::string_view(*text).substr(0, text->rfind('\n') + 1);
  offset_ += std::ssize(lines);
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) Parse(line);
}

void ProbeNotes::Parse(std::string_view line) {
  v1::ProbeNote note;
  if (!google::protobuf::json::JsonStringToMessage(ValidUtf8(line), &note).ok()) {
    // The note may have reported a fault, so a note that cannot be read counts as one.
    return Observe(Observation::KIND_RECORDER_FAULT, "", "a note from the probe cannot be read");
  }
  if (note.observation().kind() == Observation::KIND_ATTACHED) UpgradeFirstVersion(note);
  if (note.has_hello()) Greet(note.pid(), note.hello());
  if (note.detached()) probes_.erase(note.pid());
  if (note.has_observation()) Observe(note.observation());
  if (note.has_could_train() || note.detached()) could_train_[note.pid()] = note.could_train();
  if (note.wait_status() != 0) NoteEnd(note.pid(), note.wait_status());
  if (!note.has_fingerprint()) return;
  v1::RunOutcome& described = described_[note.role()];
  AddMissingFields(note.fingerprint(), *described.mutable_fingerprint());
  if (!described.has_probe() && IsAttached(note.pid()))
    *described.mutable_probe() = probes_[note.pid()];
}

void ProbeNotes::Greet(pid_t pid, const v1::ProbeHello& hello) {
  if (hello.version() != session::kVersion) {
    return Observe(Observation::KIND_RECORDER_FAULT, "",
                   "the probe is of another version of twinrun than the worker");
  }
  const bool has_framework = !hello.probe().frameworks().empty();
  // A program that is linked with its framework has that loaded before it can say hello.
  if (probes_.insert_or_assign(pid, hello.probe()).second && has_framework) unattached_.erase(pid);
  if (!hello.python().empty() && (python_.empty() || has_framework)) python_ = hello.python();
  Observe(Observation::KIND_ATTACHED, "");
  if (has_framework) Observe(Observation::KIND_TORCH_IMPORTED, "");
  if (hello.world_size() > 0)
    Observe(Observation::KIND_RANK, absl::StrCat(hello.rank()), absl::StrCat(hello.world_size()));
}

void ProbeNotes::NoteEnd(pid_t pid, int status) {
  const auto script = could_train_.extract(pid);
  // SIGTERM is how a pool ends its idle workers.
  if (!script || script.mapped().empty() || deaths_expected_ ||
      (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM))
    return;
  Observe(Observation::KIND_PROCESS_FAILED, script.mapped(),
          WIFSIGNALED(status)
              ? absl::StrCat("signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")")
              : absl::StrCat("exit code ", WEXITSTATUS(status)));
}

void ProbeNotes::ExpectDeaths() {
  Read();
  deaths_expected_ = true;
}

void ProbeNotes::Inspect(const std::vector<Descendant>& processes) {
  std::map<pid_t, std::vector<std::string>> unknown;
  for (const Descendant& process : processes) {
    if (IsAttached(process.pid) || !HasFrameworkLoaded(process.pid)) continue;
    // Between fork and exec, a child looks like its parent.
    std::vector<std::string> words = CommandLine(process.pid);
    if (!words.empty() && words != CommandLine(process.parent))
      unknown[process.pid] = std::move(words);
  }
  // The notes are read after the processes, since a probe writes its note before a framework loads.
  Read();
  std::set<pid_t> suspects;
  for (const auto& [pid, words] : unknown) {
    if (IsAttached(pid)) continue;
    // It must be seen twice, which rules out brief tools such as ldd but not an import of torch.
    if (suspects_.contains(pid)) unattached_.emplace(pid, ShellWords(words));
    suspects.insert(pid);
  }
  suspects_ = std::move(suspects);
}

void ProbeNotes::Conclude() {
  for (const auto& [pid, command] : unattached_) Observe(Observation::KIND_NOT_ATTACHED, command);
  for (const auto& [role, described] : described_) {
    AddMissingFields(described.fingerprint(), *outcome_.mutable_fingerprint());
    if (!outcome_.has_probe() && described.has_probe())
      *outcome_.mutable_probe() = described.probe();
  }
}

void ProbeNotes::Observe(Observation::Kind kind, std::string_view subject,
                         std::string_view detail) {
  Observation observation;
  observation.set_kind(kind);
  observation.set_subject(ValidUtf8(subject.substr(0, kLongestSubject)));
  observation.set_detail(ValidUtf8(detail));
  Observe(std::move(observation));
}

void ProbeNotes::Observe(Observation observation) {
  for (std::string* text : {observation.mutable_subject(), observation.mutable_detail()}) {
    absl::StrReplaceAll({{folder_prefix_, ""}}, text);
  }
  int& count = counts_[observation.kind()];
  if (count >= kMaxObservationsOfAKind || !seen_.insert(observation.SerializeAsString()).second)
    return;
  ++count;
  *outcome_.add_observations() = std::move(observation);
}

}  // namespace twinrun
