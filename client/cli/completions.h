// The scripts with which shells complete twinrun's commands.

#ifndef CLIENT_CLI_COMPLETIONS_H_
#define CLIENT_CLI_COMPLETIONS_H_

#include <string_view>

namespace twinrun {

// Returns the script for `shell`, which is bash, zsh or fish.
std::string_view CompletionScript(std::string_view shell);

}  // namespace twinrun

#endif  // CLIENT_CLI_COMPLETIONS_H_
