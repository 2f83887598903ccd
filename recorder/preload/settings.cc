#include "recorder/preload/settings.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "recorder/preload/slurm_task.h"

namespace twinrun::preload {
namespace {

std::string_view settings;
char probe_folder[PATH_MAX];
decltype(session::HostSuffix("")) host_suffix;

void LoadSettings(const char* folder) {
  std::snprintf(probe_folder, sizeof probe_folder, "%s", folder);
  const int fd = OpenInProbeFolder(kSettingsFile, O_RDONLY);
  if (fd < 0) return;
  // The file is not mapped, since a fault of its disk would then kill the process.
  static char bytes[8 * PATH_MAX];
  const ssize_t size = read(fd, bytes, sizeof bytes - 1);
  if (size > 0) settings = {bytes, static_cast<size_t>(size)};
  close(fd);
  AnySetting(Tag::kHost, [](std::string_view host) {
    host_suffix = session::HostSuffix(host);
    return true;
  });
}

// This runs at load time, before the program can change its environment or start threads.
[[gnu::constructor]] void Start(int, char** arguments) {
  const char* folder = std::getenv(kFolderVariable);
  if (folder == nullptr) return;
  LoadSettings(folder);
  JoinRunIfTask(arguments);
}

}  // namespace

std::string_view Settings() { return settings; }

int OpenInProbeFolder(const char* name, int flags) {
  char path[PATH_MAX + NAME_MAX];
  std::snprintf(path, sizeof path, "%s/%s", probe_folder, name);
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600));
}

int OpenOwnLog(const char* name) {
  char own[NAME_MAX];
  std::snprintf(own, sizeof own, "%s%s", name, host_suffix.data());
  return OpenInProbeFolder(own, O_WRONLY | O_APPEND | (IsOnFirstHost() ? 0 : O_CREAT));
}

bool IsOnFirstHost() { return host_suffix[0] == '\0'; }

}  // namespace twinrun::preload
