#include "audit/verdict/headline.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

std::string InEvaluation(const v1::Divergence& divergence, bool trains) {
  const std::string where = divergence.token() > 0  ? StrCat("token ", divergence.token())
                            : divergence.call() > 0 ? StrCat("model call ", divergence.call())
                                                    : "a logged metric";
  if (!trains) return StrCat("DIVERGED at ", where, " (the script does not train)");
  return StrCat("DIVERGED in evaluation, at ", where, " after step ", divergence.step(),
                " (the training is identical up to there)");
}

std::string Diverged(const v1::Divergence& divergence, bool trains) {
  const int64_t step = divergence.step();
  if (divergence.component() == v1::EVALUATION) return InEvaluation(divergence, trains);
  if (!divergence.file().empty()) {
    return StrCat("DIVERGED in ", divergence.file(), " (the ", trains ? "training" : "evaluation",
                  " is identical)");
  }
  if (const int64_t earliest = divergence.earliest_step(); earliest > 0) {
    return StrCat("DIVERGED between step ", earliest, " and ",
                  divergence.after_last_step() ? "the end" : StrCat("step ", step),
                  " (the state is identical at step ", earliest - 1, ")");
  }
  if (divergence.after_last_step()) {
    return StrCat("DIVERGED after the last step (identical through step ", step, ")");
  }
  if (step == 0) return "DIVERGED at step 0, before any update";
  if (divergence.component() == v1::OUTPUT) {
    return StrCat("DIVERGED in what was saved after step ", step, " (the training is identical)");
  }
  return StrCat("DIVERGED at step ", step,
                step == 1 ? " (from an identical start)"
                          : StrCat(" (identical through step ", step - 1, ")"));
}

std::string MatchedUntilCutOff(const v1::Report& report, std::string_view unit) {
  const bool was_cut_off = report.obstacle().kind() == v1::Obstacle::KIND_CANCELLED ||
                           report.obstacle().kind() == v1::Obstacle::KIND_INTERRUPTED;
  if (!was_cut_off || report.matched_steps() == 0) return "";
  return StrCat(" (no difference in the first ", Counted(report.matched_steps(), unit), ")");
}

}  // namespace

bool Passes(const v1::Report& report) {
  return report.verdict() == v1::IDENTICAL ||
         (report.agreement() == v1::ROUNDING && report.diff().allow_rounding());
}

std::string VerdictWord(const v1::Report& report) {
  return report.agreement() == v1::AGREEMENT_UNSPECIFIED ? v1::Verdict_Name(report.verdict())
                                                         : v1::Agreement_Name(report.agreement());
}

std::string Headline(const v1::Report& report, std::string_view unseeded_draws) {
  const bool trains = report.coverage().training() != v1::Coverage::MATCH_NONE;
  const char* unit = trains ? "step" : "model call";
  const std::string steps = Counted(report.steps_compared(), unit);
  const std::string extent =
      StrCat(" bit for bit for ", report.coverage().stopped_early() ? "the first " : "", steps);
  switch (report.verdict()) {
    case v1::DIVERGED:
      return absl::StrReplaceAll(
          Diverged(report.divergence(), trains),
          {{"DIVERGED", report.baseline().empty() ? "DIVERGED" : "DIVERGED from the baseline"}});
    case v1::INCONCLUSIVE:
      return StrCat("INCONCLUSIVE: ", report.obstacle().summary(),
                    MatchedUntilCutOff(report, unit));
    case v1::IDENTICAL:
      if (!unseeded_draws.empty())
        return StrCat("IDENTICAL only with twinrun's seeds: ", unseeded_draws);
      if (!report.restarts().empty())
        return StrCat("IDENTICAL: killed and restarted, the run matches the unbroken one", extent);
      if (!report.baseline().empty())
        return StrCat("IDENTICAL: the run matches the baseline", extent);
      return StrCat("IDENTICAL: ", report.coverage().runs(), " runs match", extent);
    default:
      return report.steps_compared() == 0 ? "no steps compared yet"
                                          : StrCat("no difference in ", steps, " so far");
  }
}

}  // namespace twinrun
