// Runs another program to its end, with no shell.

#ifndef PLATFORM_PROGRAM_H_
#define PLATFORM_PROGRAM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace twinrun {

struct ProgramResult {
  // 128 and the signal's number if it was killed.
  int code = 0;
  // The first 16 MiB of each.
  std::string out;
  std::string err;
};

// The first word is looked up on PATH. `added` are NAME=VALUE, and go before this process's own
// variables. A program that outlasts `timeout` is killed, with DEADLINE_EXCEEDED.
absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& words,
                                         absl::Duration timeout,
                                         const std::vector<std::string>& added = {});

// Starts it with no input or output, and leaves it to outlive this process.
absl::Status StartProgram(const std::vector<std::string>& words);

}  // namespace twinrun

#endif  // PLATFORM_PROGRAM_H_
