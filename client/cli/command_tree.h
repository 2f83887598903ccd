// The commands and flags of `twinrun`, with their help.

#ifndef CLIENT_CLI_COMMAND_TREE_H_
#define CLIENT_CLI_COMMAND_TREE_H_

#include <CLI/CLI.hpp>
#include <map>
#include <string>
#include <vector>

#include "client/cli/command_line.h"

namespace twinrun {

struct CommandTree {
  using Choices = std::map<const CLI::Option*, std::vector<std::string>>;

  CommandTree();

  // Parsing with `app` fills `line` in.
  CLI::App app;
  CommandLine line;
  // The words that a shell should offer for an option.
  Choices choices;
};

}  // namespace twinrun

#endif  // CLIENT_CLI_COMMAND_TREE_H_
