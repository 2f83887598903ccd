#include "audit/causes/usable_pins.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "audit/job/abilities.h"
#include "audit/verdict/obstacle.h"

namespace twinrun {
namespace {

using v1::Pin;

bool Has(const v1::Run& run, const char* setting, const char* value) {
  const auto& settings = run.outcome().fingerprint().settings();
  return settings.contains(setting) && settings.at(setting) == value;
}

// With warnings only, torch leaves the backward pass of its fused attention to race. twinrun's own
// lenient runs are strict wherever they can be.
bool OnlyWarns(const v1::Run& twin) {
  return Has(twin, "deterministic_algorithms.warn_only", "True") && !twin.plan().lenient();
}

bool IsFlashAttention(std::string_view op) { return op.starts_with("flash_attn"); }

}  // namespace

bool WouldChangeAnything(const Pin& pin, const Origin& origin, const v1::Run& twin,
                         Framework framework) {
  const v1::Fingerprint& fingerprint = twin.outcome().fingerprint();
  const bool is_jax = framework == Framework::kJax;
  const bool uses_gpu = !fingerprint.software().gpus().empty();
  switch (pin.kind()) {
    case Pin::KIND_ADDRESSES:
    case Pin::KIND_SAME_VALUE:
      return HasAbility(twin, v1::Probe::ABILITY_ANSWER_CALLS);
    case Pin::KIND_HASH_SEED:
      return Has(twin, "hash_seed", "random");
    case Pin::KIND_ONE_THREAD:
      return !Has(twin, "threads", "1") && !is_jax && !origin.site.on_gpu();
    case Pin::KIND_FIXED_COLLECTIVES:
      return origin.site.on_gpu() && !absl::StrContains(origin.site.name(), "any_source");
    case Pin::KIND_DETERMINISTIC_ALGORITHMS:
      if (IsFlashAttention(origin.site.name()))
        return !fingerprint.environment().contains("FLASH_ATTENTION_DETERMINISTIC");
      return (!Has(twin, "deterministic_algorithms", "True") || OnlyWarns(twin)) &&
             !Has(twin, "tensorflow.op_determinism", "True") &&
             !Has(twin, "jax.deterministic_ops", "True") && (!is_jax || uses_gpu);
    default:
      return true;
  }
}

void AdaptStrictness(const v1::Run& twin, const v1::Run* trial, v1::Cause& cause) {
  if (cause.pin().kind() != Pin::KIND_DETERMINISTIC_ALGORITHMS ||
      !absl::StrContains(cause.fix(), "torch.use_deterministic_algorithms(True)"))
    return;
  if (IsFlashAttention(cause.op()))
    return cause.set_fix(
        "set FLASH_ATTENTION_DETERMINISTIC=1, which transformers reads, or pass it "
        "deterministic=True");
  const bool needs_strictness = OnlyWarns(twin) || absl::StrContains(cause.op(), "attention");
  if (OnlyWarns(twin)) {
    cause.set_fix(
        "give torch.use_deterministic_algorithms warn_only=False, or Lightning deterministic=True. "
        "With warnings only, this operator still races");
  }
  const v1::Observation* refused =
      trial == nullptr ? nullptr
                       : FindObservation(trial->outcome(), v1::Observation::KIND_REFUSED_OPERATOR);
  if (refused == nullptr) return;
  cause.set_fix(
      needs_strictness
          ? absl::StrCat(cause.fix(), ". Then replace ", refused->subject(),
                         ", which torch will refuse")
          : absl::StrCat(
                "call torch.use_deterministic_algorithms(True, warn_only=True) at the top, "
                "since without that option it refuses ",
                refused->subject()));
}

}  // namespace twinrun
