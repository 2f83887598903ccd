// Implements twinrun.v1.EvidenceService.

#ifndef SERVER_RPC_EVIDENCE_SERVICE_H_
#define SERVER_RPC_EVIDENCE_SERVICE_H_

#include <memory>

#include "server/core/core.h"

namespace grpc {
class Service;
}

namespace twinrun {

std::unique_ptr<grpc::Service> MakeEvidenceService(const Core& core);

}  // namespace twinrun

#endif  // SERVER_RPC_EVIDENCE_SERVICE_H_
