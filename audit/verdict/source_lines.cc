#include "audit/verdict/source_lines.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "platform/files.h"
#include "platform/secrets.h"
#include "platform/text.h"

namespace twinrun {
namespace {

constexpr int kLinesAround = 3;
constexpr size_t kLongestLine = 400;
constexpr int kMostChunks = 4;

void AddLines(const v1::SnapshotEntry& file, const AuditContext& context, v1::Cause& cause) {
  if (file.chunks_size() > kMostChunks) return;
  std::string text;
  for (const std::string& sha256 : file.chunks()) {
    const absl::StatusOr<std::string> chunk = context.chunk(sha256);
    if (!chunk.ok()) return;
    text += *chunk;
  }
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

void AddSourceLines(const v1::Source& source, const v1::Snapshot& snapshot,
                    const AuditContext& context, v1::Report& report) {
  for (v1::Cause& cause : *report.mutable_causes()) {
    const std::string path = (fs::path(source.subfolder()) / cause.file()).lexically_normal();
    const auto file = std::ranges::find(snapshot.entries(), path, &v1::SnapshotEntry::path);
    if (file != snapshot.entries().end()) AddLines(*file, context, cause);
  }
  if (!report.causes().empty()) *report.mutable_cause() = report.causes(0);
}

}  // namespace twinrun
