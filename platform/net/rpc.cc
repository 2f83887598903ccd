#include "platform/net/rpc.h"

#include <fcntl.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/server_context.h>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/crypto/sha256.h"
#include "platform/text.h"

namespace twinrun {
namespace {

constexpr char kTokenHeader[] = "authorization";
constexpr std::string_view kScheme = "Bearer ";
constexpr char kWorkerHeader[] = "twinrun-worker";

}  // namespace

absl::StatusOr<SocketAddress> SocketAddress::Of(const fs::path& socket) {
  SocketAddress address;
  const fs::path folder = socket.has_parent_path() ? socket.parent_path() : ".";
  ABSL_ASSIGN_OR_RETURN(address.folder_, OpenFile(folder, O_PATH | O_DIRECTORY));
  // A socket's address holds 107 bytes, and a path through the open folder is always short.
  address.target_ =
      absl::StrCat("unix:/proc/self/fd/", address.folder_.get(), "/", socket.filename().string());
  return address;
}

Credentials Credentials::Of(const grpc::ServerContextBase& context) {
  const auto header = [&](const char* name) {
    const auto found = context.client_metadata().find(name);
    if (found == context.client_metadata().end()) return std::string();
    return std::string(found->second.begin(), found->second.end());
  };
  return {.token = BearerToken(header(kTokenHeader)), .worker_secret = header(kWorkerHeader)};
}

std::string WorkerIdEnding(std::string_view worker_secret) {
  return "-" + Sha256Hex(worker_secret).substr(0, 16);
}

absl::StatusOr<Connection> Connection::To(const Endpoint& endpoint, std::string worker_secret) {
  Connection connection;
  connection.credentials_ = {endpoint.token, std::move(worker_secret)};
  // Without "dns:///", gRPC would take a host named "unix" for a scheme.
  std::string target = "dns:///" + endpoint.address.HostAndPort();
  if (!endpoint.address.socket.empty()) {
    ABSL_ASSIGN_OR_RETURN(connection.socket_, SocketAddress::Of(endpoint.address.socket));
    target = connection.socket_.target();
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageSize);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // The default grows to two minutes, which is longer than a lease.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  grpc::SslCredentialsOptions tls;
  tls.pem_root_certs = endpoint.authorities;
  connection.channel_ = grpc::CreateCustomChannel(
      target, endpoint.address.tls ? grpc::SslCredentials(tls) : grpc::InsecureChannelCredentials(),
      arguments);
  return connection;
}

void Connection::Prepare(grpc::ClientContext& context, absl::Duration timeout) const {
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  if (!credentials_.token.empty())
    context.AddMetadata(kTokenHeader, absl::StrCat(kScheme, credentials_.token));
  if (!credentials_.worker_secret.empty())
    context.AddMetadata(kWorkerHeader, credentials_.worker_secret);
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
