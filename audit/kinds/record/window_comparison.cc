#include "audit/kinds/record/window_comparison.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/compare/fingerprint_diff.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using trace::RecordKind;

constexpr size_t kChangesNamed = 3;

// The step that a save follows, its number among that step's saves, and a tensor's name.
using SavedName = std::tuple<int64_t, int, std::string>;

struct SavedTensor {
  Digest digest;
  // It is part of the training's state, or has the shape of weights. Any other may be a time, or a
  // history of losses, which a run that skips steps lacks.
  bool counts;
};

std::map<SavedName, SavedTensor> SavedAfter(const std::string& path, int64_t start) {
  std::map<SavedName, SavedTensor> saved;
  std::set<Digest> state;
  int number = 0;
  trace::Reader reader(path);
  while (const trace::Record* record = reader.Next()) {
    if (record->step <= start) continue;
    number = record->kind == RecordKind::kSave ? number + 1 : 0;
    if (number == 0) state.clear();
    for (const trace::Entry& entry : record->entries) {
      const trace::Slot& slot = reader.slot(entry);
      if (number == 0) {
        if (slot.component >= trace::Component::kParameter) state.insert(entry.value);
      } else if (!IsSha256OfSaved(slot)) {
        saved[{record->step, number, slot.name}] = {
            entry.value, slot.shape.size() > 1 || state.contains(entry.value)};
      }
    }
  }
  return saved;
}

// Calls back with each stream that only one trace on each side has.
void ForEachPair(const EndedRun& recorded, const EndedRun& repeated,
                 absl::FunctionRef<void(const TraceSummary&, const TraceSummary&)> visit) {
  for (const TraceSummary* trace : TrainedStreams(repeated.traces)) {
    const auto is_partner = [&](const TraceSummary& other) {
      return other.steps > 0 && other.stream.key == trace->stream.key;
    };
    if (std::ranges::count_if(recorded.traces, is_partner) == 1)
      visit(*std::ranges::find_if(recorded.traces, is_partner), *trace);
  }
}

void CompareSaves(const TraceSummary& recorded, const TraceSummary& repeated, int64_t start,
                  WindowComparison& result) {
  std::optional<v1::Divergence>& divergence = result.comparison.divergence;
  if (divergence || repeated.saves.empty()) return;
  const auto first = SavedAfter(recorded.path, start);
  for (const auto& [key, tensor] : SavedAfter(repeated.path, start)) {
    if (!first.contains(key) || first.at(key).digest == tensor.digest) continue;
    const std::string name = ValidUtf8(std::get<std::string>(key));
    if (!tensor.counts) {
      result.warnings.insert(
          StrCat("The saved value ", name,
                 " differs from the record's. It is no weight, and is not counted."));
      continue;
    }
    divergence.emplace().set_step(std::get<int64_t>(key));
    divergence->set_component(v1::OUTPUT);
    divergence->set_name(name);
    divergence->set_stream(repeated.stream.key);
    divergence->set_rank(repeated.stream.rank);
    return;
  }
}

std::map<std::string, Digest> WeightsAt(const std::string& path, int64_t step, RecordKind kind) {
  std::map<std::string, Digest> weights;
  trace::Reader reader(path);
  while (const trace::Record* record = reader.Next()) {
    if (record->step != step || record->kind != kind) continue;
    for (const trace::Entry& entry : record->entries) {
      const trace::Slot& slot = reader.slot(entry);
      if (slot.component == trace::Component::kParameter && (slot.flags & trace::kSlotCarried) == 0)
        weights[slot.name] = entry.value;
    }
  }
  return weights;
}

// For a recorded run that ended where its replay goes on: whether it ended with that step's
// weights.
bool EndedOnTheWay(const TraceSummary& recorded, const TraceSummary& repeated) {
  const auto last = WeightsAt(recorded.path, recorded.steps, RecordKind::kClosing);
  const auto passed = WeightsAt(repeated.path, recorded.steps, RecordKind::kStep);
  return std::ranges::all_of(passed, [&](const auto& weight) {
    return last.contains(weight.first) && last.at(weight.first) == weight.second;
  });
}

// Says which of the code, the data, the stack or the settings a field is of, if it can matter.
std::string_view KindOf(std::string_view field) {
  if (field.starts_with("outside_modules.") || field == "code_sha256") return "code";
  if (field.starts_with("data_sha256.")) return "data";
  if (field.starts_with("machine.") || field.starts_with("software.")) return "stack";
  return field.starts_with("settings.") || field.starts_with("environment.") ? "settings" : "";
}

void FindChanges(const PartFiles& part, const v1::Run& run, WindowComparison& result) {
  v1::Fingerprint recorded = part.run.outcome().fingerprint();
  v1::Fingerprint repeated = run.outcome().fingerprint();
  if (recorded.stack_id().empty() || repeated.stack_id().empty()) return;
  ForgetHost(recorded);
  ForgetHost(repeated);
  std::map<std::string_view, std::vector<std::string>> changed;
  for (v1::FingerprintDifference& difference : DiffFingerprints(recorded, repeated)) {
    const std::string& field = difference.field();
    const std::string_view kind = KindOf(field);
    const bool in_one = difference.first().empty() || difference.second().empty();
    if (kind.empty() || FollowsFromWhatWasRead(difference) ||
        (in_one && (kind == "code" || field.starts_with("software.packages."))))
      continue;
    changed[kind].push_back(field == "code_sha256" ? "the job's folder"
                                                   : field.substr(field.find('.') + 1));
    result.differences.push_back(std::move(difference));
  }
  const auto is_own = [&](const std::string& path) {
    return std::ranges::count(part.log.written(), path, &v1::WrittenFile::path) > 0;
  };
  for (const v1::Observation& seen : run.outcome().observations()) {
    // A file that has a digest of its own on both sides has been compared by that.
    const std::string& path = seen.subject();
    if (seen.kind() == v1::Observation::KIND_NEWER_THAN_RECORD && !is_own(path) &&
        !(recorded.data_sha256().contains(path) && repeated.data_sha256().contains(path)))
      changed["data"].push_back(path + " is newer");
  }
  for (auto& [kind, names] : changed) {
    const size_t more = names.size() - std::min(names.size(), kChangesNamed);
    names.resize(names.size() - more);
    result.changes.push_back(StrCat("the ", kind, " (", absl::StrJoin(names, ", "),
                                    more == 0 ? "" : StrCat(" and ", more, " more"), ")"));
  }
}

Trouble Explained(Trouble trouble, const v1::Run& run) {
  v1::Obstacle& obstacle = trouble.obstacle;
  const std::string& error = run.outcome().error();
  if (obstacle.kind() == v1::Obstacle::KIND_NOT_STARTED && error.starts_with("the record needs")) {
    obstacle.set_kind(v1::Obstacle::KIND_NO_CHECKPOINT);
    obstacle.set_summary(error);
    obstacle.set_next_step(
        "Put that file back. If the record's own folder has moved, pass --snapshots.");
  } else if (obstacle.kind() == v1::Obstacle::KIND_CRASHED) {
    obstacle.set_next_step(
        StrCat("A recheck needs the variables and the data that the run had. All its output: "
               "twinrun logs ",
               run.job(), "/", run.plan().name()));
  }
  return trouble;
}

}  // namespace

WindowComparison CompareWindow(const v1::Job& job, const PartFiles& part, const Window& window,
                               const v1::Run& run, const AuditContext& context) {
  EndedRun repeated = {ScanTraces(context.files(run, trace::kFileSuffix))};
  const std::optional<Trouble> trouble = FindTrouble(job, run, repeated.traces);
  repeated.sound = !trouble;
  repeated.stopped =
      run.outcome().end() == v1::RunOutcome::END_STOPPED || AnyStopped(repeated.traces);
  WindowComparison result = {
      RunComparison(0, job.rules(), window.start())
          .Finish(part.recorded, repeated, {}, RunComparison::Saves::kLeftOut)};
  Comparison& found = result.comparison;
  bool ends_alike = true;
  const bool goes_on = found.divergence && found.divergence->component() == v1::STEP_COUNT &&
                       found.divergence->step() == part.steps + 1;
  if (goes_on) {
    found.divergence.reset();
    result.warnings.insert(
        StrCat(part.run.plan().name(),
               " ended before the script's own end, as it would on a signal or a time limit."));
  }
  ForEachPair(part.recorded, repeated, [&](const TraceSummary& first, const TraceSummary& second) {
    CompareSaves(first, second, window.start(), result);
    ends_alike = ends_alike && (!goes_on || EndedOnTheWay(first, second));
  });
  FindChanges(part, run, result);
  // A run that failed on its way to the window has empty steps there, which are no difference.
  const bool arrived =
      window.start() == 0 ||
      FindObservation(run.outcome(), v1::Observation::KIND_SNAPSHOT_LOADED) != nullptr;
  if (found.divergence && (arrived || found.divergence->step() <= 1)) return result;
  found.divergence.reset();
  const size_t streams = TrainedStreams(part.recorded.traces).size();
  if (trouble) {
    result.trouble = Explained(*trouble, run);
  } else if (found.fell_short) {
    result.trouble = UnreadTrace();
  } else if (!ends_alike) {
    result.trouble =
        MakeTrouble(v1::Obstacle::KIND_UNSUPPORTED,
                    StrCat(part.run.plan().name(),
                           " ended early, with other weights than those of its last step"),
                    "Its replay goes on, so what it did then cannot be repeated. Use a checkpoint "
                    "from before.");
  } else if (!arrived || found.steps_compared < window.last_step ||
             static_cast<size_t>(found.coverage.streams()) < streams) {
    result.trouble = MakeTrouble(
        v1::Obstacle::KIND_WINDOW_NOT_REACHED,
        StrCat(run.plan().name(), " ended before it had repeated ", run.plan().purpose()),
        StrCat("See what it printed: twinrun logs ", job.id(), "/", run.plan().name()));
  }
  return result;
}

}  // namespace twinrun
