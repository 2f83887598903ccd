// Compares a run that repeats a window with the part that recorded it.

#ifndef AUDIT_KINDS_RECORD_WINDOW_COMPARISON_H_
#define AUDIT_KINDS_RECORD_WINDOW_COMPARISON_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/kinds/record/windows.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {

// The window matches only if there is neither a divergence nor trouble.
struct WindowComparison {
  // Its steps count within the part.
  Comparison comparison;
  // Why the run shows nothing about the window.
  std::optional<Trouble> trouble = {};
  // How the run's code, data and stack are known to differ from the part's, in a few words each.
  std::vector<std::string> changes = {};
  std::vector<v1::FingerprintDifference> differences = {};
  std::set<std::string> warnings = {};

  bool matches() const { return !comparison.divergence && !trouble; }
};

// `run` must have ended.
WindowComparison CompareWindow(const v1::Job& job, const PartFiles& part, const Window& window,
                               const v1::Run& run, const AuditContext& context);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RECORD_WINDOW_COMPARISON_H_
