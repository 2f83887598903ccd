#include "audit/verdict/source_lines.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "platform/files.h"
#include "platform/secrets.h"
#include "platform/text.h"

namespace twinrun {
namespace {

constexpr int kLinesAround = 3;
constexpr size_t kLongestLine = 400;
// A notebook also holds its outputs, such as images.
constexpr int kMostChunks = 64;
// The probe names a notebook's cell as in "train.ipynb:cell 2".
constexpr std::string_view kCellMark = ".ipynb:cell ";

std::string CellOf(const std::string& notebook, int number) {
  using Json = nlohmann::json;
  const Json all = Json::parse(notebook, nullptr, /*allow_exceptions=*/false);
  const Json::json_pointer place(absl::StrCat("/cells/", number - 1, "/source"));
  std::string text;
  if (!all.contains(place)) return text;
  // The source is a text or a list of texts, and a loop over a text visits it once.
  for (const Json& part : all[place]) text += part.is_string() ? part.get<std::string>() : "";
  return text;
}

void AddLines(std::string text, v1::Cause& cause) {
  if (cause.cell() > 0) text = CellOf(text, cause.cell());
  // Drops a byte order mark and normalises line ends, so that lines are numbered as in Python.
  text =
      absl::StrReplaceAll(absl::StripPrefix(text, "\xef\xbb\xbf"), {{"\r\n", "\n"}, {"\r", "\n"}});
  int number = 0;
  for (const std::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
    if (std::abs(++number - int64_t{cause.line()}) > kLinesAround) continue;
    v1::SourceLine& added = *cause.add_source();
    added.set_number(number);
    added.set_text(ValidUtf8(Secrets().Hide(line).substr(0, kLongestLine)));
  }
}

}  // namespace

void SetFileAndLine(std::string_view file, int line, v1::Cause& cause) {
  const size_t mark = file.rfind(kCellMark);
  if (int cell = 0; mark != std::string_view::npos &&
                    absl::SimpleAtoi(file.substr(mark + kCellMark.size()), &cell)) {
    cause.set_cell(cell);
    file = file.substr(0, file.rfind(':'));
  }
  cause.set_file(file);
  cause.set_line(line);
}

std::string FileAndLineOf(const v1::Cause& cause) {
  return absl::StrCat(cause.file(), cause.cell() > 0 ? absl::StrCat(":cell ", cause.cell()) : "",
                      ":", cause.line());
}

absl::StatusOr<std::string> ReadSourceFile(const v1::Source& source, const v1::Snapshot& snapshot,
                                           const AuditContext& context, const std::string& name) {
  const std::string path = (fs::path(source.subfolder()) / name).lexically_normal();
  const auto file = std::ranges::find(snapshot.entries(), path, &v1::SnapshotEntry::path);
  if (file == snapshot.entries().end() || file->chunks_size() > kMostChunks)
    return absl::NotFoundError("the job's snapshot has no source file " + name);
  std::string text;
  for (const std::string& sha256 : file->chunks()) {
    ABSL_ASSIGN_OR_RETURN(const std::string chunk, context.chunk(sha256));
    text += chunk;
  }
  return text;
}

const std::string& SnapshotOfSide(const v1::Source& source, int side) {
  const bool has_own = side < source.sides_size() && source.sides(side).has_code();
  return has_own ? source.sides(side).code().snapshot() : source.snapshot();
}

void AddSourceLinesOfSides(const v1::Source& source, const AuditContext& context, v1::Diff& diff) {
  for (int side = 0; side < diff.sides_size(); ++side) {
    if (diff.sides(side).place().file().empty()) continue;
    v1::Cause& place = *diff.mutable_sides(side)->mutable_place();
    const v1::Snapshot snapshot =
        context.snapshot(SnapshotOfSide(source, side)).value_or(v1::Snapshot());
    absl::StatusOr<std::string> text = ReadSourceFile(source, snapshot, context, place.file());
    if (text.ok()) AddLines(*std::move(text), place);
  }
}

void AddSourceLines(const v1::Source& source, const v1::Snapshot& snapshot,
                    const AuditContext& context, v1::Report& report) {
  for (v1::Cause& cause : *report.mutable_causes()) {
    absl::StatusOr<std::string> text = ReadSourceFile(source, snapshot, context, cause.file());
    if (text.ok()) AddLines(*std::move(text), cause);
  }
  if (!report.causes().empty()) *report.mutable_cause() = report.causes(0);
}

}  // namespace twinrun
