#include "audit/evidence/export.h"

#include <fcntl.h>

#include <cstdint>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "audit/evidence/archives.h"
#include "audit/evidence/bag.h"
#include "audit/evidence/derived_files.h"
#include "audit/evidence/evidence_document.h"
#include "audit/evidence/provenance.h"
#include "audit/evidence/recomputation.h"
#include "audit/evidence/statement.h"
#include "audit/report/formats/html.h"
#include "audit/verdict/obstacle.h"
#include "platform/json.h"
#include "platform/node_files.h"
#include "platform/proto_time.h"
#include "platform/version.h"
#include "re2/re2.h"
#include "recorder/trace/trace_format.h"

namespace twinrun {
namespace {

std::string LinesWith(std::string_view text, const RE2& pattern) {
  std::string lines;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (RE2::PartialMatch(line, pattern)) absl::StrAppend(&lines, line, "\n");
  }
  return lines;
}

// Drops stderr, except the lines on refused operators, which decide the kind of obstacle.
void DropOutput(v1::RunOutcome& outcome) {
  static const RE2 refusal(RE2::QuoteMeta(kNoDeterministicForm));
  outcome.set_stderr_tail(LinesWith(outcome.stderr_tail(), refusal));
  for (v1::RunOutcome& phase : *outcome.mutable_earlier_phases()) DropOutput(phase);
}

}  // namespace

Export::Export(const v1::Job& job, const v1::Report& report, const Extras& extras, fs::path folder)
    : secrets_(SecretsOf(job.spec())),
      job_(secrets_.Hidden(job)),
      report_(secrets_.Hidden(report)),
      extras_(extras),
      folder_(std::move(folder)) {
  report_.clear_last_recheck();
  if (extras.source == nullptr) {
    for (v1::Cause& cause : *report_.mutable_causes()) cause.clear_source();
    for (int side = 0; side < report_.diff().sides_size(); ++side) {
      if (report_.diff().sides(side).has_place())
        report_.mutable_diff()->mutable_sides(side)->mutable_place()->clear_source();
    }
    if (report_.has_patch()) report_.mutable_patch()->clear_diff();
    if (report_.has_cause()) report_.mutable_cause()->clear_source();
  }
  if (extras.logs) return;
  for (v1::PrintedLine& line : *report_.mutable_printed()) {
    line.clear_first();
    line.clear_second();
  }
  for (v1::Run& run : *job_.mutable_runs()) DropOutput(*run.mutable_outcome());
  if (report_.has_obstacle()) report_.mutable_obstacle()->clear_stderr_tail();
  for (v1::Restart& restart : *report_.mutable_restarts()) {
    if (restart.has_obstacle()) restart.mutable_obstacle()->clear_stderr_tail();
  }
}

absl::Status Export::Put(const std::string& path, std::string_view bytes) const {
  bag::Hashes unused;
  return bag::Put(folder_, path, bytes, unused);
}

absl::Status Export::CopyRunFile(const fs::path& from, const fs::path& to) {
  const std::string name(WithoutNodePrefix(from.filename().native()));
  const bool is_log = name.starts_with("stdout") || name.starts_with("stderr");
  const std::string& pattern = job_.spec().metric_pattern();
  const bool whole =
      name == "metrics" || (extras_.logs && (is_log || absl::StrContains(name, ".journal")));
  if (whole || (is_log && !pattern.empty())) {
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(from));
    return Put(to, secrets_.Hide(whole ? text : LinesWith(text, RE2(pattern))));
  }
  if (!absl::StrContains(name, trace::kFileSuffix) && name != trace::kResultsFile &&
      name != trace::kPartLogFile && name != trace::kFileListFile &&
      !(extras_.reproducers && name == "reproducer"))
    return absl::OkStatus();
  std::error_code error;
  fs::create_hard_link(from, folder_ / to, error);
  if (error) fs::copy_file(from, folder_ / to, error);
  return error ? absl::ErrnoToStatus(error.value(), "cannot copy " + from.string())
               : absl::OkStatus();
}

absl::Status Export::WriteRun(const v1::Run& run, const AuditContext& context) {
  const fs::path own = fs::path(bag::kRuns) / run.plan().name();
  ABSL_RETURN_IF_ERROR(Put(own / bag::kFingerprint, ToJson(run.outcome().fingerprint())));
  for (const std::string& path : context.files(run, ""))
    ABSL_RETURN_IF_ERROR(CopyRunFile(path, own / fs::path(path).filename()));
  const fs::path losses = folder_ / own / bag::kLosses;
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(losses, O_WRONLY | O_CREAT | O_EXCL));
  int64_t size = 0;
  return WriteLosses(folder_ / own, [&](std::string_view piece) {
    return WriteAt(file, losses, std::exchange(size, size + std::ssize(piece)), piece);
  });
}

absl::Status Export::WriteRuns(const AuditContext& context) {
  ABSL_RETURN_IF_ERROR(Put(bag::kJob, ToJson(job_)));
  ABSL_RETURN_IF_ERROR(Put(bag::kSpec, ToJson(job_.spec(), JsonStyle::kAsTyped)));
  for (const v1::Run& run : job_.runs()) {
    if (run.attempt() > 0) ABSL_RETURN_IF_ERROR(WriteRun(run, context));
  }
  if (const auto baseline = context.chunk(job_.source().baseline_sha256()); baseline.ok())
    ABSL_RETURN_IF_ERROR(Put(bag::kBaseline, *baseline));
  if (extras_.source != nullptr)
    ABSL_RETURN_IF_ERROR(WriteSourceTar(*extras_.source, context, folder_ / bag::kSource));
  const absl::StatusOr<v1::Report> again = Recompute(job_, folder_);
  const std::string fault = again.ok() ? FirstDisagreement(report_, *again)
                                       : absl::StrCat("it ", again.status().message());
  if (fault.empty()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("job ", job_.id(), "'s stored files do not give its report (", fault,
                   "), so nothing was signed. ",
                   job_.spec().metric_pattern().empty() || extras_.logs
                       ? ""
                       : "If its metric spans lines of output, pass --logs. ",
                   "Restore them from a backup, or run the audit again."));
}

absl::Status Export::WriteReport(const v1::LogExcerpt& log, const std::vector<LogTail>& logs,
                                 const PublicKey& key) {
  head_.set_number(log.entries().rbegin()->entry().number());
  head_.set_sha256(log.entries().rbegin()->entry().sha256());
  std::vector<LogTail> shown = extras_.logs ? logs : std::vector<LogTail>();
  for (LogTail& tail : shown) tail.text = secrets_.Hide(tail.text);
  ABSL_RETURN_IF_ERROR(Put(bag::kLog, ToJson(log)));
  ABSL_RETURN_IF_ERROR(Put(bag::kReport, ToJson(report_)));
  ABSL_RETURN_IF_ERROR(Put(bag::kDigests, ToJson(DigestsOf(report_))));
  return Put(bag::kPage, Html(EvidenceDocument(job_, report_, shown, log, key.Id())));
}

absl::Status Export::Sign(const PrivateKey& key, absl::Time now) {
  if (const std::string provenance = ProvenanceOf(job_, report_, folder_); !provenance.empty())
    ABSL_RETURN_IF_ERROR(Put(bag::kProvenance, SignStatement(provenance, key)));
  ABSL_ASSIGN_OR_RETURN(bag::Hashes files, bag::HashFiles(folder_));
  uintmax_t bytes = 0;
  std::error_code ignored;
  for (const auto& [path, sha256] : files) bytes += fs::file_size(folder_ / path, ignored);
  const std::string info =
      absl::StrCat("Bag-Software-Agent: twinrun ", kVersion,
                   "\nBagging-Date: ", absl::FormatTime("%Y-%m-%d", now, absl::UTCTimeZone()),
                   "\nExternal-Description: Evidence of a reproducibility audit. Start with "
                   "data/report.html.\nExternal-Identifier: job ",
                   job_.id(), "\nPayload-Oxum: ", bytes, ".", files.size(), "\n");
  ABSL_RETURN_IF_ERROR(bag::Put(folder_, bag::kManifest, bag::Manifest(files), files));
  ABSL_RETURN_IF_ERROR(bag::Put(folder_, "bagit.txt",
                                "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n", files));
  ABSL_RETURN_IF_ERROR(bag::Put(folder_, "bag-info.txt", info, files));
  v1::Predicate predicate;
  predicate.set_job(job_.id());
  predicate.set_verdict(report_.verdict());
  *predicate.mutable_time() = ToProto(absl::FromUnixSeconds(absl::ToUnixSeconds(now)));
  *predicate.mutable_log_head() = head_;
  ABSL_RETURN_IF_ERROR(
      bag::Put(folder_, bag::kStatement, Seal(kAuditPredicate, predicate, files, key), files));
  return Put(bag::kTagManifest, bag::TagManifest(files));
}

}  // namespace twinrun
