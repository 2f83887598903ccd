// Finds the file in which a run has left its metric.

#ifndef WORKER_WORKSPACE_METRIC_FILE_H_
#define WORKER_WORKSPACE_METRIC_FILE_H_

#include <string>

#include "absl/time/time.h"
#include "platform/files.h"

namespace twinrun {

inline constexpr char kMetricsFile[] = "metrics";

// Copies the newest file that matches the pattern, relative to `folder`, if it was written since
// `start` and has at most 64 MiB. One that came with the snapshot would give every run one value.
// The worker finds the run's file system under `root`.
void CopyMetricFile(const fs::path& root, const fs::path& folder, const std::string& pattern,
                    absl::Time start, const fs::path& to);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_METRIC_FILE_H_
