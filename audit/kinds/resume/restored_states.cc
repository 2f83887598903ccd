#include "audit/kinds/resume/restored_states.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "audit/job/framework.h"
#include "audit/kinds/resume/advice.h"
#include "audit/verdict/obstacle.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::RestoredState;
using enum trace::Component;

// A generator that is not drawn from within so many steps of the restart is taken to be unused.
constexpr int64_t kStepsSearchedForDraws = 10'000;

bool SavedAtLowerPrecision(const TraceSummary& killed, const StepValues& step) {
  const auto is_16_bit = [](std::string_view type) {
    return type.starts_with("float16") || type.starts_with("bfloat16");
  };
  const auto is_16_bit_weight = [&](const trace::Slot& slot) {
    return slot.component == kParameter && is_16_bit(slot.dtype);
  };
  if (killed.saves.empty() || step.Count(is_16_bit_weight) > 0) return false;
  return std::ranges::any_of(ReadSave(killed.path, killed.saves.back().number),
                             [&](const auto& tensor) { return is_16_bit(tensor.second); });
}

class Table {
 public:
  explicit Table(const RestartPoint& point) : point_(point) {}

  RestoredState& Add(RestoredState::Kind kind, const std::string& name, const std::string& detail,
                     const std::string& fix) {
    RestoredState& state = states.emplace_back();
    state.set_kind(kind);
    state.set_name(name);
    state.set_restored(detail.empty());
    state.set_detail(detail);
    if (!detail.empty()) state.set_fix(fix);
    return state;
  }

  // Adds nothing if the unbroken run has no such values. Returns whether they were lost.
  bool Compare(RestoredState::Kind kind, const std::string& name, const StepValues::Filter& filter,
               const std::string& fix) {
    const StepValues::Tally tally = point_.unbroken.Against(point_.restarted, filter);
    if (tally.equal + tally.unequal == 0) return false;
    const std::string which =
        StrCat(tally.name, tally.unequal > 1 ? StrCat(" and ", tally.unequal - 1, " more") : "");
    Add(kind, name,
        tally.unequal == 0
            ? ""
            : StrCat(tally.missing ? "the restart lacks " : "the restart has another ", which),
        fix);
    return tally.unequal > 0;
  }

  std::vector<RestoredState> states;

 private:
  const RestartPoint& point_;
};

void AddGenerators(const RestartPoint& point, const TraceSummary& unbroken,
                   const v1::RunOutcome& outcome, Table& table) {
  const auto of = [](const Generator& generator, uint32_t flags) {
    return [&generator, flags](const trace::Slot& slot) {
      return slot.component == kRng && slot.flags == flags &&
             slot.name.substr(0, slot.name.find(':')) == generator.module;
    };
  };
  std::set<const Generator*> drawn;
  ForEachStep(unbroken.path, [&](int64_t number, const StepValues& step) {
    for (const Generator& generator : kGenerators) {
      if (number > point.resumed_from &&
          step.Contents(of(generator, 0)) != point.unbroken.Contents(of(generator, kStart)))
        drawn.insert(&generator);
    }
    return number < point.resumed_from + kStepsSearchedForDraws;
  });
  for (const Generator& generator : kGenerators) {
    const StepValues::Tally tally = point.unbroken.Against(point.restarted, of(generator, kStart));
    // torch's generator may have shuffled the last epoch already, so it counts without later draws.
    const bool drawn_before = tally.unequal > 0 && std::string_view(generator.module) == "torch";
    if (tally.equal + tally.unequal == 0 || !(drawn.contains(&generator) || drawn_before)) continue;
    table.Add(RestoredState::KIND_GENERATOR, generator.name,
              tally.unequal == 0 ? ""
              : WasLoaded(outcome, generator.module)
                  ? "the script sets its state, and it is in another by the first step"
                  : "it is in another state",
              AdviceFor(outcome, generator.module, generator.fix));
  }
}

void AddData(const RestartPoint& point, const v1::RunOutcome& outcome, Table& table) {
  const StepValues::Tally tally = point.unbroken.Against(point.restarted, Only(kInput));
  if (tally.equal + tally.unequal == 0) return;
  const bool has_loader = FindObservation(outcome, v1::Observation::KIND_LOADER_USED) != nullptr;
  table.Add(
      RestoredState::KIND_DATA, has_loader ? "the loader's position and order" : "the batches",
      tally.unequal == 0    ? ""
      : point.inputs_of > 0 ? StrCat("the restart begins with the batch of step ", point.inputs_of)
      : !IsTorch(FrameworkOf(outcome.fingerprint()))
          ? StrCat("the restart's first step gets another ", tally.name)
          : "the restart's first batch is in another order, or is augmented differently",
      FrameworkOf(outcome.fingerprint()) == Framework::kTensorFlow
          ? "a dataset's shuffle starts afresh, so seed it by the epoch, or save its iterator with "
            "tf.train.Checkpoint"
      : !has_loader && point.inputs_of == 0
          ? "save all that the next batch is made from"
          : StrCat("save how far the epoch has got, and the generators as it began",
                   point.inputs_of > 0 ? "" : ", with any that the dataset has of its own"));
}

void AddProgress(const RestartPoint& point, const TraceSummary& unbroken,
                 const TraceSummary& restart, Table& table) {
  if (unbroken.end != trace::EndReason::kFinished) return;
  const int64_t extra = point.resumed_from + restart.steps - unbroken.steps;
  if (extra <= 0 && restart.end != trace::EndReason::kFinished) return;
  table.Add(RestoredState::KIND_PROGRESS, "the count of epochs and steps",
            extra == 0 ? ""
                       : StrCat("the restart ", extra > 0 ? "repeats " : "skips ",
                                restart.end == trace::EndReason::kFinished ? "" : "at least ",
                                Counted(std::abs(extra), "step")),
            "start at the epoch and the batch that follow the saved ones");
}

}  // namespace

std::vector<RestoredState> RestoredStates(const RestartPoint& point, const TraceSummary& unbroken,
                                          const TraceSummary& killed, const TraceSummary& restart,
                                          const v1::RunOutcome& outcome,
                                          const v1::Divergence* divergence) {
  Table table(point);
  const bool is_torch = IsTorch(FrameworkOf(outcome.fingerprint()));
  const auto any = [](const StepValues::Filter& a, const StepValues::Filter& b) {
    return [=](const trace::Slot& slot) { return a(slot) || b(slot); };
  };
  if (table.Compare(
          RestoredState::KIND_WEIGHTS, "the weights", Only(kParameter, kStart),
          AdviceFor(outcome, "the weights",
                    is_torch ? "load the model's state_dict, after anything that initialises it"
                             : "load the weights, after anything that initialises them")) &&
      SavedAtLowerPrecision(killed, point.unbroken)) {
    table.states.back().set_detail("they were saved at a lower precision");
    table.states.back().set_fix("save them in the dtype that they train in");
  }
  // The checkpoint fell inside a step, so earlier passes have moved the buffers and generators on.
  const bool mid_step = point.restarted.Count(IsStepLoss) < point.unbroken.Count(IsStepLoss);
  if (!mid_step) {
    table.Compare(
        RestoredState::KIND_BUFFERS, "the buffers", Only(kBuffer, kStart),
        is_torch
            ? "save the whole state_dict, and any buffer or seed that it leaves out"
            : "save all of the model's state, with its keys and seeds, and not only its weights");
  }
  table.Compare(RestoredState::KIND_COPIES, "the untrained copies, such as an EMA",
                any(Only(kParameter, trace::kSlotOptional), Only(kBuffer, trace::kSlotOptional)),
                "save and load that module's state_dict too");
  table.Compare(RestoredState::KIND_OPTIMIZER, "the optimizer",
                any(Only(kOptimizer, kStart), Only(kOptimizer, trace::kSlotCarried)),
                AdviceFor(outcome, "the optimizer",
                          is_torch ? "save and load optimizer.state_dict()"
                                   : "save and load the optimizer's state too"));
  table.Compare(
      RestoredState::KIND_SCHEDULER, "the learning rate and its schedule",
      any(Only(kLearningRate, trace::kSlotCarried), Only(kScheduler, trace::kSlotCarried)),
      AdviceFor(outcome, "the scheduler",
                "save scheduler.state_dict(), and load it after the optimizer's"));
  table.Compare(RestoredState::KIND_SCALER, "the loss scaler", Only(kScaler, trace::kSlotCarried),
                AdviceFor(outcome, "the scaler", "save and load scaler.state_dict()"));
  if (mid_step) {
    const bool equal = point.unbroken.Against(point.restarted, Only(kGradient)).unequal == 0;
    const int passes = point.unbroken.Count(IsStepLoss) - point.restarted.Count(IsStepLoss);
    table.Add(
        RestoredState::KIND_GRADIENTS, "the gradients of the open accumulation window",
        equal ? ""
              : StrCat("the step has ", passes, passes == 1 ? " backward pass" : " backward passes",
                       " from before the checkpoint, and its gradients differ"),
        "save only straight after optimizer.step(), or save each parameter's grad too");
  } else {
    AddGenerators(point, unbroken, outcome, table);
    AddData(point, outcome, table);
  }
  AddProgress(point, unbroken, restart, table);
  if (divergence != nullptr && std::ranges::all_of(table.states, &RestoredState::restored)) {
    table.Add(
        RestoredState::KIND_OTHER, "state outside the models and optimizers",
        StrCat("all that went into the restart's first step was equal, and ", divergence->name(),
               " differs at step ", divergence->step()),
        "look for a generator, a counter or a running value of the script's own, and save it too");
  }
  return std::move(table.states);
}

}  // namespace twinrun
