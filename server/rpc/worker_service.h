// Implements twinrun.v1.WorkerService.

#ifndef SERVER_RPC_WORKER_SERVICE_H_
#define SERVER_RPC_WORKER_SERVICE_H_

#include <memory>

#include "server/core/core.h"

namespace grpc {
class Service;
}

namespace twinrun {

std::unique_ptr<grpc::Service> MakeWorkerService(const Core& core);

}  // namespace twinrun

#endif  // SERVER_RPC_WORKER_SERVICE_H_
