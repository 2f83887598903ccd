#include "audit/kinds/resume/restart_point.h"

#include <optional>

namespace twinrun {
namespace {

using enum trace::Component;

// A higher score is a likelier match. Weights alone cannot decide: they may stand still or be lost.
using Score = std::tuple<int, int, bool, int>;

Score ScoreOf(const StepValues& restarted, const StepValues& step, bool follows_checkpoint) {
  return {restarted.Against(step, Only(kParameter, kStart)).equal,
          restarted.Against(step, Only(kOptimizer, kStart)).equal, follows_checkpoint,
          restarted
              .Against(step,
                       [](const trace::Slot& slot) {
                         return slot.component == kInput || IsStepLoss(slot);
                       })
              .equal};
}

}  // namespace

RestartPoint FindRestartPoint(const TraceSummary& unbroken, const TraceSummary& restart,
                              int64_t kill_after, const std::set<int64_t>& checkpoints) {
  RestartPoint point;
  ForEachStep(restart.path, [&](int64_t, const StepValues& step) {
    point.restarted = step;
    return false;
  });
  const std::string inputs = point.restarted.Contents(Only(kInput));
  StepValues first_step;
  Score first_score;
  std::optional<Score> best;
  ForEachStep(unbroken.path, [&](int64_t number, const StepValues& step) {
    const Score score = ScoreOf(point.restarted, step, checkpoints.contains(number - 1));
    if (point.inputs_of == 0 && !inputs.empty() && step.Contents(Only(kInput)) == inputs)
      point.inputs_of = number;
    if (number == 1) {
      first_step = step;
      first_score = score;
    } else if (!best || score >= *best) {
      best = score;
      point.resumed_from = number - 1;
      point.unbroken = step;
    }
    return number <= kill_after;
  });
  // Fresh weights may also mean that all else was restored. The restart then takes fewer steps.
  const bool all_again =
      restart.steps >= unbroken.steps || restart.end != trace::EndReason::kFinished;
  const bool fresh = !best || first_score > *best;
  if (fresh && (all_again || checkpoints.empty())) {
    point.resumed_from = 0;
    point.unbroken = std::move(first_step);
  }
  return point;
}

}  // namespace twinrun
