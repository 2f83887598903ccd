#include "worker/supervisor/view.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <mntent.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <string>

#include "worker/supervisor/checked.h"
#include "worker/supervisor/protocol.h"

namespace twinrun {
namespace {

namespace fs = std::filesystem;

// In a folder that is rebuilt, a larger file is shown read-only.
constexpr off_t kLargestCopy = 16 << 20;
// So is a file that would make the copies take more than one part in this many of the free space.
constexpr int kFreeSpacePerCopiedByte = 4;
// The real root stays mounted here until the view is complete.
constexpr char kRealRoot[] = "/.twinrun-real";

void WriteSetting(const char* path, const std::string& text) {
  const int file = Checked(open(path, O_WRONLY | O_CLOEXEC), path);
  Checked(write(file, text.data(), text.size()), path);
  close(file);
}

void EnterNamespace() {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  if (unshare(CLONE_NEWNS) != 0) {
    Checked(unshare(CLONE_NEWUSER | CLONE_NEWNS), "making a user namespace");
    WriteSetting("/proc/self/setgroups", "deny");
    WriteSetting("/proc/self/uid_map", user + " " + user + " 1");
    WriteSetting("/proc/self/gid_map", group + " " + group + " 1");
  }
  // A disk that is mounted later would otherwise appear in the view, and be writable.
  Checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "making the mounts private");
}

int Bind(const fs::path& from, const fs::path& to, unsigned long flags = MS_REC) {
  return mount(from.c_str(), to.c_str(), nullptr, MS_BIND | flags, nullptr);
}

void BindReadOnly(const fs::path& from, const fs::path& to) {
  struct statvfs system = {};
  if (statvfs(from.c_str(), &system) != 0 || Bind(from, to, 0) != 0) return;
  // A namespace without privileges may not drop any of these.
  const unsigned long kept = system.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
  if (mount(nullptr, to.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr) != 0)
    Checked(umount2(to.c_str(), MNT_DETACH), "hiding what cannot be made read-only");
}

int Overlay(const fs::path& real, const fs::path& layer, const fs::path& work, const fs::path& to) {
  fs::create_directories(work);
  // Folders go by descriptor, since a path may hold a comma or a colon. `volatile` skips all syncs.
  std::string options = "userxattr,volatile";
  std::array<int, 3> folders = {};
  size_t count = 0;
  for (const auto& [key, path] :
       {std::pair("lowerdir", &real), {"upperdir", &layer}, {"workdir", &work}}) {
    folders[count] = open(path->c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    options += std::string(",") + key + "=/proc/self/fd/" + std::to_string(folders[count++]);
  }
  const int result = mount("twinrun", to.c_str(), "overlay", 0, options.c_str());
  for (const int folder : folders) close(folder);
  return result;
}

void MakeRoot(const fs::path& view) {
  const fs::path real = view.string() + kRealRoot;
  fs::create_directory(real);
  Checked(syscall(SYS_pivot_root, view.c_str(), real.c_str()), "changing the root");
  Checked(chdir("/"), "entering the view");
}

void Touch(const fs::path& path) { mknod(path.c_str(), S_IFREG | 0600, 0); }

std::set<fs::path> NamesIn(const fs::path& folder) {
  std::set<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.insert(entry->path().filename());
  }
  return names;
}

// The paths of the sockets that programs listen on.
std::set<fs::path> NamedSockets() {
  std::set<fs::path> paths;
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    std::error_code error;
    if (const size_t start = line.find(" /"); start != std::string::npos)
      paths.insert(fs::canonical(line.substr(start + 1), error));
  }
  return paths;
}

off_t RoomForCopies(const fs::path& folder) {
  // Where the disk gives no figure, this is the largest number, and only a write can tell.
  std::error_code ignored;
  return static_cast<off_t>(fs::space(folder, ignored).available / kFreeSpacePerCopiedByte);
}

class ViewBuilder {
 public:
  explicit ViewBuilder(const fs::path& top)
      : layer_(top / kLayerFolder), view_(top / "view"), work_(top / "work") {
    FILE* table = setmntent("/proc/self/mounts", "re");
    Checked(table == nullptr ? -1 : 0, "listing the mounts");
    while (const mntent* entry = getmntent(table)) {
      for (fs::path path = entry->mnt_dir; path.has_relative_path(); path = path.parent_path())
        toward_mounts_.emplace(path.parent_path(), path.filename());
    }
    endmntent(table);
  }

  // Returns the folder that is to become the root.
  fs::path Build() {
    for (const fs::path& folder : {layer_, view_}) fs::create_directories(folder);
    room_ = RoomForCopies(layer_);
    Checked(Bind(layer_, view_, 0), "mounting the layer");
    Rebuild("/");
    // Shared memory must be real memory, which a GPU's driver can pin.
    if (fs::is_directory(fs::symlink_status("/dev/shm"))) {
      Checked(mount("twinrun", Seen("/dev/shm").c_str(), "tmpfs", MS_NOSUID | MS_NODEV, nullptr),
              "mounting /dev/shm");
      fs::create_directories(Own("/dev/shm"));
      room_ = RoomForCopies(Seen("/dev/shm"));
      Rebuild("/dev/shm");
    }
    return view_;
  }

 private:
  fs::path Own(const fs::path& path) const { return layer_ / path.relative_path(); }
  fs::path Seen(const fs::path& path) const { return view_ / path.relative_path(); }

  void Rebuild(const fs::path& folder) {
    std::set<fs::path> names = NamesIn(folder);
    // Even if the folder cannot be listed, the layer's entries and the paths to mounts must show.
    names.merge(NamesIn(Own(folder)));
    for (auto way = toward_mounts_.lower_bound({folder, ""});
         way != toward_mounts_.end() && way->first == folder; ++way) {
      names.insert(way->second);
    }
    for (const fs::path& name : names) Show(folder / name);
  }

  void Show(const fs::path& path) {
    struct stat own = {};
    const bool in_layer = lstat(Own(path).c_str(), &own) == 0;
    // This is a whiteout, which hides a name only under overlayfs.
    if (in_layer && S_ISCHR(own.st_mode)) unlink(Own(path).c_str());
    struct stat real = {};
    if ((in_layer && !S_ISDIR(own.st_mode)) || lstat(path.c_str(), &real) != 0) return;
    std::error_code ignored;
    if (S_ISDIR(real.st_mode)) {
      ShowFolder(path, real.st_mode);
    } else if (in_layer) {
      return;
    } else if (S_ISLNK(real.st_mode)) {
      fs::copy_symlink(path, Seen(path), ignored);
    } else if (!IsWorthCopying(path, real) || !fs::copy_file(path, Seen(path), ignored)) {
      Touch(Seen(path));
      BindReadOnly(path, Seen(path));
    } else {
      const timespec times[] = {real.st_atim, real.st_mtim};
      room_ -= real.st_size;
      utimensat(AT_FDCWD, Seen(path).c_str(), times, 0);
    }
  }

  bool IsWorthCopying(const fs::path& path, const struct stat& file) const {
    // NVIDIA's containers mount files among the system's programs, which root could all write to.
    const bool is_the_systems =
        path.native().starts_with("/usr/bin/") || path.native().starts_with("/usr/lib");
    return S_ISREG(file.st_mode) && file.st_size <= std::min(kLargestCopy, room_) &&
           !is_the_systems && access(path.c_str(), W_OK) == 0;
  }

  void ShowFolder(const fs::path& path, mode_t mode) {
    for (const fs::path& folder : {Own(path), Seen(path)}) {
      if (mkdir(folder.c_str(), 0700) == 0) chmod(folder.c_str(), mode | 0700);
    }
    const auto way = toward_mounts_.lower_bound({path, ""});
    struct statvfs system = {};
    if (path == "/proc" || path == "/sys" || path == "/dev") {
      Checked(Bind(path, Seen(path)), "mounting the kernel's folders");
    } else if (getxattr(Own(path).c_str(), kOpaqueAttribute, nullptr, 0) > 0) {
      if (path.parent_path() == "/dev/shm") Checked(Bind(Own(path), Seen(path)), "mounting a copy");
    } else if (way != toward_mounts_.end() && way->first == path) {
      Rebuild(path);
    } else if (statvfs(path.c_str(), &system) == 0 && (system.f_flag & ST_RDONLY) != 0 &&
               fs::is_empty(Own(path))) {
      BindReadOnly(path, Seen(path));
    } else if (Overlay(path, Own(path), work_ / std::to_string(++overlays_), Seen(path)) != 0) {
      // A layer folder that is not empty may hold the snapshot, so no mount may cover it.
      fs::is_empty(Own(path)) ? BindReadOnly(path, Seen(path)) : Rebuild(path);
    }
  }

  fs::path layer_;
  fs::path view_;
  fs::path work_;
  // Each folder that has a mount below it, with each name in it that leads to one.
  std::set<std::pair<fs::path, fs::path>> toward_mounts_;
  int overlays_ = 0;
  off_t room_ = 0;
};

}  // namespace

void EnterView(const fs::path& top, const fs::path& scratch,
               const std::vector<fs::path>& writable) {
  EnterNamespace();
  const std::set<fs::path> sockets = NamedSockets();
  MakeRoot(ViewBuilder(top).Build());
  // From here on, no link in the layer can lead to a real file.
  const auto real = [](const fs::path& path) { return fs::path(kRealRoot + path.string()); };
  std::error_code ignored;
  // Sockets do not work through an overlay, and Slurm's and NVIDIA's daemons are reached by them.
  for (const fs::path& socket : sockets) {
    if (fs::is_socket(socket, ignored)) Bind(real(socket), socket);
  }
  for (const fs::path& path : writable) {
    if (!fs::is_directory(real(path), ignored)) continue;
    fs::create_directories(path);
    Checked(Bind(real(path), path), "mounting a folder of --allow-write");
  }
  fs::create_directories(kScratchInView);
  Checked(Bind(real(scratch), kScratchInView), "mounting the run's own folder");
  Checked(umount2(kRealRoot, MNT_DETACH), "leaving the real root");
  rmdir(kRealRoot);
  // With these, root could unmount the view, or reach the real files through /proc or by handle.
  for (const int power : {CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH})
    Checked(prctl(PR_CAPBSET_DROP, power, 0, 0, 0), "giving up root's powers");
}

void TryView(const fs::path& top) {
  for (const char* name : {"real", "layer", "view"}) fs::create_directory(top / name);
  Checked(setxattr((top / "real").c_str(), kOpaqueAttribute, "y", 1, 0), "marking a folder");
  EnterNamespace();
  Checked(Overlay(top / "real", top / "layer", top / "work", top / "view"), "mounting an overlay");
  MakeRoot(top / "view");
}

}  // namespace twinrun
