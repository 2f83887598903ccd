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
// A verdict needs these of every rank.
constexpr int kMaxObservationsOfRanks = 100'000;
constexpr size_t kLongestSubject = 500;

Observation MakeObservation(Observation::Kind kind, std::string_view subject,
                            std::string_view detail) {
  Observation observation;
  observation.set_kind(kind);
  observation.set_subject(ValidUtf8(subject.substr(0, kLongestSubject)));
  observation.set_detail(ValidUtf8(detail));
  return observation;
}

bool HasPlace(const Observation& seen) {
  return seen.kind() == Observation::KIND_RANK || seen.kind() == Observation::KIND_DEVICE ||
         seen.kind() == Observation::KIND_EXCEPTION ||
         seen.kind() == Observation::KIND_PROCESS_FAILED;
}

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
    : notes_(probe_folder, session::kNotesFile),
      folder_prefix_(run_folder / ""),
      outcome_(outcome) {}

void ProbeNotes::Read() {
  const absl::Status status = notes_.Read([this](int host, std::string_view text) {
    const std::string_view lines = text.substr(0, text.rfind('\n') + 1);
    for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty()))
      Parse(host, line);
    return lines.size();
  });
  if (!status.ok()) Observe(Observation::KIND_RECORDER_FAULT, "", status.message());
}

void ProbeNotes::Parse(int host, std::string_view line) {
  v1::ProbeNote note;
  if (!google::protobuf::json::JsonStringToMessage(ValidUtf8(line), &note).ok()) {
    // The note may have reported a fault, so a note that cannot be read counts as one.
    return Observe(Observation::KIND_RECORDER_FAULT, "", "a note from the probe cannot be read");
  }
  if (note.observation().kind() == Observation::KIND_ATTACHED) UpgradeFirstVersion(note);
  const ProcessKey process(host, note.pid());
  if (note.has_hello()) Greet(process, note.hello());
  if (note.detached()) probes_.erase(process);
  if (note.has_observation()) ObserveIn(process, note.observation());
  if (note.has_could_train() || note.detached()) could_train_[process] = note.could_train();
  if (note.wait_status() != 0) NoteEnd(process, note.wait_status());
  if (!note.has_framework().empty() && !probes_.contains(process))
    unattached_.emplace(process, note.has_framework());
  if (!note.has_fingerprint()) return;
  // A worker that runs a record's command says what machine that is really on.
  if (note.fingerprint().has_machine()) {
    *outcome_.mutable_fingerprint()->mutable_machine() = note.fingerprint().machine();
    return;
  }
  v1::RunOutcome& described = described_[note.role()];
  AddMissingFields(note.fingerprint(), *described.mutable_fingerprint());
  if (!described.has_probe() && probes_.contains(process))
    *described.mutable_probe() = probes_[process].probe();
}

void ProbeNotes::ObserveIn(ProcessKey process, Observation observation) {
  const auto known = probes_.find(process);
  if (known != probes_.end() && known->second.has_node() && HasPlace(observation)) {
    observation.set_node(known->second.node());
    observation.set_host(known->second.host());
  }
  Observe(std::move(observation));
}

void ProbeNotes::Greet(ProcessKey process, const v1::ProbeHello& hello) {
  if (hello.version() != session::kVersion) {
    return Observe(Observation::KIND_RECORDER_FAULT, "",
                   "the probe is of another version of twinrun than the worker");
  }
  const bool has_framework = !hello.probe().frameworks().empty();
  // A program that is linked with its framework has that loaded before it can say hello.
  if (probes_.insert_or_assign(process, hello).second && has_framework) unattached_.erase(process);
  if (!hello.python().empty() && (python_.empty() || has_framework)) python_ = hello.python();
  Observe(Observation::KIND_ATTACHED, "");
  if (has_framework) Observe(Observation::KIND_TORCH_IMPORTED, "");
  if (hello.world_size() == 0) return;
  ranks_ = std::max(ranks_, hello.world_size());
  ObserveIn(process, MakeObservation(Observation::KIND_RANK, absl::StrCat(hello.rank()),
                                     absl::StrCat(hello.world_size())));
}

void ProbeNotes::NoteEnd(ProcessKey process, int status) {
  const auto script = could_train_.extract(process);
  // SIGTERM is how a pool ends its idle workers.
  if (!script || script.mapped().empty() || deaths_expected_ ||
      (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM))
    return;
  const std::string how = WIFSIGNALED(status) ? absl::StrCat("signal ", WTERMSIG(status), " (",
                                                             strsignal(WTERMSIG(status)), ")")
                                              : absl::StrCat("exit code ", WEXITSTATUS(status));
  ObserveIn(process, MakeObservation(Observation::KIND_PROCESS_FAILED, script.mapped(), how));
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
    if (suspects_.contains(pid)) unattached_.emplace(ProcessKey(0, pid), ShellWords(words));
    suspects.insert(pid);
  }
  suspects_ = std::move(suspects);
}

void ProbeNotes::Conclude() {
  for (const auto& [process, command] : unattached_)
    Observe(Observation::KIND_NOT_ATTACHED, command);
  for (const auto& [role, described] : described_) {
    AddMissingFields(described.fingerprint(), *outcome_.mutable_fingerprint());
    if (!outcome_.has_probe() && described.has_probe())
      *outcome_.mutable_probe() = described.probe();
  }
}

void ProbeNotes::Observe(Observation::Kind kind, std::string_view subject,
                         std::string_view detail) {
  Observe(MakeObservation(kind, subject, detail));
}

void ProbeNotes::Observe(Observation observation) {
  for (std::string* text : {observation.mutable_subject(), observation.mutable_detail()}) {
    absl::StrReplaceAll({{folder_prefix_, ""}}, text);
  }
  int& count = counts_[observation.kind()];
  const bool is_of_a_rank = observation.kind() == Observation::KIND_RANK ||
                            observation.kind() == Observation::KIND_DEVICE ||
                            observation.kind() == Observation::KIND_FINAL_WEIGHTS;
  if (count >= (is_of_a_rank ? kMaxObservationsOfRanks : kMaxObservationsOfAKind) ||
      !seen_.insert(observation.SerializeAsString()).second)
    return;
  ++count;
  *outcome_.add_observations() = std::move(observation);
}

}  // namespace twinrun
