// Tells whether a run that skips to a snapshot could spoil one of the user's files.
//
// Its models give zeros in the steps that it skips, so what it writes then is wrong. That matters
// only under allow_write, where writes are real.

#ifndef WORKER_WORKSPACE_REAL_WRITES_H_
#define WORKER_WORKSPACE_REAL_WRITES_H_

#include <vector>

#include "platform/files.h"

namespace twinrun {

// `snapshots` is the folder of a twin that has ended. Returns false only if that twin, once it had
// begun to keep them, changed no file under `writable` except from inside a model's call.
bool WroteRealFiles(const fs::path& snapshots, const std::vector<fs::path>& writable);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_REAL_WRITES_H_
