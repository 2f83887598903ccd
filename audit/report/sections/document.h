// A whole report, as a page or a file shows it.

#ifndef AUDIT_REPORT_SECTIONS_DOCUMENT_H_
#define AUDIT_REPORT_SECTIONS_DOCUMENT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "audit/report/outline.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/job_service.pb.h"

namespace twinrun {

// The end of what a run printed.
struct LogTail {
  // Such as "twin-1: stderr".
  std::string title;
  std::string text;
};

using LogReader = absl::FunctionRef<absl::StatusOr<std::string>(const v1::ReadLogRequest&)>;

// Reads the logs of the runs that the verdict rests on. A log that cannot be read has no text.
std::vector<LogTail> ReadLogTails(const v1::Job& job, const v1::Report& report, LogReader read);
// Reads up to the last `size` bytes of one log, as a terminal would have shown them.
LogTail ReadLogTail(const std::string& job, const std::string& run, const std::string& log,
                    int64_t size, LogReader read);

// `job` is null for a comparison of stored runs. The caller must have hidden any secrets.
Document ReportDocument(const v1::Job* job, const v1::Report& report,
                        const std::vector<LogTail>& logs);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_DOCUMENT_H_
