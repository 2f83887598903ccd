// The queries for tokens, the audit log and signing keys.

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/evidence/log_chain.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "server/storage/rows.h"
#include "server/storage/store.h"

namespace twinrun {
namespace {

using Blob = Database::Blob;
using Row = Database::Row;

v1::AuditLogEntry EntryOf(const Row& row) {
  v1::AuditLogEntry entry;
  entry.set_number(row.Number(0));
  int column = 0;
  for (std::string* field :
       {entry.mutable_time(), entry.mutable_who(), entry.mutable_action(), entry.mutable_subject(),
        entry.mutable_detail(), entry.mutable_sha256()}) {
    *field = ValidUtf8(row.Bytes(++column));
  }
  return entry;
}

}  // namespace

absl::Status Tables::AddToken(const v1::Token& token, std::string_view sha256) {
  ABSL_ASSIGN_OR_RETURN(
      const int64_t taken,
      database_.Number("SELECT 1 FROM tokens WHERE name = ? AND NOT revoked", {token.name()}));
  if (taken != 0) {
    return absl::AlreadyExistsError(absl::StrCat("there is a token named ", token.name(),
                                                 ". Revoke it first, or pick another name."));
  }
  return database_.Execute("INSERT INTO tokens VALUES (NULL, ?, ?, 0, ?)",
                           {sha256, token.name(), Blob{token.SerializeAsString()}});
}

absl::Status Tables::RevokeToken(std::string_view name, absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(
      v1::Token token,
      One<v1::Token>(
          database_, "SELECT token FROM tokens WHERE name = ? AND NOT revoked", name,
          absl::StrCat("no token in force is named ", name, ". See: twinrun token list")));
  *token.mutable_revoke_time() = ToProto(now);
  return database_.Execute(
      "UPDATE tokens SET revoked = 1, token = ? WHERE name = ? AND NOT revoked",
      {Blob{token.SerializeAsString()}, name});
}

absl::StatusOr<v1::Token> Tables::Token(std::string_view sha256) {
  return One<v1::Token>(database_, "SELECT token FROM tokens WHERE sha256 = ?", sha256,
                        "there is no such token");
}

absl::StatusOr<std::vector<v1::Token>> Tables::Tokens() {
  return All<v1::Token>(database_, "SELECT token FROM tokens ORDER BY id", {});
}

absl::Status Tables::Log(const LoggedAction& logged) {
  v1::AuditLogEntry last;
  ABSL_RETURN_IF_ERROR(database_.Query(
      "SELECT number, sha256 FROM audit_log ORDER BY number DESC LIMIT 1", {}, [&](const Row& row) {
        last.set_number(row.Number(0));
        last.set_sha256(row.Bytes(1));
        return absl::OkStatus();
      }));
  v1::AuditLogEntry entry;
  entry.set_time(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", logged.time, absl::UTCTimeZone()));
  entry.set_who(ValidUtf8(logged.who));
  entry.set_action(logged.action);
  entry.set_subject(ValidUtf8(logged.subject));
  entry.set_detail(ValidUtf8(logged.detail));
  entry = Chained(last, std::move(entry));
  return database_.Execute("INSERT INTO audit_log VALUES (?, ?, ?, ?, ?, ?, ?)",
                           {entry.number(), entry.time(), entry.who(), entry.action(),
                            entry.subject(), entry.detail(), entry.sha256()});
}

absl::StatusOr<std::vector<v1::AuditLogEntry>> Tables::LogAfter(int64_t number, int limit) {
  std::vector<v1::AuditLogEntry> entries;
  ABSL_RETURN_IF_ERROR(
      database_.Query("SELECT * FROM audit_log WHERE number > ? ORDER BY number LIMIT ?",
                      {number, int64_t{limit}}, [&](const Row& row) {
                        entries.push_back(EntryOf(row));
                        return absl::OkStatus();
                      }));
  return entries;
}

absl::StatusOr<v1::LogExcerpt> Tables::LogAbout(std::string_view subject) {
  v1::LogExcerpt excerpt;
  ABSL_RETURN_IF_ERROR(database_.Query(
      "SELECT this.*, ifnull(previous.sha256, '') FROM audit_log this LEFT JOIN audit_log previous "
      "ON previous.number = this.number - 1 WHERE this.subject = ? ORDER BY this.number",
      {subject}, [&](const Row& row) {
        v1::LinkedEntry& linked = *excerpt.add_entries();
        *linked.mutable_entry() = EntryOf(row);
        linked.set_previous_sha256(ValidUtf8(row.Bytes(7)));
        return absl::OkStatus();
      }));
  return excerpt;
}

absl::Status Tables::MarkSuspect(const v1::SuspectDevice& suspect, std::string_view job,
                                 absl::Time now) {
  return Log({now, std::string(kServiceItself), "suspect", "device " + suspect.device(),
              absl::StrCat("in job ", job, ", ", suspect.evidence())});
}

absl::Status Tables::ClearSuspect(const std::string& device, const std::string& who,
                                  absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::SuspectDevice> marked, Suspects());
  if (std::ranges::count(marked, device, &v1::SuspectDevice::device) > 0)
    return Log({now, who, "clear", "device " + device});
  return absl::NotFoundError(
      absl::StrCat(device, " is not marked as suspect. `twinrun workers` shows what is."));
}

absl::StatusOr<std::vector<v1::SuspectDevice>> Tables::Suspects() {
  std::vector<v1::SuspectDevice> marked;
  // With max(), SQLite takes the other columns from the row that has it.
  ABSL_RETURN_IF_ERROR(
      database_.Query("SELECT substr(subject, 8), detail, action, max(number) FROM audit_log "
                      "WHERE subject > 'device ' AND subject < 'device!' GROUP BY subject",
                      {}, [&](const Row& row) {
                        if (row.Bytes(2) != "suspect") return absl::OkStatus();
                        marked.emplace_back().set_device(ValidUtf8(row.Bytes(0)));
                        marked.back().set_evidence(ValidUtf8(row.Bytes(1)));
                        return absl::OkStatus();
                      }));
  return marked;
}

absl::StatusOr<std::vector<v1::SigningKey>> Tables::Keys() {
  return All<v1::SigningKey>(database_, "SELECT key FROM signing_keys ORDER BY id", {});
}

absl::StatusOr<std::string> Tables::PrivateKey() {
  return One<std::string>(database_, "SELECT private_key FROM signing_keys WHERE private_key != ?",
                          "", "there is no signing key");
}

absl::Status Tables::AddKey(const v1::SigningKey& key, std::string_view private_key) {
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::SigningKey> keys, Keys());
  if (!keys.empty()) {
    *keys.back().mutable_retire_time() = key.create_time();
    ABSL_RETURN_IF_ERROR(database_.Execute(
        "UPDATE signing_keys SET private_key = '', key = ? WHERE private_key != ''",
        {Blob{keys.back().SerializeAsString()}}));
  }
  return database_.Execute("INSERT INTO signing_keys VALUES (NULL, ?, ?)",
                           {private_key, Blob{key.SerializeAsString()}});
}

}  // namespace twinrun
