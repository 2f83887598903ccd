// Runs pairs with suspects pinned, and says how far they got before they diverged.

#ifndef AUDIT_CAUSES_TRIALS_H_
#define AUDIT_CAUSES_TRIALS_H_

#include <compare>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "audit/causes/search_runs.h"
#include "audit/planning/lab.h"

namespace twinrun {

// How long runs stayed equal. Greater is later.
struct MatchLength {
  enum class Stage { kFailed, kSteps, kClosing, kEvaluation, kSaves, kMatched };
  Stage stage = Stage::kFailed;
  int64_t step = 0;

  static MatchLength Of(const v1::Divergence& divergence);
  // Completes "they part ...", as in "at step 5".
  std::string Where() const;
  auto operator<=>(const MatchLength&) const = default;
};

struct Trial {
  std::vector<v1::Pin> pins;
  const v1::Report* report = nullptr;
  MatchLength length;
};

// Owns the trials of one search. It must not outlast the Audit::Advance that made it.
class Trials {
 public:
  explicit Trials(SearchRuns& search);

  // Runs and compares a fresh pair with these pins. Returns null if the lab gave no answer.
  const Trial* Run(const std::vector<v1::Pin>& pins);
  // Returns a trial (or the twins) that had all these pins and diverged before `goal`, or null.
  const Trial* FellShort(const std::vector<v1::Pin>& pins, MatchLength goal) const;

  // Makes later trials use more runs, since two may match by luck.
  void Distrust() { runs_ = 4; }

  const Trial& twins() const { return trials_.front(); }
  // Returns the plan of a trial's runs, which replays also start from.
  v1::RunPlan Plan(const std::vector<v1::Pin>& pins) const;
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  bool IsOnlyInDoubt(const v1::Divergence& divergence) const;

  SearchRuns& search_;
  Lab& lab_;
  const v1::Run& first_;
  std::deque<Trial> trials_;
  int runs_ = 2;
  std::vector<std::string> notes_;
};

}  // namespace twinrun

#endif  // AUDIT_CAUSES_TRIALS_H_
