#include "client/cli/endpoint.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/spec/users_file.h"

namespace twinrun {
namespace {

constexpr size_t kLongestToken = 1000;

absl::StatusOr<std::string> ReadLine(const fs::path& file) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadUsersFile(file));
  return std::string(absl::StripAsciiWhitespace(text));
}

bool IsOwnServer(const Address& address, const fs::path& folder) {
  const absl::StatusOr<Address> own = Address::Parse(ReadLine(folder / kAddressFile).value_or(""));
  if (!own.ok() || !address.IsLocal()) return false;
  std::error_code ignored;
  return address.socket.empty() ? address.port == own->port
                                : fs::absolute(address.socket, ignored).lexically_normal() ==
                                      own->socket.lexically_normal();
}

// A worker is often started right after its server, so it waits for a local one to appear.
bool AwaitOwnServer(const Address& address, const fs::path& folder, bool is_worker) {
  const absl::Time deadline = absl::Now() + absl::Seconds(is_worker && address.IsLocal() ? 10 : 0);
  for (; !IsOwnServer(address, folder); absl::SleepFor(absl::Milliseconds(50))) {
    if (absl::Now() >= deadline) return false;
  }
  return true;
}

}  // namespace

std::string TakeTokenFromEnvironment() {
  char* value = std::getenv("TWINRUN_TOKEN");
  if (value == nullptr) return "";
  std::string token(absl::StripAsciiWhitespace(value));
  std::fill_n(value, std::strlen(value), '\0');
  unsetenv("TWINRUN_TOKEN");
  return token;
}

absl::StatusOr<Endpoint> FindEndpoint(const CommandLine& line, const std::string& token,
                                      const fs::path& home) {
  ABSL_ASSIGN_OR_RETURN(const Address address, Address::Parse(line.server));
  Endpoint endpoint = {.address = address, .token = token};
  if (!line.token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(endpoint.token, ReadLine(line.token_file));
  } else if (const fs::path folder = home / kServiceFolder;
             token.empty() &&
             AwaitOwnServer(address, folder, line.command == CommandLine::Command::kWorker)) {
    endpoint = {{.socket = folder / kOwnersSocket},
                ReadLine(folder / kOwnersTokenFile).value_or("")};
  }
  if (endpoint.token.size() > kLongestToken ||
      !std::ranges::all_of(endpoint.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(absl::StrCat(
        line.token_file.empty() ? "TWINRUN_TOKEN" : line.token_file,
        " holds more than a token. Give the one word that `twinrun token create` printed."));
  }
  if (line.authorities.empty()) return endpoint;
  ABSL_ASSIGN_OR_RETURN(endpoint.authorities, ReadFile(line.authorities));
  if (!absl::StrContains(endpoint.authorities, "-----BEGIN CERTIFICATE-----")) {
    return absl::InvalidArgumentError(line.authorities +
                                      " holds no certificate as PEM. Check --ca.");
  }
  return endpoint;
}

}  // namespace twinrun
