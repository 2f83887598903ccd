#include "audit/kinds/record/windows.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "platform/crypto/sha256.h"
#include "platform/files.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr double kChanceOfMissing = 0.05;
constexpr int kMostHidden = 1000;

// A run can skip steps only if each of its ranks has one stream.
bool CanSkip(const PartFiles& part) {
  std::set<int> ranks;
  return std::ranges::all_of(TrainedStreams(part.recorded.traces), [&](const TraceSummary* trace) {
    return (trace->stream.flags & trace::kStreamPooled) == 0 &&
           ranks.insert(trace->stream.rank).second;
  });
}

// The states of a part, without those whose checkpoints the script replaced in a later part.
std::vector<const v1::SavedState*> UsableStates(const Chain& chain, size_t index) {
  std::set<std::string_view> replaced;
  for (size_t later = index + 1; later < chain.links.size(); ++later) {
    const auto& paths = chain.links[later].part->log.replaced();
    replaced.insert(paths.begin(), paths.end());
  }
  const auto is_replaced = [&](const v1::WrittenFile& file) {
    return replaced.contains(file.path());
  };
  std::vector<const v1::SavedState*> states = {nullptr};
  for (const v1::SavedState& state : chain.links[index].part->log.states()) {
    const int64_t before = states.back() == nullptr ? 1 : states.back()->step();
    if (state.step() > before && state.step() < chain.links[index].kept_steps &&
        std::ranges::none_of(state.checkpoints(), is_replaced))
      states.push_back(&state);
  }
  return states;
}

void Give(const std::string& from, const std::string& to, const std::string& sha256,
          v1::GivenFile& given) {
  given.set_source(from);
  given.set_target(to);
  given.set_sha256(sha256);
}

v1::Rewind PlanRewind(const Chain& chain, const Window& window, const v1::Recheck& recheck) {
  const PartFiles& part = *chain.links[window.link].part;
  const v1::Part& about = part.run.plan().part();
  const fs::path folder = recheck.snapshots().empty()
                              ? fs::path(about.folder())
                              : recheck.snapshots() / fs::path(about.folder()).filename();
  v1::Rewind rewind;
  rewind.set_snapshot(about.snapshot());
  *rewind.mutable_time() = about.start_time();
  for (size_t i = window.link; i < chain.links.size(); ++i) {
    for (const std::string& path : chain.links[i].part->log.created()) {
      if (rewind.hidden_size() < kMostHidden) rewind.add_hidden(path);
    }
  }
  for (const v1::LoadedFile& loaded : part.log.loaded()) {
    const v1::WrittenFile& file = loaded.file();
    v1::GivenFile& given = *rewind.add_loaded();
    Give(loaded.is_kept() ? (folder / "loaded" / file.sha256()).string() : file.path(), file.path(),
         file.sha256(), given);
    given.set_modified_ns(file.modified_ns());
  }
  if (window.state == nullptr) return rewind;
  for (const std::string& name : window.state->files()) {
    const auto sha256 = part.log.snapshot_files().find(name);
    Give(folder / "snapshots" / name, name,
         sha256 == part.log.snapshot_files().end() ? "" : sha256->second, *rewind.add_state());
  }
  for (const v1::WrittenFile& file : window.state->checkpoints()) {
    const std::string name = StrCat("checkpoint-", rewind.state_size());
    Give(file.path(), name, file.sha256(), *rewind.add_state());
  }
  return rewind;
}

}  // namespace

std::vector<Window> WindowsOf(const Chain& chain) {
  std::vector<Window> windows;
  for (size_t i = 0; i < chain.links.size(); ++i) {
    const ChainLink& link = chain.links[i];
    if (link.kept_steps == 0) continue;
    std::vector<const v1::SavedState*> states = UsableStates(chain, i);
    if (!CanSkip(*link.part)) states.resize(1);
    for (size_t n = 0; n < states.size(); ++n) {
      const int64_t next = n + 1 < states.size() ? states[n + 1]->step() : link.kept_steps;
      windows.push_back({.link = i,
                         .state = states[n],
                         .last_step = std::min(next + 1, link.part->steps),
                         .runs_to_end = next == link.part->steps && link.part->recorded.sound});
    }
  }
  return windows;
}

std::vector<size_t> DrawWindows(size_t count, size_t wanted, std::string_view seal,
                                std::string_view seed) {
  std::map<std::string, size_t> by_lot;
  for (size_t i = 1; i + 1 < count; ++i) by_lot[Sha256Hex(StrCat(seal, " ", i + 1, " ", seed))] = i;
  std::set<size_t> drawn = {0, count - 1};
  for (auto lot = by_lot.begin(); lot != by_lot.end() && drawn.size() < wanted; ++lot)
    drawn.insert(lot->second);
  return {drawn.begin(), drawn.end()};
}

double BadShareFound(size_t count, size_t drawn) {
  if (drawn <= 2 || drawn >= count) return 0;
  // At worst, all the bad windows are among those that are left to chance.
  const auto pool = static_cast<double>(count - 2);
  const auto left_out = static_cast<double>(count - drawn);
  int bad = 0;
  for (double missed = 1; missed > kChanceOfMissing; ++bad)
    missed *= (left_out - bad) / (pool - bad);
  return bad / static_cast<double>(count);
}

v1::RunPlan PlanWindow(const Chain& chain, const Window& window, const v1::Recheck& recheck,
                       const AuditContext& context) {
  const ChainLink& link = chain.links[window.link];
  const v1::Run& part = link.part->run;
  v1::RunPlan plan = part.plan();
  plan.clear_part();
  if (!recheck.python().empty() && !plan.command().empty()) plan.set_command(0, recheck.python());
  plan.set_level(v1::LEVEL_FULL);
  plan.set_skip_to(window.start());
  // A script that was told to end early, as when it is pre-empted, would otherwise train on.
  plan.set_stop_after(window.last_step + (window.runs_to_end ? 1 : 0));
  plan.set_purpose(StrCat("steps ", link.after_step + window.start() + 1, " to ",
                          link.after_step + window.last_step));
  *plan.mutable_rewind() = PlanRewind(chain, window, recheck);
  const v1::Fingerprint& recorded = part.outcome().fingerprint();
  *plan.mutable_env() = recorded.environment();
  plan.mutable_env()->erase("CUDA_VISIBLE_DEVICES");
  if (std::ranges::count(context.machines, recorded.machine().id(), &v1::Machine::id) > 0)
    plan.set_machine_id(recorded.machine().id());
  return plan;
}

}  // namespace twinrun
