#include "worker/nodes/rendezvous.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "recorder/session/contract.h"

namespace twinrun {
namespace {

using absl::StrCat;

// These lie below the ports that the kernel hands out, and below torch's usual 29500.
constexpr int kFirstPort = 10'000;
constexpr int kPorts = 10'000;

bool CanListen(int port) {
  const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in any = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {}, .sin_zero = {}};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) == 0;
}

// An abstract socket's name belongs to one network, as a port does, and goes with its process.
Fd LockPort(int port) {
  Fd lock(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  StrCat("twinrun-port-", port).copy(name.sun_path + 1, sizeof name.sun_path - 1);
  if (bind(lock.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) return Fd();
  return lock;
}

std::string Numeric(const sockaddr* address) {
  char text[NI_MAXHOST] = {};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return text;
}

// Connecting a datagram socket picks a route, and sends nothing.
std::string AddressToward(const std::string& host) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (host.empty() || getaddrinfo(host.c_str(), "9", &hints, &found) != 0) return "";
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const Fd probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage own = {};
  socklen_t size = sizeof own;
  if (connect(probe.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0)
    return "";
  return Numeric(reinterpret_cast<sockaddr*>(&own));
}

}  // namespace

absl::StatusOr<ReservedPort> ReservePort(const std::string& key) {
  const size_t start = std::hash<std::string>()(key) % kPorts;
  for (size_t i = 0; i < kPorts; ++i) {
    const int port = kFirstPort + static_cast<int>((start + i) % kPorts);
    if (Fd lock = LockPort(port); lock.get() >= 0 && CanListen(port))
      return ReservedPort{port, std::move(lock)};
  }
  return absl::ResourceExhaustedError("no port is free for the nodes to meet at");
}

Environment PlaceNode(const Rendezvous& rendezvous, int node, const v1::JobSpec& spec,
                      std::vector<std::string>& command) {
  const std::string number = StrCat(node);
  const std::string nodes = StrCat(rendezvous.nodes);
  const std::string port = StrCat(rendezvous.port);
  const std::map<std::string, std::string> values = {
      {"{nodes}", nodes}, {"{node}", number}, {"{leader}", rendezvous.leader}, {"{port}", port}};
  for (std::string& word : command) absl::StrReplaceAll(values, &word);
  Environment variables = {{"MASTER_ADDR", rendezvous.leader},
                           {"MASTER_PORT", port},
                           {"NODE_RANK", number},
                           {"PET_MASTER_ADDR", rendezvous.leader},
                           {"PET_MASTER_PORT", port},
                           {"PET_NNODES", nodes},
                           {"PET_NODE_RANK", number}};
  for (const auto& [name, given] : spec.env()) {
    variables.erase(name);
    if (std::string value = given; absl::StrReplaceAll(values, &value) > 0) variables[name] = value;
  }
  if (rendezvous.nodes > 1) variables[session::kNodeVariable] = number;
  return variables;
}

std::vector<std::string> AllNodesHere(const fs::path& supervisor, const Rendezvous& rendezvous,
                                      const v1::JobSpec& spec,
                                      const std::vector<std::string>& command,
                                      const std::vector<std::string>& gpus) {
  std::vector<std::string> all = {supervisor, "together"};
  const auto each = std::ssize(gpus) / rendezvous.nodes;
  for (int node = 0; node < rendezvous.nodes; ++node) {
    std::vector<std::string> words = command;
    Environment variables = PlaceNode(rendezvous, node, spec, words);
    if (each > 0) {
      const auto first = gpus.begin() + each * node;
      variables.try_emplace("CUDA_VISIBLE_DEVICES", absl::StrJoin(first, first + each, ","));
    }
    all.insert(all.end(), {StrCat(variables.size()), StrCat(words.size())});
    for (const auto& [name, value] : variables) all.push_back(StrCat(name, "=", value));
    all.insert(all.end(), words.begin(), words.end());
  }
  return all;
}

OwnAddress FindOwnAddress(const std::string& given, const std::string& server_host) {
  std::string wanted = AddressToward(given.empty() ? server_host : given);
  if (given.empty() && (wanted.starts_with("127.") || wanted == "::1")) wanted.clear();
  ifaddrs* list = nullptr;
  getifaddrs(&list);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  for (const ifaddrs* one = list; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr == nullptr ? AF_UNSPEC : one->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    const bool is_usable =
        family == AF_INET && (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
    if (wanted.empty() ? is_usable && given.empty() : Numeric(one->ifa_addr) == wanted)
      return {given.empty() ? Numeric(one->ifa_addr) : given, one->ifa_name};
  }
  return {given.empty() ? "127.0.0.1" : given, ""};
}

}  // namespace twinrun
