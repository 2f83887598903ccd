#include "audit/verdict/refused_operator.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace twinrun {
namespace {

// Fixes, each under a part of a kernel's name. The first match is used. The list does not decide
// which operators are refused, since that depends on the device and on torch's version.
constexpr std::pair<std::string_view, std::string_view> kAlternatives[] = {
    {"max_unpool", "scatter the values into a tensor of zeros with Tensor.scatter"},
    {"put_", "use index_put_ on the flattened tensor"},
    {"adaptive_avg_pool", "use mean() for a global pool, or avg_pool2d with a fixed kernel"},
    {"adaptive_max_pool", "use amax() for a global pool, or max_pool2d with a fixed kernel"},
    {"avg_pool3d", "reshape the tensor and take mean()"},
    {"fractional_max_pool", "use max_pool2d with a fixed kernel"},
    {"upsample", "use mode=\"nearest\", pixel_shuffle or a transposed convolution"},
    {"reflection_pad", "pad with zeros, or join flipped slices with torch.cat"},
    {"ctc_loss", "compute the loss on the CPU"},
    {"embedding_bag", "use mode=\"sum\" or mode=\"mean\""},
    {"grid_sampler", "sample on the CPU, or gather the four corners and blend them"},
    {"nll_loss", "flatten the logits to two dimensions and the targets to one"},
    {"histc", "use bucketize and then bincount"},
    {"bincount", "add the weights up with index_add_"},
    {"median", "use sort(stable=True) and take the middle element"},
    {"cumsum", "multiply by a triangular matrix of ones, or sum on the CPU"},
    {"scatter_reduce", "add logarithms with scatter_add, or reduce on the CPU"},
    {"resize", "make a new tensor instead of resizing this one"},
};

}  // namespace

v1::Cause RefusedOperator(std::string_view kernel, std::string_view file, int line) {
  v1::Cause cause;
  cause.set_kind(v1::Cause::KIND_REFUSED_OPERATOR);
  cause.set_summary(absl::StrCat(kernel, " has no deterministic implementation"));
  cause.set_file(file);
  cause.set_line(line);
  cause.set_op(kernel);
  cause.set_confirmed(true);
  cause.set_evidence("torch refuses it when deterministic algorithms are required");
  cause.set_fix("replace it with operators that have one, or run it on another device");
  for (const auto& [part, alternative] : kAlternatives) {
    if (!absl::StrContains(absl::AsciiStrToLower(kernel), part)) continue;
    cause.set_fix(alternative);
    break;
  }
  return cause;
}

}  // namespace twinrun
