// Words a verdict as one sentence.

#ifndef AUDIT_VERDICT_HEADLINE_H_
#define AUDIT_VERDICT_HEADLINE_H_

#include <string>
#include <string_view>

#include "twinrun/v1/report.pb.h"

namespace twinrun {

// `unseeded_draws` is from UnseededDraws.
std::string Headline(const v1::Report& report, std::string_view unseeded_draws);

// Whether the report is IDENTICAL, or is the ROUNDING of a diff that allows that.
bool Passes(const v1::Report& report);

// The word that a final headline starts with: a diff's agreement, or else the verdict.
std::string VerdictWord(const v1::Report& report);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_HEADLINE_H_
