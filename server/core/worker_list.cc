#include "server/core/worker_list.h"

#include <algorithm>

#include "absl/status/status_macros.h"

namespace twinrun {

absl::StatusOr<std::vector<v1::WorkerStatus>> ListWorkers(Scheduler& scheduler, Store& store) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::SuspectDevice> marked, store.Get(&Tables::Suspects));
  std::vector<v1::WorkerStatus> all;
  for (const Scheduler::Worker& worker : scheduler.Workers()) {
    const v1::Machine& machine = worker.request.machine();
    v1::WorkerStatus& status = all.emplace_back();
    status.set_id(worker.request.worker());
    *status.mutable_machine() = machine;
    status.set_slots(worker.request.slots());
    status.set_busy(worker.load.runs);
    status.set_twinrun(worker.request.twinrun());
    for (const v1::SuspectDevice& suspect : marked) {
      if (suspect.device() == status.id() || suspect.device() == machine.host() ||
          std::ranges::count(machine.gpus(), suspect.device(), &v1::Gpu::uuid) > 0)
        *status.add_suspect_devices() = suspect;
    }
  }
  return all;
}

}  // namespace twinrun
