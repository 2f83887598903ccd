#include "platform/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/files.h"

namespace twinrun {

namespace {

constexpr size_t kMostOutput = size_t{16} << 20;

std::vector<char*> Pointers(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  return pointers;
}

absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& words,
                            const std::vector<std::string>& added, const Fd& out, const Fd& err,
                            int16_t flags = 0) {
  std::vector<char*> arguments = Pointers(words);
  arguments.push_back(nullptr);
  std::vector<char*> variables = Pointers(added);
  for (char** own = environ; *own != nullptr; ++own) {
    const std::string_view name(*own, std::strcspn(*own, "=") + 1);
    if (std::ranges::none_of(added, [&](const std::string& v) { return v.starts_with(name); }))
      variables.push_back(*own);
  }
  variables.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, out.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err.get(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, flags);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &files, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot run " + words[0]);
  return child;
}

}  // namespace

absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& words,
                                         absl::Duration timeout,
                                         const std::vector<std::string>& added) {
  // Output goes to files, since a pipe would stay open while any child of the program lives on.
  const Fd out(memfd_create("stdout", MFD_CLOEXEC));
  const Fd err(memfd_create("stderr", MFD_CLOEXEC));
  if (out.get() < 0 || err.get() < 0) return FileError("run", words[0]);
  ABSL_ASSIGN_OR_RETURN(const pid_t child, Spawn(words, added, out, err));
  const absl::Time deadline = absl::Now() + timeout;
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(child, &status, WNOHANG)) != child;) {
    if (ended < 0) return FileError("wait for", words[0]);
    if (absl::Now() > deadline) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
      return absl::DeadlineExceededError(
          absl::StrCat(words[0], " did not end within ", absl::FormatDuration(timeout)));
    }
    absl::SleepFor(absl::Milliseconds(2));
  }
  ProgramResult result;
  result.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  ABSL_ASSIGN_OR_RETURN(result.out, ReadAt(out, words[0], 0, kMostOutput));
  ABSL_ASSIGN_OR_RETURN(result.err, ReadAt(err, words[0], 0, kMostOutput));
  return result;
}

absl::Status StartProgram(const std::vector<std::string>& words) {
  ABSL_ASSIGN_OR_RETURN(const Fd nowhere, OpenFile("/dev/null", O_WRONLY));
  return Spawn(words, {}, nowhere, nowhere, POSIX_SPAWN_SETSID).status();
}

}  // namespace twinrun
