#include "worker/workspace/mirror.h"

#include <sys/stat.h>

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "platform/kinds_of_file.h"

namespace twinrun {
namespace {

// Copies a file with its modification time, by which scripts pick the newest checkpoint.
bool Copy(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (!fs::copy_file(from, to, error)) return false;
  fs::last_write_time(to, fs::last_write_time(from, error), error);
  return true;
}

}  // namespace

bool Mirror(const fs::path& from, const fs::path& to, MirrorBudget& budget) {
  bool whole = true;
  std::error_code error;
  if (fs::exists(fs::symlink_status(to, error))) return whole;
  for (std::deque<std::pair<fs::path, fs::path>> waiting = {{from, to}}; !waiting.empty();
       waiting.pop_front()) {
    const auto [real, own] = waiting.front();
    struct stat file = {};
    if (lstat(real.c_str(), &file) != 0) continue;
    if (S_ISLNK(file.st_mode)) {
      // A link within the tree leads to the run's own copy, and any other to the original.
      const fs::path target =
          (real.parent_path() / fs::read_symlink(real, error)).lexically_normal();
      MakeLink(IsWithin(target, from) ? target.lexically_relative(real.parent_path()) : target, own)
          .IgnoreError();
      continue;
    }
    if (S_ISDIR(file.st_mode) && !IsEnvironment(real) && !IsToolsFolder(real.filename().native())) {
      const absl::StatusOr<std::vector<std::string>> names = ListFolder(real);
      if (names.ok() && std::ssize(*names) <= budget.entries && mkdir(own.c_str(), 0755) == 0) {
        budget.entries -= static_cast<int>(names->size());
        for (const std::string& name : *names) waiting.emplace_back(real / name, own / name);
        continue;
      }
      whole = false;
    }
    if (S_ISREG(file.st_mode) && file.st_size <= std::min(budget.bytes, kLargestMirroredCopy) &&
        Copy(real, own)) {
      budget.bytes -= file.st_size;
    } else {
      MakeLink(real, own).IgnoreError();
    }
  }
  return whole;
}

}  // namespace twinrun
