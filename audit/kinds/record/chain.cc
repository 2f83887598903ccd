#include "audit/kinds/record/chain.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "audit/verdict/obstacle.h"
#include "platform/crypto/file_sha256.h"
#include "platform/crypto/sha256.h"
#include "platform/files.h"
#include "platform/json.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::RunOutcome;

constexpr size_t kFilesShown = 100;

bool WasKilledOrFailed(const PartFiles& part) {
  const RunOutcome& outcome = part.run.outcome();
  return part.log.end_unseen() || outcome.exit_code() != 0 || outcome.signal() != 0;
}

// A command that fails or is killed is no fault of its record.
std::string FaultOf(const v1::Job& job, const PartFiles& part) {
  if (part.log_sha256.empty()) {
    return part.run.outcome().end() == RunOutcome::END_CANCELLED ? "its record was cancelled"
                                                                 : "it is not sealed";
  }
  const std::vector<TraceSummary>& traces = part.recorded.traces;
  for (const TraceSummary& trace : traces) {
    const auto sealed = part.log.traces().find(fs::path(trace.path).filename().native());
    if (sealed == part.log.traces().end() || sealed->second != FileSha256(trace.path).value_or(""))
      return "a trace is not the one that was sealed";
  }
  if (traces.size() != part.log.traces().size()) return "a trace is missing";
  v1::Run run = part.run;
  if (WasKilledOrFailed(part)) {
    run.mutable_outcome()->clear_exit_code();
    run.mutable_outcome()->clear_signal();
  }
  auto& seen = *run.mutable_outcome()->mutable_observations();
  const auto is_failure = [](const v1::Observation& one) {
    return one.kind() == v1::Observation::KIND_EXCEPTION ||
           one.kind() == v1::Observation::KIND_PROCESS_FAILED;
  };
  seen.erase(std::remove_if(seen.begin(), seen.end(), is_failure), seen.end());
  std::vector<TraceSummary> as_if_finished = traces;
  for (TraceSummary& trace : as_if_finished) {
    if (WasKilledOrFailed(part) || trace.end) trace.end = trace::EndReason::kFinished;
  }
  const std::optional<Trouble> trouble = FindTrouble(job, run, as_if_finished);
  return trouble ? trouble->obstacle.summary() : "";
}

// The weights that its first step trains. A checkpoint may well lack the frozen ones.
std::set<Digest> StartingWeights(const PartFiles& part) {
  const std::vector<const TraceSummary*> streams = TrainedStreams(part.recorded.traces);
  if (streams.empty()) return {};
  std::map<std::string, Digest> start;
  std::set<Digest> weights;
  for (TraceScan scan(streams[0]->path); scan.Peek() != nullptr && scan.Peek()->step <= 1;
       scan.Pop()) {
    for (const trace::Entry& entry : scan.Peek()->entries) {
      const trace::Slot& slot = scan.reader().slot(entry);
      if (scan.Peek()->step == 0 && slot.component == trace::Component::kParameter)
        start[slot.name] = entry.value;
      if (slot.component == trace::Component::kGradient && start.contains(slot.name))
        weights.insert(start[slot.name]);
    }
  }
  return weights;
}

// Returns the step after which the part had or saved all of these tensors: the last up to `near`,
// or else the first.
std::optional<int64_t> StepThatSaved(const PartFiles& part, const std::set<Digest>& weights,
                                     int64_t near) {
  const std::vector<const TraceSummary*> streams = TrainedStreams(part.recorded.traces);
  if (streams.empty() || weights.empty()) return std::nullopt;
  std::optional<int64_t> found;
  std::set<Digest> saved;
  trace::Reader reader(streams[0]->path);
  for (const trace::Record* record = reader.Next();
       record != nullptr && (record->step <= near || !found); record = reader.Next()) {
    if (record->kind == trace::RecordKind::kStep) saved.clear();
    for (const trace::Entry& entry : record->entries) {
      const bool is_from_before = (reader.slot(entry).flags & trace::kSlotCarried) != 0;
      if (weights.contains(entry.value) && !is_from_before) saved.insert(entry.value);
    }
    if (saved.size() == weights.size()) found = record->step;
  }
  return found;
}

// Finds the latest file of an earlier part that the part loaded. A script may also read the files
// of earlier steps, such as a log or its best model.
void FindCheckpoint(const std::vector<ChainLink>& earlier, ChainLink& link) {
  const auto order = [](int64_t step, const v1::WrittenFile& file) {
    return std::pair(step, file.size());
  };
  std::set<std::string_view> loaded;
  for (const v1::LoadedFile& one : link.part->log.loaded()) loaded.insert(one.file().sha256());
  for (size_t i = 0; i < earlier.size(); ++i) {
    for (const v1::WrittenFile& file : earlier[i].part->log.written()) {
      const int64_t step = earlier[i].after_step + file.step();
      if (!loaded.contains(file.sha256()) ||
          order(step, file) < order(link.after_step, link.checkpoint))
        continue;
      link.earlier = i;
      link.after_step = step;
      link.checkpoint = file;
    }
  }
}

void Tie(const std::vector<ChainLink>& earlier, ChainLink& link, std::string& doubt) {
  FindCheckpoint(earlier, link);
  if (!link.earlier) {
    doubt = "it loaded no file that an earlier part is known to have written";
    return;
  }
  const ChainLink& from = earlier[*link.earlier];
  const std::optional<int64_t> step =
      StepThatSaved(*from.part, StartingWeights(*link.part), link.checkpoint.step());
  if (step) {
    link.after_step = from.after_step + *step;
  } else {
    doubt = StrCat("its starting weights are not among the tensors that ",
                   from.part->run.plan().name(), " was seen to save");
  }
  link.checkpoint.set_step(link.after_step);
  link.checkpoint.set_run(from.part->run.plan().name());
}

std::string HowItEnded(const PartFiles& part) {
  const RunOutcome& outcome = part.run.outcome();
  if (part.log_sha256.empty()) return "not sealed";
  if (part.log.end_unseen()) return part.recorded.sound ? "finished" : "cut off";
  if (outcome.signal() != 0) return StrCat("killed by signal ", outcome.signal());
  return outcome.exit_code() == 0 ? "finished" : StrCat("exit code ", outcome.exit_code());
}

// `next_is_tied` says that the next kept part starts from weights that this one's trace has.
void AddGaps(const ChainLink& link, bool is_last, bool next_is_tied, Chain& chain) {
  const PartFiles& part = *link.part;
  const std::string& name = part.run.plan().name();
  std::string lost = part.fault;
  if (lost.empty() && is_last && part.log.end_unseen() && !part.recorded.sound)
    lost = "its trace ends there, and twinrun did not see the command end";
  if (!lost.empty()) {
    chain.gaps.push_back(StrCat(
        name, " is not recorded",
        part.steps == 0 ? "" : StrCat(" after step ", link.after_step + part.steps), ": ", lost));
    if (chain.missing_steps.empty() && (is_last || !next_is_tied))
      chain.missing_steps = chain.gaps.back();
  }
  for (const std::string& gap : part.log.gaps()) chain.gaps.push_back(StrCat(name, ": ", gap));
}

}  // namespace

PartFiles ReadPart(const v1::Job& job, const v1::Run& run, const AuditContext& context) {
  PartFiles part = {run};
  part.recorded.traces = ScanTraces(context.files(run, trace::kFileSuffix));
  for (const TraceSummary& trace : part.recorded.traces)
    part.steps = std::max(part.steps, trace.steps);
  for (const std::string& path : context.files(run, trace::kPartLogFile)) {
    const absl::StatusOr<std::string> json = ReadFile(path);
    if (!json.ok()) trace::NoteReadFailure();
    if (run.outcome().end() == RunOutcome::END_EXITED && json.ok() &&
        ParseJson(*json, part.log).ok())
      part.log_sha256 = Sha256Hex(*json);
  }
  part.fault = FaultOf(job, part);
  const auto has_finished = [](const TraceSummary& trace) {
    return trace.end == trace::EndReason::kFinished;
  };
  part.recorded.sound = part.fault.empty() && run.outcome().exit_code() == 0 &&
                        run.outcome().signal() == 0 &&
                        std::ranges::all_of(part.recorded.traces, has_finished);
  return part;
}

Chain JoinParts(std::span<const PartFiles* const> parts) {
  Chain chain;
  std::vector<std::string> doubts(parts.size());
  Sha256 seal;
  for (size_t i = 0; i < parts.size(); ++i) {
    ChainLink link = {parts[i]};
    if (i > 0 && parts[i]->steps > 0) Tie(chain.links, link, doubts[i]);
    if (parts[i]->steps > 0) chain.last = i;
    chain.links.push_back(std::move(link));
    seal.AddField(parts[i]->log_sha256);
  }
  const auto is_sealed = [](const PartFiles* part) { return !part->log_sha256.empty(); };
  if (std::ranges::all_of(parts, is_sealed)) chain.seal = seal.Hex();

  int64_t end = chain.links[chain.last].after_step + parts[chain.last]->steps;
  bool next_is_tied = false;
  for (std::optional<size_t> i = chain.last; i; i = chain.links[*i].earlier) {
    ChainLink& link = chain.links[*i];
    link.is_kept = true;
    link.kept_steps = std::min(end - link.after_step, link.part->steps);
    end = link.after_step;
    AddGaps(link, i == chain.last, next_is_tied, chain);
    next_is_tied = doubts[*i].empty();
    if (next_is_tied) continue;
    chain.gaps.push_back(StrCat(link.part->run.plan().name(), ": ", doubts[*i]));
    if (chain.missing_steps.empty()) chain.missing_steps = chain.gaps.back();
  }
  // A later part that seems to have taken no step may only have failed to record them.
  for (size_t i = chain.last + 1; i < parts.size(); ++i) {
    if (!is_sealed(parts[i]) ||
        FindObservation(parts[i]->run.outcome(), v1::Observation::KIND_RECORDER_FAULT) != nullptr)
      AddGaps(chain.links[i], /*is_last=*/true, /*next_is_tied=*/false, chain);
  }
  return chain;
}

std::vector<v1::WrittenFile> FilesWritten(const v1::Record& record,
                                          absl::FunctionRef<v1::PartLog(int part)> log_of) {
  std::vector<v1::WrittenFile> files;
  for (int i = 0; i < record.parts_size(); ++i) {
    const v1::RecordedPart& part = record.parts(i);
    if (part.kept_steps() == 0) continue;
    const bool is_last = part.after_step() + part.kept_steps() == record.steps();
    for (const v1::PartLog log = log_of(i); v1::WrittenFile file : log.written()) {
      if (file.step() > part.kept_steps() && !is_last) continue;
      file.set_step(part.after_step() + file.step());
      file.set_run(part.run());
      files.push_back(std::move(file));
    }
  }
  std::ranges::stable_sort(files, {}, [](const v1::WrittenFile& file) {
    return std::pair(file.step(), file.modified_ns());
  });
  return files;
}

v1::Record DescribeChain(const Chain& chain) {
  v1::Record record;
  for (const ChainLink& link : chain.links) {
    v1::RecordedPart& part = *record.add_parts();
    part.set_run(link.part->run.plan().name());
    part.set_after_step(link.after_step);
    part.set_steps(link.part->steps);
    part.set_kept_steps(link.kept_steps);
    if (link.earlier) *part.mutable_loaded() = link.checkpoint;
    part.set_summary(HowItEnded(*link.part));
    part.set_snapshots(link.part->log.states_size());
    part.set_folder(link.part->run.plan().part().folder());
  }
  record.set_steps(chain.steps());
  const std::vector<v1::WrittenFile> files =
      FilesWritten(record, [&](int i) { return chain.links[i].part->log; });
  record.mutable_files()->Assign(files.end() - std::min(files.size(), kFilesShown), files.end());
  record.set_file_count(static_cast<int>(files.size()));
  record.mutable_gaps()->Assign(chain.gaps.begin(), chain.gaps.end());
  record.set_seal(chain.seal);
  return record;
}

}  // namespace twinrun
