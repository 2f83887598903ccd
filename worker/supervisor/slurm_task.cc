#include "worker/supervisor/slurm_task.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <set>
#include <string>

#include "recorder/preload/file_log.h"
#include "recorder/preload/settings.h"
#include "recorder/session/contract.h"
#include "worker/supervisor/checked.h"
#include "worker/supervisor/process_tree.h"
#include "worker/supervisor/restraint.h"

namespace twinrun {
namespace {

constexpr std::chrono::milliseconds kLookInterval(200);
// Processes that outlive the task's first get this long, as they would in the run's own folder.
constexpr std::chrono::seconds kWaitForRest(10);

// A folder on the node's own disk for TMPDIR. The run's tasks there share it, and the last removes
// it.
class NodeTemporary {
 public:
  explicit NodeTemporary(const std::filesystem::path& scratch)
      : path_("/tmp/" + scratch.filename().string() + "-" + std::to_string(getuid())) {
    // The last of the earlier tasks may remove it at any moment until the lock is held.
    for (struct stat held = {}; held.st_nlink == 0; fstat(lock_, &held)) {
      close(lock_);
      mkdir(path_.c_str(), 0700);
      lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
      if (lock_ < 0 && errno == ENOENT && access("/tmp", W_OK) == 0) continue;
      Checked(lock_, "making a folder in /tmp");
      errno = EPERM;
      Checked(fstat(lock_, &held) == 0 && held.st_uid == getuid() ? 0 : -1, path_.c_str());
      if (flock(lock_, LOCK_EX | LOCK_NB) == 0) EmptyFolder(path_);
      flock(lock_, LOCK_SH);
    }
  }
  NodeTemporary(const NodeTemporary&) = delete;
  ~NodeTemporary() {
    if (flock(lock_, LOCK_EX | LOCK_NB) == 0) {
      EmptyFolder(path_);
      rmdir(path_.c_str());
    }
    close(lock_);
  }
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  int lock_ = -1;
};

class TaskWatch {
 public:
  explicit TaskWatch(const SlurmTask& task)
      : end_file_(task.scratch / kProbeFolder / kEndTasksFile),
        notes_((task.scratch / kProbeFolder / session::kNotesFile).string() +
               session::HostSuffix(task.first_host).data()) {}

  void NoteEnd(pid_t pid, int status) const {
    if (status != 0) Note(pid, "\"wait_status\":" + std::to_string(status));
  }

  // The worker decides whether such a process has the probe. It must be seen twice, as it must
  // there.
  void NoteFrameworks() {
    std::set<pid_t> loaded;
    for (const Descendant& process : Descendants(getpid())) {
      if (noted_.contains(process.pid) || !HasFrameworkLoaded(process.pid)) continue;
      const std::vector<std::string> words = CommandLine(process.pid);
      if (words.empty() || words == CommandLine(process.parent)) continue;
      loaded.insert(process.pid);
      if (!seen_once_.contains(process.pid)) continue;
      std::string name = words[0];
      std::erase_if(name, [](char c) { return c < ' ' || c == '"' || c == '\\'; });
      Note(process.pid, "\"has_framework\":\"" + name + "\"");
      noted_.insert(process.pid);
    }
    seen_once_ = std::move(loaded);
  }

  // The file is opened each time, since NFS shows another host's write only then.
  bool RunHasEnded() const {
    std::ifstream file(end_file_);
    return !file.is_open() || file.peek() != EOF;
  }

 private:
  void Note(pid_t pid, const std::string& field) const {
    std::ofstream(notes_, std::ios::app) << "{\"pid\":" + std::to_string(pid) + "," + field + "}\n";
  }

  std::filesystem::path end_file_;
  std::string notes_;
  std::set<pid_t> seen_once_;
  std::set<pid_t> noted_;
};

void SignalDescendants(int number) {
  for (const Descendant& process : Descendants(getpid())) kill(process.pid, number);
}

[[noreturn]] void BecomeTask(char** command, const sigset_t& mask) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  if (const char* preload = std::getenv(preload::kHeldPreloadVariable))
    setenv("LD_PRELOAD", preload, 1);
  unsetenv(preload::kHeldPreloadVariable);
  execv(command[0], command + 1);
  std::perror(command[0]);
  _exit(127);
}

}  // namespace

int SuperviseTask(SlurmTask task) {
  // Slurm sends its signals to every process of a step, so none has to be passed on.
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &mask);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const NodeTemporary temporary(task.scratch);
  setenv("TMPDIR", temporary.path().c_str(), 1);
  task.writable.push_back(temporary.path());
  const std::string file_log = (task.scratch / kProbeFolder / preload::kFileLog).string() +
                               session::HostSuffix(task.first_host).data();
  std::ofstream(file_log, std::ios::app).close();
  Restraint restraint(task.protection, task.writable, file_log);
  TaskWatch watch(task);
  const pid_t first = restraint.Start(
      [&] { BecomeTask(task.command, mask); },
      [](const std::system_error& error) { std::fprintf(stderr, "twinrun: %s\n", error.what()); });
  using Clock = std::chrono::steady_clock;
  int code = 0;
  bool is_ended = false;
  std::optional<Clock::time_point> kill_time;
  for (Clock::time_point next_look = Clock::now();;) {
    int status = 0;
    const pid_t changed = waitpid(-1, &status, WNOHANG | __WALL);
    if (changed < 0) return is_ended ? 0 : code;
    if (changed > 0 && WIFSTOPPED(status)) {
      restraint.OnStop(changed, status);
    } else if (changed == first && !is_ended) {
      watch.NoteEnd(first, status);
      code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      kill_time = Clock::now() + kWaitForRest;
    } else if (changed == 0) {
      const timespec pause = {.tv_sec = 0, .tv_nsec = 50'000'000};
      sigtimedwait(&all, nullptr, &pause);
    }
    if (Clock::now() < next_look) continue;
    next_look = Clock::now() + kLookInterval;
    watch.NoteFrameworks();
    if (!is_ended && watch.RunHasEnded()) {
      // All tasks are suspended before any is killed, so that none fails for the loss of another.
      is_ended = true;
      SignalDescendants(SIGSTOP);
      kill_time = Clock::now() + kLookInterval;
    }
    if (kill_time && Clock::now() >= *kill_time) SignalDescendants(SIGKILL);
  }
}

}  // namespace twinrun
