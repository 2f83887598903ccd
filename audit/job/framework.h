// Says which framework a run trained with, so that advice is in that framework's words.

#ifndef AUDIT_JOB_FRAMEWORK_H_
#define AUDIT_JOB_FRAMEWORK_H_

#include <cstdint>

#include "twinrun/v1/fingerprint.pb.h"

namespace twinrun {

enum class Framework : uint8_t { kTorch, kLibTorch, kTensorFlow, kJax };

// A script may load torch or TensorFlow only for its data, so the others come first.
inline Framework FrameworkOf(const v1::Fingerprint& fingerprint) {
  const v1::Software& software = fingerprint.software();
  if (!software.jax().empty()) return Framework::kJax;
  if (!software.tensorflow().empty()) return Framework::kTensorFlow;
  const bool is_cpp = software.python().empty() && !software.torch().empty();
  return is_cpp ? Framework::kLibTorch : Framework::kTorch;
}

inline bool IsTorch(Framework framework) {
  return framework == Framework::kTorch || framework == Framework::kLibTorch;
}

// Whether SETTING_TORCH_SEED stands for TensorFlow's seed. JAX has no global generator.
inline bool HasTensorFlowsSeed(const v1::Fingerprint& fingerprint) {
  const Framework framework = FrameworkOf(fingerprint);
  return framework == Framework::kTensorFlow ||
         (framework == Framework::kJax && fingerprint.software().torch().empty());
}

inline constexpr char kTensorFlowsSwitch[] =
    "tensorflow.config.experimental.enable_op_determinism()";
inline constexpr char kXlasSwitch[] = "--xla_gpu_deterministic_ops=true";

}  // namespace twinrun

#endif  // AUDIT_JOB_FRAMEWORK_H_
