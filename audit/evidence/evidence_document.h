// The readable report of an export: the findings, and what a reviewer needs beside them.

#ifndef AUDIT_EVIDENCE_EVIDENCE_DOCUMENT_H_
#define AUDIT_EVIDENCE_EVIDENCE_DOCUMENT_H_

#include <string>
#include <vector>

#include "audit/report/sections/document.h"
#include "twinrun/v1/evidence.pb.h"

namespace twinrun {

// `log` ends with the export's own entry. `key_id` is that of the key that signs it.
Document EvidenceDocument(const v1::Job& job, const v1::Report& report,
                          const std::vector<LogTail>& logs, const v1::LogExcerpt& log,
                          const std::string& key_id);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_EVIDENCE_DOCUMENT_H_
