// Listens for the gRPC services, with TLS if need be, and times their calls.

#ifndef SERVER_RPC_GRPC_SERVER_H_
#define SERVER_RPC_GRPC_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "platform/net/address.h"
#include "server/core/core.h"

namespace twinrun {

// Serves until it is destroyed. Close the core's waiters before destroying it.
class GrpcServer {
 public:
  struct Options {
    Address address;
    // Paths of PEM files, which are read if the address has `tls`.
    fs::path certificate = {};
    fs::path key = {};
    // If not empty, the server also listens on this Unix socket, without TLS.
    fs::path second_socket = {};
  };

  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const Core& core,
                                                           const Options& options);
  virtual ~GrpcServer() = default;

  // Returns the address with the port that was actually bound.
  virtual const Address& address() const = 0;
};

}  // namespace twinrun

#endif  // SERVER_RPC_GRPC_SERVER_H_
