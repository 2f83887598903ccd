#include "audit/kinds/diff/hidden.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "audit/verdict/source_lines.h"

namespace twinrun::diff {
namespace {

using absl::StrCat;
using Kind = Finding::Kind;

void PutFirst(Finding finding, Findings& findings) {
  if (findings.first &&
      findings.first->divergence.step() + (IsInTraining(findings.first->divergence) ? 0 : 1) >=
          finding.divergence.step())
    findings.first.reset();
  findings.Add(std::move(finding));
}

// The compiler's draws are never those of eager code, and cannot be computed in float64.
void AddCompiledDraws(const Both<ValuesSummary>& values, Findings& findings) {
  const int side = values[1].end.has_compiled_draw() ? 1 : 0;
  if (!values[side].end.has_compiled_draw()) return;
  const bool both_draw = values[1 - side].end.has_compiled_draw();
  Finding finding = MakeFinding(
      both_draw ? Kind::kDoubt : Kind::kKnown, values[side].end.compiled_draw_step(), v1::RNG,
      "torch", both_draw ? "both sides draw random numbers inside compiled kernels" : "");
  const v1::ValueSite& site = values[side].end.compiled_draw();
  SetFileAndLine(site.file(), site.line(), finding.places[side]);
  v1::Cause& cause = finding.places[1];
  cause.set_kind(v1::Cause::KIND_OTHER_DRAWS);
  cause.set_summary(
      StrCat(kSideNames[side], "'s compiled kernels make other random draws than eager code"));
  cause.set_fix(
      "Set torch._inductor.config.fallback_random = True, or switch dropout off on both sides.");
  PutFirst(std::move(finding), findings);
}

// Two sides that lose the same from the same step on are alike in that.
void AddLoss(const Both<ValuesSummary>& values, Findings& findings) {
  const auto step = [&](int side) {
    return values[side].end.has_loss() ? values[side].end.loss_step() : INT64_MAX;
  };
  if (step(0) == step(1)) return;
  const int side = step(0) < step(1) ? 0 : 1;
  const v1::ValuesEnd& end = values[side].end;
  Finding finding =
      MakeFinding(Kind::kKnown, step(side), v1::COMPONENT_UNSPECIFIED, "of " + end.loss().name());
  SetFileAndLine(end.loss().file(), end.loss().line(), finding.places[side]);
  finding.places[side].set_op(end.loss().name());
  v1::Cause& cause = finding.places[1];
  cause.set_kind(v1::Cause::KIND_OTHER_ACCURACY);
  cause.set_summary(
      StrCat("the formula is the same, but in ", kSideNames[side], " ", end.loss_detail()));
  cause.set_fix(
      "Use a wider type there. A GradScaler skips no step if its init_scale is low enough.");
  PutFirst(std::move(finding), findings);
}

}  // namespace

void AddWhatFloat64Hides(const Both<ValuesSummary>& values, Findings& findings) {
  AddCompiledDraws(values, findings);
  AddLoss(values, findings);
}

}  // namespace twinrun::diff
