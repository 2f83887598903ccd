// The reference MLP, with the fault that its argument names.

#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <atomic>
#include <random>
#include <string_view>
#include <thread>

#include "recorder/libtorch/reference/training.h"

namespace {

// Its threads add to one float in whatever order they get there.
at::Tensor RacySum(const at::Tensor& values) {
  std::atomic<float> total = 0;
  std::atomic<int64_t> next = 0;
  const float* data = values.const_data_ptr<float>();
  const auto add = [&] {
    float own = 0;
    for (int64_t i = 0; (i = next++) < values.numel();) own += data[i];
    total += own;
  };
  {
    std::vector<std::jthread> threads(at::get_num_threads());
    for (std::jthread& thread : threads) thread = std::jthread(add);
  }
  return at::scalar_tensor(total.load());
}

// Trains as tests/libtorch/test_libtorch.py does in Python.
void TrainLinear(twinrun::Audit& audit, std::string_view fault) {
  torch::nn::Linear model(5, 3);
  torch::optim::Adam optimizer(model->parameters(), 0.5);
  for (int step = 1; step <= 2; ++step) {
    const at::Tensor inputs = torch::randn({5, 9000}).t();
    if (fault != "no-begin") audit.BeginStep(*model, optimizer, {inputs, inputs.to(at::kBFloat16)});
    optimizer.zero_grad();
    const at::Tensor loss = model(inputs).sum();
    loss.backward();
    optimizer.step();
    audit.EndStep(loss);
  }
  if (fault == "after-last-step") model->bias.detach().fill_(std::random_device()() % 1000003);
  if (fault == "exit") std::exit(0);
  if (fault == "refused") torch::ones(2).put_(torch::zeros(1, at::kLong), torch::ones(1));
}

}  // namespace

TORCH_LIBRARY(planted, library) { library.def("racy_sum", RacySum); }

int main(int argc, char** argv) {
  const std::string_view fault = argc > 1 ? argv[1] : "";
  if (fault == "no-audit") return 0;
  twinrun::Audit audit;
  if (fault != "unseeded") at::manual_seed(0);
  if (fault != "race" && fault != "random-device") {
    TrainLinear(audit, fault);
    return 0;
  }
  at::set_num_threads(2);
  auto task = twinrun::reference::MakeTask("mlp", at::kFloat, at::kCPU);
  const auto racy_sum = c10::Dispatcher::singleton()
                            .findSchemaOrThrow("planted::racy_sum", "")
                            .typed<at::Tensor(const at::Tensor&)>();
  const at::Tensor noise = torch::randn({4'000'000}) / 2000;
  task->forward = [&, forward = task->forward, step = 0](const at::Tensor& inputs) mutable {
    if (++step != 3) return forward(inputs);
    if (fault == "race") return forward(inputs) * racy_sum.call(noise);
    return forward(inputs) * (std::random_device()() / 4e9);
  };
  twinrun::reference::Train(*task, at::kCPU, audit);
}
