#include "server/reports/notary.h"

#include <chrono>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/evidence/bag.h"
#include "audit/evidence/export.h"
#include "audit/evidence/sign_off.h"
#include "audit/evidence/statement.h"
#include "platform/proto_time.h"
#include "server/reports/pdf.h"

namespace twinrun {
namespace {

using absl::StrCat;

// Only folders with this prefix are cleaned up, so an export that a user saved there is safe.
constexpr char kPrefix[] = ".twinrun-export-";
// A folder that is older than this was left by a server that was killed.
constexpr auto kAbandoned = std::chrono::hours(24);

std::string Extras(const v1::ExportJobRequest& request) {
  return StrCat(request.source() ? ", with source" : "", request.logs() ? ", with logs" : "",
                request.reproducers() ? ", with reproducers" : "");
}

}  // namespace

absl::StatusOr<v1::SigningKey> Notary::AddKey(Tables& tables, const std::string& who) const {
  const PrivateKey made = PrivateKey::Generate();
  v1::SigningKey key;
  key.set_id(made.public_key().Id());
  key.set_public_key(made.public_key().Pem());
  *key.mutable_create_time() = ToProto(now_());
  ABSL_RETURN_IF_ERROR(tables.AddKey(key, made.Pem()));
  ABSL_RETURN_IF_ERROR(tables.Log({now_(), who, "rotate-key", "signing key", key.id()}));
  return key;
}

absl::StatusOr<PrivateKey> Notary::KeyInUse(Tables& tables) const {
  if (absl::IsNotFound(tables.PrivateKey().status()))
    ABSL_RETURN_IF_ERROR(AddKey(tables, std::string(kServiceItself)).status());
  ABSL_ASSIGN_OR_RETURN(const std::string pem, tables.PrivateKey());
  return PrivateKey::From(pem);
}

absl::StatusOr<std::vector<v1::SigningKey>> Notary::Keys() const {
  ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) { return KeyInUse(tables).status(); }));
  return store_.Get(&Tables::Keys);
}

absl::StatusOr<v1::SigningKey> Notary::RotateKey(const std::string& who) const {
  absl::StatusOr<v1::SigningKey> key;
  ABSL_RETURN_IF_ERROR(
      store_.Write([&](Tables& tables) { return (key = AddKey(tables, who)).status(); }));
  // SQLite's journal holds the old key too. If it is busy now, a later checkpoint empties it.
  store_.EmptyJournal().IgnoreError();
  return key;
}

// The folder is on the traces' file system, so that they can be linked and not copied.
absl::StatusOr<TemporaryFolder> Notary::MakeFolder() const {
  const fs::path parent = files_.Jobs().parent_path() / "exports";
  ABSL_RETURN_IF_ERROR(MakeFolders(parent));
  for (const std::string& name : ListFolder(parent).value_or(std::vector<std::string>())) {
    std::error_code error;
    const auto written = fs::last_write_time(parent / name, error);
    if (name.starts_with(kPrefix) && !error &&
        fs::file_time_type::clock::now() - written > kAbandoned)
      RemoveTree(parent / name);
  }
  ABSL_RETURN_IF_ERROR(files_.CheckRoom());
  return TemporaryFolder::In(parent, kPrefix);
}

absl::StatusOr<TemporaryFolder> Notary::ExportJob(const std::string& who,
                                                  const v1::ExportJobRequest& request) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(&Tables::Job, request.job()));
  if (IsOpen(job))
    return absl::FailedPreconditionError(
        StrCat("job ", job.id(), " has not ended. Wait for it: twinrun watch ", job.id()));
  const absl::StatusOr<fs::path> chromium = FindChromium();
  if (request.pdf()) ABSL_RETURN_IF_ERROR(chromium.status());
  ABSL_ASSIGN_OR_RETURN(const v1::Report report, jobs_.GetReport(job.id()));
  ABSL_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, jobs_.SnapshotOf(job));
  ABSL_ASSIGN_OR_RETURN(TemporaryFolder folder, MakeFolder());
  Export evidence(job, report,
                  {request.source() ? &snapshot : nullptr, request.logs(), request.reproducers()},
                  folder.path());
  ABSL_RETURN_IF_ERROR(evidence.WriteRuns(jobs_.audit_context()));

  absl::StatusOr<PrivateKey> key;
  absl::StatusOr<v1::LogExcerpt> log;
  ABSL_RETURN_IF_ERROR(store_.Write([&](Tables& tables) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::Job now, tables.Job(job.id()));
    if (now.revision() != job.revision())
      return absl::AbortedError(
          StrCat("job ", job.id(), " was opened again meanwhile. Export it when it has ended."));
    ABSL_RETURN_IF_ERROR((key = KeyInUse(tables)).status());
    ABSL_RETURN_IF_ERROR(
        tables.Log({now_(), who, "export", "job " + job.id(),
                    StrCat("signed by ", key->public_key().Id(), Extras(request))}));
    return (log = tables.LogAbout("job " + job.id())).status();
  }));
  ABSL_RETURN_IF_ERROR(evidence.WriteReport(*log, jobs_.LogTails(job, report), key->public_key()));
  if (request.pdf())
    ABSL_RETURN_IF_ERROR(
        PrintToPdf(*chromium, folder.path() / bag::kPage, folder.path() / bag::kPdf));
  ABSL_RETURN_IF_ERROR(evidence.Sign(*key, now_()));
  return folder;
}

absl::Status Notary::RecordSignOff(const std::string& who, std::string_view envelope) const {
  const absl::StatusOr<Sealed> sealed = Unseal(kSignOffPredicate, envelope);
  if (!sealed.ok())
    return absl::InvalidArgumentError(StrCat("the sign-off ", sealed.status().message()));
  const v1::Predicate& said = sealed->predicate;
  ABSL_RETURN_IF_ERROR(CheckSignOff(said.sign_off()));
  const std::string subject = "job " + said.job();
  const std::string detail =
      StrCat(said.sign_off().name(), ": ", said.sign_off().meaning(), " (export of entry ",
             said.log_head().number(), ", at ",
             absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", FromProto(said.time()), absl::UTCTimeZone()),
             ", signed by ", sealed->key_id, ")");
  return store_.Write([&](Tables& tables) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const v1::LogExcerpt log, tables.LogAbout(subject));
    bool exported = false;
    for (const v1::LinkedEntry& linked : log.entries()) {
      const v1::AuditLogEntry& entry = linked.entry();
      if (entry.action() == "sign-off" && entry.detail() == detail) return absl::OkStatus();
      exported =
          exported || (entry.action() == "export" && entry.sha256() == said.log_head().sha256() &&
                       entry.number() == said.log_head().number());
    }
    if (!exported) return absl::NotFoundError("that export was made elsewhere");
    return tables.Log({now_(), who, "sign-off", subject, detail});
  });
}

}  // namespace twinrun
