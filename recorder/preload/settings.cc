#include "recorder/preload/settings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

namespace twinrun::preload {
namespace {

std::string_view settings;
char probe_folder[PATH_MAX];

// This runs at load time, before the program can change its environment or start threads.
[[gnu::constructor]] void LoadSettings() {
  const char* folder = std::getenv(kFolderVariable);
  if (folder == nullptr) return;
  std::snprintf(probe_folder, sizeof probe_folder, "%s", folder);
  const int fd = OpenInProbeFolder(kSettingsFile, O_RDONLY);
  if (fd < 0) return;
  const off_t size = lseek(fd, 0, SEEK_END);
  const void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (bytes != MAP_FAILED) settings = {static_cast<const char*>(bytes), static_cast<size_t>(size)};
  close(fd);
}

}  // namespace

std::string_view Settings() { return settings; }

int OpenInProbeFolder(const char* name, int flags) {
  char path[PATH_MAX + NAME_MAX];
  std::snprintf(path, sizeof path, "%s/%s", probe_folder, name);
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC));
}

}  // namespace twinrun::preload
