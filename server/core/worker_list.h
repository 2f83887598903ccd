// The connected workers, as commands, pages and metrics show them.

#ifndef SERVER_CORE_WORKER_LIST_H_
#define SERVER_CORE_WORKER_LIST_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/scheduling/scheduler.h"
#include "server/storage/store.h"
#include "twinrun/v1/job_service.pb.h"

namespace twinrun {

absl::StatusOr<std::vector<v1::WorkerStatus>> ListWorkers(Scheduler& scheduler, Store& store);

}  // namespace twinrun

#endif  // SERVER_CORE_WORKER_LIST_H_
