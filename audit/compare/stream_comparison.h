// Compares two traces of one stream, step by step, while they grow.

#ifndef AUDIT_COMPARE_STREAM_COMPARISON_H_
#define AUDIT_COMPARE_STREAM_COMPARISON_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/compare/record_diff.h"
#include "audit/compare/trace_scan.h"
#include "platform/version.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// In a position's order within a step, the forward pass lies from the first of these to the second.
inline constexpr int kOrderOfInputs = 10;
inline constexpr int kOrderOfGradients = 13;

// Owns a scan of each trace. Its memory does not grow with the steps. It is not thread-safe.
class StreamComparison {
 public:
  // The loss gap is followed for `gap_steps` steps past a divergence. `rules` are the job's.
  StreamComparison(const std::string& first, const std::string& second, int64_t gap_steps,
                   int rules = kRules);

  // Treats the second trace as a restart, whose step 1 is the first trace's step `resumed_from` +
  // 1. Steps are numbered as in the first. `killed` compares the first with the part before the
  // restart. Call this before any other method.
  void Resume(int64_t resumed_from, const StreamComparison& killed);

  // Leaves the steps from 2 to this one uncompared, since a run has skipped them.
  void SkipTo(int64_t step) { skip_to_ = step; }

  // Compares the steps that both traces hold so far.
  void Advance();

  // Call this once, when the traces have stopped growing. If both runs ended as they should, it
  // also compares how many steps they took and their closing records.
  void Finish(bool both_runs_sound);

  // After Finish, says whether it found no difference but read less than these earlier summaries of
  // the traces hold. A file has then been damaged since, or could not be read.
  bool FellShortOf(const TraceSummary& first, const TraceSummary& second) const;

  // The caller adds the stream and the names of the runs.
  const std::optional<v1::Divergence>& divergence() const { return divergence_; }
  // A key that orders divergences in time, within a step too. It is greatest if there is none.
  std::pair<int64_t, int> position() const;
  int64_t steps_compared() const;
  bool closings_compared() const { return closings_compared_; }
  const std::optional<v1::LossGap>& loss_gap() const { return loss_gap_; }
  const TraceScan& scan(int side) const { return scans_[side]; }
  const RecordDiff& diff() const { return diff_; }
  // `all_was_compared` leaves out the warnings about state that differs but has affected nothing.
  std::vector<std::string> Warnings(bool all_was_compared = false) const;

 private:
  struct Generator {
    std::array<Digest, 2> state;
    // Whether it was drawn from in this step, having differed going into it, and whether that may
    // have been before the step's first module call.
    bool suspect = false;
    bool suspect_for_input = false;
    bool seen_in_step = false;
    // The first step in which it was drawn from and its states then differed.
    std::optional<int64_t> warn_step = std::nullopt;
  };
  // A tensor of a module outside training that has differed from the start. It counts once it
  // changes, since a module that is made, never used and never changed is no part of training.
  struct Bystander {
    std::array<Digest, 2> values;
    v1::Divergence divergence;
  };

  void CompareRecords(const std::array<const trace::Record*, 2>& records);
  void FollowGenerators(int64_t step);
  void FollowLoss(const std::array<const trace::Record*, 2>& records);
  bool ResumesInsideStep(const std::array<const trace::Record*, 2>& records) const;
  bool OnlyUnreadInputsDiffer(const trace::Record& record);
  bool IsLight(int side) const;
  bool IsLeftOut(const EntryPair& pair, const trace::Record& record) const;
  void NoteUnseenSteps();
  bool IsIdleBystander(const EntryPair& pair, int64_t step);

  std::array<TraceScan, 2> scans_;
  int64_t gap_steps_;
  int rules_;
  // The keys of inputs that have differed to no effect.
  std::set<uint32_t> unread_inputs_;
  RecordDiff diff_;
  int64_t steps_ = 0;
  int64_t skip_to_ = 0;
  // For a light and a full trace: the last step at which both had the whole state.
  int64_t state_matched_at_ = -1;
  bool ends_count_ = false;
  bool closings_compared_ = false;
  // Set for a restart.
  std::optional<int64_t> resumed_from_;
  // The bystanders that also differed before the kill. If any other differs, the restart lost it.
  std::set<std::string> unrepeatable_;
  std::optional<v1::Divergence> divergence_;
  int divergence_order_ = 0;
  std::optional<v1::LossGap> loss_gap_;
  std::optional<int64_t> first_nan_step_;
  std::map<std::string, Generator> generators_;
  std::map<uint32_t, Bystander> bystanders_;
};

}  // namespace twinrun

#endif  // AUDIT_COMPARE_STREAM_COMPARISON_H_
