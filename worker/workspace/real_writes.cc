#include "worker/workspace/real_writes.h"

#include <set>
#include <string>

#include "absl/strings/str_split.h"

namespace twinrun {
namespace {

// The probe makes the first file as it begins. The second has a NUL after each path.
constexpr char kStartFile[] = "start";
constexpr char kWrittenInModelsFile[] = "written-in-models";
// A larger tree is taken to have changed.
constexpr int kMostEntries = 200'000;

}  // namespace

bool WroteRealFiles(const fs::path& snapshots, const std::vector<fs::path>& writable) {
  std::error_code error;
  const fs::file_time_type start = fs::last_write_time(snapshots / kStartFile, error);
  if (error) return !writable.empty();
  const std::set<std::string> skipped_too =
      absl::StrSplit(ReadFile(snapshots / kWrittenInModelsFile).value_or(""), '\0');
  const auto has_changed = [&](const fs::path& path) {
    std::error_code ignored;
    return fs::is_regular_file(fs::symlink_status(path, ignored)) &&
           fs::last_write_time(path, ignored) >= start && !skipped_too.contains(path.native());
  };
  int entries = 0;
  for (const fs::path& top : writable) {
    if (has_changed(top)) return true;
    if (!fs::is_directory(top, error)) continue;
    fs::recursive_directory_iterator entry(top, fs::directory_options::skip_permission_denied,
                                           error);
    for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
      if (++entries > kMostEntries || has_changed(entry->path())) return true;
    }
    if (error) return true;
  }
  return false;
}

}  // namespace twinrun
