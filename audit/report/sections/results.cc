#include "audit/report/sections/results.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/verdict/observations.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Coverage;

// The names of the fields that hold times are listed up to this total length.
constexpr size_t kLengthOfTimes = 80;

std::string Outcome(Coverage::Match match, std::vector<std::string> amounts) {
  std::erase_if(amounts, [](const std::string& amount) { return amount.starts_with("0 "); });
  switch (match) {
    case Coverage::MATCH_SAME:
      return amounts.empty() ? "same" : StrCat("same (", absl::StrJoin(amounts, ", "), ")");
    case Coverage::MATCH_DIFFERENT:
      return "DIFFERENT";
    case Coverage::MATCH_NONE:
      return "none";
    default:
      return "not compared";
  }
}

std::string UnderProfile(const v1::Report& report) {
  const v1::ProfileTrial& trial = report.profile().trial();
  if (trial.verdict() == v1::DIVERGED) return "it does not repeat either";
  if (trial.verdict() != v1::IDENTICAL)
    return StrCat("it gives no answer (", trial.headline(), ")");
  const bool trains = report.coverage().training() != Coverage::MATCH_NONE;
  const std::string length =
      StrCat(trial.stopped_early() ? "the first " : "all ",
             Counted(trial.steps_compared(), trains ? "step" : "model call"));
  if (report.verdict() == v1::IDENTICAL) {
    return StrCat("it repeats too", trial.changes_bits() ? ", with other bits" : "", " (", length,
                  ")");
  }
  return StrCat("it repeats (", length, ")",
                trial.lines().empty() ? ", which only hides the cause"
                                      : ". These lines at the top of the script are the cure:");
}

}  // namespace

void AddMatches(const v1::Report& report, Outline& page) {
  const Coverage& coverage = report.coverage();
  if (coverage.training() == Coverage::MATCH_UNSPECIFIED || report.verdict() == v1::INCONCLUSIVE)
    return;
  page.Row(
      "results",
      StrCat("training: ", Outcome(coverage.training(), {}), "; evaluation: ",
             Outcome(coverage.evaluation(), {Counted(coverage.model_calls(), "model call"),
                                             Counted(coverage.logged_metrics(), "metric")}),
             "; files: ", Outcome(coverage.files(), {Counted(coverage.result_files(), "file")})));
  std::vector<std::string> named;
  size_t length = 0;
  for (const std::string& name : coverage.timed()) {
    length += name.size();
    if (length <= kLengthOfTimes || named.empty()) named.push_back(name);
  }
  if (named.empty()) return;
  const int64_t more = coverage.timed_count() - std::ssize(named);
  page.Row("times aside",
           StrCat(absl::StrJoin(named, "; "), more > 0 ? StrCat(" and ", more, " more") : ""));
}

void AddPrinted(const v1::Report& report, Outline& page) {
  if (report.printed().empty()) return;
  page.Row("printed", StrCat(Counted(report.printed_differing(), "line"),
                             report.printed_differing() == 1 ? " differs" : " differ",
                             " in more than times. Printed lines are no part of the verdict"));
  for (const v1::PrintedLine& line : report.printed()) {
    page.Block("", line.first().empty() && line.second().empty()
                       ? StrCat(line.log(), ", line ", line.line())
                       : StrCat("- ", line.first(), "\n+ ", line.second()));
  }
}

void AddProfile(const v1::Report& report, Outline& page) {
  const v1::ProfileUse& profile = report.profile();
  if (!report.has_profile() || report.diagnosis().repeatable() ||
      report.coverage().streams() + report.coverage().model_calls() == 0)
    return;
  if (profile.enforced().empty()) {
    page.Row("profile",
             profile.has_trial()
                 ? StrCat("none: the script ran as typed. Under the deterministic profile ",
                          UnderProfile(report))
                 : "none: the script ran as it is");
    page.Code(absl::StrJoin(profile.trial().lines(), "\n"));
    return;
  }
  std::vector<std::string> supplied;
  for (const int setting : profile.supplied())
    supplied.push_back(SettingName(static_cast<v1::Setting>(setting), FirstFingerprint(report)));
  page.Row("profile", supplied.empty()
                          ? "enforced; the script needed none of it"
                          : StrCat("enforced; it supplied ", absl::StrJoin(supplied, ", ")));
}

}  // namespace twinrun
