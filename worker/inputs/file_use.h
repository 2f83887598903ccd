// Works out, from the log of recorder/preload/file_log.h, what a run has read that its snapshot
// does not hold, whether that changed under it, what it lacked, and which writes were refused.

#ifndef WORKER_INPUTS_FILE_USE_H_
#define WORKER_INPUTS_FILE_USE_H_

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "platform/files.h"
#include "twinrun/v1/job.pb.h"
#include "twinrun/v1/snapshot.pb.h"
#include "worker/workspace/run_folder.h"

namespace twinrun {

struct FileUse {
  std::vector<v1::Observation> observations;
  // The real paths of the files that it read, less code, credentials and the spec's data.
  std::set<std::string> data;
  // The real paths of all the files whose change could change the run.
  std::set<std::string> inputs;
};

struct FileUseContext {
  const v1::Job& job;
  const v1::Snapshot& snapshot;
  const RunFolder& run;
  // When the run's first command was launched.
  absl::Time start;
  // twinrun's own folders.
  std::vector<fs::path> ignored;
  // The inputs of the job's earlier runs. This run may have found one of them gone.
  std::set<std::string> earlier_inputs = {};
  // For a run that repeats a part of a record: when that part began.
  absl::Time recorded = absl::InfiniteFuture();
};

FileUse ReadFileUse(std::string_view log, const FileUseContext& context);

// Matches installed software, which the fingerprint covers, and caches derived from it or the code.
bool IsOfTheSystem(std::string_view path);
bool IsCheckpointName(const fs::path& path);

// Returns the path relative to the job's folder if it is within the snapshot's root, else as it is.
std::string NameOfInput(const v1::Job& job, const fs::path& path);

}  // namespace twinrun

#endif  // WORKER_INPUTS_FILE_USE_H_
