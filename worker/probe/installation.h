// The files that a worker needs beside its own program.

#ifndef WORKER_PROBE_INSTALLATION_H_
#define WORKER_PROBE_INSTALLATION_H_

#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// These paths are relative to the folder that FindInstallation gives.
inline constexpr char kSupervisorFile[] = "twinrun-supervisor";
inline constexpr char kRecorderFile[] = "libtwinrun_recorder.so";
inline constexpr char kPreloadFile[] = "libtwinrun_preload.so";
inline constexpr char kBootFolder[] = "python/boot";
inline constexpr char kResultReaderFile[] = "python/read_results.py";
inline constexpr char kPatchWriterFile[] = "python/write_patch.py";
inline constexpr char kNotebookRunnerFile[] = "python/notebook/run_notebook.py";

// Returns PREFIX/lib/twinrun for a program at PREFIX/bin/twinrun. Fails if a file is missing.
absl::StatusOr<fs::path> FindInstallation();

}  // namespace twinrun

#endif  // WORKER_PROBE_INSTALLATION_H_
