#include "audit/evidence/saved_weights.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "audit/compare/trace_scan.h"
#include "audit/evidence/bag.h"
#include "audit/evidence/provenance.h"
#include "audit/evidence/weights_files.h"
#include "platform/crypto/file_sha256.h"
#include "platform/crypto/sha256.h"
#include "platform/json.h"
#include "twinrun/v1/results.pb.h"

namespace twinrun {
namespace {

// Each tensor's type and the first half of its SHA-256, by its keys joined with dots.
using NamedTensors = std::map<std::string, std::string>;

// What is known of a file that is to be matched.
struct Shipped {
  std::string sha256;
  NamedTensors tensors;
};

// The paths that a file was saved under, by the step that the save followed.
using PathsByStep = std::map<int64_t, std::string>;

absl::StatusOr<Shipped> ReadShipped(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string sha256, FileSha256(path));
  // A download that failed must not pass for an empty marker that the run has left.
  std::error_code ignored;
  Shipped shipped = {fs::is_empty(path, ignored) ? "none" : sha256, {}};
  WeightsFiles file;
  if (!file.Add(path).ok()) return shipped;
  for (const auto& [name, tensor] : file.tensors()) {
    Sha256 contents;
    const bool is_read = file.Digest(name, contents).ok();
    shipped.tensors[name] = absl::StrCat(tensor.dtype, "[", absl::StrJoin(tensor.shape, ", "), "]",
                                         is_read ? contents.Hex().substr(0, 32) : "");
  }
  return shipped;
}

NamedTensors TensorsOfSave(const trace::Reader& reader, const trace::Record& record) {
  NamedTensors tensors;
  for (const trace::Entry& entry : record.entries) {
    const trace::Slot& slot = reader.slot(entry);
    if (!IsSha256OfSaved(slot)) continue;
    const std::string name = absl::StrReplaceAll(
        slot.name, {{"[\"", "."}, {"\"]", ""}, {"[", "."}, {"]", ""}, {"_orig_mod.", ""}});
    tensors[std::string(absl::StripPrefix(name, "."))] =
        DescribeType(slot) +
        absl::BytesToHexString(std::string(entry.value.begin(), entry.value.end()));
  }
  return tensors;
}

bool HoldsExactly(const NamedTensors& file, const NamedTensors& saved) {
  if (saved.empty() || !std::ranges::includes(file, saved)) return false;
  std::set<std::string> values;
  for (const auto& [name, value] : saved) values.insert(value);
  // A module that is used in two places is in the file twice. The state of torch's generator is
  // not recorded, since an unused one differs from run to run.
  return std::ranges::all_of(file, [&](const auto& tensor) {
    return values.contains(tensor.second) || tensor.second.starts_with("uint8[5056]");
  });
}

void LookInTrace(const fs::path& path, const std::vector<Shipped>& files,
                 std::vector<PathsByStep>& found) {
  const std::vector<Save> saves = TraceScan(path).Finish().saves;
  trace::Reader reader(path);
  for (size_t number = 0; number < saves.size();) {
    const trace::Record* record = reader.Next();
    if (record == nullptr) return;
    if (record->kind != trace::RecordKind::kSave || IsMove(*record)) continue;
    const Save& save = saves[number++];
    const NamedTensors saved = TensorsOfSave(reader, *record);
    for (size_t i = 0; i < files.size(); ++i) {
      if (HoldsExactly(files[i].tensors, saved)) found[i].emplace(save.step, save.path());
    }
  }
}

std::vector<PathsByStep> LookInRun(const fs::path& folder, int64_t steps,
                                   const std::vector<Shipped>& files) {
  std::vector<PathsByStep> found(files.size());
  v1::Results results;
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    if (name.ends_with(trace::kFileSuffix)) LookInTrace(folder / name, files, found);
    if (v1::Results own; name.ends_with(trace::kResultsFile) &&
                         ParseJson(ReadFile(folder / name).value_or(""), own).ok())
      results.MergeFrom(own);
  }
  for (const v1::ResultFile& left : results.files()) {
    for (size_t i = 0; i < files.size(); ++i) {
      if (left.sha256() == files[i].sha256)
        found[i].emplace(left.has_step() ? left.step() : steps, left.path());
    }
  }
  return found;
}

// The files of one model may have been written one after another, but after the same step.
std::optional<v1::WeightsMatch> MatchWrittenFiles(const fs::path& folder, const v1::Report& report,
                                                  const std::vector<Shipped>& files) {
  std::vector<v1::WrittenFile> written = FilesOfRecord(folder, report.record());
  std::ranges::reverse(written);
  for (const v1::WrittenFile& last : written) {
    if (last.sha256() != files[0].sha256) continue;
    v1::WeightsMatch match;
    for (const Shipped& file : files) {
      const auto same = std::ranges::find_if(written, [&](const v1::WrittenFile& one) {
        return one.sha256() == file.sha256 && one.step() == last.step();
      });
      if (same != written.end()) match.add_saved_as(same->path());
    }
    if (match.saved_as_size() < std::ssize(files)) continue;
    match.set_audited(true);
    match.set_saved_after(last.step());
    match.add_runs(last.run());
    return match;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::optional<v1::WeightsMatch>> MatchSavedFiles(
    const fs::path& folder, const std::vector<fs::path>& files) {
  v1::Report report;
  ABSL_ASSIGN_OR_RETURN(const std::string json, bag::ReadText(folder / bag::kReport));
  ABSL_RETURN_IF_ERROR(ParseJson(json, report));
  std::vector<Shipped> shipped;
  for (const fs::path& file : files) {
    ABSL_ASSIGN_OR_RETURN(shipped.emplace_back(), ReadShipped(file));
  }
  if (report.has_record()) return MatchWrittenFiles(folder, report, shipped);
  std::optional<v1::WeightsMatch> match;
  for (const v1::RunSummary& run : report.runs()) {
    // A restart counts its steps from another start.
    if (!report.restarts().empty() && run.name().starts_with("killed-")) continue;
    const std::vector<PathsByStep> found =
        LookInRun(folder / bag::kRuns / run.name(), run.steps(), shipped);
    const auto common = std::ranges::find_if(found[0], [&](const auto& save) {
      return std::ranges::all_of(found, [&](auto& other) { return other.contains(save.first); });
    });
    if (common == found[0].end()) continue;
    if (!match) {
      match.emplace().set_audited(true);
      match->set_saved_after(common->first);
      for (const PathsByStep& paths : found) match->add_saved_as(paths.at(common->first));
    }
    match->add_runs(run.name());
  }
  return match;
}

}  // namespace twinrun
