// Runs other programs, without a shell.

#ifndef PLATFORM_PROGRAM_H_
#define PLATFORM_PROGRAM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace twinrun {

struct ProgramResult {
  // The exit code, or 128 plus the signal's number if a signal killed the program.
  int code = 0;
  // The first 16 MiB of stdout and of stderr.
  std::string out;
  std::string err;
};

// Runs the program to its end. The first word is looked up on PATH. `added` are NAME=VALUE pairs,
// which override this process's variables. A program that outlasts `timeout` is killed, and the
// result is DEADLINE_EXCEEDED.
absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& words,
                                         absl::Duration timeout,
                                         const std::vector<std::string>& added = {});

// Starts a program in a session of its own, with no input or output, and does not wait for it.
absl::Status StartProgram(const std::vector<std::string>& words);

}  // namespace twinrun

#endif  // PLATFORM_PROGRAM_H_
