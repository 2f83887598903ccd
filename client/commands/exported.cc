#include "client/commands/exported.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "audit/evidence/archives.h"
#include "audit/evidence/verification.h"
#include "platform/text.h"

namespace twinrun {

bool IsZipName(const fs::path& path) { return absl::EndsWithIgnoreCase(path.native(), ".zip"); }

fs::path PlainPath(const std::string& path) {
  std::error_code ignored;
  return (fs::weakly_canonical(fs::absolute(path, ignored), ignored) / "").parent_path();
}

absl::Status MoveExportTo(const fs::path& bag, const fs::path& path) {
  std::error_code error;
  fs::path whole = bag;
  if (IsZipName(path) || fs::is_regular_file(path, error)) {
    whole += ".part";
    const std::string top = ValidUtf8(path.stem().native());
    ABSL_RETURN_IF_ERROR(WriteZip(bag, bag::IsSafePath(top) ? top : "export", whole));
  }
  fs::rename(whole, path, error);
  return error ? absl::ErrnoToStatus(error.value(), "cannot write " + path.string())
               : absl::OkStatus();
}

absl::StatusOr<CheckedExport> CheckExport(const fs::path& path, const std::vector<PublicKey>& keys,
                                          const fs::path& scratch) {
  std::error_code error;
  if (!fs::exists(path, error))
    return absl::NotFoundError(path.string() + " is not there. Name an export's folder or zip.");
  CheckedExport checked = {std::nullopt, path};
  if (!fs::is_directory(path, error)) {
    ABSL_ASSIGN_OR_RETURN(TemporaryFolder made, TemporaryFolder::In(scratch, ".twinrun-"));
    checked.folder = checked.unpacked.emplace(std::move(made)).path() / "bag";
    ABSL_RETURN_IF_ERROR(MakeFolders(checked.folder));
    if (absl::Status unzipped = Unzip(path, checked.folder); absl::IsInvalidArgument(unzipped)) {
      v1::Problem& problem = *checked.verification.add_problems();
      problem.set_file(ValidUtf8(path.filename().native()));
      problem.set_summary(ValidUtf8(absl::StrCat("is refused: ", unzipped.message())));
      return checked;
    } else if (!unzipped.ok()) {
      return unzipped;
    }
  }
  // In a zip, and in a folder that one was unpacked into, the bag is the only top-level folder.
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(checked.folder));
  const auto top = std::ranges::find_if(names, [&](const std::string& name) {
    return fs::is_directory(fs::symlink_status(checked.folder / name, error)) &&
           fs::exists(checked.folder / name / bag::kStatement, error);
  });
  const bool is_bag =
      std::ranges::count(names, "bagit.txt") + std::ranges::count(names, bag::kStatement) > 0;
  if (!is_bag && (checked.unpacked || names.size() == 1) && !names.empty()) {
    const std::string& own = top != names.end() ? *top : names[0];
    for (const std::string& name : names) {
      if (name == own) continue;
      v1::Problem& problem = *checked.verification.add_problems();
      problem.set_file(ValidUtf8(name));
      problem.set_summary("has been added, beside the bag");
    }
    if (names.size() > 1) return checked;
    if (fs::is_directory(fs::symlink_status(checked.folder / own, error))) checked.folder /= own;
  } else if (!is_bag) {
    return absl::InvalidArgumentError(
        path.string() + " is no export: it has no bagit.txt. Name what `twinrun export` wrote.");
  }
  ABSL_ASSIGN_OR_RETURN(checked.files, bag::HashFiles(checked.folder));
  checked.verification = Verify(checked.folder, checked.files, keys);
  return checked;
}

}  // namespace twinrun
