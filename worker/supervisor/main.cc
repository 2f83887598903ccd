// twinrun-supervisor. protocol.h says what it is for, and how it is driven.

#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "recorder/preload/file_log.h"
#include "worker/supervisor/checked.h"
#include "worker/supervisor/landlock.h"
#include "worker/supervisor/process_tree.h"
#include "worker/supervisor/protocol.h"
#include "worker/supervisor/restraint.h"
#include "worker/supervisor/slurm_task.h"
#include "worker/supervisor/together.h"
#include "worker/supervisor/view.h"

namespace twinrun {
namespace {

namespace fs = std::filesystem;

void Send(SupervisorEvent::Kind kind, int value) {
  const SupervisorEvent event = {kind, value};
  send(kSupervisorSocket, &event, sizeof event, MSG_NOSIGNAL);
}

// Returns the worker's next message, or nothing once the worker has closed the socket.
std::optional<std::string> Receive() {
  const auto receive = [](void* bytes, size_t size) {
    return size == 0 ||
           recv(kSupervisorSocket, bytes, size, MSG_WAITALL) == static_cast<ssize_t>(size);
  };
  uint64_t size = 0;
  if (!receive(&size, sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  return receive(message.data(), size) ? std::optional(message) : std::nullopt;
}

// Copies one of the command's outputs to a file. It goes through a pipe because a script that
// opens /dev/stderr would otherwise truncate that file.
struct Log {
  std::array<int, 2> pipe = {-1, -1};
  int file = -1;

  explicit Log(const fs::path& path) {
    file = Checked(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), "logging");
    Checked(pipe2(pipe.data(), O_CLOEXEC), "logging");
    fcntl(pipe[0], F_SETFL, O_NONBLOCK);
  }
  Log(const Log&) = delete;
  ~Log() {
    for (const int descriptor : {pipe[0], pipe[1], file}) close(descriptor);
  }

  // What cannot be written, as on a full disk, is dropped rather than left to block the command.
  bool CopySome() const {
    static std::array<char, 1 << 16> buffer;
    const ssize_t size = read(pipe[0], buffer.data(), buffer.size());
    return size > 0 && write(file, buffer.data(), size) != 0;
  }
};

[[noreturn]] void BecomeCommand(std::string& launch, const std::array<Log, 2>& logs) {
  std::vector<char*> fields;
  for (size_t at = 0; at < launch.size(); at += std::strlen(&launch[at]) + 1)
    fields.push_back(&launch[at]);
  const auto environment = fields.begin() + 2 + std::strtol(fields[1], nullptr, 10);
  std::vector<char*> arguments(fields.begin() + 2, environment);
  std::vector<char*> variables(environment, fields.end());
  arguments.push_back(nullptr);
  variables.push_back(nullptr);

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The command gets its own process group, so that `kill 0` in a script spares the supervisor.
  setpgid(0, 0);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(logs[0].pipe[1], STDOUT_FILENO);
  dup2(logs[1].pipe[1], STDERR_FILENO);
  environ = variables.data();
  if (chdir(fields[0]) == 0) execvp(arguments[0], arguments.data());
  Send(SupervisorEvent::kNotStarted, errno);
  _exit(127);
}

std::vector<fs::path> WithOwnFolders(std::vector<fs::path> writable, const fs::path& top,
                                     const fs::path& scratch) {
  writable.insert(writable.end(), {top, scratch});
  return writable;
}

// Ends a command's processes. srun is spared for a while, since Slurm's tasks would outlive it.
class Ending {
 public:
  explicit Ending(const fs::path& end_tasks) {
    const int file = open(end_tasks.c_str(), O_WRONLY | O_CLOEXEC);
    // Tasks that watch that file end by themselves, and clean up as they do.
    if (file >= 0 && write(file, "\n", 1) == 1) ask_time_ += kWaitForSrun;
    close(file);
  }

  void KillSome() {
    const auto now = std::chrono::steady_clock::now();
    for (const Descendant& process : Descendants(getpid())) {
      if (ProgramName(process.pid) != "srun" || now > ask_time_ + kWaitForSrun) {
        kill(process.pid, SIGKILL);
      } else if (now >= ask_time_ && ProgramName(process.parent) != "srun" &&
                 asked_.insert(process.pid).second) {
        kill(process.pid, SIGTERM);
      }
    }
  }

 private:
  static constexpr std::chrono::seconds kWaitForSrun{10};

  std::chrono::steady_clock::time_point ask_time_ = std::chrono::steady_clock::now();
  std::set<pid_t> asked_;
};

// Starts commands under one protection, and follows each until all of its processes are gone.
class Supervisor {
 public:
  Supervisor(Protection protection, const fs::path& top, const fs::path& scratch,
             std::vector<fs::path> writable)
      : protection_(protection),
        top_(top),
        scratch_(scratch),
        writable_(writable),
        restraint_(protection, WithOwnFolders(std::move(writable), top, scratch),
                   scratch / kProbeFolder / preload::kFileLog) {
    // Processes that lose their parent become this one's children, so none can slip away.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  void Serve(int signals) {
    while (std::optional<std::string> launch = Receive()) {
      if (launch->empty()) continue;
      const std::array<Log, 2> logs = {Log(scratch_ / kProbeFolder / "stdout"),
                                       Log(scratch_ / kProbeFolder / "stderr")};
      try {
        if (protection_ == Protection::kView && scratch_ != kScratchInView) {
          EnterView(top_, scratch_, writable_);
          scratch_ = kScratchInView;
        }
        Send(SupervisorEvent::kLaunched, getpid());
        Follow(Start(logs[1].file, [&] { BecomeCommand(*launch, logs); }), signals, logs);
      } catch (const std::system_error& error) {
        return GiveUp(logs[1].file, error);
      }
      Send(SupervisorEvent::kAllGone, 0);
    }
  }

  // Starts a child that does nothing under the protection. Returns whether that went well.
  bool Try() {
    const pid_t child = Start(STDERR_FILENO, [] { _exit(0); });
    int status = 0;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status))
      restraint_.OnStop(child, status);
    return status == 0;
  }

 private:
  static void GiveUp(int log, const std::system_error& error) {
    dprintf(log, "%s\n", error.what());
    Send(SupervisorEvent::kUnprotected, 0);
  }

  // Calls `become`, which does not return, in a child that is under the protection.
  pid_t Start(int log, const std::function<void()>& become) const {
    return restraint_.Start(become, [log](const std::system_error& error) { GiveUp(log, error); });
  }

  // Handles a limited batch of events, so that logs keep flowing. Returns whether a child is left.
  bool Reap(pid_t command) {
    constexpr int kMostAtOnce = 100;
    for (int count = 0; count < kMostAtOnce; ++count) {
      int status = 0;
      const pid_t changed = waitpid(-1, &status, WNOHANG | __WALL);
      if (changed <= 0) return changed == 0;
      if (WIFSTOPPED(status)) {
        restraint_.OnStop(changed, status);
      } else if (changed == command) {
        Send(SupervisorEvent::kExited, status);
      }
    }
    kill(getpid(), SIGCHLD);
    return true;
  }

  void Follow(pid_t command, int signals, const std::array<Log, 2>& logs) {
    std::optional<Ending> killer;
    for (bool ending = false; Reap(command);) {
      if (ending && !killer) killer.emplace(scratch_ / kProbeFolder / kEndTasksFile);
      if (killer) killer->KillSome();
      std::array<pollfd, 4> watched = {{{logs[0].pipe[0], POLLIN, 0},
                                        {logs[1].pipe[0], POLLIN, 0},
                                        {signals, POLLIN, 0},
                                        {ending ? -1 : kSupervisorSocket, POLLIN, 0}}};
      poll(watched.data(), watched.size(), ending ? 20 : -1);
      for (const Log& log : logs) log.CopySome();
      signalfd_siginfo signal = {};
      if (watched[2].revents != 0 && read(signals, &signal, sizeof signal) > 0) {
        ending = ending || signal.ssi_signo != SIGCHLD;
      }
      ending = ending || watched[3].revents != 0;
    }
    for (const Log& log : logs) {
      while (log.CopySome()) {
      }
    }
  }

  Protection protection_;
  fs::path top_;
  // This is the path as this process sees it, which changes when it enters a view.
  fs::path scratch_;
  std::vector<fs::path> writable_;
  Restraint restraint_;
};

int Run(Protection protection, const fs::path& top, const fs::path& scratch,
        const std::vector<fs::path>& writable) {
  Checked(fcntl(kSupervisorSocket, F_SETFD, FD_CLOEXEC), "talking to the worker");
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  sigset_t blocked = signals;
  sigaddset(&blocked, SIGUSR1);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  // Only the child enters a view. The parent removes the folders, and never sees the real files
  // that are mounted in them.
  const pid_t child = Checked(fork(), "starting");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Supervisor(protection, top, scratch, writable)
        .Serve(Checked(signalfd(-1, &signals, SFD_CLOEXEC), "watching for signals"));
    return 0;
  }
  waitpid(child, nullptr, 0);
  // The worker may still read from the folders.
  shutdown(kSupervisorSocket, SHUT_WR);
  while (Receive()) {
  }
  // After SIGUSR1 the worker removes the folders. If both did, the second could take a later run's
  // folders, which have the same names.
  sigpending(&blocked);
  for (const fs::path& folder : {top, scratch}) {
    EmptyFolder(folder);
    if (sigismember(&blocked, SIGUSR1) == 0) rmdir(folder.c_str());
  }
  return 0;
}

int Try(Protection protection, const fs::path& top) {
  if (protection == Protection::kView) {
    TryView(top);
    return 0;
  }
  if (protection == Protection::kLandlock && !HasLandlock()) return 1;
  return Supervisor(protection, top, top, {}).Try() ? 0 : 1;
}

int Task(Protection protection, std::span<char*> words) {
  const auto dashes = std::ranges::find(words, std::string_view("--"));
  if (dashes - words.begin() < 3 || words.end() - dashes < 3) return 2;
  return SuperviseTask({protection, words[1], words[2],
                        WithOwnFolders({words.begin() + 3, dashes}, words[0], words[1]),
                        &*(dashes + 1)});
}

}  // namespace
}  // namespace twinrun

int main(int argc, char** argv) try {
  if (argc < 4) return 2;
  if (std::strcmp(argv[1], "together") == 0) return twinrun::RunTogether({argv + 2, argv + argc});
  const auto protection = static_cast<twinrun::Protection>(argv[2][0]);
  if (std::strcmp(argv[1], "try") == 0) return twinrun::Try(protection, argv[3]);
  if (std::strcmp(argv[1], "task") == 0) return twinrun::Task(protection, {argv + 3, argv + argc});
  return argc < 5 ? 2 : twinrun::Run(protection, argv[3], argv[4], {argv + 5, argv + argc});
} catch (const std::system_error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
