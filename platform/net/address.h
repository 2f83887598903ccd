// Parses and prints the address of a server.

#ifndef PLATFORM_NET_ADDRESS_H_
#define PLATFORM_NET_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

inline constexpr char kDefaultAddress[] = "127.0.0.1:7447";

// The files that a service keeps in its home for its owner's commands. Those commands connect to
// the socket, because another user could take the TCP port while the service is down.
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
  // Returns the address in a form that Parse accepts.
  std::string Text() const;
  std::string HostAndPort() const;

  // Either `socket` is set, or `host` and `port` are.
  fs::path socket = {};
  // An IPv6 address keeps its brackets.
  std::string host = {};
  int port = 0;
  // Parse sets this for every address that is not local.
  bool tls = false;
};

// A server's address, and the credentials with which to connect to it.
struct Endpoint {
  Address address;
  std::string token = {};
  // The certificates to trust, as PEM. Empty for the system's.
  std::string authorities = {};
};

}  // namespace twinrun

#endif  // PLATFORM_NET_ADDRESS_H_
