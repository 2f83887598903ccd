// Works out which shared server a command is for, and the token to show it.

#ifndef CLIENT_CLI_ENDPOINT_H_
#define CLIENT_CLI_ENDPOINT_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/cli/command_line.h"
#include "platform/net/address.h"

namespace twinrun {

// Takes TWINRUN_TOKEN out of this process's environment, so that nothing it starts inherits it and
// /proc no longer shows it. To be called before any thread starts.
std::string TakeTokenFromEnvironment();

// The token is that of --token-file, or else `token`. With neither, if the server is the one of
// this home, this gives its owner's socket and token.
absl::StatusOr<Endpoint> FindEndpoint(const CommandLine& line, const std::string& token,
                                      const fs::path& home);

}  // namespace twinrun

#endif  // CLIENT_CLI_ENDPOINT_H_
