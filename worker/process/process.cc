#include "worker/process/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "worker/supervisor/protocol.h"

namespace twinrun {

absl::StatusOr<std::unique_ptr<Process>> Process::Prepare(const fs::path& supervisor,
                                                          Protection protection,
                                                          const fs::path& top,
                                                          const fs::path& scratch,
                                                          const std::vector<fs::path>& writable) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return FileError("talk to", supervisor);
  Fd ours(ends[0]);
  const Fd first(ends[1]);
  // The copy gets a number above kSupervisorSocket, since dup2 onto itself would keep
  // close-on-exec.
  const Fd theirs(fcntl(first.get(), F_DUPFD_CLOEXEC, kSupervisorSocket + 1));

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.get(), kSupervisorSocket);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
  }
  // A new session keeps the terminal's Ctrl-C from the supervisor: the worker decides when runs
  // end.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

  const std::string letter(1, static_cast<char>(protection));
  std::vector<const char*> arguments = {supervisor.c_str(), "run", letter.c_str(), top.c_str(),
                                        scratch.c_str()};
  for (const fs::path& path : writable) arguments.push_back(path.c_str());
  arguments.push_back(nullptr);
  char* no_environment[] = {nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, supervisor.c_str(), &files, &attributes,
                                const_cast<char**>(arguments.data()), no_environment);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) return FileError("start", supervisor);
  return std::unique_ptr<Process>(new Process(pid, std::move(ours)));
}

Process::~Process() {
  kill(supervisor_, SIGUSR1);
  shutdown(socket_.get(), SHUT_RDWR);
  while (waitpid(supervisor_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

absl::Status Process::Launch(const fs::path& folder, const std::vector<std::string>& command,
                             const Environment& environment) {
  constexpr std::string_view kNul("\0", 1);
  std::string launch = absl::StrCat(folder.string(), kNul, command.size(), kNul);
  for (const std::string& word : command) absl::StrAppend(&launch, word, kNul);
  for (const auto& [name, value] : environment) absl::StrAppend(&launch, name, "=", value, kNul);
  status_.reset();
  start_error_ = 0;
  all_gone_ = killed_ = false;
  return Send(std::move(launch));
}

absl::Status Process::Send(std::string message) {
  const uint64_t size = message.size();
  message.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
  for (size_t done = 0; done < message.size();) {
    const ssize_t sent = send(socket_.get(), &message[done], message.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR)
      return absl::ErrnoToStatus(errno, "the run's supervisor is gone");
    if (sent > 0) done += sent;
  }
  return absl::OkStatus();
}

void Process::Wait(absl::Duration timeout) {
  pollfd socket = {socket_.get(), POLLIN, 0};
  if (all_gone_ || poll(&socket, 1, static_cast<int>(absl::ToInt64Milliseconds(timeout))) <= 0)
    return;
  SupervisorEvent event = {};
  if (recv(socket_.get(), &event, sizeof event, MSG_WAITALL) != sizeof event) {
    // The supervisor was killed, and the command with it.
    status_ = status_.value_or(SIGKILL);
    event.kind = SupervisorEvent::kAllGone;
  }
  if (event.kind == SupervisorEvent::kLaunched)
    root_ = absl::StrCat("/proc/", event.value, "/root");
  if (event.kind == SupervisorEvent::kUnprotected) unprotected_ = true;
  if (event.kind == SupervisorEvent::kNotStarted) start_error_ = event.value;
  if (event.kind == SupervisorEvent::kExited) status_ = event.value;
  if (event.kind == SupervisorEvent::kAllGone) all_gone_ = true;
}

void Process::KillAll() {
  if (!std::exchange(killed_, true)) Send("").IgnoreError();
}

}  // namespace twinrun
