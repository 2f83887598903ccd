// Compares all that two runs produce besides their training: evaluation, files and printed lines.

#ifndef AUDIT_COMPARE_RESULTS_H_
#define AUDIT_COMPARE_RESULTS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/audit.h"
#include "audit/compare/doubts.h"
#include "audit/compare/printed.h"
#include "audit/compare/trace_scan.h"
#include "twinrun/v1/results.pb.h"

namespace twinrun {

// The stored results of a run that has ended.
struct RunResults {
  // The paths of its files of model calls, and of those whose processes were ended early.
  std::vector<std::string> calls;
  std::set<std::string> cut_short;
  // The files that the run left, less those that the spec ignores. It is empty if the worker did
  // not read them, as for a program with no Python.
  std::optional<v1::Results> files;
  std::string stdout_path;
  std::vector<TraceSummary> traces;
  bool stopped = false;
  // Something that its worker sent is missing or cannot be read.
  bool fell_short = false;
};

RunResults ReadResults(const v1::JobSpec& spec, const v1::Run& run, const AuditContext& context,
                       std::vector<TraceSummary> traces);

struct ResultComparison {
  // A difference in evaluation that no time can account for.
  std::optional<v1::Divergence> divergence;
  // A difference in a call whose result may be thrown away. It counts only if printed lines differ.
  std::optional<v1::Divergence> dry_run;
  Doubts doubts;
  std::set<std::string> timed;
  PrintedComparison printed;
  int64_t calls = 0;
  int metrics = 0;
  // Empty if the files were not compared.
  std::optional<int> files;
  bool fell_short = false;
  // The training steps that both runs took.
  int64_t steps = 0;
};

ResultComparison CompareResults(const v1::JobSpec& spec, const std::array<RunResults, 2>& runs,
                                Tolerance tolerance);

// Compares an unbroken run with a restart that resumed from the step `resumed_from`.
ResultComparison CompareResultsAfterRestart(const RunResults& unbroken, const RunResults& restarted,
                                            int64_t resumed_from);

// Returns the difference to report, if any, and fills in the parts of `coverage` that concern
// results. `timing` holds the keys of the doubts that are known to be times.
std::optional<v1::Divergence> JudgeResults(const ResultComparison& comparison,
                                           const std::set<std::string>& timing,
                                           v1::Coverage& coverage);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_RESULTS_H_
