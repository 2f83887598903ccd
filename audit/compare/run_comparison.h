// Compares two runs: pairs their streams, and finds the earliest difference in any.

#ifndef AUDIT_COMPARE_RUN_COMPARISON_H_
#define AUDIT_COMPARE_RUN_COMPARISON_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "audit/compare/stream_comparison.h"
#include "audit/compare/trace_scan.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

struct Comparison {
  int64_t steps_compared = 0;
  // The caller adds the names of the runs.
  std::optional<v1::Divergence> divergence;
  std::optional<v1::LossGap> loss_gap;
  // The caller adds the number of runs, and what was skipped.
  v1::Coverage coverage;
  std::vector<std::string> warnings;
  // A stream of one stopped run that has no counterpart in the other, and so was not compared.
  std::string unpaired_stream;
  // StreamComparison::FellShortOf held for some stream, so the runs are not known to match.
  bool fell_short = false;
};

// A run that has ended.
struct EndedRun {
  std::vector<TraceSummary> traces;
  // It ended as it should: at the script's end, or stopped at its step.
  bool sound = false;
  bool stopped = false;
  // It was killed, and a restart takes the steps and makes the saves that it lacks.
  bool goes_on = false;
};

// Owns the comparisons of the runs' streams, and keeps them between calls. It is not thread-safe.
class RunComparison {
 public:
  // The loss gap is followed for `gap_steps` steps past a divergence. `rules` are the job's, and
  // `skip_to` is as in a RunPlan.
  explicit RunComparison(int64_t gap_steps, int rules = kRules, int64_t skip_to = 0)
      : gap_steps_(gap_steps), rules_(rules), skip_to_(skip_to) {}

  // Compares the streams whose pairing is already certain, while a run is still going. Finish will
  // find any difference that this finds, or an earlier one.
  Comparison Advance(const std::array<std::vector<std::string>, 2>& traces, bool one_has_ended);

  // Returns Advance's scan of a trace, or null, so that the caller need not read that far again.
  const TraceScan* ScanOf(const std::string& path) const;

  enum class Saves {
    // A difference in saved tensors counts as a divergence.
    kCount,
    // Saves are compared with the rest of the runs' results, so here they are only tallied.
    kAmongResults,
    kLeftOut,
  };
  // Call this once, when both runs have ended.
  Comparison Finish(const EndedRun& first, const EndedRun& second,
                    const std::vector<std::string>& ignored_outputs, Saves saves = Saves::kCount);

 private:
  using Streams = std::array<std::vector<const TraceSummary*>, 2>;
  struct Pair {
    trace::StreamInfo stream;
    std::shared_ptr<StreamComparison> comparison;
  };

  std::shared_ptr<StreamComparison> Start(const std::string& first,
                                          const std::string& second) const;
  std::shared_ptr<StreamComparison> Finished(const TraceSummary& first, const TraceSummary& second,
                                             bool sound);
  void PairByContents(Streams& streams, bool sound, bool complete, std::vector<Pair>& pairs);
  Comparison Summarise(const std::vector<Pair>& pairs, bool all_is_compared) const;

  int64_t gap_steps_;
  int rules_;
  int64_t skip_to_;
  bool fell_short_ = false;
  // The key is the trace's path.
  std::map<std::string, trace::StreamInfo> streams_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<StreamComparison>> live_;
  // The key in `live_` that each trace's path has had.
  std::map<std::string, std::pair<std::string, std::string>> live_paths_;
};

}  // namespace twinrun

#endif  // AUDIT_COMPARE_RUN_COMPARISON_H_
