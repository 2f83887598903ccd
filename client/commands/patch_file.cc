#include "client/commands/patch_file.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/history/patch_text.h"
#include "client/spec/users_file.h"
#include "platform/text.h"

namespace twinrun {
namespace {

// `patch` and git pass over this line.
constexpr std::string_view kFirstLine =
    "Written by twinrun check --fix. Apply it with patch -p1.\n";

}  // namespace

absl::Status PreparePatchFile(const fs::path& path) {
  ABSL_RETURN_IF_ERROR(PrepareUsersFile(path));
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return absl::OkStatus();
  const std::string start = ReadFile(path, 0, kFirstLine.size()).value_or("");
  if (start.empty() || start == kFirstLine) return absl::OkStatus();
  return absl::InvalidArgumentError(
      path.string() +
      " is there already, and is no patch of twinrun's. --fix takes the name of a "
      "patch to write, as in --fix fix.patch.");
}

absl::StatusOr<std::string> WritePatchFile(const fs::path& path, const fs::path& folder,
                                           fs::file_time_type submitted, const v1::Report& report) {
  std::error_code missing;
  std::string none = absl::StrCat(
      "no patch was written",
      fs::exists(path, missing) ? ", and " + path.string() + " is an earlier one" : "");
  if (report.patch().edits().empty()) return none;
  // The report's own diff has its secrets hidden, so it may not apply.
  const auto read = [&](const std::string& name) -> absl::StatusOr<std::string> {
    std::error_code error;
    const fs::file_time_type changed = fs::last_write_time(folder / name, error);
    if (changed > submitted && changed <= fs::file_time_type::clock::now()) {
      return absl::FailedPreconditionError(name + " has changed since the audit began");
    }
    return ReadFile(folder / name);
  };
  const absl::StatusOr<std::string> text = PatchText(report.patch(), read);
  if (!text.ok())
    return absl::StrCat(none, ": ", text.status().message(), ". The report shows the changes");
  ABSL_RETURN_IF_ERROR(WriteUsersFile(path, absl::StrCat(kFirstLine, *text)));
  return absl::StrCat("wrote the patch. Apply it in the job's folder: patch -p1 < ",
                      ShellWords({path.lexically_proximate(folder).string()}));
}

}  // namespace twinrun
