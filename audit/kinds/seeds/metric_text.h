// Finds a metric's values, oldest first, in what a run printed or wrote.

#ifndef AUDIT_KINDS_SEEDS_METRIC_TEXT_H_
#define AUDIT_KINDS_SEEDS_METRIC_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace twinrun {

// INVALID_ARGUMENT, with the way out, if it is no RE2 pattern with at most one group.
absl::Status CheckPattern(const std::string& pattern);

// The pattern's group in each match, or with no group the number that follows it.
absl::StatusOr<std::vector<double>> ValuesInOutput(std::string_view output,
                                                   const std::string& pattern);

// `json` is one value or several, with NaN and Infinity as Python writes them. `key` is a path
// such as "test.accuracy", or an end of one that no other has. Lists on the way are gone through.
// An empty key does if there is only one.
absl::StatusOr<std::vector<double>> ValuesInJson(std::string_view json, const std::string& key);

// "a, b, c and 4 more".
std::string SomeOf(const std::vector<std::string>& names);

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_METRIC_TEXT_H_
