// The reference models, each with an optimizer and synthetic data that it can learn.

#ifndef RECORDER_LIBTORCH_REFERENCE_TASKS_H_
#define RECORDER_LIBTORCH_REFERENCE_TASKS_H_

#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace twinrun::reference {

struct Task {
  std::shared_ptr<torch::nn::Module> model;
  // Gives the logits of each class, a row for each target.
  std::function<at::Tensor(const at::Tensor& inputs)> forward;
  std::unique_ptr<torch::optim::Optimizer> optimizer;
  // Draws inputs and targets from the CPU's global generator.
  std::function<std::pair<at::Tensor, at::Tensor>()> batch;
};

// Returns nothing unless `name` is "mlp", "cnn" or "transformer".
std::optional<Task> MakeTask(std::string_view name, at::ScalarType dtype, at::Device device);

}  // namespace twinrun::reference

#endif  // RECORDER_LIBTORCH_REFERENCE_TASKS_H_
