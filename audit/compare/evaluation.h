// Compares the model calls of two runs that feed no backward pass.

#ifndef AUDIT_COMPARE_EVALUATION_H_
#define AUDIT_COMPARE_EVALUATION_H_

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/compare/doubts.h"

namespace twinrun {

struct EvaluationComparison {
  int64_t calls = 0;
  // The first call whose tensors differ.
  std::optional<v1::Divergence> divergence;
  // The first that differs among the calls whose results may be thrown away: those before the first
  // step, and those that only warm a model up or measure it.
  std::optional<v1::Divergence> dry_run;
  // Plain numbers that differ, and evaluations that only one run made.
  Doubts doubts;
  // A file is damaged, or is cut short although its run went to the end.
  bool fell_short = false;
};

struct EvaluationScope {
  // The paths of the files whose processes trained, and of those whose processes were ended early.
  std::set<std::string> of_trainers = {};
  std::set<std::string> cut_short = {};
  // Both runs went to the script's end.
  bool whole = true;
  // If the second run is a restart, this is the step that it resumed from. Calls are then compared
  // only after later steps at which both runs evaluated.
  std::optional<int64_t> resumed_from = {};
};

// `paths` are the files of each run that end in trace::kCallsSuffix.
EvaluationComparison CompareEvaluation(const std::array<std::vector<std::string>, 2>& paths,
                                       const EvaluationScope& scope);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_EVALUATION_H_
