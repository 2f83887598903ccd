// Helpers that the handlers of every gRPC service share.

#ifndef SERVER_RPC_HANDLERS_H_
#define SERVER_RPC_HANDLERS_H_

#include <grpcpp/server_context.h>

#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "platform/net/rpc.h"
#include "server/core/core.h"

namespace twinrun {

// Calls `work` if the caller's token has the role, and converts the status for gRPC.
inline grpc::Status As(v1::Role role, const Core& core, const grpc::ServerContext* context,
                       absl::FunctionRef<absl::Status(const Caller&)> work) {
  const absl::StatusOr<Caller> caller = core.access.Admit(Credentials::Of(*context).token, role);
  return ToGrpc(caller.ok() ? work(*caller) : caller.status());
}

template <typename T>
absl::Status Reply(absl::StatusOr<T> result, T* field) {
  if (result.ok()) *field = std::move(*result);
  return result.status();
}

}  // namespace twinrun

#endif  // SERVER_RPC_HANDLERS_H_
