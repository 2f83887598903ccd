#include "audit/evidence/derived_files.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "audit/compare/trace_scan.h"
#include "audit/report/formats/csv.h"

namespace twinrun {
namespace {

constexpr size_t kDerivedPiece = size_t{1} << 20;

}  // namespace

absl::Status WriteLosses(const fs::path& run_folder,
                         absl::FunctionRef<absl::Status(std::string_view)> write) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(run_folder));
  std::string text = "trace,stream,rank,step,loss\r\n";
  for (const std::string& name : names) {
    if (!absl::StrContains(name, trace::kFileSuffix)) continue;
    std::string start;
    for (TraceScan scan(run_folder / name); scan.Peek() != nullptr; scan.Pop()) {
      const trace::Record& record = *scan.Peek();
      const auto loss =
          record.kind == trace::RecordKind::kStep ? LossOf(scan.reader(), record) : std::nullopt;
      if (!loss) continue;
      const trace::StreamInfo& stream = scan.reader().stream();
      if (start.empty())
        start = absl::StrCat(CsvText(name), ",", CsvText(stream.key), ",", stream.rank, ",");
      absl::StrAppend(&text, start, record.step, ",", CsvNumber(*loss), "\r\n");
      if (text.size() >= kDerivedPiece) ABSL_RETURN_IF_ERROR(write(std::exchange(text, "")));
    }
  }
  return write(text);
}

v1::Digests DigestsOf(const v1::Report& report) {
  v1::Digests digests;
  if (report.runs().empty()) return digests;
  const v1::Fingerprint& fingerprint = report.runs(0).fingerprint();
  digests.set_code_sha256(fingerprint.code_sha256());
  digests.set_git_commit(fingerprint.git_commit());
  *digests.mutable_data_sha256() = fingerprint.data_sha256();
  for (const v1::RunSummary& run : report.runs()) {
    for (const auto& [model, sha256] : run.weights_sha256())
      (*digests.mutable_weights_sha256())[absl::StrCat(run.name(), ": ", model)] = sha256;
  }
  return digests;
}

}  // namespace twinrun
