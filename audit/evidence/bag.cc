#include "audit/evidence/bag.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdint>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "platform/crypto/sha256.h"

namespace twinrun {
namespace {

constexpr size_t kBagPiece = size_t{1} << 20;
constexpr size_t kLongestText = size_t{512} << 20;

absl::StatusOr<std::string> HashFile(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  Sha256 sha256;
  for (int64_t offset = 0;; offset += kBagPiece) {
    ABSL_ASSIGN_OR_RETURN(const std::string piece, ReadAt(file, path, offset, kBagPiece));
    sha256.Add(piece);
    if (piece.size() < kBagPiece) return sha256.Hex();
  }
}

std::string Lines(const bag::Hashes& files, bool payload) {
  std::string text;
  for (const auto& [path, sha256] : files) {
    if (path.starts_with("data/") == payload && path != bag::kTagManifest)
      absl::StrAppend(&text, sha256, "  ", path, "\n");
  }
  return text;
}

}  // namespace

namespace bag {

absl::StatusOr<Hashes> HashFiles(const fs::path& folder) {
  Hashes files;
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    const fs::file_status status = it->symlink_status(error);
    if (fs::is_directory(status)) continue;
    std::string& sha256 = files[it->path().lexically_relative(folder)];
    if (fs::is_regular_file(status)) {
      ABSL_ASSIGN_OR_RETURN(sha256, HashFile(it->path()));
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read all of " + folder.string());
  return files;
}

std::string Manifest(const Hashes& files) { return Lines(files, true); }

std::string TagManifest(const Hashes& files) { return Lines(files, false); }

bool IsSafePath(std::string_view path) {
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part.empty() || part == "." || part == "..") return false;
  }
  return std::ranges::none_of(path, [](char c) { return c == '\\' || absl::ascii_iscntrl(c); });
}

absl::Status Put(const fs::path& folder, const std::string& path, std::string_view bytes,
                 Hashes& files) {
  std::error_code ignored;
  fs::create_directories((folder / path).parent_path(), ignored);
  ABSL_RETURN_IF_ERROR(WriteFile(folder / path, bytes));
  fs::permissions(folder / path, fs::perms::group_read | fs::perms::others_read,
                  fs::perm_options::add, ignored);
  files[path] = Sha256Hex(bytes);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadText(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(fs::symlink_status(path, error)))
    return absl::NotFoundError("is missing");
  if (fs::file_size(path, error) > kLongestText) return absl::OutOfRangeError("is over 512 MiB");
  return ReadFile(path);
}

}  // namespace bag

}  // namespace twinrun
