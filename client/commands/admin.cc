#include "client/commands/admin.h"

#include <deque>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "audit/evidence/log_chain.h"
#include "client/terminal/terminal.h"
#include "platform/enum_word.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

absl::Status CreateToken(Client& client, const CommandLine& line) {
  v1::CreateTokenRequest request;
  request.set_name(ValidUtf8(line.token_name));
  if (v1::Role role = {}; v1::Role_Parse("ROLE_" + absl::AsciiStrToUpper(line.role), &role))
    request.set_role(role);
  ABSL_ASSIGN_OR_RETURN(const v1::CreateTokenResponse made, client.CreateToken(request));
  line.json ? PrintJson(made) : PrintOut(made.secret() + "\n");
  PrintNote(
      StrCat("made the token ", made.token().name(), ". Keep it now: it is never shown again"));
  return absl::OkStatus();
}

absl::Status ListTokens(Client& client, const CommandLine& line) {
  ABSL_ASSIGN_OR_RETURN(const v1::ListTokensResponse all, client.Tokens());
  std::vector<std::vector<std::string>> rows = {{"NAME", "ROLE", "CREATED", "REVOKED"}};
  for (const v1::Token& token : all.tokens()) {
    rows.push_back({token.name(), EnumWord(token.role()), LocalTime(token.create_time()),
                    token.has_revoke_time() ? LocalTime(token.revoke_time()) : "-"});
  }
  line.json ? PrintJson(all) : PrintTable(rows);
  return absl::OkStatus();
}

void PrintEntries(const std::deque<v1::AuditLogEntry>& entries, const CommandLine& line) {
  v1::ReadAuditLogResponse all;
  std::vector<std::vector<std::string>> rows = {
      {"ENTRY", "TIME", "WHO", "ACTION", "SUBJECT", "DETAIL"}};
  for (const v1::AuditLogEntry& entry : entries) {
    *all.add_entries() = entry;
    rows.push_back({StrCat(entry.number()), entry.time(), entry.who(), entry.action(),
                    entry.subject(), entry.detail()});
  }
  line.json ? PrintJson(all) : PrintTable(rows);
}

}  // namespace

absl::StatusOr<ExitCode> ManageTokens(Client& client, const CommandLine& line) {
  const bool creates = line.action == "create";
  if ((line.action == "list") != line.token_name.empty() || creates == line.role.empty()) {
    return absl::InvalidArgumentError(
        "write one of: token create NAME --role ROLE, token list, token revoke NAME");
  }
  if (line.action == "revoke") {
    ABSL_RETURN_IF_ERROR(client.RevokeToken(line.token_name));
    PrintNote("revoked the token " + line.token_name);
  } else {
    ABSL_RETURN_IF_ERROR((creates ? CreateToken : ListTokens)(client, line));
  }
  return kExitSuccess;
}

absl::StatusOr<ExitCode> ShowAuditLog(Client& client, const CommandLine& line) {
  std::deque<v1::AuditLogEntry> shown;
  v1::AuditLogEntry last;
  std::string broken;
  bool has_head = line.head.empty();
  for (bool more = true; more;) {
    ABSL_ASSIGN_OR_RETURN(const v1::ReadAuditLogResponse page, client.AuditLogAfter(last.number()));
    more = !page.entries().empty() && page.entries().rbegin()->number() > last.number();
    for (const v1::AuditLogEntry& entry : page.entries()) {
      if (broken.empty()) broken = FindBreak(last, entry);
      has_head = has_head || absl::EqualsIgnoreCase(entry.sha256(), line.head);
      last = entry;
      if (line.job.empty() || entry.subject() == "job " + line.job) shown.push_back(entry);
      if (std::ssize(shown) > line.limit) shown.pop_front();
    }
  }
  PrintEntries(shown, line);
  if (broken.empty() && !has_head)
    broken = "no entry has that head, so it was cut short or rewritten";
  if (!broken.empty()) {
    PrintNote("the audit log is BROKEN: " + broken);
    return kExitDiverged;
  }
  PrintNote(last.number() == 0 ? "the audit log is empty"
                               : StrCat("the chain is whole up to entry ", last.number(),
                                        ". Its head, to keep for --head: ", last.sha256()));
  return kExitSuccess;
}

absl::StatusOr<ExitCode> DeleteJob(Client& client, const CommandLine& line) {
  ABSL_RETURN_IF_ERROR(client.DeleteJob(line.job));
  PrintNote(StrCat("deleted job ", line.job, ". Its code goes at the next: twinrun gc"));
  return kExitSuccess;
}

absl::StatusOr<ExitCode> CollectGarbage(Client& client, const CommandLine& line) {
  v1::CollectGarbageRequest request;
  if (line.keep) *request.mutable_keep() = ToProto(*line.keep);
  request.set_dry_run(line.dry_run);
  ABSL_ASSIGN_OR_RETURN(const v1::CollectGarbageResponse done, client.CollectGarbage(request));
  if (line.json) {
    PrintJson(done);
  } else {
    PrintOut(StrCat(line.dry_run ? "would delete " : "deleted ", Counted(done.jobs(), "job"),
                    line.dry_run ? ", and free " : ", and freed ", ShortSize(done.freed_bytes()),
                    "\n"));
  }
  if (!line.keep && done.jobs() == 0) PrintNote("to delete old jobs too, pass --keep, as in 90d");
  return kExitSuccess;
}

}  // namespace twinrun
