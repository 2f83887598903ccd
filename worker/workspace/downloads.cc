#include "worker/workspace/downloads.h"

#include <string>

#include "platform/crypto/file_sha256.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

// Returns the prefix of a SHA-256 that a download's name holds, or nothing for any other path.
std::string PromisedSha256(const fs::path& path) {
  static const RE2 download(
      R"(/(?:(?:models|datasets)--[^/]+/blobs/|hub/checkpoints/[^/]+-)([0-9a-f]{8,64})(?:\.\w+)?$)",
      RE2::Latin1);
  std::string promised;
  return RE2::PartialMatch(path.native(), download, &promised) ? promised : "";
}

}  // namespace

std::vector<fs::path> FindDownloads(const fs::path& own) {
  std::vector<fs::path> paths;
  ForEachFileBelow(own, [&](const fs::path& path) {
    if (!PromisedSha256(path).empty()) paths.push_back(path);
  });
  return paths;
}

void KeepDownload(const fs::path& path, const fs::path& kept) {
  std::error_code error;
  if (!fs::exists(kept, error) && FileSha256(path).value_or("").starts_with(PromisedSha256(path)) &&
      MakeFolders(kept.parent_path()).ok()) {
    fs::rename(path, kept, error);
  }
}

void ProvideDownloads(const fs::path& kept, const fs::path& own) {
  ForEachFileBelow(kept, [&](const fs::path& path) {
    const fs::path to = own / path.lexically_relative(kept);
    std::error_code error;
    if (RealPath(to) != to || fs::exists(to, error) || !MakeFolders(to.parent_path()).ok()) return;
    // A copy, so that no run can change another's.
    if (!fs::copy_file(path, to, error)) fs::remove(to, error);
  });
}

}  // namespace twinrun
