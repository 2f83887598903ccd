// Compares the tensors that two runs saved.

#ifndef AUDIT_COMPARE_OUTPUT_COMPARISON_H_
#define AUDIT_COMPARE_OUTPUT_COMPARISON_H_

#include <optional>
#include <string>
#include <vector>

#include "audit/compare/trace_scan.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct OutputComparison {
  std::optional<v1::Divergence> divergence;
  // How many tensors were compared.
  int tensors = 0;
  // These warn of saves that were not compared.
  std::vector<std::string> warnings;
  // A further warning, set if one run saved more often but the last saves all match.
  std::string more_often;
};

// Saves to one file at one step must match. If both runs went to the script's end, so must what
// each file holds last; files whose names differ, as with a date in them, are paired by contents.
// Otherwise such files must match if they are from one step, and their names differ only in digits.
// Files that match an `ignored` pattern are left out.
OutputComparison CompareOutputs(const std::vector<TraceSummary>& first,
                                const std::vector<TraceSummary>& second, bool both_ran_to_end,
                                const std::vector<std::string>& ignored);

// Compares only the saves that both runs made after the same step, whatever their files are called.
std::optional<v1::Divergence> CompareSavesAtEachStep(const std::vector<TraceSummary>& first,
                                                     const std::vector<TraceSummary>& second,
                                                     const std::vector<std::string>& ignored);

// Whether a pattern matches the file's path, a folder above it, or its name.
bool IsIgnored(const std::string& file, const std::vector<std::string>& patterns);

// Returns what each file may hold in the end: each writer's last save, or any save of a pool.
std::vector<Save> LastSaves(const std::vector<TraceSummary>& traces,
                            const std::vector<std::string>& ignored);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_OUTPUT_COMPARISON_H_
