#include "client/commands/import_record.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/commands/exported.h"
#include "client/snapshot/snapshot.h"
#include "platform/crypto/random_id.h"
#include "platform/json.h"
#include "platform/net/rpc.h"
#include "platform/text.h"
#include "recorder/trace/trace_format.h"

namespace twinrun {
namespace {

using absl::StrCat;

absl::StatusOr<fs::path> RootAbove(const fs::path& folder, const fs::path& subfolder) {
  fs::path root = folder;
  for ([[maybe_unused]] const fs::path& name : subfolder) root = root.parent_path();
  if (RealPath(root / subfolder) == folder) return root;
  return absl::FailedPreconditionError(StrCat("the command ran in its project's folder ",
                                              subfolder.string(), ". Recheck it there."));
}

// Stores what this machine has of the files that the part's folder held.
absl::StatusOr<std::string> SendListedFiles(Client& client, const fs::path& list,
                                            const fs::path& root) {
  v1::Snapshot listed;
  if (!listed.ParseFromString(bag::ReadText(list).value_or("")) || listed.entries().empty())
    return "";
  v1::Snapshot snapshot;
  for (v1::SnapshotEntry entry : listed.entries()) {
    std::error_code ignored;
    const fs::path path = root / entry.path();
    if (entry.kind() == v1::SnapshotEntry::KIND_FILE &&
        !(IsWithin(RealPath(path), root) && fs::is_regular_file(path, ignored)))
      continue;
    entry.clear_chunks();
    *snapshot.add_entries() = std::move(entry);
  }
  ABSL_RETURN_IF_ERROR(ReadContents(root, snapshot, [&](const v1::PutChunksRequest& chunks) {
    return SendMissingChunks(client, chunks);
  }));
  return client.PutSnapshot(snapshot);
}

absl::Status SendPartFiles(Client& client, const fs::path& folder, const v1::Run& run,
                           const v1::Lease& lease) {
  v1::AppendPartRequest request;
  *request.mutable_append()->mutable_lease() = lease;
  request.mutable_append()->set_steps(run.steps());
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  for (const std::string& name : names) {
    if (name == bag::kLosses || name == bag::kFingerprint) continue;
    v1::FilePiece& piece = *request.mutable_append()->add_pieces();
    piece.set_name(name);
    do {
      piece.set_offset(piece.offset() + std::ssize(piece.data()));
      ABSL_ASSIGN_OR_RETURN(*piece.mutable_data(),
                            ReadFile(folder / name, piece.offset(), kBatchSize));
      ABSL_RETURN_IF_ERROR(client.AppendPart(request));
    } while (piece.data().size() == kBatchSize);
    request.mutable_append()->clear_pieces();
  }
  *request.mutable_outcome() = run.outcome();
  return client.AppendPart(request);
}

}  // namespace

absl::StatusOr<std::string> ImportRecord(Client& client, const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder scratch, TemporaryFolder::Short());
  ABSL_ASSIGN_OR_RETURN(const CheckedExport checked, CheckExport(path, {}, scratch.path()));
  if (!checked.verification.intact()) {
    return absl::InvalidArgumentError(
        StrCat(path.string(), " is no intact export. See: twinrun verify ", ShellWords({path})));
  }
  v1::Job job;
  ABSL_ASSIGN_OR_RETURN(const std::string json, bag::ReadText(checked.folder / bag::kJob));
  ABSL_RETURN_IF_ERROR(ParseJson(json, job));
  if (job.spec().audit() != v1::AUDIT_KIND_RECORD)
    return absl::InvalidArgumentError(path.string() +
                                      " is the export of an audit, not of a record.");
  ABSL_ASSIGN_OR_RETURN(const fs::path root, RootAbove(RealPath("."), job.source().subfolder()));

  v1::StartPartRequest request;
  *request.mutable_spec() = job.spec();
  request.mutable_spec()->set_name(
      ValidUtf8(StrCat("job ", job.id(), " of ", path.filename().string())));
  *request.mutable_source() = job.source();
  request.mutable_source()->set_origin(ValidUtf8(root.native()));
  for (const v1::Run& run : job.runs()) {
    if (!run.plan().has_part()) continue;
    const fs::path folder = checked.folder / bag::kRuns / run.plan().name();
    ABSL_ASSIGN_OR_RETURN(*request.mutable_source()->mutable_snapshot(),
                          SendListedFiles(client, folder / trace::kFileListFile, root));
    *request.mutable_spec()->mutable_command() = run.plan().command();
    *request.mutable_plan() = run.plan();
    request.mutable_plan()->mutable_part()->set_id(RandomId());
    request.set_host(run.host());
    ABSL_ASSIGN_OR_RETURN(const v1::StartPartResponse started, client.StartPart(request));
    request.set_job(started.job());
    ABSL_RETURN_IF_ERROR(SendPartFiles(client, folder, run, started.lease()));
  }
  ABSL_RETURN_IF_ERROR(client.Watch(request.job(), [](const v1::Job&) {}).status());
  return request.job();
}

}  // namespace twinrun
