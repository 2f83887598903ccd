#include "worker/supervisor/guard.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <deque>
#include <optional>
#include <string>

#include "recorder/preload/file_log.h"
#include "worker/supervisor/changing_calls.h"
#include "worker/supervisor/checked.h"
#include "worker/supervisor/landlock.h"

namespace twinrun {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;

bool IsAtOrBelow(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// The kind of file, as in st_mode, or 0 if there is none.
mode_t KindOf(const fs::path& path) {
  struct stat file = {};
  return lstat(path.c_str(), &file) == 0 ? file.st_mode & S_IFMT : 0;
}

// Resolves an absolute path as the kernel would for that thread. Returns nothing if links loop.
fs::path Resolve(const fs::path& path, pid_t thread, bool follow_last) {
  std::deque<fs::path> left(path.begin(), path.end());
  fs::path done;
  for (int links = 0; !left.empty();) {
    fs::path name = std::move(left.front());
    left.pop_front();
    if (name.empty() || name == ".") continue;
    if (done == "/proc" && (name == "self" || name == "thread-self")) name = std::to_string(thread);
    done = name == ".." ? done.parent_path() : done / name;
    if (left.empty() && !follow_last) break;
    std::error_code no_link;
    const fs::path target = fs::read_symlink(done, no_link);
    if (no_link) continue;
    if (++links > kMostLinks) return {};
    left.insert(left.begin(), target.begin(), target.end());
    done = done.parent_path();
  }
  return done;
}

}  // namespace

// A thread that is stopped at the start of a system call.
class Guard::Call {
 public:
  explicit Call(pid_t thread) : thread_(thread) {
    if (ptrace(PTRACE_GETREGS, thread, nullptr, &registers_) != 0) return;
    const auto found = std::ranges::find(ChangingCalls(), static_cast<int>(registers_.orig_rax),
                                         &ChangingCall::number);
    if (found != ChangingCalls().end()) form_ = &*found;
  }

  // Returns null if it was a seccomp filter of the run's own that stopped the call.
  const ChangingCall* form() const { return form_; }

  int flags(int otherwise) const {
    return form_->flags == ChangingCall::kNone ? otherwise
                                               : static_cast<int>(Argument(form_->flags));
  }

  // Resolves the path's links, the last name's only if `follow_last`. It is empty if unknown.
  fs::path Path(const ChangingCall::Name& name, bool follow_last) const {
    const bool has_path = name.path != ChangingCall::kNone && Argument(name.path) != 0;
    const std::optional<std::string> text = has_path ? Text(Argument(name.path), PATH_MAX) : "";
    const int folder =
        name.folder == ChangingCall::kNone ? AT_FDCWD : static_cast<int>(Argument(name.folder));
    return text ? PathFrom(folder, *text, follow_last) : fs::path();
  }

  // Returns nothing for a socket whose address is not a path.
  std::optional<fs::path> SocketPath() const {
    const uint64_t address = Argument(form_->name.path);
    const size_t size = std::min<size_t>(Argument(form_->name.path + 1), sizeof(sockaddr_un));
    const std::optional<std::string> family = Text(address, sizeof(sa_family_t));
    if (family && (*family != std::string(1, AF_UNIX) || size <= sizeof(sa_family_t)))
      return std::nullopt;
    const auto text = Text(address + sizeof(sa_family_t), size - sizeof(sa_family_t));
    if (text && text->empty()) return std::nullopt;
    return text ? PathFrom(AT_FDCWD, *text, /*follow_last=*/false) : fs::path();
  }

  void Fail(int error) {
    registers_.orig_rax = -1;
    registers_.rax = -error;
    if (ptrace(PTRACE_SETREGS, thread_, nullptr, &registers_) != 0) kill(thread_, SIGKILL);
  }

 private:
  uint64_t Argument(int index) const {
    const user_regs_struct& r = registers_;
    return std::array{r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}[index];
  }

  // Reads the thread's memory up to a NUL or `limit` bytes. Returns nothing if it is unreadable.
  std::optional<std::string> Text(uint64_t address, size_t limit) const {
    std::string text;
    // Aligned words are read, so that none reaches into a page beyond the text.
    for (size_t skip = address % sizeof(long); text.size() < limit; skip = 0) {
      errno = 0;
      const long word = ptrace(PTRACE_PEEKDATA, thread_, address + text.size() - skip, nullptr);
      if (errno != 0) return std::nullopt;
      const char* bytes = reinterpret_cast<const char*>(&word) + skip;
      const size_t length = strnlen(bytes, sizeof word - skip);
      text.append(bytes, length);
      if (length < sizeof word - skip) break;
    }
    return text.substr(0, limit);
  }

  fs::path PathFrom(int folder, const std::string& text, bool follow_last) const {
    const fs::path own = "/proc/" + std::to_string(thread_);
    std::error_code error;
    // Under another root, its absolute links would lead elsewhere than they do here.
    if (fs::read_symlink(own / "root", error) != "/") return {};
    const fs::path base = folder == AT_FDCWD ? own / "cwd" : own / "fd" / std::to_string(folder);
    return Resolve(base / text, thread_, follow_last);
  }

  pid_t thread_;
  user_regs_struct registers_ = {};
  const ChangingCall* form_ = nullptr;
};

Guard::~Guard() {
  std::error_code ignored;
  for (const fs::path& path : shared_memory_) fs::remove_all(path, ignored);
}

void Guard::Trace(pid_t child) {
  constexpr long kOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                            PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL;
  Checked(ptrace(PTRACE_SEIZE, child, nullptr, kOptions), "tracing the command");
}

void Guard::RestrictSelf() const {
  // Landlock catches a link that one thread swaps while the guard checks another's call. It gets
  // whole folders, since its rules cannot name a future path or let a file be replaced.
  std::vector<fs::path> folders;
  for (fs::path path : writable_) {
    while (KindOf(path) != S_IFDIR && path.has_relative_path()) path = path.parent_path();
    folders.push_back(path);
  }
  if (HasLandlock()) LimitWritesTo(folders);
  FilterChangingCalls(SECCOMP_RET_TRACE, SECCOMP_RET_TRACE);
}

void Guard::OnStop(pid_t thread, int status) {
  const int event = status >> 16;
  if (event == PTRACE_EVENT_SECCOMP) {
    Call call(thread);
    if (const int error = call.form() == nullptr ? ENOSYS : Judge(call)) call.Fail(error);
  }
  if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) {
    // Its process has been stopped by a signal, and stays so until SIGCONT.
    ptrace(PTRACE_LISTEN, thread, nullptr, nullptr);
  } else {
    ptrace(PTRACE_CONT, thread, nullptr, static_cast<long>(event == 0 ? WSTOPSIG(status) : 0));
  }
}

int Guard::Judge(const Call& call) {
  const ChangingCall& form = *call.form();
  const auto create = [&](const fs::path& path) {
    return KindOf(path) != 0 ? EEXIST : RequireWritable(path, "create");
  };
  const auto change = [&](const fs::path& path, const char* verb) {
    return IsWritable(path) ? 0 : KindOf(path) == 0 ? ENOENT : RequireWritable(path, verb);
  };
  switch (form.kind) {
    case ChangingCall::kOpen: {
      const int flags = call.flags(O_CREAT | O_WRONLY | O_TRUNC);
      const bool is_new = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
      const fs::path path = call.Path(form.name, !is_new && (flags & O_NOFOLLOW) == 0);
      const mode_t kind = KindOf(path);
      if (is_new || (kind == 0 && (flags & O_CREAT) != 0)) return create(path);
      const bool writes = (flags & (O_ACCMODE | O_TRUNC)) != 0;
      if (kind != 0 && (!writes || kind == S_IFCHR || kind == S_IFIFO)) return 0;
      return change(path, "overwrite");
    }
    case ChangingCall::kCreate:
      return create(call.Path(form.name, false));
    case ChangingCall::kBind: {
      const std::optional<fs::path> path = call.SocketPath();
      return !path ? 0 : KindOf(*path) != 0 ? EADDRINUSE : RequireWritable(*path, "create");
    }
    case ChangingCall::kRemove:
      return change(call.Path(form.name, false), "delete");
    case ChangingCall::kRename: {
      const bool follows = (call.flags(0) & AT_SYMLINK_FOLLOW) != 0;
      const int error = change(call.Path(form.name, follows), "rename or link");
      return error != 0 ? error : RequireWritable(call.Path(form.second, false), "overwrite");
    }
    default: {
      const bool follows =
          form.kind == ChangingCall::kChange && (call.flags(0) & AT_SYMLINK_NOFOLLOW) == 0;
      return change(call.Path(form.name, follows), "change");
    }
  }
}

int Guard::RequireWritable(const fs::path& path, const char* verb) {
  if (IsWritable(path)) return 0;
  const int log = open(file_log_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (log >= 0) {
    preload::LogFile(log, preload::FileEvent::kRefused, verb, path.c_str());
    close(log);
  }
  return EACCES;
}

bool Guard::IsWritable(const fs::path& path) {
  const auto holds_it = [&](const fs::path& folder) { return IsAtOrBelow(path, folder); };
  // A descriptor of a pipe or a socket leads into /proc.
  if (std::ranges::any_of(writable_, holds_it) || holds_it("/proc") ||
      path.string().starts_with("/memfd:")) {
    return true;
  }
  if (!holds_it("/dev/shm") || path == "/dev/shm") return false;
  const fs::path entry = fs::path("/dev/shm") / *std::next(path.begin(), 3);
  if (KindOf(entry) == 0) shared_memory_.insert(entry);
  return shared_memory_.contains(entry);
}

}  // namespace twinrun
