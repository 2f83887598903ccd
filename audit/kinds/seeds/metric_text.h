// Finds a metric's values, oldest first, in what a run printed or wrote.

#ifndef AUDIT_KINDS_SEEDS_METRIC_TEXT_H_
#define AUDIT_KINDS_SEEDS_METRIC_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace twinrun {

// Returns INVALID_ARGUMENT, with advice, unless this is an RE2 pattern with at most one group.
absl::Status CheckPattern(const std::string& pattern);

// Returns the pattern's group in each match, or if it has no group the number after the match.
absl::StatusOr<std::vector<double>> ValuesInOutput(std::string_view output,
                                                   const std::string& pattern);

// `json` is one value or several, with NaN and Infinity as Python writes them. `key` is a path such
// as "test.accuracy", or a suffix of exactly one path. Each item of a list on the path is searched.
// The key may be empty if only one path leads to numbers.
absl::StatusOr<std::vector<double>> ValuesInJson(std::string_view json, const std::string& key);

// Joins up to 12 names and counts the rest, as in "a, b, c and 4 more".
std::string SomeOf(const std::vector<std::string>& names);

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_METRIC_TEXT_H_
