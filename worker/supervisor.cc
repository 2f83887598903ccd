// twinrun-supervisor. supervisor_protocol.h says what it is for, and how it is driven.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "worker/process_tree.h"
#include "worker/supervisor_protocol.h"

namespace twinrun {
namespace {

void Send(SupervisorEvent::Kind kind, int value) {
  const SupervisorEvent event = {kind, value};
  send(kSupervisorSocket, &event, sizeof event, MSG_NOSIGNAL);
}

bool Receive(void* bytes, size_t size) {
  return recv(kSupervisorSocket, bytes, size, MSG_WAITALL) == static_cast<ssize_t>(size);
}

// Copies one of the command's outputs to a file. It goes through a pipe because a script that
// opens /dev/stderr would otherwise truncate that file.
struct Log {
  std::array<int, 2> pipe = {-1, -1};
  int file = -1;

  bool Open(const std::string& path) {
    file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return file >= 0 && pipe2(pipe.data(), O_CLOEXEC) == 0 &&
           fcntl(pipe[0], F_SETFL, O_NONBLOCK) == 0;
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
  // A group of its own, so that `kill 0` in a script spares the supervisor.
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

// Returns false once no child is left.
bool Reap(pid_t command) {
  int status = 0;
  pid_t ended = 0;
  while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
    if (ended == command) Send(SupervisorEvent::kExited, status);
  }
  return ended == 0;
}

void Supervise(const std::string& log_folder) {
  uint64_t size = 0;
  if (!Receive(&size, sizeof size)) return;
  std::string launch(size, '\0');
  if (!Receive(launch.data(), size)) return;

  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  const int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
  // Processes that lose their parent become this one's children, so none can slip away.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::array<Log, 2> logs;
  const bool ready = signal_fd >= 0 && logs[0].Open(log_folder + "/stdout") &&
                     logs[1].Open(log_folder + "/stderr");
  const pid_t command = ready ? fork() : -1;
  if (command == 0) BecomeCommand(launch, logs);
  if (command < 0) Send(SupervisorEvent::kNotStarted, errno);

  for (bool ending = false; Reap(command);) {
    if (ending) {
      for (const Descendant& process : Descendants(getpid())) kill(process.pid, SIGKILL);
    }
    std::array<pollfd, 4> watched = {{{logs[0].pipe[0], POLLIN, 0},
                                      {logs[1].pipe[0], POLLIN, 0},
                                      {signal_fd, POLLIN, 0},
                                      {ending ? -1 : kSupervisorSocket, POLLIN, 0}}};
    poll(watched.data(), watched.size(), ending ? 20 : -1);
    for (const Log& log : logs) log.CopySome();
    signalfd_siginfo signal = {};
    if (watched[2].revents != 0 && read(signal_fd, &signal, sizeof signal) > 0) {
      ending = ending || signal.ssi_signo != SIGCHLD;
    }
    ending = ending || watched[3].revents != 0;
  }
  for (const Log& log : logs) {
    while (log.CopySome()) {
    }
  }
  Send(SupervisorEvent::kAllGone, 0);
  for (char byte = 0; Receive(&byte, 1);) {
  }
}

}  // namespace
}  // namespace twinrun

int main(int argc, char** argv) {
  if (argc < 2 || fcntl(twinrun::kSupervisorSocket, F_SETFD, FD_CLOEXEC) != 0) return 2;
  twinrun::Supervise(argv[1]);
  for (int i = 2; i < argc; ++i) {
    std::error_code ignored;
    std::filesystem::remove_all(argv[i], ignored);
  }
  return 0;
}
