#include "worker/supervisor/together.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "worker/supervisor/checked.h"

namespace twinrun {
namespace {

// After a node has failed the others get this long to say why, and as long again after SIGTERM.
constexpr std::chrono::seconds kGrace(5);

pid_t StartNode(std::span<char*> variables, std::span<char*> given, const sigset_t& mask) {
  const pid_t child = Checked(fork(), "starting a node");
  if (child != 0) return child;
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  for (char* variable : variables) putenv(variable);
  std::vector<char*> words(given.begin(), given.end());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  std::fprintf(stderr, "twinrun: cannot run %s: %s\n", words[0], std::strerror(errno));
  _exit(127);
}

}  // namespace

int RunTogether(std::span<char*> nodes) {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&awaited, number);
  sigset_t mask;
  sigprocmask(SIG_BLOCK, &awaited, &mask);
  std::set<pid_t> running;
  while (nodes.size() > 2) {
    const size_t variables = std::strtoul(nodes[0], nullptr, 10);
    const size_t words = std::strtoul(nodes[1], nullptr, 10);
    if (words == 0 || 2 + variables + words > nodes.size()) return 2;
    running.insert(
        StartNode(nodes.subspan(2, variables), nodes.subspan(2 + variables, words), mask));
    nodes = nodes.subspan(2 + variables + words);
  }
  int code = 0;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  for (int next_signal = SIGTERM; !running.empty();) {
    siginfo_t signal = {};
    const timespec pause = {.tv_sec = 0, .tv_nsec = 100'000'000};
    int number = sigtimedwait(&awaited, &signal, &pause);
    // A signal from anyone else was sent to the whole group or job, and has reached the nodes.
    if (number == SIGCHLD || signal.si_pid != getppid()) number = 0;
    if (deadline && std::chrono::steady_clock::now() > *deadline) {
      number = std::exchange(next_signal, SIGKILL);
      *deadline += kGrace;
    }
    for (const pid_t node : running) {
      if (number > 0) kill(node, number);
    }
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (running.erase(ended) == 0 || status == 0 || code != 0) continue;
      code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      deadline = std::chrono::steady_clock::now() + kGrace;
    }
  }
  return code;
}

}  // namespace twinrun
