#include "audit/causes/wording.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Cause;
using v1::Pin;

// A whole step of TensorFlow or JAX counts as one operator.
void AdaptGraph(const Pin* pin, Framework framework, Words& words) {
  words.summary = "{call} gives different outputs for equal inputs";
  if (framework == Framework::kJax) {
    words.fix = StrCat("on a GPU, add ", kXlasSwitch, " to XLA_FLAGS");
  } else if (pin != nullptr && pin->kind() == Pin::KIND_DETERMINISTIC_ALGORITHMS) {
    words.fix = "call tf.config.experimental.enable_op_determinism() at the top";
  } else {
    words.fix =
        "op determinism does not cover it, so replace it, or call "
        "tf.config.threading.set_intra_op_parallelism_threads(1)";
  }
}

}  // namespace

void AdaptOperator(const Origin& origin, const Pin* pin, Framework framework, Words& words) {
  if (!IsTorch(framework)) return AdaptGraph(pin, framework, words);
  const bool is_cpp = framework == Framework::kLibTorch;
  const std::string& node = origin.site.backward_node();
  const char* pass = is_cpp ? ", in the backward pass," : ", in this line's backward pass,";
  words.summary = StrCat("{call}", node.empty() ? "" : pass,
                         " gives different outputs for equal inputs", words.summary);
  if (origin.site.kind() == v1::JournalSite::KIND_KERNEL) {
    const auto& others = origin.site.also_at();
    words.summary = StrCat("the kernel {call}, which torch.compile made from this line",
                           others.empty() ? "" : " and ", absl::StrJoin(others, ", "),
                           ", gives different outputs for equal inputs");
  }
  if (pin == nullptr) {
    words.fix = "replace it, since deterministic algorithms do not cover it";
  } else if (pin->kind() == Pin::KIND_ONE_THREAD) {
    words.fix = StrCat("deterministic algorithms do not cover it, so replace it, or call ",
                       is_cpp ? "at::" : "torch.", "set_num_threads(1)");
  } else {
    words.fix = is_cpp
                    ? "call at::globalContext().setDeterministicAlgorithms(true, false) at the top"
                    : "call torch.use_deterministic_algorithms(True) at the top";
    if (node.starts_with("IndexBackward")) {
      absl::StrAppend(&words.fix, ", or look the rows up with ",
                      is_cpp ? "torch::" : "torch.nn.functional.", "embedding");
    }
  }
}

void AdaptUnseeded(const Origin& origin, const Pin*, Framework framework, Words& words) {
  if (framework == Framework::kLibTorch) {
    words = {"{call} " + words.summary, "call torch::manual_seed(0) at the top"};
  } else if (origin.subject == "torch") {
    words.fix = "call torch.manual_seed(0) at the top";
  } else if (origin.subject == "tensorflow") {
    words.fix = "call tf.random.set_seed(0) at the top, or keras.utils.set_random_seed(0)";
  }
}

void AdaptEntropy(const Origin& origin, const Pin*, Framework, Words& words) {
  const auto has = [&](const char* part) { return absl::StrContains(origin.site.name(), part); };
  if (has("uuid")) {
    words.fix = "use a counter, or a name made from the data{in_worker}";
  } else if (origin.site.name().ends_with(".seed()") && !has("random.")) {
    words.fix = "give it a fixed seed; for torch, call manual_seed(0) instead{in_worker}";
  } else if (has("from_non_deterministic_state") || has("get_global_generator")) {
    words.fix = "use tf.random.Generator.from_seed(0) instead";
  } else if (has("urandom") || has("secrets") || has("SystemRandom")) {
    words.fix = "use a fixed seed instead{in_worker}";
  }
}

void AdaptCompletion(const Origin& origin, const Pin*, Framework, Words& words) {
  if (absl::StrContains(origin.site.name(), "as_completed"))
    words.fix = "loop over the futures themselves, or use map()";
  if (absl::StrContains(origin.site.name(), "imap_unordered")) words.fix = "use imap() instead";
}

// A C++ program's journal has operators and no lines.
void AdaptUnexplained(const Origin& origin, const Pin*, Framework framework, Words& words) {
  if (framework == Framework::kLibTorch) {
    words = {
        origin.site.kind() == v1::JournalSite::KIND_OPERATOR
            ? "{call} is the first operator that gets a differing value, which no operator made"
            : "a recorded tensor differs, and no operator made it so",
        "look for what the program computes itself, or writes through data_ptr(): from "
        "std::random_device, the clock, an unordered container or another thread"};
  } else if (origin.kind == Cause::KIND_OUTSIDE_CHANGE && origin.subject == "a value") {
    absl::StrReplaceAll({{"{value}", "a tensor"}}, &words.summary);
  } else if (origin.kind != Cause::KIND_OUTSIDE_CHANGE && origin.subject.empty()) {
    words.summary = "the runs take different paths here, although what this line reads is equal";
  }
}

void AdaptCollective(const Origin& origin, const Pin*, Framework, Words& words) {
  if (absl::StrContains(origin.site.name(), "any_source"))
    words = {"takes the message of whichever rank is first",
             "give it the rank to receive from, as src"};
}

}  // namespace twinrun
