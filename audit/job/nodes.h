// How many nodes a run has, and what each was given.

#ifndef AUDIT_JOB_NODES_H_
#define AUDIT_JOB_NODES_H_

#include <string>
#include <vector>

#include "twinrun/v1/run.pb.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {

// It is at least 1. A run that only writes a patch has 1, whatever its job asks for.
inline int NodesOf(const v1::JobSpec& spec, const v1::RunPlan& plan) {
  return spec.nodes() > 1 && plan.causes_to_fix().empty() ? spec.nodes() : 1;
}

// Returns the ids of the run's workers, in the order of their nodes.
inline std::vector<std::string> WorkersOf(const v1::Run& run) {
  if (run.nodes().empty()) return {run.worker()};
  std::vector<std::string> workers;
  for (const v1::Node& node : run.nodes()) workers.push_back(node.worker());
  return workers;
}

// In these two, any node of a run that has one worker stands for that worker.
inline std::vector<std::string> GpusOf(const v1::Run& run, int node) {
  const auto& gpus = node < run.nodes_size() ? run.nodes(node).gpus() : run.gpus();
  return {gpus.begin(), gpus.end()};
}

inline const std::string& HostOf(const v1::Run& run, int node) {
  return node < run.nodes_size() ? run.nodes(node).host() : run.host();
}

}  // namespace twinrun

#endif  // AUDIT_JOB_NODES_H_
