// Hands what one run of a job has downloaded to the next, where that cannot carry a difference: a
// model's file that is named by the SHA-256 of its contents, as Hugging Face's and torch.hub's are.
// Compiled kernels are not handed on, since they hold the results of timed trials.

#ifndef WORKER_WORKSPACE_DOWNLOADS_H_
#define WORKER_WORKSPACE_DOWNLOADS_H_

#include <vector>

#include "platform/files.h"

namespace twinrun {

// A failure in any of these only costs another download.

// Returns the files, at any depth, whose folder and name are those of such a download.
std::vector<fs::path> FindDownloads(const fs::path& own);

// Moves a download to `kept`, if its contents match the SHA-256 in its name.
void KeepDownload(const fs::path& path, const fs::path& kept);

// Copies each file below `kept` to the same relative path below `own`.
void ProvideDownloads(const fs::path& kept, const fs::path& own);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_DOWNLOADS_H_
