// Finds how this system can protect the user's files, and where runs' folders must lie for that.

#ifndef WORKER_WORKSPACE_SITE_H_
#define WORKER_WORKSPACE_SITE_H_

#include "platform/files.h"
#include "worker/supervisor/protocol.h"

namespace twinrun {

struct Site {
  // The best protection that works here.
  Protection protection;
  // It holds the folders of the runs that are under way.
  fs::path folder;
};

// Tries each protection for real, since no setting or version tells what a container allows.
Site FindSite(const fs::path& supervisor, const fs::path& home);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_SITE_H_
