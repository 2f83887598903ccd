// Words a verdict as one sentence.

#ifndef AUDIT_VERDICT_HEADLINE_H_
#define AUDIT_VERDICT_HEADLINE_H_

#include <string>
#include <string_view>

#include "twinrun/v1/report.pb.h"

namespace twinrun {

// `unseeded_draws` is from UnseededDraws.
std::string Headline(const v1::Report& report, std::string_view unseeded_draws);

}  // namespace twinrun

#endif  // AUDIT_VERDICT_HEADLINE_H_
