// Lets twinrun audit a LibTorch program. Outside an audit it does nothing.
//
//   int main() {
//     twinrun::Audit audit;
//     ...
//     for (auto& [inputs, targets] : batches) {
//       audit.BeginStep(*model, optimizer, {inputs, targets});
//       ...
//       optimizer.step();
//       audit.EndStep(loss);
//     }
//   }

#ifndef RECORDER_LIBTORCH_INCLUDE_TWINRUN_AUDIT_H_
#define RECORDER_LIBTORCH_INCLUDE_TWINRUN_AUDIT_H_

#include <memory>
#include <string>
#include <vector>

namespace at {
class Tensor;
}  // namespace at

namespace torch::nn {
class Module;
}  // namespace torch::nn

namespace torch::optim {
class Optimizer;
}  // namespace torch::optim

namespace twinrun {

// Make one in each process, and use it from the thread that trains. No method throws or changes a
// tensor: if recording fails, training goes on and the audit is INCONCLUSIVE.
class Audit {
 public:
  // Applies the deterministic profile, so construct it before the first use of torch.
  Audit();
  Audit(const Audit&) = delete;
  Audit& operator=(const Audit&) = delete;
  // Records the last state of every model. So does a call of exit().
  ~Audit();

  // Call this before the forward pass, and again for each further batch whose gradients are
  // accumulated. The model and the optimizer must last until EndStep.
  void BeginStep(const torch::nn::Module& model, const torch::optim::Optimizer& optimizer,
                 const std::vector<at::Tensor>& inputs);

  // Call this straight after the optimizer's step, while the gradients are still there. It does not
  // return at the step where the audit stops or kills the run.
  void EndStep(const at::Tensor& loss);

  // Adds a tensor or module to what later steps record, such as a moving average of the weights.
  void Watch(const std::string& name, const at::Tensor& tensor);
  void Watch(const std::string& name, const torch::nn::Module& module);

  // Call this after saving a checkpoint, so that `twinrun resume` can choose where to kill the run.
  void NoteCheckpoint(const std::string& file);

 private:
  class Recording;
  std::unique_ptr<Recording> recording_;
};

}  // namespace twinrun

#endif  // RECORDER_LIBTORCH_INCLUDE_TWINRUN_AUDIT_H_
