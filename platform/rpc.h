// What both ends of twinrun's gRPC connections must agree on.

#ifndef PLATFORM_RPC_H_
#define PLATFORM_RPC_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace twinrun {

// Above gRPC's 4 MiB, so that the list of a snapshot's files fits in one message.
inline constexpr int kMaxMessageSize = 64 << 20;
// Traces, logs and chunks travel in batches of about this size.
inline constexpr size_t kBatchSize = size_t{4} << 20;

// gRPC's name for a Unix socket, which works however long the path is and whatever is in it.
class SocketAddress {
 public:
  // The socket's folder must exist.
  static absl::StatusOr<SocketAddress> Of(const fs::path& socket);

  // Good in this process, for as long as this object lives.
  const std::string& target() const { return target_; }

 private:
  Fd folder_;
  std::string target_;
};

std::shared_ptr<grpc::Channel> OpenChannel(const SocketAddress& address);

// gRPC has no deadline by default.
void SetDeadline(grpc::ClientContext& context, absl::Duration timeout);

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace twinrun

#endif  // PLATFORM_RPC_H_
