#include "client/commands/python_script.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace twinrun {
namespace {

fs::path Programs(const fs::path& installation) {
  return installation.parent_path().parent_path() / "bin";
}

}  // namespace

absl::StatusOr<ExitCode> RunPythonScript(const CommandLine& line, const fs::path& installation,
                                         const std::string& script,
                                         std::vector<std::string> arguments,
                                         std::string_view advice) {
  const fs::path own = Programs(installation) / "python";
  const std::string python = !line.python.empty()             ? line.python
                             : access(own.c_str(), X_OK) == 0 ? own.string()
                                                              : "python3";
  arguments.insert(arguments.begin(), {python, installation / script});
  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ)) {
    return absl::NotFoundError(
        absl::StrCat("cannot run ", python, ": ", std::strerror(error), ". ", advice));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return absl::ErrnoToStatus(errno, "cannot wait for " + python);
  }
  if (WIFSIGNALED(status)) {
    return absl::InternalError(absl::StrCat(python, " was killed by signal ", WTERMSIG(status)));
  }
  return static_cast<ExitCode>(std::min<int>(WEXITSTATUS(status), kExitTrouble));
}

absl::StatusOr<ExitCode> RunDemo(const CommandLine& line, const fs::path& installation) {
  return RunPythonScript(line, installation, "demo/run_demo.py",
                         {Programs(installation) / "twinrun"},
                         "Pass --python with one that has torch.");
}

absl::StatusOr<ExitCode> RunSelftest(const CommandLine& line, const fs::path& installation) {
  std::vector<std::string> arguments = {Programs(installation) / "twinrun"};
  if (line.json) arguments.emplace_back("--json");
  arguments.insert(arguments.end(), line.parts.begin(), line.parts.end());
  return RunPythonScript(
      line, installation, "selftest/run_tests.py", arguments,
      "Pass --python with one that has torch. With no Python, build the reference "
      "jobs from twinrun's source, and use: twinrun check --reference cnn");
}

}  // namespace twinrun
