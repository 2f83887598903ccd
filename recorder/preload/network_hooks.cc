// Notes a run's connections to other hosts, by the name that it looked up if there is one.

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>

#include "recorder/preload/hook.h"
#include "recorder/preload/notes.h"
#include "recorder/preload/settings.h"

namespace twinrun::preload {
namespace {

struct Endpoint {
  // The host is empty unless the address is IPv4 or IPv6.
  std::array<char, INET6_ADDRSTRLEN> host = {};
  int port = 0;
};

struct Lookup {
  char name[256] = "";
  std::array<decltype(Endpoint::host), 8> hosts = {};
};

// Only the last lookup is kept, since a program connects straight after it has looked a name up.
constinit thread_local Lookup last_lookup;

Endpoint EndpointOf(const sockaddr* address, socklen_t size) {
  Endpoint endpoint;
  if (address == nullptr) return endpoint;
  if (size >= sizeof(sockaddr_in) && address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    inet_ntop(AF_INET, &v4->sin_addr, endpoint.host.data(), endpoint.host.size());
    endpoint.port = ntohs(v4->sin_port);
  } else if (size >= sizeof(sockaddr_in6) && address->sa_family == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
    inet_ntop(AF_INET6, &v6->sin6_addr, endpoint.host.data(), endpoint.host.size());
    endpoint.port = ntohs(v6->sin6_port);
  }
  return endpoint;
}

bool IsLocal(std::string_view host) {
  return host.empty() || host == "::1" || host == "::" || host == "0.0.0.0" ||
         host.starts_with("127.") || host.starts_with("::ffff:127.");
}

void AfterLookup(const char* name, const addrinfo* found) {
  const KeepErrno keep;
  Lookup lookup;
  std::snprintf(lookup.name, sizeof lookup.name, "%s", name);
  for (size_t count = 0; found != nullptr && count < lookup.hosts.size(); found = found->ai_next) {
    const auto host = EndpointOf(found->ai_addr, found->ai_addrlen).host;
    // Python also looks up numeric addresses, which must not replace the name that is remembered.
    if (std::string_view(name) == host.data()) return;
    if (std::ranges::count(lookup.hosts, host) == 0) lookup.hosts[count++] = host;
  }
  last_lookup = lookup;
}

void BeforeConnect(const sockaddr* address, socklen_t size) {
  if (Settings().empty()) return;
  const KeepErrno keep;
  const auto [host, port] = EndpointOf(address, size);
  if (IsLocal(host.data())) return;
  const bool named = std::ranges::count(last_lookup.hosts, host) > 0;
  char subject[sizeof last_lookup.name + 16];
  std::snprintf(subject, sizeof subject, "%s port %d", named ? last_lookup.name : host.data(),
                port);
  NoteConnection(subject);
}

}  // namespace
}  // namespace twinrun::preload

TWINRUN_HOOK int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                             addrinfo** found) {
  const int result = TWINRUN_REAL(getaddrinfo)(name, service, hints, found);
  if (result == 0 && name != nullptr) twinrun::preload::AfterLookup(name, *found);
  return result;
}

TWINRUN_HOOK int connect(int fd, const sockaddr* address, socklen_t size) {
  twinrun::preload::BeforeConnect(address, size);
  return TWINRUN_REAL(connect)(fd, address, size);
}
