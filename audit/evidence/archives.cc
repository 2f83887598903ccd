#include "audit/evidence/archives.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include <algorithm>
#include <clocale>
#include <cstdint>
#include <ctime>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "audit/evidence/bag.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using Entry = std::unique_ptr<archive_entry, decltype(&archive_entry_free)>;
using Archive = std::unique_ptr<archive, decltype(&archive_free)>;

constexpr size_t kPiece = size_t{1} << 20;
constexpr int kMostEntries = 1'000'000;
constexpr int kDeepest = 16;
constexpr int64_t kMostGrowth = 100;
constexpr int64_t kAlwaysAllowed = int64_t{64} << 20;

// libarchive converts names with the thread's locale, and fails on those that it cannot encode.
class Utf8Locale {
 public:
  Utf8Locale() : own_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), before_(uselocale(own_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(before_);
    if (own_ != nullptr) freelocale(own_);
  }

 private:
  locale_t own_;
  locale_t before_;
};

std::string ErrorOf(const Archive& archive) {
  const char* text = archive_error_string(archive.get());
  return text == nullptr ? "it is damaged" : ValidUtf8(absl::StripAsciiWhitespace(text));
}

class Writer {
 public:
  Writer(int (*set_format)(archive*), fs::path path) : path_(std::move(path)) {
    set_format(archive_.get());
    archive_write_set_bytes_in_last_block(archive_.get(), 1);
  }

  absl::Status Open() { return Check(archive_write_open_filename(archive_.get(), path_.c_str())); }

  // Starts an entry. `mode` holds its type and permissions, as st_mode does.
  absl::Status Start(const std::string& name, mode_t mode, int64_t size, time_t time,
                     const std::string& target = "") {
    const Entry entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), mode);
    archive_entry_set_size(entry.get(), size);
    archive_entry_set_mtime(entry.get(), time, 0);
    if (!target.empty()) archive_entry_copy_symlink(entry.get(), target.c_str());
    return Check(archive_write_header(archive_.get(), entry.get()));
  }

  absl::Status Add(std::string_view bytes) {
    const bool whole = bytes.empty() || archive_write_data(archive_.get(), bytes.data(),
                                                           bytes.size()) == std::ssize(bytes);
    return Check(whole ? ARCHIVE_OK : ARCHIVE_FATAL);
  }

  absl::Status Close() { return Check(archive_write_close(archive_.get())); }
  archive* get() const { return archive_.get(); }

 private:
  absl::Status Check(int result) const {
    if (result >= ARCHIVE_WARN) return absl::OkStatus();
    return absl::ErrnoToStatus(
        archive_errno(archive_.get()),
        absl::StrCat("cannot write ", path_.string(), ": ", ErrorOf(archive_)));
  }

  fs::path path_;
  Utf8Locale locale_;
  Archive archive_ = {archive_write_new(), archive_free};
};

absl::Status Extract(const Archive& zip, const std::string& name, const fs::path& folder,
                     int64_t& bytes_left) {
  std::error_code error;
  fs::create_directories((folder / name).parent_path(), error);
  const absl::StatusOr<Fd> file =
      OpenFile(folder / name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW, 0644);
  if (absl::IsAlreadyExists(file.status()) || error == std::errc::not_a_directory ||
      error == std::errc::file_exists)
    return absl::InvalidArgumentError(absl::StrCat("it holds ", name, " twice"));
  ABSL_RETURN_IF_ERROR(file.status());
  std::string piece(kPiece / 16, '\0');
  for (int64_t offset = 0;;) {
    const int64_t size = archive_read_data(zip.get(), piece.data(), piece.size());
    if (size == 0) return absl::OkStatus();
    if (size < 0)
      return absl::InvalidArgumentError(
          absl::StrCat(name, " in it cannot be read: ", ErrorOf(zip)));
    bytes_left -= size;
    if (bytes_left < 0)
      return absl::InvalidArgumentError(
          absl::StrCat("with ", name, " it would unpack to over ", kMostGrowth, " times its size"));
    ABSL_RETURN_IF_ERROR(
        WriteAt(*file, folder / name, offset, {piece.data(), static_cast<size_t>(size)}));
    offset += size;
  }
}

}  // namespace

absl::Status WriteZip(const fs::path& folder, const std::string& top, const fs::path& zip) {
  std::error_code error;
  std::map<std::string, int64_t> sizes;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    if (it->is_regular_file(error))
      sizes[it->path().lexically_relative(folder)] = static_cast<int64_t>(it->file_size(error));
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read all of " + folder.string());
  Writer writer(archive_write_set_format_zip, zip);
  ABSL_RETURN_IF_ERROR(writer.Open());
  for (const auto& [path, size] : sizes) {
    // Traces do not compress, and a log could compress by more than the ratio that Unzip allows.
    const bool compresses =
        path.ends_with(".json") || path.ends_with(".csv") || path.ends_with(".html");
    (compresses ? archive_write_zip_set_compression_deflate
                : archive_write_zip_set_compression_store)(writer.get());
    ABSL_RETURN_IF_ERROR(
        writer.Start(absl::StrCat(top, "/", path), S_IFREG | 0644, size, std::time(nullptr)));
    for (int64_t offset = 0; offset < size; offset += kPiece) {
      ABSL_ASSIGN_OR_RETURN(const std::string piece, ReadFile(folder / path, offset, kPiece));
      ABSL_RETURN_IF_ERROR(writer.Add(piece));
    }
    archive_write_finish_entry(writer.get());
  }
  return writer.Close();
}

absl::Status Unzip(const fs::path& zip, const fs::path& folder) {
  const Utf8Locale locale;
  std::error_code error;
  if (!fs::is_regular_file(zip, error)) return absl::InvalidArgumentError("it is not a plain file");
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(zip, O_RDONLY));
  int64_t bytes_left =
      kAlwaysAllowed + kMostGrowth * static_cast<int64_t>(fs::file_size(zip, error));
  const Archive reader(archive_read_new(), archive_free);
  // Read the zip by its central directory, so as to see the same files as other programs.
  archive_read_support_format_zip_seekable(reader.get());
  archive_read_set_format_option(reader.get(), "zip", "mac-ext", nullptr);
  if (archive_read_open_fd(reader.get(), file.get(), kPiece) != ARCHIVE_OK)
    return absl::InvalidArgumentError("it is no zip file, or is cut short");
  archive_entry* entry = nullptr;
  for (int count = 0; count < kMostEntries; ++count) {
    const int result = archive_read_next_header(reader.get(), &entry);
    if (result == ARCHIVE_EOF) return absl::OkStatus();
    if (result != ARCHIVE_OK || archive_entry_pathname(entry) == nullptr)
      return absl::InvalidArgumentError(ErrorOf(reader));
    const std::string name(absl::StripSuffix(archive_entry_pathname(entry), "/"));
    if (!bag::IsSafePath(name) || std::ranges::count(name, '/') > kDeepest)
      return absl::InvalidArgumentError(absl::StrCat("it holds the unsafe path ", ValidUtf8(name)));
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    if (archive_entry_filetype(entry) != AE_IFREG)
      return absl::InvalidArgumentError(
          absl::StrCat(ValidUtf8(name), " in it is a link or a device"));
    ABSL_RETURN_IF_ERROR(Extract(reader, name, folder, bytes_left));
  }
  return absl::InvalidArgumentError("it holds over a million files");
}

absl::Status WriteSourceTar(const v1::Snapshot& snapshot, const AuditContext& context,
                            const fs::path& tar) {
  Writer writer(archive_write_set_format_gnutar, tar);
  ABSL_RETURN_IF_ERROR(writer.Open());
  for (const v1::SnapshotEntry& entry : snapshot.entries()) {
    if (entry.kind() == v1::SnapshotEntry::KIND_ENVIRONMENT ||
        entry.kind() == v1::SnapshotEntry::KIND_IN_PLACE) {
      continue;
    }
    if (!IsWithin((fs::path("source") / entry.path()).lexically_normal(), "source"))
      return absl::FailedPreconditionError(
          "the job's source has a path that leaves its folder. Export it without --source.");
    int64_t size = 0;
    for (const std::string& sha256 : entry.chunks()) {
      ABSL_ASSIGN_OR_RETURN(const std::string chunk, context.chunk(sha256));
      size += std::ssize(chunk);
    }
    const mode_t mode = entry.kind() == v1::SnapshotEntry::KIND_FOLDER ? S_IFDIR | 0755
                        : entry.kind() == v1::SnapshotEntry::KIND_LINK
                            ? S_IFLNK | 0777
                            : S_IFREG | (entry.executable() ? 0755 : 0644);
    ABSL_RETURN_IF_ERROR(writer.Start("source/" + entry.path(), mode, size,
                                      entry.modified_ns() / 1'000'000'000, entry.link_target()));
    for (const std::string& sha256 : entry.chunks()) {
      ABSL_ASSIGN_OR_RETURN(const std::string chunk, context.chunk(sha256));
      ABSL_RETURN_IF_ERROR(writer.Add(chunk));
    }
  }
  return writer.Close();
}

}  // namespace twinrun
