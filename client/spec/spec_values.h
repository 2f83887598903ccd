// Reads the values of a job spec as people type them, in a file or after a flag.

#ifndef CLIENT_SPEC_SPEC_VALUES_H_
#define CLIENT_SPEC_SPEC_VALUES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "twinrun/v1/spec.pb.h"

namespace twinrun {

// Sets a field of the spec, or appends to it if it is a list. A map takes NAME=VALUE. An error
// describes only the value, so the caller adds the flag or the line that it came from.
absl::Status SetSpecField(v1::JobSpec& spec, const google::protobuf::FieldDescriptor& field,
                          std::string_view text);

// Parses a duration such as 90s, 2h, 1h30m or 7d, or a plain number of seconds.
absl::StatusOr<absl::Duration> ParseSpan(std::string_view text);

// Splits a command as a POSIX shell would. What would need a shell to run, such as a pipe, is
// refused.
absl::StatusOr<std::vector<std::string>> SplitCommand(std::string_view line);

// "Did you mean 'steps'?" if one of the choices is close to the word, and otherwise all of them.
std::string Suggestion(std::string_view word, const std::vector<std::string>& choices);

// Splits `line` with SplitCommand, and appends each word to the list `field`.
absl::Status SetSpecWords(v1::JobSpec& spec, const google::protobuf::FieldDescriptor& field,
                          std::string_view line);

}  // namespace twinrun

#endif  // CLIENT_SPEC_SPEC_VALUES_H_
