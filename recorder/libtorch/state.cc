#include "recorder/libtorch/state.h"

#include <torch/nn/module.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/lbfgs.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <set>
#include <unordered_map>

#include "recorder/libtorch/session.h"

namespace twinrun::libtorch {
namespace {

namespace optim = torch::optim;

std::string ShortName(std::string name) {
  name = name.substr(0, name.find('<'));
  name = name.substr(name.rfind(':') + 1);
  const size_t end = name.size() - std::min<size_t>(name.size(), 4);
  return end > 0 && name.substr(end) == "Impl" ? name.substr(0, end) : name;
}

class StateReader {
 public:
  StateReader(Entries& entries, const std::string& name) : entries_(entries), prefix_(name + ".") {}

  // Returns false for the state of an optimizer that is not LibTorch's own.
  bool Read(const optim::OptimizerParamState& state) {
    if (const auto* adam = dynamic_cast<const optim::AdamParamState*>(&state)) {
      ReadAdam(*adam);
    } else if (const auto* adamw = dynamic_cast<const optim::AdamWParamState*>(&state)) {
      ReadAdam(*adamw);
    } else if (const auto* sgd = dynamic_cast<const optim::SGDParamState*>(&state)) {
      Add("momentum_buffer", sgd->momentum_buffer());
    } else if (const auto* rms = dynamic_cast<const optim::RMSpropParamState*>(&state)) {
      AddStep(rms->step());
      Add("square_avg", rms->square_avg());
      Add("momentum_buffer", rms->momentum_buffer());
      Add("grad_avg", rms->grad_avg());
    } else if (const auto* adagrad = dynamic_cast<const optim::AdagradParamState*>(&state)) {
      AddStep(adagrad->step());
      Add("sum", adagrad->sum());
    } else if (const auto* lbfgs = dynamic_cast<const optim::LBFGSParamState*>(&state)) {
      Add("n_iter", lbfgs->n_iter());
      Add("t", lbfgs->t());
      Add("d", lbfgs->d());
      Add("H_diag", lbfgs->H_diag());
      Add("prev_flat_grad", lbfgs->prev_flat_grad());
      for (size_t i = 0; i < lbfgs->old_dirs().size(); ++i) {
        Add("old_dirs[" + std::to_string(i) + "]", lbfgs->old_dirs()[i]);
        Add("old_stps[" + std::to_string(i) + "]", lbfgs->old_stps().at(i));
      }
    } else {
      return false;
    }
    return true;
  }

 private:
  template <typename State>
  void ReadAdam(const State& state) {
    AddStep(state.step());
    Add("exp_avg", state.exp_avg());
    Add("exp_avg_sq", state.exp_avg_sq());
    Add("max_exp_avg_sq", state.max_exp_avg_sq());
  }

  void Add(const std::string& key, const at::Tensor& tensor) {
    AddTensor(entries_, Component::kOptimizer, 0, prefix_ + key, tensor);
  }
  // Stores the count as float32, which is how Python's optimizers keep it.
  void AddStep(int64_t step) {
    const auto number = static_cast<float>(step);
    AddBytes(entries_, Component::kOptimizer, 0, prefix_ + "step",
             {reinterpret_cast<const char*>(&number), sizeof number});
    entries_.back().slot.dtype = "float32";
  }
  void Add(const std::string& key, double number) {
    AddNumber(entries_, Component::kOptimizer, 0, prefix_ + key, number);
  }

  Entries& entries_;
  std::string prefix_;
};

template <typename... Numbers>
std::string Packed(Numbers... numbers) {
  const double all[] = {static_cast<double>(numbers)...};
  return {reinterpret_cast<const char*>(all), sizeof all};
}

template <typename Options>
std::string AdamSettings(const Options& adam) {
  const auto [first, second] = adam.betas();
  return Packed(first, second, adam.eps(), adam.weight_decay(), adam.amsgrad());
}

// Returns the options as bytes, or nothing for an optimizer that is not LibTorch's own.
std::string SettingsOf(const optim::OptimizerOptions& options) {
  if (const auto* o = dynamic_cast<const optim::AdamOptions*>(&options)) return AdamSettings(*o);
  if (const auto* o = dynamic_cast<const optim::AdamWOptions*>(&options)) return AdamSettings(*o);
  if (const auto* o = dynamic_cast<const optim::SGDOptions*>(&options)) {
    return Packed(o->momentum(), o->dampening(), o->weight_decay(), o->nesterov());
  }
  if (const auto* o = dynamic_cast<const optim::RMSpropOptions*>(&options)) {
    return Packed(o->alpha(), o->eps(), o->weight_decay(), o->momentum(), o->centered());
  }
  if (const auto* o = dynamic_cast<const optim::AdagradOptions*>(&options)) {
    return Packed(o->lr_decay(), o->weight_decay(), o->eps());
  }
  if (const auto* o = dynamic_cast<const optim::LBFGSOptions*>(&options)) {
    return Packed(o->max_iter(), o->tolerance_grad(), o->tolerance_change(), o->history_size());
  }
  return "";
}

std::string LabelOf(const optim::Optimizer& optimizer) {
  return ShortName(c10::demangle(typeid(optimizer).name()));
}

void SkipOnce(const std::string& what) {
  static auto& skipped = *new std::set<std::string>;
  if (!skipped.insert(what).second) return;
  Observe("SKIPPED", what, "it is not one of LibTorch's own. Give its tensors to Watch");
}

}  // namespace

std::string LabelOf(const torch::nn::Module& model) { return ShortName(model.name()); }

void AddModel(Entries& entries, const std::string& label, const torch::nn::Module& model,
              uint32_t flags) {
  for (const auto& item : model.named_parameters()) {
    AddTensor(entries, Component::kParameter, flags, label + "." + item.key(), item.value());
  }
  for (const auto& item : model.named_buffers()) {
    AddTensor(entries, Component::kBuffer, flags, label + "." + item.key(), item.value());
  }
}

Trained FindTrained(Entries& entries, const optim::Optimizer& optimizer) {
  std::unordered_map<const void*, std::string> names;
  for (const Entry& entry : entries)
    names.emplace(entry.tensor.unsafeGetTensorImpl(), entry.slot.name);
  Trained trained;
  int bare = 0;
  for (const optim::OptimizerParamGroup& group : optimizer.param_groups()) {
    for (const at::Tensor& tensor : group.params()) {
      const auto [found, is_bare] = names.try_emplace(tensor.unsafeGetTensorImpl());
      if (is_bare) {
        found->second = "tensor#" + std::to_string(++bare);
        AddTensor(entries, Component::kParameter, 0, found->second, tensor);
      }
      trained.emplace_back(found->second, tensor);
    }
  }
  return trained;
}

void AddOptimizerState(Entries& entries, const optim::Optimizer& optimizer,
                       const Trained& trained) {
  for (const auto& [name, tensor] : trained) {
    const auto state = optimizer.state().find(tensor.unsafeGetTensorImpl());
    if (state != optimizer.state().end() && !StateReader(entries, name).Read(*state->second)) {
      SkipOnce("the state of the optimizer " + LabelOf(optimizer));
    }
  }
}

void AddOptimizerSettings(Entries& entries, const optim::Optimizer& optimizer) {
  const std::string label = LabelOf(optimizer);
  const auto& groups = optimizer.param_groups();
  for (size_t i = 0; i < groups.size(); ++i) {
    std::string settings = SettingsOf(groups[i].options());
    if (settings.empty()) return SkipOnce("the options of the optimizer " + label);
    const auto named = [&](const char* what) {
      return label + what + (groups.size() > 1 ? "[" + std::to_string(i) + "]" : "");
    };
    AddBytes(entries, Component::kOptimizer, trace::kSlotCarried, named(".settings"),
             std::move(settings));
    AddNumber(entries, Component::kLearningRate, trace::kSlotCarried, named(".lr"),
              groups[i].options().get_lr());
  }
}

}  // namespace twinrun::libtorch
