// What both ends of twinrun's gRPC connections must agree on.

#ifndef PLATFORM_NET_RPC_H_
#define PLATFORM_NET_RPC_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"
#include "platform/net/address.h"

namespace grpc {
class Channel;
class ClientContext;
class ServerContextBase;
class Status;
}  // namespace grpc

namespace twinrun {

// Above gRPC's 4 MiB, so that the list of a snapshot's files fits in one message.
inline constexpr int kMaxMessageSize = 64 << 20;
// Traces, logs and chunks travel in batches of about this size.
inline constexpr size_t kBatchSize = size_t{4} << 20;

// Each end pings a silent connection this often, so that it notices when the other has gone.
inline constexpr int kKeepaliveMs = 30'000;

// gRPC's name for a Unix socket, which works however long the path is and whatever is in it.
class SocketAddress {
 public:
  // The socket's folder must exist.
  static absl::StatusOr<SocketAddress> Of(const fs::path& socket);

  // The target is valid only in this process, and only while this object lives.
  const std::string& target() const { return target_; }

 private:
  Fd folder_;
  std::string target_;
};

// The credentials in a call's headers. Each is empty if it was not sent.
struct Credentials {
  std::string token;
  std::string worker_secret;

  static Credentials Of(const grpc::ServerContextBase& context);
};

// Returns the suffix that the id of the worker with that secret must have.
std::string WorkerIdEnding(std::string_view worker_secret);

// A channel to a server, which need not be up yet. Thread-safe.
class Connection {
 public:
  // A socket's folder must exist.
  static absl::StatusOr<Connection> To(const Endpoint& endpoint, std::string worker_secret = "");

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // Adds the credentials, and a deadline, of which gRPC has none by default.
  void Prepare(grpc::ClientContext& context, absl::Duration timeout) const;

 private:
  SocketAddress socket_;
  std::shared_ptr<grpc::Channel> channel_;
  Credentials credentials_;
};

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace twinrun

#endif  // PLATFORM_NET_RPC_H_
