#include "platform/rpc.h"

#include <fcntl.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/text.h"

namespace twinrun {

absl::StatusOr<SocketAddress> SocketAddress::Of(const fs::path& socket) {
  SocketAddress address;
  const fs::path folder = socket.has_parent_path() ? socket.parent_path() : ".";
  ABSL_ASSIGN_OR_RETURN(address.folder_, OpenFile(folder, O_PATH | O_DIRECTORY));
  // A socket's address holds 107 bytes, and a path through the open folder is always short.
  address.target_ =
      absl::StrCat("unix:/proc/self/fd/", address.folder_.get(), "/", socket.filename().string());
  return address;
}

std::shared_ptr<grpc::Channel> OpenChannel(const SocketAddress& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageSize);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The default grows to two minutes, which is longer than a lease.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  return grpc::CreateCustomChannel(address.target(), grpc::InsecureChannelCredentials(), arguments);
}

void SetDeadline(grpc::ClientContext& context, absl::Duration timeout) {
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  // gRPC drops a status whose text, percent-encoded, is over about 8 KB.
  constexpr size_t kLongestMessage = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          ValidUtf8(status.message().substr(0, kLongestMessage))};
}

}  // namespace twinrun
