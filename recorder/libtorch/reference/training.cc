#include "recorder/libtorch/reference/training.h"

#include <torch/serialize/archive.h>

#include <cstdio>
#include <filesystem>
#include <string>

namespace twinrun::reference {
namespace {

constexpr int64_t kSteps = 48;
constexpr int64_t kStepsPerCheckpoint = 10;
constexpr double kRateDecay = 0.98;
constexpr char kCheckpoint[] = "checkpoint.pt";

std::vector<at::Generator> Generators(at::Device device) {
  std::vector<at::Generator> generators = {at::globalContext().defaultGenerator(at::kCPU)};
  if (!device.is_cpu()) generators.push_back(at::globalContext().defaultGenerator(device));
  return generators;
}

void Save(const Task& task, at::Device device, int64_t step) {
  torch::serialize::OutputArchive all;
  torch::serialize::OutputArchive model(all.compilation_unit());
  torch::serialize::OutputArchive optimizer(all.compilation_unit());
  task.model->save(model);
  task.optimizer->save(optimizer);
  all.write("model", model);
  all.write("optimizer", optimizer);
  all.write("step", c10::IValue(step));
  for (const at::Generator& generator : Generators(device)) {
    all.write(c10::DeviceTypeName(generator.device().type()), generator.get_state(),
              /*is_buffer=*/true);
  }
  const std::string part = std::string(kCheckpoint) + ".part";
  all.save_to(part);
  std::filesystem::rename(part, kCheckpoint);
}

// Loads the checkpoint, and returns the step after which it was saved.
int64_t Load(Task& task, at::Device device) {
  torch::serialize::InputArchive all;
  torch::serialize::InputArchive model;
  torch::serialize::InputArchive optimizer;
  all.load_from(kCheckpoint);
  all.read("model", model);
  all.read("optimizer", optimizer);
  task.model->load(model);
  task.optimizer->load(optimizer);
  for (at::Generator& generator : Generators(device)) {
    at::Tensor state;
    all.read(c10::DeviceTypeName(generator.device().type()), state, /*is_buffer=*/true);
    generator.set_state(state);
  }
  c10::IValue step;
  all.read("step", step);
  return step.toInt();
}

}  // namespace

void Train(Task& task, at::Device device, Audit& audit) {
  const int64_t done = std::filesystem::exists(kCheckpoint) ? Load(task, device) : 0;
  for (int64_t step = done + 1; step <= kSteps; ++step) {
    const auto [inputs, targets] = task.batch();
    audit.BeginStep(*task.model, *task.optimizer, {inputs, targets});
    task.optimizer->zero_grad();
    const at::Tensor loss = at::cross_entropy_loss(task.forward(inputs).to(at::kFloat), targets);
    loss.backward();
    task.optimizer->step();
    audit.EndStep(loss);

    for (torch::optim::OptimizerParamGroup& group : task.optimizer->param_groups()) {
      group.options().set_lr(group.options().get_lr() * kRateDecay);
    }
    if (step % kStepsPerCheckpoint == 0) {
      Save(task, device, step);
      audit.NoteCheckpoint(kCheckpoint);
    }
    if (step == 1 || step == kSteps) {
      std::printf("step %lld: loss %a (%.4f)\n", static_cast<long long>(step), loss.item<double>(),
                  loss.item<double>());
    }
  }
}

}  // namespace twinrun::reference
