#include "recorder/preload/slurm_task.h"

#include <alloca.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "recorder/preload/settings.h"

namespace twinrun::preload {
namespace {

// The step whose task this process, or an ancestor, was found to be.
constexpr char kJoinedVariable[] = "TWINRUN_STEP";

const char* Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

[[noreturn]] void GiveUp(const char* why) {
  dprintf(STDERR_FILENO, "twinrun: on %s, %s\n", Variable("SLURMD_NODENAME"), why);
  _exit(126);
}

void StartUnderSupervisor(char** arguments) {
  size_t count = 2;
  for (char** word = arguments; *word != nullptr; ++word) ++count;
  AnySetting(Tag::kTaskWord, [&](std::string_view) { return ++count == 0; });
  auto** words = static_cast<const char**>(alloca(count * sizeof(char*)));
  const char** next = words;
  AnySetting(Tag::kTaskWord,
             [&](std::string_view word) { return (*next++ = word.data()) == nullptr; });
  if (next == words) return;
  char program[PATH_MAX] = {};
  if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) GiveUp("/proc is missing");
  *next++ = program;
  for (char** word = arguments; *word != nullptr; ++word) *next++ = *word;
  *next = nullptr;
  setenv(kHeldPreloadVariable, Variable("LD_PRELOAD"), 1);
  unsetenv("LD_PRELOAD");
  syscall(SYS_execve, words[0], words, environ);
  GiveUp("twinrun's supervisor cannot be run. Install twinrun where all nodes see it.");
}

}  // namespace

void JoinRunIfTask(char** arguments) {
  // The cluster's own prologs and epilogs get a task's variables too.
  if (*Variable("SLURM_STEP_ID") == '\0' || *Variable("SLURM_PROCID") == '\0' ||
      *Variable("SLURM_SCRIPT_CONTEXT") != '\0')
    return;
  if (Settings().empty() && *Variable(kProtectTasksVariable) != '\0')
    GiveUp("the run's folder is missing. Set TWINRUN_HOME to a folder that all nodes share.");
  char step[64];
  std::snprintf(step, sizeof step, "%s.%s", Variable("SLURM_JOB_ID"), Variable("SLURM_STEP_ID"));
  if (std::string_view(step) == Variable(kJoinedVariable) ||
      !AnySetting(Tag::kStep, [&](std::string_view own) { return own != step; }))
    return;
  setenv(kJoinedVariable, step, 1);
  setenv(session::kTaskVariable, Variable("SLURM_PROCID"), 1);
  setenv(session::kNodeVariable, Variable("SLURM_NODEID"), 1);
  StartUnderSupervisor(arguments);
}

}  // namespace twinrun::preload
