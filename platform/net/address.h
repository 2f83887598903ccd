// Where a server listens, as people write it.

#ifndef PLATFORM_NET_ADDRESS_H_
#define PLATFORM_NET_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

inline constexpr char kDefaultAddress[] = "127.0.0.1:7447";

// What a service keeps in its home for its owner's commands. They call it on the socket, since
// someone else may have its port while it is down.
inline constexpr char kServiceFolder[] = "service";
inline constexpr char kAddressFile[] = "address";
inline constexpr char kHttpAddressFile[] = "http-address";
inline constexpr char kOwnersTokenFile[] = "token";
inline constexpr char kOwnersSocket[] = "owner.sock";

struct Address {
  // "HOST:PORT" or "HOST", with or without http:// or https://; or "unix:PATH".
  static absl::StatusOr<Address> Parse(std::string_view text);

  // Whether all that is sent there stays on this machine.
  bool IsLocal() const;
  // As Parse takes it.
  std::string Text() const;
  std::string HostAndPort() const;

  // Either this, or the host and the port.
  fs::path socket = {};
  // An IPv6 address keeps its brackets.
  std::string host = {};
  int port = 0;
  // Always, unless it is local.
  bool tls = false;
};

// A server, and what a caller needs to be let in.
struct Endpoint {
  Address address;
  std::string token = {};
  // The certificates to trust, as PEM. Empty for the system's.
  std::string authorities = {};
};

}  // namespace twinrun

#endif  // PLATFORM_NET_ADDRESS_H_
