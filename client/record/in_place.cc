#include "client/record/in_place.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/terminal/terminal.h"
#include "platform/clock.h"

namespace twinrun {
namespace {

// Each message on the socket is one of these letters, and then its text.
enum Message : char {
  kVariable = 'v',
  kStart = 'g',
  kNote = 'n',
  kProcess = 'p',
  kNoProgram = 'x',
  kStatus = 's'
};

constexpr int kPassedOn[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                             SIGUSR2, SIGALRM, SIGXCPU, SIGURG};
// After this long the command starts without the follower, whose disk may hang.
constexpr absl::Duration kLongestPreparation = absl::Minutes(5);
// A signal to a whole group or job reaches all of its processes within this time.
constexpr absl::Duration kSignalSpread = absl::Milliseconds(250);
// These are a shell's exit codes.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

void Send(const Fd& socket, Message kind, std::string_view text = "") {
  const std::string message = absl::StrCat(std::string(1, kind), text);
  send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
}

bool CanRead(const Fd& file, absl::Duration timeout) {
  pollfd wanted = {file.get(), POLLIN, 0};
  return poll(&wanted, 1, static_cast<int>(absl::ToInt64Milliseconds(timeout))) > 0;
}

// Returns nothing once the other side has gone.
std::string Receive(const Fd& socket) {
  std::string message(std::max<ssize_t>(recv(socket.get(), nullptr, 0, MSG_PEEK | MSG_TRUNC), 0),
                      0);
  return recv(socket.get(), message.data(), message.size(), 0) > 0 ? message : "";
}

sigset_t PassedOn() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : kPassedOn) sigaddset(&signals, number);
  return signals;
}

// A helper must hold none of the command's pipes open, or their readers would wait for it.
void CloseAllBut(int kept) {
  for (const std::string& name : ListFolder("/proc/self/fd").value_or(std::vector<std::string>())) {
    if (int fd = 0; absl::SimpleAtoi(name, &fd) && fd != kept) close(fd);
  }
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) open("/dev/null", O_RDWR);
}

// Starts a helper, in the same process group, on which the signals that are passed on have no
// effect. Returns the socket to it, and sets `pid`.
Fd StartHelper(absl::FunctionRef<void(Fd)> work, pid_t& pid) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return Fd();
  // The numbers of the standard streams stay free, if the caller has closed those.
  for (int& end : ends) {
    const Fd low(end);
    end = fcntl(end, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  }
  Fd own(ends[0]);
  Fd other(ends[1]);
  const sigset_t blocked = PassedOn();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &blocked, &before);
  pid = fork();
  if (pid == 0) {
    CloseAllBut(other.get());
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    work(std::move(other));
    _exit(0);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return own;
}

// A signal from the terminal, from `kill` on a group or from Slurm has reached the command too, and
// must not reach it twice. This helper gets just those, and reports them.
class Witness {
 public:
  Witness() {
    pid_t ignored = 0;
    socket_ = StartHelper(
        [](Fd socket) {
          prctl(PR_SET_PDEATHSIG, SIGKILL);
          const sigset_t signals = PassedOn();
          for (Sighting seen = {}; sigwait(&signals, &seen.number) == 0;) {
            seen.time = SteadyTime();
            send(socket.get(), &seen, sizeof seen, MSG_DONTWAIT);
          }
        },
        ignored);
  }

  // Whether it has just had that signal too.
  bool Saw(int number) {
    const absl::Duration now = SteadyTime();
    for (Sighting seen = {}; CanRead(socket_, kSignalSpread) &&
                             recv(socket_.get(), &seen, sizeof seen, 0) == sizeof seen;) {
      times_[seen.number] = seen.time;
      if (seen.number == number && now - seen.time < kSignalSpread) break;
    }
    const auto time = times_.extract(number);
    return time && now - time.mapped() < 4 * kSignalSpread;
  }

 private:
  struct Sighting {
    int number;
    absl::Duration time;
  };

  Fd socket_;
  std::map<int, absl::Duration> times_;
};

// Returns the variables that the follower asks for, or nothing if it will not follow the command.
std::optional<std::vector<std::string>> AwaitFollower(const Fd& follower) {
  std::vector<std::string> variables;
  for (std::string message; follower.get() >= 0 && CanRead(follower, kLongestPreparation) &&
                            !(message = Receive(follower)).empty();) {
    if (message[0] == kStart) return variables;
    if (message[0] == kVariable) variables.push_back(message.substr(1));
    if (message[0] == kNote) PrintNote(message.substr(1));
  }
  return std::nullopt;
}

[[noreturn]] void Become(const InPlace& in_place, std::vector<std::string>& variables,
                         const Fd& follower) {
  Send(follower, kProcess, absl::StrCat(getpid()));
  if (in_place.instead) _exit(in_place.instead(variables));
  std::vector<std::string> command = in_place.words;
  for (std::string& variable : variables) putenv(variable.data());
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  Send(follower, kNoProgram);
  PrintNote(absl::StrCat("cannot run ", command[0], ": ", std::strerror(error)));
  _exit(error == ENOENT ? kNotFound : kCannotRun);
}

[[noreturn]] void EndAs(int status) {
  if (!WIFSIGNALED(status)) _exit(WEXITSTATUS(status));
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(WTERMSIG(status), SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  raise(WTERMSIG(status));
  sigprocmask(SIG_SETMASK, &none, nullptr);
  _exit(128 + WTERMSIG(status));
}

// Prints the follower's notes until it ends. An interrupt ends only the wait.
void AwaitRecord(const Fd& follower, const Fd& signals) {
  bool has_news = false;
  for (pollfd files[] = {{follower.get(), POLLIN, 0}, {signals.get(), POLLIN, 0}};
       poll(files, 2, -1) >= 0;) {
    signalfd_siginfo signal = {};
    if (files[1].revents != 0 && read(signals.get(), &signal, sizeof signal) > 0 &&
        signal.ssi_signo == SIGINT)
      return PrintNote("the record is being sealed in the background");
    if (files[0].revents == 0) continue;
    const std::string message = Receive(follower);
    if (message.empty()) break;
    has_news = true;
    if (message.size() > 1) PrintNote(message.substr(1));
  }
  if (!has_news) PrintNote("the record's own process died. The next twinrun command seals it");
}

}  // namespace

std::optional<pid_t> Waiter::Start(const std::map<std::string, std::string>& variables) {
  for (const auto& [name, value] : variables)
    Send(socket_, kVariable, absl::StrCat(name, "=", value));
  Send(socket_, kStart);
  const std::string message = Receive(socket_);
  pid_t pid = 0;
  if (!message.starts_with(kProcess) || !absl::SimpleAtoi(message.substr(1), &pid)) return {};
  return pid;
}

void Waiter::Wait(absl::Duration timeout) {
  if (is_gone_) return Pause(timeout);
  if (!CanRead(socket_, timeout)) return;
  const std::string message = Receive(socket_);
  is_gone_ = message.empty();
  failed_to_start_ = failed_to_start_ || message.starts_with(kNoProgram);
  if (int status = 0; message.starts_with(kStatus) && absl::SimpleAtoi(message.substr(1), &status))
    status_ = status;
}

void Waiter::Tell(std::string_view note) { Send(socket_, kNote, note); }

void RunInPlace(const InPlace& command, absl::FunctionRef<void(Waiter&)> follow) {
  pid_t follower_pid = 0;
  const Fd follower = StartHelper(
      [&](Fd socket) {
        Waiter waiter(std::move(socket));
        follow(waiter);
      },
      follower_pid);
  std::optional<std::vector<std::string>> variables = AwaitFollower(follower);
  std::vector<std::string> none;
  if (!variables) {
    if (follower_pid > 0) kill(follower_pid, SIGKILL);
    PrintNote("the command runs without a record");
    Become(command, none, Fd());
  }

  Witness witness;
  sigset_t awaited = PassedOn();
  sigaddset(&awaited, SIGCHLD);
  sigset_t mask;
  sigprocmask(SIG_BLOCK, &awaited, &mask);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  const Fd signals(signalfd(-1, &awaited, SFD_CLOEXEC));
  const pid_t child = signals.get() < 0 ? -1 : fork();
  // With no process to spare, this one becomes the command.
  if (child <= 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    Become(command, *variables, follower);
  }
  std::signal(SIGPIPE, SIG_IGN);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    signalfd_siginfo signal = {};
    if (read(signals.get(), &signal, sizeof signal) <= 0 || signal.ssi_signo == SIGCHLD) continue;
    const auto number = static_cast<int>(signal.ssi_signo);
    if (!witness.Saw(number)) kill(child, number);
  }
  Send(follower, kStatus, absl::StrCat(status));
  AwaitRecord(follower, signals);
  EndAs(status);
}

}  // namespace twinrun
