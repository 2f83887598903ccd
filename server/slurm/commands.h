// Slurm's sbatch, squeue and scancel, for the workers of one home.

#ifndef SERVER_SLURM_COMMANDS_H_
#define SERVER_SLURM_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"

namespace twinrun {

// A Slurm job that runs, or will run, one worker.
struct Allocation {
  std::string id;
  // The twinrun job that it is for.
  std::string job;
  bool pending = true;
  // Why it is pending, in Slurm's words.
  std::string reason = {};
};

// What to ask for beyond the script's own #SBATCH lines.
struct SlurmRequest {
  std::string job;
  int nodes = 1;
  // On each node.
  std::optional<int> gpus = {};
  std::optional<absl::Duration> time = {};
  // The names of the nodes, with commas between them. Empty for any.
  std::string node_list = {};
};

// Thread-safe.
class SlurmCommands {
 public:
  // Each worker gets the `variables`, as NAME=VALUE, and writes its output in `folder`.
  SlurmCommands(const fs::path& script, const fs::path& folder, std::vector<std::string> variables);

  // Has Slurm check the script, and starts nothing.
  absl::Status Check() const;
  absl::StatusOr<Allocation> Submit(const SlurmRequest& request) const;
  // Returns the allocations that are pending or running, including those from before a restart.
  absl::StatusOr<std::vector<Allocation>> List() const;
  absl::Status Cancel(const std::string& id) const;

  fs::path OutputOf(const std::string& id) const { return folder_ / (id + ".log"); }

 private:
  fs::path script_;
  fs::path folder_;
  std::vector<std::string> variables_;
  std::string name_;
};

}  // namespace twinrun

#endif  // SERVER_SLURM_COMMANDS_H_
