// States which files a record wrote, and from what, as SLSA provenance.

#ifndef AUDIT_EVIDENCE_PROVENANCE_H_
#define AUDIT_EVIDENCE_PROVENANCE_H_

#include <string>
#include <vector>

#include "platform/files.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun {

// All the files that the record's kept steps wrote, read from the bag in `folder`.
std::vector<v1::WrittenFile> FilesOfRecord(const fs::path& folder, const v1::Record& record);

// Returns an in-toto statement as JSON, or nothing unless the job is a record that wrote a file.
// `verify` compares an export's with this, so its bytes are a stored format.
std::string ProvenanceOf(const v1::Job& job, const v1::Report& report, const fs::path& folder);

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_PROVENANCE_H_
