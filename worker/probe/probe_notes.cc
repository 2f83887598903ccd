#include "worker/probe/probe_notes.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/json/json.h"
#include "platform/text.h"
#include "recorder/preload/settings.h"

namespace twinrun {
namespace {

using v1::Observation;

constexpr int kMaxObservationsOfAKind = 1000;
constexpr size_t kLongestSubject = 500;

// What was read first stands, so that settings are those of the first step. Later notes add what
// has been loaded since.
void AddMissingFields(v1::Fingerprint later, v1::Fingerprint& known) {
  if (!known.software().gpus().empty()) later.mutable_software()->clear_gpus();
  later.MergeFrom(known);
  known = std::move(later);
}

}  // namespace

ProbeNotes::ProbeNotes(const fs::path& probe_folder, const fs::path& run_folder,
                       v1::RunOutcome& outcome)
    : path_(probe_folder / preload::kNotesFile),
      folder_prefix_(run_folder / ""),
      outcome_(outcome) {}

void ProbeNotes::Read() {
  const absl::StatusOr<std::string> text = ReadFile(path_, offset_);
  if (!text.ok()) {
    Observation fault;
    fault.set_kind(Observation::KIND_RECORDER_FAULT);
    fault.set_detail(ValidUtf8(text.status().message()));
    return Observe(fault);
  }
  const std::string_view lines = std::string_view(*text).substr(0, text->rfind('\n') + 1);
  offset_ += std::ssize(lines);
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) Parse(line);
}

void ProbeNotes::Parse(std::string_view line) {
  v1::ProbeNote note;
  if (!google::protobuf::json::JsonStringToMessage(ValidUtf8(line), &note).ok()) {
    // It could have been word of a fault, so it counts as one.
    note.mutable_observation()->set_kind(Observation::KIND_RECORDER_FAULT);
    note.mutable_observation()->set_detail("a note from the probe cannot be read");
  }
  if (note.observation().kind() == Observation::KIND_ATTACHED) {
    attached_.insert(note.pid());
    // Such a program has torch loaded before its first line runs.
    if (note.observation().subject() == "libtorch") unattached_.erase(note.pid());
  }
  if (note.detached()) attached_.erase(note.pid());
  if (note.has_observation()) Observe(note.observation());
  if (!note.python().empty() &&
      (python_.empty() || note.observation().kind() == Observation::KIND_TORCH_IMPORTED))
    python_ = note.python();
  if (note.observation().subject() == "libtorch") could_train_[note.pid()] = "the program";
  if (note.has_could_train() || note.detached()) could_train_[note.pid()] = note.could_train();
  if (note.wait_status() != 0) NoteEnd(note.pid(), note.wait_status());
  if (note.has_fingerprint()) AddMissingFields(note.fingerprint(), fingerprints_[note.role()]);
}

void ProbeNotes::NoteEnd(pid_t pid, int status) {
  const auto script = could_train_.extract(pid);
  // SIGTERM is how a pool ends its idle workers.
  if (!script || script.mapped().empty() || deaths_expected_ ||
      (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM))
    return;
  Observation failed;
  failed.set_kind(Observation::KIND_PROCESS_FAILED);
  failed.set_subject(script.mapped());
  failed.set_detail(WIFSIGNALED(status) ? absl::StrCat("signal ", WTERMSIG(status), " (",
                                                       strsignal(WTERMSIG(status)), ")")
                                        : absl::StrCat("exit code ", WEXITSTATUS(status)));
  Observe(std::move(failed));
}

void ProbeNotes::ExpectDeaths() {
  Read();
  deaths_expected_ = true;
}

void ProbeNotes::Inspect(const std::vector<Descendant>& processes) {
  std::map<pid_t, std::vector<std::string>> unknown;
  for (const Descendant& process : processes) {
    if (attached_.contains(process.pid) || !HasTorchLoaded(process.pid)) continue;
    // Between fork and exec, a child looks like its parent.
    std::vector<std::string> words = CommandLine(process.pid);
    if (!words.empty() && words != CommandLine(process.parent))
      unknown[process.pid] = std::move(words);
  }
  // After the look at the processes, since a probe writes its note before torch can be loaded.
  Read();
  std::set<pid_t> suspects;
  for (const auto& [pid, words] : unknown) {
    if (attached_.contains(pid)) continue;
    // Seen twice: importing torch takes far longer than that, and tools such as ldd far less.
    if (suspects_.contains(pid)) unattached_.emplace(pid, ShellWords(words));
    suspects.insert(pid);
  }
  suspects_ = std::move(suspects);
}

void ProbeNotes::Conclude() {
  for (const auto& [pid, command] : unattached_) Observe(Observation::KIND_NOT_ATTACHED, command);
  for (const auto& [role, fingerprint] : fingerprints_)
    AddMissingFields(fingerprint, *outcome_.mutable_fingerprint());
}

void ProbeNotes::Observe(Observation::Kind kind, std::string_view subject) {
  Observation observation;
  observation.set_kind(kind);
  observation.set_subject(ValidUtf8(subject.substr(0, kLongestSubject)));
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
