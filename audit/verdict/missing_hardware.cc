#include "audit/verdict/missing_hardware.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "audit/verdict/places.h"
#include "platform/files.h"
#include "platform/node_files.h"
#include "platform/version.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Observation;
using v1::Obstacle;

Obstacle MakeObstacle(Obstacle::Kind kind, const std::string& summary,
                      const std::string& next_step) {
  Obstacle obstacle;
  obstacle.set_kind(kind);
  obstacle.set_summary(summary);
  obstacle.set_next_step(next_step);
  return obstacle;
}

std::optional<Obstacle> RanksMissing(const v1::Run& run) {
  std::set<int> ranks;
  int size = 0;
  for (const Observation& seen : run.outcome().observations()) {
    int rank = 0;
    int world = 0;
    if (seen.kind() != Observation::KIND_RANK || !absl::SimpleAtoi(seen.subject(), &rank) ||
        !absl::SimpleAtoi(seen.detail(), &world))
      continue;
    ranks.insert(rank);
    size = std::max(size, world);
  }
  if (std::ssize(ranks) >= size) return std::nullopt;
  return MakeObstacle(Obstacle::KIND_RANKS_MISSING,
                      StrCat(run.plan().name(), " started only ", ranks.size(), " of its ", size,
                             " ranks, so the others were not compared"),
                      "Let twinrun start every node, with --nodes N, or put srun in the command or "
                      "its shell script.");
}

// Nodes that do not wait for each other may be far behind the one that reached `steps`.
std::optional<Obstacle> NodesCutOff(const v1::JobSpec& spec, const v1::Run& run,
                                    const std::vector<TraceSummary>& traces) {
  if (spec.nodes() < 2 || spec.steps() == 0 || run.outcome().end() != v1::RunOutcome::END_STOPPED ||
      run.plan().stop_after() != spec.steps() || !run.plan().earlier_phases().empty())
    return std::nullopt;
  std::set<int> nodes;
  for (const TraceSummary& trace : traces) {
    if (trace.steps == 0 || (trace.steps < spec.steps() && !trace.end)) continue;
    const int rank = trace.stream.rank;
    nodes.insert(PlaceOfRank(run, rank).node.value_or(
        run.nodes().empty() ? rank : NodeOfFile(SplitPath(trace.path).second)));
  }
  if (std::ssize(nodes) >= spec.nodes()) return std::nullopt;
  return MakeObstacle(
      Obstacle::KIND_RANKS_MISSING,
      StrCat("only ", nodes.size(), " of the ", spec.nodes(), " nodes of ", run.plan().name(),
             " had reached step ", spec.steps(), " when it was stopped"),
      "Drop --steps, or have the nodes wait for each other.");
}

std::optional<Obstacle> WrongDevice(const v1::Run& run) {
  if (run.gpus().empty()) return std::nullopt;
  const std::string& name = run.plan().name();
  // The detail says that the script had hidden its GPUs itself.
  if (std::ranges::any_of(run.outcome().observations(), [](const Observation& seen) {
        return seen.kind() == Observation::KIND_NO_GPU && seen.detail().empty();
      })) {
    return MakeObstacle(
        Obstacle::KIND_WRONG_DEVICE,
        StrCat(name, " was given a GPU that torch could not use, and ran on the CPU"),
        "Run `twinrun selftest` as the worker's user. To audit it on the CPU, pass --gpus 0.");
  }
  // torch gives a MIG instance the UUID of its whole GPU.
  for (const v1::Gpu& gpu : run.outcome().fingerprint().software().gpus()) {
    if (gpu.uuid().empty() || run.gpus(0).starts_with("MIG-") ||
        std::ranges::count(run.gpus(), gpu.uuid()) > 0)
      continue;
    return MakeObstacle(
        Obstacle::KIND_WRONG_DEVICE,
        StrCat(name, " could use ", gpu.uuid(), ", which it was not given"),
        "Leave CUDA_VISIBLE_DEVICES as twinrun sets it, and ask for more with --gpus N.");
  }
  return std::nullopt;
}

}  // namespace

std::optional<Obstacle> FindMissingHardware(const v1::Job& job, const v1::Run& run,
                                            const std::vector<TraceSummary>& traces) {
  std::optional<Obstacle> ranks = RanksMissing(run);
  if (ranks || job.rules() < kRulesWithNodes) return ranks;
  const std::optional<Obstacle> nodes = NodesCutOff(job.spec(), run, traces);
  return nodes ? nodes : WrongDevice(run);
}

}  // namespace twinrun
