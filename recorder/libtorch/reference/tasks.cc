#include "recorder/libtorch/reference/tasks.h"

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

namespace twinrun::reference {
namespace {

namespace nn = torch::nn;
namespace optim = torch::optim;
using at::Tensor;
using Batch = std::pair<Tensor, Tensor>;

constexpr int64_t kClasses = 10;
constexpr double kDropout = 0.1;

// Draws noise, and adds 1 to a different tenth of the features for each class.
Batch NoisyClasses(at::IntArrayRef shape) {
  const Tensor targets = torch::randint(kClasses, {shape[0]}, at::kLong);
  const Tensor noise = torch::randn(shape).flatten(1);
  const Tensor raised = torch::arange(noise.size(1)).remainder(kClasses).eq(targets.unsqueeze(1));
  return {(noise + raised).view(shape), targets};
}

struct Mlp : nn::Module {
  nn::Linear first = register_module("first", nn::Linear(256, 256));
  nn::Linear second = register_module("second", nn::Linear(256, 128));
  nn::Linear head = register_module("head", nn::Linear(128, kClasses));

  Tensor Forward(const Tensor& x) { return head(second(first(x).relu()).relu()); }
  static Batch Draw() { return NoisyClasses({64, 256}); }
};

struct Cnn : nn::Module {
  nn::Conv2d first = register_module("first", nn::Conv2d(nn::Conv2dOptions(3, 16, 3).padding(1)));
  nn::BatchNorm2d first_norm = register_module("first_norm", nn::BatchNorm2d(16));
  nn::Conv2d second =
      register_module("second", nn::Conv2d(nn::Conv2dOptions(16, 32, 3).padding(1)));
  nn::BatchNorm2d second_norm = register_module("second_norm", nn::BatchNorm2d(32));
  nn::Linear head = register_module("head", nn::Linear(32 * 4 * 4, kClasses));

  Tensor Forward(const Tensor& x) {
    Tensor hidden = torch::max_pool2d(first_norm(first(x)).relu(), 2);
    hidden = torch::max_pool2d(second_norm(second(hidden)).relu(), 2);
    return head(torch::dropout(hidden.flatten(1), kDropout, is_training()));
  }
  static Batch Draw() { return NoisyClasses({32, 3, 16, 16}); }
};

constexpr int64_t kWidth = 64;
constexpr int64_t kHeads = 2;
constexpr int64_t kContext = 32;
constexpr int64_t kVocabulary = 64;

struct Block : nn::Module {
  nn::LayerNorm first_norm = register_module("first_norm", nn::LayerNorm(std::vector{kWidth}));
  nn::Linear attention = register_module("attention", nn::Linear(kWidth, 3 * kWidth));
  nn::Linear mix = register_module("mix", nn::Linear(kWidth, kWidth));
  nn::LayerNorm second_norm = register_module("second_norm", nn::LayerNorm(std::vector{kWidth}));
  nn::Linear up = register_module("up", nn::Linear(kWidth, 4 * kWidth));
  nn::Linear down = register_module("down", nn::Linear(4 * kWidth, kWidth));

  Tensor Forward(const Tensor& x) {
    const std::vector<Tensor> parts = attention(first_norm(x))
                                          .view({-1, kContext, 3, kHeads, kWidth / kHeads})
                                          .permute({2, 0, 3, 1, 4})
                                          .unbind();
    const Tensor attended = at::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0,
                                                             /*is_causal=*/true);
    const Tensor hidden = x + mix(attended.transpose(1, 2).flatten(2));
    return hidden +
           torch::dropout(down(torch::gelu(up(second_norm(hidden)))), kDropout, is_training());
  }
};

struct Transformer : nn::Module {
  nn::Embedding tokens = register_module("tokens", nn::Embedding(kVocabulary, kWidth));
  Tensor positions = register_parameter("positions", torch::zeros({kContext, kWidth}));
  std::shared_ptr<Block> first = register_module("first", std::make_shared<Block>());
  std::shared_ptr<Block> second = register_module("second", std::make_shared<Block>());
  nn::Linear head = register_module("head", nn::Linear(kWidth, kVocabulary));

  Tensor Forward(const Tensor& x) {
    return head(second->Forward(first->Forward(tokens(x) + positions))).flatten(0, 1);
  }
  // Each row of tokens counts upwards, with a random start and stride.
  static Batch Draw() {
    const Tensor starts = torch::randint(kVocabulary, {8, 1}, at::kLong);
    const Tensor strides = torch::randint(1, 4, {8, 1}, at::kLong);
    const Tensor rows = (starts + strides * torch::arange(kContext + 1)).remainder(kVocabulary);
    return {rows.slice(1, 0, -1), rows.slice(1, 1).flatten()};
  }
};

template <typename Model, typename Optimizer, typename Options>
Task Make(const Options& options, at::ScalarType dtype, at::Device device) {
  auto model = std::make_shared<Model>();
  model->to(device);
  // Module::to is avoided here, since it would turn batch norm's counter into a float too.
  for (const std::vector<Tensor>& tensors : {model->parameters(), model->buffers()}) {
    for (const Tensor& tensor : tensors) {
      if (tensor.is_floating_point()) tensor.set_data(tensor.to(dtype));
    }
  }
  return {model, [model](const Tensor& x) { return model->Forward(x); },
          std::make_unique<Optimizer>(model->parameters(), options),
          [dtype, device] {
            const auto [inputs, targets] = Model::Draw();
            return Batch(inputs.to(device, inputs.is_floating_point() ? dtype : at::kLong),
                         targets.to(device));
          }};
}

}  // namespace

std::optional<Task> MakeTask(std::string_view name, at::ScalarType dtype, at::Device device) {
  if (name == "mlp") return Make<Mlp, optim::Adam>(optim::AdamOptions(1e-3), dtype, device);
  if (name == "cnn")
    return Make<Cnn, optim::SGD>(optim::SGDOptions(0.02).momentum(0.9), dtype, device);
  if (name == "transformer")
    return Make<Transformer, optim::AdamW>(optim::AdamWOptions(3e-3), dtype, device);
  return std::nullopt;
}

}  // namespace twinrun::reference
