#include "server/reports/job_reader.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "audit/history/code_diff.h"
#include "audit/history/history.h"
#include "audit/history/patch_text.h"
#include "audit/history/series.h"
#include "audit/history/stored_runs.h"
#include "audit/history/written_file.h"
#include "audit/job/secrets.h"
#include "audit/verdict/source_lines.h"
#include "platform/kinds_of_file.h"
#include "platform/node_files.h"
#include "platform/secrets.h"
#include "platform/text.h"

namespace twinrun {
namespace {

constexpr size_t kLongestHistory = 1000;
constexpr int kJobsAtOnce = 200;
constexpr int kDefaultPageSize = 20;
constexpr size_t kLongestSearch = 1000;
constexpr int kMaxPageSize = 1000;
constexpr size_t kLogPieceSize = size_t{1} << 20;
// A page of this many values is about 2 MB.
constexpr size_t kScalarsInPage = 200'000;

// Hides secrets in the job or its report, if the job is so old that it was stored with them.
template <typename Message>
Message WithoutSecrets(const v1::Job& job, Message part) {
  return IsStoredWithSecrets(job) ? SecretsOf(job.spec()).Hidden(std::move(part)) : part;
}

// Reads a log that was stored with its secrets, and replaces each with as many stars, so that
// offsets stay valid. It reads a margin on both sides, since the piece may begin or end within a
// secret.
absl::StatusOr<std::string> ReadOldLog(const RunFiles& files, const v1::Job& job,
                                       const v1::Run& run, const v1::ReadLogRequest& request) {
  constexpr int64_t kMargin = 64 << 10;
  const int64_t offset = request.offset();
  const int64_t start = offset < 0 ? offset - kMargin : std::max<int64_t>(0, offset - kMargin);
  ABSL_ASSIGN_OR_RETURN(std::string text,
                        files.Read(run, request.log(), start, kLogPieceSize + 2 * kMargin));
  text = SecretsOf(job.spec()).Hide(text, [](std::string_view secret) {
    return std::string(secret.size(), '*');
  });
  const int64_t skipped = offset < 0 ? std::ssize(text) + offset : offset - start;
  return text.substr(std::clamp<int64_t>(skipped, 0, std::ssize(text)), kLogPieceSize);
}

absl::StatusOr<v1::Snapshot> WithoutCredentials(Store& store, const std::string& id) {
  if (id.empty()) return v1::Snapshot();
  ABSL_ASSIGN_OR_RETURN(v1::Snapshot snapshot, store.Get(&Tables::Snapshot, id));
  auto& entries = *snapshot.mutable_entries();
  const auto is_secret = [](const v1::SnapshotEntry& entry) {
    return entry.kind() == v1::SnapshotEntry::KIND_FILE && IsCredentials(entry.path());
  };
  entries.erase(std::remove_if(entries.begin(), entries.end(), is_secret), entries.end());
  return snapshot;
}

bool Matches(const v1::ListJobsRequest& request, const v1::Job& job) {
  if ((request.verdict() != 0 && request.verdict() != job.verdict()) ||
      (request.state() != 0 && request.state() != job.state()) ||
      (request.audit() != 0 && request.audit() != job.spec().audit())) {
    return false;
  }
  if (request.search().empty()) return true;
  const std::string text = absl::AsciiStrToLower(
      absl::StrJoin({job.id(), job.spec().name(), absl::StrJoin(job.spec().command(), " "),
                     job.submitter(), job.source().git_commit(), job.headline()},
                    " "));
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(request.search()), ' ');
  return std::ranges::all_of(
      words, [&](const std::string& word) { return absl::StrContains(text, word); });
}

}  // namespace

JobReader::JobReader(Store& store, const RunFiles& files) : store_(store), files_(files) {
  context_.files = [&files](const v1::Run& run, std::string_view suffix) {
    return files.List(run, suffix);
  };
  context_.chunk = [&store](const std::string& sha256) -> absl::StatusOr<std::string> {
    ABSL_ASSIGN_OR_RETURN(const v1::Chunk chunk, store.Get(&Tables::Chunk, sha256));
    return chunk.data();
  };
  context_.snapshot = [&store](const std::string& id) { return WithoutCredentials(store, id); };
}

absl::StatusOr<v1::Snapshot> JobReader::SnapshotOf(const v1::Job& job) const {
  return WithoutCredentials(store_, job.source().snapshot());
}

absl::StatusOr<v1::Job> JobReader::GetJob(const std::string& id) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(&Tables::Job, id));
  return WithoutSecrets(job, job);
}

absl::StatusOr<StoredRun> JobReader::Find(const v1::RunName& name) const {
  ABSL_ASSIGN_OR_RETURN(v1::Job job, GetJob(name.job()));
  return PickRun(std::move(job), name.run());
}

absl::StatusOr<v1::ListJobsResponse> JobReader::ListJobs(const v1::ListJobsRequest& request) const {
  int64_t before = std::numeric_limits<int64_t>::max();
  if (request.page_size() < 0 ||
      (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &before)))
    return absl::InvalidArgumentError("page_size is negative, or page_token is not from ListJobs");
  if (request.search().size() > kLongestSearch)
    return absl::InvalidArgumentError("a search is over 1,000 bytes. Give fewer words.");
  const int size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  v1::ListJobsResponse response;
  // Jobs are read in batches, so that a long search does not block other users of the store.
  for (int wanted = size + 1;; wanted = kJobsAtOnce) {
    ABSL_ASSIGN_OR_RETURN(auto jobs, store_.Get(&Tables::JobsBefore, before, wanted));
    for (v1::Job& job : jobs) {
      before = RowId(job.id());
      if (IsStoredWithSecrets(job)) job = WithoutSecrets(job, job);
      if (!Matches(request, job)) continue;
      if (!request.wrote_sha256().empty()) {
        const absl::StatusOr<v1::Job> whole = store_.Get(&Tables::Job, job.id());
        if (!whole.ok() || !WroteFile(*whole, request.wrote_sha256(), context_)) continue;
      }
      if (response.jobs_size() == size) {
        response.set_next_page_token(response.jobs(size - 1).id());
        return response;
      }
      *response.add_jobs() = std::move(job);
    }
    if (std::ssize(jobs) < wanted) return response;
  }
}

absl::StatusOr<v1::Report> JobReader::GetReport(const std::string& id) const {
  ABSL_ASSIGN_OR_RETURN(v1::Report report, store_.Get(&Tables::Report, id));
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(&Tables::Job, id));
  if (report.has_diff()) AddSourceLinesOfSides(job.source(), context_, *report.mutable_diff());
  if (!report.causes().empty()) {
    ABSL_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, SnapshotOf(job));
    AddSourceLines(job.source(), snapshot, context_, report);
    if (report.has_last_recheck())
      AddSourceLines(job.source(), snapshot, context_, *report.mutable_last_recheck());
    if (!report.patch().edits().empty()) {
      const auto read = [&](const std::string& name) {
        return ReadSourceFile(job.source(), snapshot, context_, name);
      };
      report.mutable_patch()->set_diff(
          ValidUtf8(Secrets().Hide(PatchText(report.patch(), read).value_or(""))));
    }
  }
  return WithoutSecrets(job, std::move(report));
}

absl::StatusOr<std::string> JobReader::ReadLog(const v1::ReadLogRequest& request) const {
  const std::string log = request.log().substr(0, request.log().find('.'));
  if (log != "stdout" && log != "stderr" && log != "reproducer")
    return absl::InvalidArgumentError("a log is stdout, stderr or reproducer");
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(&Tables::Job, request.job()));
  std::vector<std::string> names;
  for (const v1::Run& run : job.runs()) {
    names.push_back(run.plan().name());
    if (names.back() != request.run()) continue;
    if (IsStoredWithSecrets(job) && log != "reproducer")
      return ReadOldLog(files_, job, run, request);
    if (request.node() < 0 ||
        (run.attempt() > 0 && request.node() >= std::max(run.nodes_size(), 1))) {
      return absl::NotFoundError(absl::StrCat(request.run(), " has no log of a node ",
                                              request.node(), ". It ran on ",
                                              Counted(std::max(run.nodes_size(), 1), "worker")));
    }
    // A reproducer is on the node whose operator it is.
    const std::vector<std::string> saved =
        log == "reproducer" ? files_.List(run, log) : std::vector<std::string>();
    const std::string name = saved.empty() ? NodePrefix(request.node()) + request.log()
                                           : fs::path(saved.back()).filename().string();
    return files_.Read(run, name, request.offset(), kLogPieceSize);
  }
  return absl::NotFoundError(absl::StrCat("job ", job.id(), " has no run ", request.run(),
                                          ". It has: ", absl::StrJoin(names, ", ")));
}

std::vector<LogTail> JobReader::LogTails(const v1::Job& job, const v1::Report& report) const {
  return ReadLogTails(job, report,
                      [&](const v1::ReadLogRequest& request) { return ReadLog(request); });
}

absl::StatusOr<v1::Report> JobReader::CompareRuns(const v1::CompareRunsRequest& request,
                                                  const Caller& caller) const {
  ABSL_ASSIGN_OR_RETURN(const StoredRun first, Find(request.first()));
  ABSL_ASSIGN_OR_RETURN(const StoredRun second, Find(request.second()));
  if (first.run.id() == second.run.id()) {
    return absl::InvalidArgumentError(absl::StrCat("both are ", first.job.id(), "/",
                                                   first.run.plan().name(),
                                                   ". Name two jobs, or two runs as JOB/RUN."));
  }
  v1::Report report = CompareStoredRuns(first, second, context_);
  ABSL_ASSIGN_OR_RETURN(const v1::Snapshot before, SnapshotOf(first.job));
  ABSL_ASSIGN_OR_RETURN(const v1::Snapshot after, SnapshotOf(second.job));
  ABSL_RETURN_IF_ERROR(AddCodeDiff(before, after, context_, report));
  const bool may_read = caller.MayReadSource(first.job) && caller.MayReadSource(second.job);
  for (v1::FileChange& change : *report.mutable_code_diff())
    change.set_diff(may_read ? Secrets().Hide(change.diff()) : "");
  return report;
}

absl::StatusOr<v1::GetHistoryResponse> JobReader::GetHistory(
    const v1::GetHistoryRequest& request) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Job of, store_.Get(&Tables::Job, request.job()));
  std::vector<std::string> ids;
  for (int64_t before = std::numeric_limits<int64_t>::max(); ids.size() < kLongestHistory;) {
    ABSL_ASSIGN_OR_RETURN(const auto jobs, store_.Get(&Tables::JobsBefore, before, kJobsAtOnce));
    for (const v1::Job& job : jobs) {
      if (IsInHistory(of, job) && ids.size() < kLongestHistory) ids.push_back(job.id());
    }
    if (jobs.empty() || !absl::SimpleAtoi(jobs.back().id(), &before)) break;
  }
  v1::GetHistoryResponse response;
  History history;
  for (const std::string& id : std::views::reverse(ids)) {
    v1::RunName name;
    name.set_job(id);
    ABSL_ASSIGN_OR_RETURN(StoredRun first, Find(name));
    ABSL_ASSIGN_OR_RETURN(const v1::Report report, GetReport(id));
    *response.add_entries() = history.Add(std::move(first), report);
  }
  return response;
}

absl::StatusOr<v1::ReadScalarsResponse> JobReader::ReadScalars(
    const v1::ReadScalarsRequest& request) const {
  ABSL_ASSIGN_OR_RETURN(const StoredRun stored, Find(request.run()));
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, store_.Get(&Tables::Report, stored.job.id()));
  SeriesPage page = ReadSeries(stored.run, report, request.first_step(), kScalarsInPage, context_);
  v1::ReadScalarsResponse response;
  response.set_next_step(page.next_step);
  for (v1::Series& series : page.series) *response.add_series() = std::move(series);
  return response;
}

}  // namespace twinrun
