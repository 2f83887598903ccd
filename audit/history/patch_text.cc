#include "audit/history/patch_text.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "audit/history/code_diff.h"
#include "platform/edits.h"

namespace twinrun {
namespace {

// `patch` and git both read a name in quotes with C's escapes, and end any other at a space.
std::string Quoted(const std::string& name) {
  const std::string escaped = absl::CEscape(name);
  const bool is_plain = escaped == name && std::ranges::count(name, ' ') == 0;
  return is_plain ? name : absl::StrCat("\"", absl::StrReplaceAll(escaped, {{"\\'", "'"}}), "\"");
}

}  // namespace

absl::StatusOr<std::string> PatchText(
    const v1::Patch& patch,
    absl::FunctionRef<absl::StatusOr<std::string>(const std::string&)> read) {
  std::map<std::string, std::array<std::string, 2>> files;
  for (const v1::Edit& edit : patch.edits()) {
    const auto [file, is_new] = files.try_emplace(edit.file());
    if (is_new) {
      ABSL_ASSIGN_OR_RETURN(file->second[0], read(edit.file()));
      file->second[1] = file->second[0];
    }
    ABSL_RETURN_IF_ERROR(ApplyEdit(edit, file->second[1]));
  }
  std::string text;
  for (const auto& [name, versions] : files) {
    absl::StrAppend(&text, "--- ", Quoted("a/" + name), "\n+++ ", Quoted("b/" + name), "\n",
                    DiffLines(versions[0], versions[1]));
  }
  return text;
}

}  // namespace twinrun
