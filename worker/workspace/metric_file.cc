#include "worker/workspace/metric_file.h"

#include <glob.h>
#include <sys/stat.h>

#include <cstdint>
#include <vector>

#include "absl/strings/str_replace.h"

namespace twinrun {

void CopyMetricFile(const fs::path& root, const fs::path& folder, const std::string& pattern,
                    absl::Time start, const fs::path& to) {
  constexpr int64_t kMaxSize = int64_t{64} << 20;
  // Links are resolved first, since an absolute one would lead out from under `root`.
  fs::path fixed = folder;
  fs::path wild;
  for (const fs::path& part : fs::path(pattern)) {
    (wild.empty() && part.native().find_first_of("*?[") == std::string::npos ? fixed : wild) /=
        part;
  }
  fixed = root / RealPath(fixed).relative_path();
  const fs::path escaped = absl::StrReplaceAll(
      fixed.string(), {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  std::vector<fs::path> paths = {wild.empty() ? fixed : fixed / wild};
  glob_t found = {};
  if (!wild.empty() && glob((escaped / wild).c_str(), 0, nullptr, &found) == 0) {
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  // File times come from a clock that can lag by a tick.
  absl::Time newest = start - absl::Milliseconds(20);
  fs::path from;
  for (const fs::path& path : paths) {
    struct stat file = {};
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) continue;
    if (absl::TimeFromTimespec(file.st_mtim) < newest) continue;
    newest = absl::TimeFromTimespec(file.st_mtim);
    from = file.st_size <= kMaxSize ? path : fs::path();
  }
  // A failure is ignored here, since the audit reports a missing metric file.
  std::error_code ignored;
  if (!from.empty()) fs::copy_file(from, to, ignored);
}

}  // namespace twinrun
