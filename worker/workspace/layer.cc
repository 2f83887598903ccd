#include "worker/workspace/layer.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <deque>

#include "absl/strings/str_split.h"
#include "worker/supervisor/protocol.h"

namespace twinrun {
namespace {

bool IsForeign(const fs::path& path) {
  struct stat folder = {};
  return lstat(path.c_str(), &folder) == 0 &&
         (folder.st_uid != geteuid() || folder.st_gid != getegid());
}

}  // namespace

Layer::Layer(const fs::path& top, fs::path root)
    : layer_(top / kLayerFolder), root_(std::move(root)) {}

bool Layer::MakeFolders(const fs::path& path) const {
  if (path.has_relative_path() && !MakeFolders(path.parent_path())) return false;
  const fs::path own = path.has_relative_path() ? layer_ / path.relative_path() : layer_;
  struct stat folder = {};
  if (mkdir(own.c_str(), 0700) != 0)
    return lstat(own.c_str(), &folder) == 0 && S_ISDIR(folder.st_mode);
  if (stat(path.c_str(), &folder) == 0) chmod(own.c_str(), folder.st_mode | 0700);
  // Overlayfs would look into the real folder too, such as another user's home, and be refused.
  if (access(path.c_str(), X_OK) != 0 && errno == EACCES)
    setxattr(own.c_str(), kOpaqueAttribute, "y", 1, 0);
  return true;
}

void Layer::Prepare(const fs::path& folder) {
  for (std::deque<fs::path> waiting = {folder}; !waiting.empty(); waiting.pop_front()) {
    const fs::path path = waiting.front();
    const bool is_foreign = IsForeign(path);
    if (path == root_ || access(path.c_str(), W_OK) != 0 || (!is_foreign && path != folder))
      continue;
    if (!MakeFolders(is_foreign ? path : path.parent_path()) || !is_foreign || entries_left_ <= 0)
      continue;
    ForEachEntry(path, [&](std::string_view name, fs::file_type type) {
      if (--entries_left_ > 0 && type == fs::file_type::directory) waiting.push_back(path / name);
    }).IgnoreError();
  }
}

void Layer::PrepareNamed(std::string_view text, const fs::path& from) {
  std::vector<std::string_view> words = absl::StrSplit(text, absl::ByAnyChar("=:, '\""));
  words.push_back(text.substr(text.find('=') + 1));
  words.push_back(text);
  for (const std::string_view word : words) {
    if (!word.starts_with('/') && !word.starts_with("..")) continue;
    fs::path folder = RealPath(from / word);
    std::error_code ignored;
    while (!fs::is_directory(folder, ignored) && folder.has_relative_path())
      folder = folder.parent_path();
    const auto is_in = [&](const fs::path& other) { return IsWithin(folder, other); };
    if (!is_in(root_) && !is_in("/proc") && !is_in("/sys") && !is_in("/dev")) Prepare(folder);
  }
}

}  // namespace twinrun
