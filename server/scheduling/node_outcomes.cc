#include "server/scheduling/node_outcomes.h"

#include <algorithm>
#include <limits>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "platform/crypto/sha256.h"
#include "platform/follow_on_error.h"
#include "platform/node_files.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Observation;
using v1::RunOutcome;
using Outcomes = std::vector<const RunOutcome*>;

// A lower number says more about why the run ended.
int Weight(const RunOutcome& outcome) {
  const bool has_own_error =
      std::ranges::any_of(outcome.observations(), [](const Observation& seen) {
        return seen.kind() == Observation::KIND_EXCEPTION && !IsFollowOnError(seen.detail());
      });
  const bool has_any_error = std::ranges::count(outcome.observations(), Observation::KIND_EXCEPTION,
                                                &Observation::kind) > 0;
  switch (outcome.end()) {
    case RunOutcome::END_EXITED:
      if (outcome.exit_code() == 0 && outcome.signal() == 0) return 7;
      return has_own_error ? 1 : has_any_error ? 4 : 3;
    case RunOutcome::END_CANCELLED:
      return 5;
    case RunOutcome::END_STOPPED:
      return 6;
    case RunOutcome::END_TIMED_OUT:
    case RunOutcome::END_STALLED:
      return has_own_error ? 1 : 2;
    default:
      return 0;
  }
}

// An entry that is another on this node is kept beside node 0's.
void AddEntries(const google::protobuf::Map<std::string, std::string>& from, int node,
                google::protobuf::Map<std::string, std::string>& to) {
  for (const auto& [name, value] : from) {
    if (to.try_emplace(name, value).first->second != value)
      to[StrCat(name, " (node ", node, ")")] = value;
  }
}

void CombineFingerprints(const Outcomes& nodes, v1::Fingerprint& all) {
  all = nodes[0]->fingerprint();
  Sha256 stacks;
  bool are_alike = true;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    const v1::Fingerprint& own = nodes[node]->fingerprint();
    if (own.has_machine()) *all.add_node_machines() = own.machine();
    all.add_node_stack_ids(own.stack_id());
    stacks.AddField(own.stack_id());
    are_alike = are_alike && (own.stack_id().empty() || own.stack_id() == all.stack_id());
    AddEntries(own.data_sha256(), node, *all.mutable_data_sha256());
    AddEntries(own.outside_modules(), node, *all.mutable_outside_modules());
    AddEntries(own.settings(), node, *all.mutable_settings());
    AddEntries(own.environment(), node, *all.mutable_environment());
  }
  if (!are_alike && !all.stack_id().empty())
    all.set_stack_id(stacks.Hex().substr(0, all.stack_id().size()));
}

RunOutcome Combine(const v1::Run& run, const Outcomes& nodes) {
  const auto decider =
      std::ranges::min_element(nodes, {}, [](const RunOutcome* one) { return Weight(*one); });
  RunOutcome all = **decider;
  const auto number = static_cast<int>(decider - nodes.begin());
  const std::string where = StrCat("on node ", number, " (", run.nodes(number).host(), ")");
  if (!all.error().empty()) all.set_error(StrCat(where, ", ", all.error()));
  if (Weight(all) < 5) {
    all.set_stderr_tail(
        StrCat("[", where, ", whose logs take --node ", number, "]\n", all.stderr_tail()));
  }
  CombineFingerprints(nodes, *all.mutable_fingerprint());
  std::set<std::string> known;
  for (const Observation& seen : all.observations()) known.insert(seen.SerializeAsString());
  int phases = 0;
  for (const RunOutcome* own : nodes) {
    phases = std::max(phases, own->earlier_phases_size());
    if (own == *decider) continue;
    for (const Observation& seen : own->observations()) {
      if (known.insert(seen.SerializeAsString()).second) *all.add_observations() = seen;
    }
    all.mutable_traces()->MergeFrom(own->traces());
    all.mutable_results()->MergeFrom(own->results());
    all.set_model_calls(all.model_calls() + own->model_calls());
    all.set_seconds(std::max(all.seconds(), own->seconds()));
    if (!all.has_probe() && own->has_probe()) *all.mutable_probe() = own->probe();
  }
  all.clear_earlier_phases();
  for (int phase = 0; phase < phases; ++phase) {
    Outcomes earlier;
    for (const RunOutcome* own : nodes)
      earlier.push_back(phase < own->earlier_phases_size() ? &own->earlier_phases(phase) : own);
    // A node that never got to this phase stands in with its own end, which has no phases to add.
    std::vector<RunOutcome> flat(earlier.size());
    for (size_t i = 0; i < flat.size(); ++i) {
      flat[i] = *std::exchange(earlier[i], &flat[i]);
      flat[i].clear_earlier_phases();
    }
    *all.add_earlier_phases() = Combine(run, earlier);
  }
  return all;
}

}  // namespace

v1::NodeState CombinedState(const v1::Run& run) {
  v1::NodeState all = run.nodes(0).state();
  std::pair least(std::numeric_limits<int>::max(), v1::NodeState::STAGE_DONE);
  all.set_is_stalled(true);
  for (const v1::Node& node : run.nodes()) {
    const v1::NodeState& state = node.state();
    all.set_stopped_phases(std::max(all.stopped_phases(), state.stopped_phases()));
    all.set_failed_phases(std::max(all.failed_phases(), state.failed_phases()));
    if (node.has_outcome()) {
      // The others cannot go on without a node that has failed, or that has left early.
      if (Weight(node.outcome()) < 6) all.set_failed_phases(std::numeric_limits<int>::max());
      continue;
    }
    least = std::min(least, std::pair(state.phase(), state.stage()));
    if (!state.is_stalled() && state.stage() != v1::NodeState::STAGE_DONE)
      all.set_is_stalled(false);
  }
  all.set_phase(least.first);
  all.set_stage(least.second);
  return all;
}

RunOutcome OutcomeOfNode(RunOutcome outcome, int node, const std::string& host) {
  for (auto* names : {outcome.mutable_traces(), outcome.mutable_results()}) {
    for (std::string& name : *names) name.insert(0, NodePrefix(node));
  }
  for (Observation& seen : *outcome.mutable_observations()) {
    if (seen.kind() == Observation::KIND_DIED) seen.mutable_subject()->insert(0, NodePrefix(node));
    if (seen.has_node()) seen.set_host(host);
  }
  for (RunOutcome& phase : *outcome.mutable_earlier_phases())
    phase = OutcomeOfNode(std::move(phase), node, host);
  // The stack id stands for these lists, which would be most of a large run's size.
  if (node > 0 && outcome.has_fingerprint()) outcome.mutable_fingerprint()->clear_hyperparameters();
  if (node > 0 && outcome.fingerprint().has_software()) {
    outcome.mutable_fingerprint()->mutable_software()->clear_packages();
    outcome.mutable_fingerprint()->mutable_software()->clear_libraries();
  }
  return outcome;
}

RunOutcome CombinedOutcome(const v1::Run& run) {
  Outcomes nodes;
  for (const v1::Node& node : run.nodes()) nodes.push_back(&node.outcome());
  return Combine(run, nodes);
}

}  // namespace twinrun
