// The pages about one job, and the comparison of two runs.

#ifndef SERVER_WEB_JOB_PAGES_H_
#define SERVER_WEB_JOB_PAGES_H_

#include <string>

#include "absl/status/statusor.h"
#include "audit/report/formats/formats.h"
#include "server/core/core.h"
#include "server/reports/job_reader.h"

namespace twinrun {

class JobPages {
 public:
  explicit JobPages(const Core& core) : core_(core), jobs_(core.store, core.files) {}

  absl::StatusOr<Document> Report(const std::string& id) const;
  absl::StatusOr<std::string> Saved(const std::string& id, const ReportFormat& format) const;
  absl::StatusOr<Document> History(const std::string& id) const;
  // Shows the logs of `run`, or of the job's first run if that is empty.
  absl::StatusOr<Document> Logs(const std::string& id, std::string run) const;
  // Each run is given as JOB or JOB/RUN. If either is empty, the page is a form that asks for them.
  absl::StatusOr<Document> Comparison(const std::string& first, const std::string& second,
                                      const Caller& caller) const;

 private:
  const Core& core_;
  JobReader jobs_;
};

}  // namespace twinrun

#endif  // SERVER_WEB_JOB_PAGES_H_
