// Finds the smallest part of the deterministic profile that makes a job repeat.

#ifndef AUDIT_KINDS_DIAGNOSE_NEEDED_SETTINGS_H_
#define AUDIT_KINDS_DIAGNOSE_NEEDED_SETTINGS_H_

#include <optional>
#include <string>
#include <vector>

#include "audit/planning/lab.h"

namespace twinrun {

// `control` is the final, IDENTICAL report of runs with the whole profile, and `first` the first of
// them. A difference that may be a time counts only in the field `at_fault`. Returns nullopt if the
// lab gave no answer.
std::optional<std::vector<v1::Setting>> FindNeededSettings(Lab& lab, const v1::Report& control,
                                                           const v1::Run& first,
                                                           std::string_view at_fault = "");

// Returns the lines of Python that apply the settings, for the top of a script.
std::vector<std::string> LinesFor(const std::vector<v1::Setting>& settings, const v1::Run& first);

}  // namespace twinrun

#endif  // AUDIT_KINDS_DIAGNOSE_NEEDED_SETTINGS_H_
