// Lists what a model and its optimizer hold, under the names that the Python probe gives them.

#ifndef RECORDER_LIBTORCH_STATE_H_
#define RECORDER_LIBTORCH_STATE_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "recorder/libtorch/entries.h"
#include "twinrun/audit.h"

namespace twinrun::libtorch {

// Returns the short name of the model's class, such as "Net" for `app::NetImpl`.
std::string LabelOf(const torch::nn::Module& model);

// Adds the parameters and buffers, which then stay alive for as long as the entries do.
void AddModel(Entries& entries, const std::string& label, const torch::nn::Module& model,
              uint32_t flags);

// The optimizer's tensors, each with its name.
using Trained = std::vector<std::pair<std::string, at::Tensor>>;

// Names the optimizer's tensors from `entries`. Those it lacks are added, as "tensor#1" and so on.
Trained FindTrained(Entries& entries, const torch::optim::Optimizer& optimizer);

void AddOptimizerState(Entries& entries, const torch::optim::Optimizer& optimizer,
                       const Trained& trained);

// Adds the learning rates and the other options.
void AddOptimizerSettings(Entries& entries, const torch::optim::Optimizer& optimizer);

}  // namespace twinrun::libtorch

#endif  // RECORDER_LIBTORCH_STATE_H_
