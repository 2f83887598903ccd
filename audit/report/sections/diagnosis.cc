#include "audit/report/sections/diagnosis.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "audit/job/framework.h"
#include "audit/report/sections/causes.h"
#include "audit/verdict/observations.h"

namespace twinrun {
namespace {

using absl::StrCat;

std::string SlowdownLine(std::string_view what, const v1::Slowdown& slowdown) {
  if (slowdown.rounds() == 0) return "";
  return absl::StrFormat(
      "%s: a step takes %.2f times as long (95%% interval %.2f to %.2f, %d rounds)", what,
      slowdown.ratio(), slowdown.low(), slowdown.high(), slowdown.rounds());
}

void AddSettings(const v1::Diagnosis& diagnosis, const v1::Fingerprint& fingerprint,
                 Outline& page) {
  if (diagnosis.needed().empty())
    return page.Row("needs", "no setting: the script repeats as it is");
  const std::string names =
      absl::StrJoin(diagnosis.needed(), ", ", [&](std::string* out, int setting) {
        *out += SettingName(static_cast<v1::Setting>(setting), fingerprint);
      });
  page.Row("needs", StrCat(names, ". Paste this at the top of the script:"));
  page.Code(absl::StrJoin(diagnosis.lines(), "\n"));
}

void AddSensitivities(const v1::Diagnosis& diagnosis, v1::Sensitivity::Effect effect,
                      std::string_view label, Outline& page) {
  for (const v1::Sensitivity& found : diagnosis.sensitivities()) {
    if (found.effect() != effect) continue;
    page.Row(
        std::exchange(label, ""),
        StrCat(found.name(), ": ", found.detail(),
               found.has_divergence() ? StrCat("; from step ", found.divergence().step()) : ""));
    page.Block("", found.next_step());
  }
}

}  // namespace

void AddDiagnosis(const v1::Diagnosis& diagnosis, const v1::Fingerprint& fingerprint,
                  Outline& page) {
  if (diagnosis.repeatable()) {
    AddSettings(diagnosis, fingerprint, page);
  } else if (diagnosis.complete()) {
    page.Row("needs",
             "more than settings: the whole profile does not make it repeat. Fix the causes, and "
             "diagnose it again");
  }
  std::string_view label = "cost";
  for (const std::string& line :
       {SlowdownLine("those settings", diagnosis.needed_slowdown()),
        SlowdownLine("the whole profile", diagnosis.profile_slowdown())}) {
    if (!line.empty()) page.Row(std::exchange(label, ""), line);
  }
  for (const v1::Cause& cause : diagnosis.operators()) {
    page.Row("operator",
             StrCat(CauseLine(cause),
                    cause.module().empty() ? "" : StrCat(" (in ", cause.module(), ")")));
    page.Row("  instead", cause.fix());
  }
  // Only torch is asked about each of its operators.
  if (diagnosis.repeatable() && diagnosis.operators().empty() &&
      IsTorch(FrameworkOf(fingerprint))) {
    page.Row("operators", "all that ran in the steps checked have a deterministic implementation");
  }
  AddSensitivities(diagnosis, v1::Sensitivity::EFFECT_CHANGES_BITS, "changes bits", page);
  AddSensitivities(diagnosis, v1::Sensitivity::EFFECT_SAME_BITS, "same bits", page);
  AddSensitivities(diagnosis, v1::Sensitivity::EFFECT_NOT_TESTED, "not tested", page);
}

}  // namespace twinrun
