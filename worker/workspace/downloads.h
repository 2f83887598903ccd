// Hands what one run of a job has downloaded to the next, where that cannot carry a difference: a
// model's file that is named by the SHA-256 of its contents, as Hugging Face's and torch.hub's are.
// Compiled kernels are not handed on, since they hold the results of timed trials.

#ifndef WORKER_WORKSPACE_DOWNLOADS_H_
#define WORKER_WORKSPACE_DOWNLOADS_H_

#include <vector>

#include "platform/files.h"

namespace twinrun {

// A failure in any of these only costs another download.

// The files at any depth that have the place and the name of such a download.
std::vector<fs::path> FindDownloads(const fs::path& own);

// Moves one of those to `kept`, if it has the contents that its name promises.
void KeepDownload(const fs::path& path, const fs::path& kept);

// Copies each file below `kept` to the same place below `own`.
void ProvideDownloads(const fs::path& kept, const fs::path& own);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_DOWNLOADS_H_
