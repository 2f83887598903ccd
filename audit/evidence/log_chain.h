// The hash chain of the audit log, which docs/formats.md defines.

#ifndef AUDIT_EVIDENCE_LOG_CHAIN_H_
#define AUDIT_EVIDENCE_LOG_CHAIN_H_

#include <string>

#include "twinrun/v1/access.pb.h"

namespace twinrun {

// Returns `entry` numbered and hashed to follow `last`. An empty `last` starts the chain.
v1::AuditLogEntry Chained(const v1::AuditLogEntry& last, v1::AuditLogEntry entry);

// Returns why `entry` cannot follow `last`, or an empty string if it can.
std::string FindBreak(const v1::AuditLogEntry& last, const v1::AuditLogEntry& entry);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_LOG_CHAIN_H_
