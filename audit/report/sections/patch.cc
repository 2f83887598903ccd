#include "audit/report/sections/patch.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace twinrun {
namespace {

std::string ToneOf(std::string_view line) {
  if (line.starts_with("--- ") || line.starts_with("+++ ") || line.starts_with("@@"))
    return "quiet";
  return line.starts_with('+') ? "added" : line.starts_with('-') ? "removed" : "";
}

}  // namespace

void AddPatch(const v1::Patch& patch, Outline& page) {
  std::string_view label = "no patch";
  for (const std::string& refusal : patch.refusals()) page.Row(std::exchange(label, ""), refusal);
  label = "patch";
  for (const std::string& change : patch.changes()) page.Row(std::exchange(label, ""), change);
  page.Row("  tested", patch.evidence());
  if (patch.diff().empty()) return;
  Listing listing;
  for (const std::string_view line : absl::StrSplit(absl::StripSuffix(patch.diff(), "\n"), '\n'))
    listing.lines.push_back({std::string(absl::StripSuffix(line, "\r")), ToneOf(line)});
  page.Add(std::move(listing));
}

}  // namespace twinrun
