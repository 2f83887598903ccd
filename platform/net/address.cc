#include "platform/net/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace twinrun {
namespace {

constexpr int kDefaultPort = 7447;

bool IsIpv6(const std::string& host, in6_addr& number) {
  return host.starts_with('[') && host.ends_with(']') &&
         inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &number) == 1;
}

bool IsHost(const std::string& host) {
  in6_addr ignored = {};
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("._-", c);
  };
  return IsIpv6(host, ignored) || (!host.empty() && std::ranges::all_of(host, is_plain));
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const auto refuse = [text](std::string_view why) {
    // What stands before an @ may be a password.
    return absl::InvalidArgumentError(
        absl::StrCat("'", text.substr(text.rfind('@') + 1), "' ", why));
  };
  Address address;
  std::string_view rest = absl::StripAsciiWhitespace(text);
  if (absl::ConsumePrefix(&rest, "unix:") || rest.starts_with('/') || rest.ends_with(".sock")) {
    address.socket = absl::StripPrefix(rest, "//");
    return address.socket.has_filename() ? absl::StatusOr<Address>(address)
                                         : refuse("names no socket. Write unix:PATH.");
  }
  address.tls = absl::ConsumePrefix(&rest, "https://");
  const bool in_clear = !address.tls && absl::ConsumePrefix(&rest, "http://");
  rest = absl::StripSuffix(rest, "/");
  const size_t colon = rest.ends_with(']') ? std::string_view::npos : rest.rfind(':');
  address.host = absl::AsciiStrToLower(rest.substr(0, colon));
  address.port = kDefaultPort;
  if (!IsHost(address.host) ||
      (colon != std::string_view::npos &&
       !absl::SimpleAtoi(rest.substr(colon + 1), &address.port)) ||
      address.port < 0 || address.port > UINT16_MAX) {
    return refuse(absl::StrCat("is no address. Write HOST:PORT, such as ", kDefaultAddress,
                               ", or unix:PATH."));
  }
  if (in_clear && !address.IsLocal()) {
    return refuse("is not on this machine, and a token never leaves it in clear. Write https://.");
  }
  address.tls = address.tls || !address.IsLocal();
  // "localhost" also resolves to [::1], where another user may be listening.
  if (!address.tls && address.host == "localhost") address.host = "127.0.0.1";
  return address;
}

bool Address::IsLocal() const {
  in_addr four = {};
  in6_addr six = {};
  return !socket.empty() || host == "localhost" ||
         (inet_pton(AF_INET, host.c_str(), &four) == 1 && ntohl(four.s_addr) >> 24 == 127) ||
         (IsIpv6(host, six) && IN6_IS_ADDR_LOOPBACK(&six));
}

std::string Address::HostAndPort() const { return absl::StrCat(host, ":", port); }

std::string Address::Text() const {
  return socket.empty() ? (tls ? "https://" : "") + HostAndPort() : "unix:" + socket.string();
}

}  // namespace twinrun
