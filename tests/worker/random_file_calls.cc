// Makes random system calls on files. It is linked statically, so no library can be loaded into it.
//
// Usage: random_file_calls SEED COUNT PATH...

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr int kOpenat2 = 437;
constexpr int kFchmodat2 = 452;
constexpr int kExchange = 2;

long UseOpenFile(long file, std::mt19937& random) {
  if (file < 0) return file;
  const timespec times[] = {{7, 0}, {7, 0}};
  const std::string again = "/proc/self/fd/" + std::to_string(file);
  long result = -1;
  switch (random() % 8) {
    case 0:
      result = syscall(SYS_write, file, "new", 3);
      break;
    case 1:
      result = syscall(SYS_ftruncate, file, 1);
      break;
    case 2:
      result = syscall(SYS_fchmod, file, 0751);
      break;
    case 3:
      result = syscall(SYS_utimensat, file, nullptr, times, 0);
      break;
    case 4:
      result = syscall(SYS_fsetxattr, file, "user.mark", "1", 1, 0);
      break;
    case 5:
      result = syscall(SYS_fallocate, file, 0, 0, 100);
      break;
    case 6:
      result = syscall(SYS_truncate, again.c_str(), 2);
      break;
    default: {
      void* page = mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, static_cast<int>(file), 0);
      struct stat state = {};
      if (page != MAP_FAILED && fstat(static_cast<int>(file), &state) == 0 && state.st_size > 0)
        result = ++*static_cast<unsigned char*>(page);
    }
  }
  syscall(SYS_close, file);
  return result;
}

long Bind(const char* path) {
  sockaddr_un address = {AF_UNIX, ""};
  std::snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  const long socket = syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0);
  const long result = syscall(SYS_bind, socket, &address, sizeof address);
  syscall(SYS_close, socket);
  return result;
}

long Call(const char* a, const char* b, std::mt19937& random) {
  constexpr int kFlags[] = {O_RDONLY,           O_RDWR,           O_WRONLY | O_APPEND, O_PATH,
                            O_RDONLY | O_TRUNC, O_RDWR | O_CREAT, O_RDONLY | O_CREAT};
  const int flags = kFlags[random() % std::size(kFlags)];
  const uint64_t how[] = {O_RDWR | O_CREAT, 0644, 0};
  const timespec times[] = {{9, 0}, {9, 0}};
  switch (random() % 22) {
    case 0:
      return UseOpenFile(syscall(SYS_open, a, flags, 0644), random);
    case 1:
      return UseOpenFile(syscall(SYS_creat, a, 0644), random);
    case 2:
      return UseOpenFile(syscall(kOpenat2, AT_FDCWD, a, how, sizeof how), random);
    case 3:
      return syscall(SYS_rename, a, b);
    case 4:
      return syscall(SYS_renameat2, AT_FDCWD, a, AT_FDCWD, b, kExchange);
    case 5:
      return syscall(SYS_link, a, b);
    case 6:
      return syscall(SYS_linkat, AT_FDCWD, a, AT_FDCWD, b, AT_SYMLINK_FOLLOW);
    case 7:
      return syscall(SYS_symlink, a, b);
    case 8:
      return syscall(SYS_unlink, a);
    case 9:
      return syscall(SYS_rmdir, a);
    case 10:
      return syscall(SYS_mkdir, a, 0755);
    case 11:
      return syscall(SYS_mknod, a, S_IFREG | 0644, 0);
    case 12:
      return syscall(SYS_truncate, a, 0);
    case 13:
      return syscall(SYS_chmod, a, 0700);
    case 14:
      return syscall(kFchmodat2, AT_FDCWD, a, 0750, 0);
    case 15:
      return syscall(SYS_lchown, a, getuid(), getgid());
    case 16:
      return syscall(SYS_utimensat, AT_FDCWD, a, times, 0);
    case 17:
      return syscall(SYS_setxattr, a, "user.mark", "2", 1, 0);
    case 18:
      return Bind(a);
    case 19: {
      const long folder = syscall(SYS_open, a, O_PATH | O_DIRECTORY);
      const long file = syscall(SYS_openat, folder, "../made", O_RDWR | O_CREAT, 0644);
      syscall(SYS_close, folder);
      return UseOpenFile(file, random);
    }
    default:
      return UseOpenFile(syscall(SYS_openat, AT_FDCWD, a, flags, 0644), random);
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::mt19937 random(std::strtoul(argv[1], nullptr, 10));
  const std::vector<const char*> paths(argv + 3, argv + argc);
  int done = 0;
  for (long left = std::strtol(argv[2], nullptr, 10); left > 0; --left) {
    const char* first = paths[random() % paths.size()];
    const char* second = paths[random() % paths.size()];
    done += Call(first, second, random) >= 0 ? 1 : 0;
  }
  std::printf("%d\n", done);
}
