// Notes a run's connections to other hosts, by the name that it looked up if there is one.

#include <arpa/inet.h>
#include <dlfcn.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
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

// Ranks and launchers talk to each other through these, and fetch nothing that could change.
bool JoinsRanks(const void* caller) {
  Dl_info library = {};
  if (dladdr(caller, &library) == 0 || library.dli_fname == nullptr) return false;
  const char* slash = std::strrchr(library.dli_fname, '/');
  const std::string_view name = slash == nullptr ? library.dli_fname : slash + 1;
  static constexpr std::string_view kStarts[] = {"libtorch", "libnccl", "librccl",   "libgloo",
                                                 "libslurm", "srun",    "libmpi",    "libopen-pal",
                                                 "libpmix",  "libuc",   "libfabric", "libuv"};
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

// Only an address of this machine can be bound to.
bool IsOwnAddress(const sockaddr* address, socklen_t size) {
  sockaddr_in6 any_port = {};
  size = std::min<socklen_t>(size, sizeof any_port);
  std::memcpy(&any_port, address, size);
  // Both families keep their port at the same place.
  any_port.sin6_port = 0;
  const int probe = socket(address->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool is_own = bind(probe, reinterpret_cast<const sockaddr*>(&any_port), size) == 0;
  close(probe);
  return is_own;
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

void BeforeConnect(const sockaddr* address, socklen_t size, const void* caller) {
  if (Settings().empty()) return;
  const KeepErrno keep;
  const auto [host, port] = EndpointOf(address, size);
  if (IsLocal(host.data()) || JoinsRanks(caller) || IsOwnAddress(address, size)) return;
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
  twinrun::preload::BeforeConnect(address, size, __builtin_return_address(0));
  return TWINRUN_REAL(connect)(fd, address, size);
}
