// Finds how this system can protect the user's files, and where runs' folders must lie for that.

#ifndef WORKER_WORKSPACE_SITE_H_
#define WORKER_WORKSPACE_SITE_H_

#include <string>
#include <vector>

#include "platform/files.h"
#include "twinrun/v1/job.pb.h"
#include "worker/supervisor/protocol.h"

namespace twinrun {

struct Site {
  // The best protection that works here.
  Protection protection;
  // It holds the folders of the runs that are under way.
  fs::path folder;
  // For a run with tasks of Slurm's, which work in one copy of the folder from all their nodes: the
  // best protection but a view, and the folder in the home that holds such runs.
  Protection shared_protection = Protection::kNone;
  fs::path shared_folder = {};
};

// Tries each protection for real, since no setting or version tells what a container allows.
Site FindSite(const fs::path& supervisor, const fs::path& home);

// Whether the job's command, or a shell script that it names, mentions srun.
bool StartsSlurmTasks(const v1::Job& job, const std::vector<std::string>& command);

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_SITE_H_
