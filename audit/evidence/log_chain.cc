#include "audit/evidence/log_chain.h"

#include "absl/strings/str_cat.h"
#include "platform/crypto/sha256.h"

namespace twinrun {

v1::AuditLogEntry Chained(const v1::AuditLogEntry& last, v1::AuditLogEntry entry) {
  entry.set_number(last.number() + 1);
  Sha256 all;
  for (const std::string& field : {last.sha256(), absl::StrCat(entry.number()), entry.time(),
                                   entry.who(), entry.action(), entry.subject(), entry.detail()}) {
    all.Add(absl::StrCat(field.size(), ":", field, ","));
  }
  entry.set_sha256(all.Hex());
  return entry;
}

std::string FindBreak(const v1::AuditLogEntry& last, const v1::AuditLogEntry& entry) {
  if (entry.number() != last.number() + 1)
    return absl::StrCat("entry ", last.number() + 1, " is missing");
  if (entry.sha256() == Chained(last, entry).sha256()) return "";
  return absl::StrCat("entry ", entry.number(),
                      " does not match its hash, so it or the one before has been changed");
}

}  // namespace twinrun
