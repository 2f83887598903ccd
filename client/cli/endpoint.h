// Works out which shared server a command talks to, and with which token.

#ifndef CLIENT_CLI_ENDPOINT_H_
#define CLIENT_CLI_ENDPOINT_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/cli/command_line.h"
#include "platform/net/address.h"

namespace twinrun {

// Takes TWINRUN_TOKEN out of this process's environment, so that nothing it starts inherits it and
// /proc no longer shows it. Call this before any thread starts.
std::string TakeTokenFromEnvironment();

// Uses the token in --token-file, or else `token`. If there is neither and the server runs from
// `home`, returns the socket and the token that the server keeps there for its owner.
absl::StatusOr<Endpoint> FindEndpoint(const CommandLine& line, const std::string& token,
                                      const fs::path& home);

}  // namespace twinrun

#endif  // CLIENT_CLI_ENDPOINT_H_
