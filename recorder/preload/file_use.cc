#include "recorder/preload/file_use.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string_view>

#include "recorder/preload/file_log.h"
#include "recorder/preload/hook.h"
#include "recorder/preload/settings.h"

extern "C" {
__attribute__((visibility("default"))) std::atomic<int64_t> twinrun_preload_step = -1;
}

namespace twinrun::preload {
namespace {

using Slot = std::atomic<uint64_t>;

// A record's log takes no more reads beyond this size.
constexpr off_t kLongestLog = off_t{256} << 20;

// A record's table is in memory, and shared only with forked children: writing to a mapped file
// kills a process if the disk is full. So is that of another host, which could share no mapping.
Slot* SeenTable() {
  static std::atomic<Slot*> table = nullptr;
  if (table != nullptr) return table;
  const bool is_own = IsRecord() || !IsOnFirstHost();
  const int file = is_own ? -1 : OpenInProbeFolder(kSeenFile, O_RDWR);
  void* mapped = mmap(nullptr, kSeenSlots * sizeof(Slot), PROT_READ | PROT_WRITE,
                      is_own ? MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED, file, 0);
  if (file >= 0) close(file);
  return table = mapped == MAP_FAILED ? nullptr : static_cast<Slot*>(mapped);
}

uint64_t Mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// Two hashes that share a slot evict each other, so a hash may count as new more than once.
bool IsNew(uint64_t hash) {
  Slot* table = SeenTable();
  return table == nullptr || table[hash % kSeenSlots].exchange(hash) != hash;
}

void Log(FileEvent event, const char* detail, const char* path) {
  const int log = OpenOwnLog(kFileLog);
  if (log < 0) return;
  if (event != FileEvent::kRead || !IsRecord() || lseek(log, 0, SEEK_END) < kLongestLog)
    LogFile(log, event, detail, path);
  close(log);
}

// The path of an open file or of the working folder, and after it a name that is relative to that.
class FullPath {
 public:
  explicit FullPath(int at, const char* name = "") {
    char link[32] = "/proc/self/cwd";
    if (at != AT_FDCWD) std::snprintf(link, sizeof link, "/proc/self/fd/%d", at);
    const ssize_t found = name[0] == '/' ? 0 : readlink(link, text_, sizeof text_ - 1);
    const size_t size = found < 0 ? 0 : found;
    std::snprintf(text_ + size, sizeof text_ - size, size > 0 && name[0] != 0 ? "/%s" : "%s", name);
  }
  const char* c_str() const { return text_; }

 private:
  char text_[PATH_MAX];
};

void LogOnce(FileEvent event, const char* detail, const FullPath& path) {
  auto hash = static_cast<uint64_t>(event);
  for (const char letter : std::string_view(path.c_str())) hash = Mixed(hash, letter);
  if (IsNew(hash)) Log(event, detail, path.c_str());
}

// Most of what Python opens is packages and bytecode, which the worker would only discard.
bool IsOfPython(std::string_view path) {
  return path.find("/site-packages/") != path.npos || path.find("/__pycache__/") != path.npos;
}

int64_t Nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

void AfterRead(int fd) {
  struct stat file = {};
  if (syscall(SYS_fstat, fd, &file) != 0 || !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
    return;
  const int64_t modified = Nanoseconds(file.st_mtim);
  const int64_t changed = Nanoseconds(file.st_ctim);
  if (!IsNew(Mixed(Mixed(Mixed(1, file.st_dev), file.st_ino), changed))) return;
  char detail[64];
  std::snprintf(detail, sizeof detail, "%ld %ld %ld", file.st_size, modified, changed);
  Log(S_ISDIR(file.st_mode) ? FileEvent::kListed : FileEvent::kRead, detail, FullPath(fd).c_str());
}

}  // namespace

bool IsRecord() {
  return AnySetting(Tag::kRecord, [](std::string_view) { return true; });
}

bool IsNewPath(int at, const char* path) {
  if (!IsRecord()) return false;
  const KeepErrno keep;
  struct stat file = {};
  return syscall(SYS_newfstatat, at, path, &file, AT_SYMLINK_NOFOLLOW) != 0;
}

void AfterWrite(int at, const char* path, bool is_new, FileEvent how) {
  if (!IsRecord() || IsOfPython(path)) return;
  const KeepErrno keep;
  const FullPath full(at, path);
  if (is_new) Log(FileEvent::kCreated, "", full.c_str());
  struct stat file = {};
  if (how == FileEvent::kCreated || syscall(SYS_newfstatat, at, path, &file, 0) != 0) return;
  char detail[96];
  std::snprintf(detail, sizeof detail, "%ld %lu %ld %ld", twinrun_preload_step.load(), file.st_ino,
                file.st_size, Nanoseconds(file.st_mtim));
  if (is_new && how == FileEvent::kUpdated) how = FileEvent::kEmptied;
  // A log or a dataset may be opened at every step, and is followed from the first time on.
  if (how == FileEvent::kAppended || how == FileEvent::kUpdated) return LogOnce(how, detail, full);
  Log(how, detail, full.c_str());
}

void AfterOpen(int fd, int at, const char* path, int flags) {
  if (Settings().empty() || (fd < 0 && errno == EFAULT) || IsOfPython(path)) return;
  const KeepErrno keep;
  if (fd >= 0) {
    if ((flags & O_ACCMODE) != O_WRONLY && (flags & (O_TRUNC | O_PATH)) == 0) AfterRead(fd);
  } else if ((flags & (O_ACCMODE | O_CREAT)) != 0) {
    AfterFailedChange(at, path, "write");
  } else {
    AfterFailedLookup(at, path);
  }
}

void AfterFailedLookup(int at, const char* path) {
  if (errno != ENOENT || !AnySetting(Tag::kLogMisses, [](std::string_view) { return true; }) ||
      IsOfPython(path)) {
    return;
  }
  const KeepErrno keep;
  LogOnce(FileEvent::kMissed, "", FullPath(at, path));
}

void AfterFailedChange(int at, const char* path, const char* verb) {
  // A view gives EOVERFLOW for a file whose group is not mapped in its user namespace.
  if (Settings().empty() || IsRecord() || (errno != EROFS && errno != EACCES && errno != EOVERFLOW))
    return;
  const KeepErrno keep;
  LogOnce(FileEvent::kRefused, verb, FullPath(at, path));
}

}  // namespace twinrun::preload
