// The gRPC services of twinrun.v1. Each is implemented in the file of its name.

#ifndef SERVER_RPC_SERVICES_H_
#define SERVER_RPC_SERVICES_H_

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/core/core.h"

namespace twinrun {

std::unique_ptr<grpc::Service> MakeAdminService(const Core& core);
std::unique_ptr<grpc::Service> MakeEvidenceService(const Core& core);
std::unique_ptr<grpc::Service> MakeJobService(const Core& core);
std::unique_ptr<grpc::Service> MakeWorkerService(const Core& core);

// Stores the pieces and the progress that a worker, or the command that records a part, has sent.
absl::Status AppendToRun(const Core& core, const v1::Run& run, const v1::AppendRequest& request);

}  // namespace twinrun

#endif  // SERVER_RPC_SERVICES_H_
