#include "client/cli/arguments.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/cli/command_tree.h"
#include "client/spec/spec_values.h"
#include "client/terminal/terminal.h"

namespace twinrun {
namespace {

using Words = std::vector<std::string>;

// The scripts in client/cli/completions/ call this hidden command with the words typed so far.
constexpr char kComplete[] = "__complete";

Words CommandsOf(const CLI::App& app) {
  Words names;
  for (const CLI::App* command : app.get_subcommands(nullptr)) names.push_back(command->get_name());
  return names;
}

Words FlagsOf(const CLI::App& app) {
  Words flags;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

bool IsAudit(const std::string& command) {
  return std::set<std::string_view>{"check", "resume", "diagnose", "seeds", "record"}.contains(
      command);
}

// Returns the index of "--", or of the first word that is neither a flag nor a flag's value. The
// index is words.size() + 1 if the last flag lacks its value.
size_t EndOfFlags(const CLI::App& command, const Words& words) {
  size_t i = 1;
  while (i < words.size() && words[i] != "--" && words[i].starts_with('-')) {
    const CLI::Option* option = command.get_option_no_throw(words[i]);
    i += option != nullptr && option->get_items_expected_max() > 0 ? 2 : 1;
  }
  return i;
}

// Returns the words that may come next. If there are none, the shell offers file names.
Words Candidates(const CommandTree& tree, const Words& before, const std::string& typed) {
  if (before.empty()) return typed.starts_with('-') ? FlagsOf(tree.app) : CommandsOf(tree.app);
  const CLI::App* command = tree.app.get_subcommand_no_throw(before[0]);
  if (command == nullptr) return {};
  const size_t end = EndOfFlags(*command, before);
  if (end < before.size() && (IsAudit(before[0]) || before[end] == "--")) return {};
  if (typed.starts_with('-')) return FlagsOf(*command);
  const CLI::Option* option = command->get_option_no_throw(before.back());
  if (end == before.size()) {
    const auto positionals =
        command->get_options([](const CLI::Option* o) { return o->get_positional(); });
    option = positionals.empty() ? nullptr : positionals[0];
  }
  return option != nullptr && tree.choices.contains(option) ? tree.choices.at(option) : Words();
}

ExitCode Complete(const CommandTree& tree, Words words) {
  const std::string typed = words.empty() ? "" : words.back();
  if (!words.empty()) words.pop_back();
  for (const std::string& word : Candidates(tree, words, typed)) {
    if (word.starts_with(typed)) PrintOut(word + "\n");
  }
  return kExitSuccess;
}

// Returns an error message if a repeatable flag has a second value that would be mistaken for the
// program, as when the shell expands `--exclude *.pt -- python train.py`. Otherwise returns "".
std::string StrayValue(const Words& words, size_t end) {
  static const std::set<std::string_view> repeatable = {
      "--allow-write",   "--data",      "--env",        "--exclude",
      "--ignore-output", "--keep-seed", "--kill-after", "--variant"};
  if (end < 3 || end >= words.size() || words[end] == "--" ||
      !repeatable.contains(words[end - 2]) ||
      std::find(words.begin() + end, words.end(), "--") == words.end())
    return "";
  return absl::StrCat(words[end - 2], " takes one value, and '", words[end],
                      "' follows it. Repeat the option or quote the pattern. If that word starts "
                      "the command, put -- before it.");
}

// Moves the command to audit from `words` to `line`, so that its flags are not parsed as twinrun's.
void TakeCommand(const CLI::App& command, Words& words, CommandLine& line) {
  const size_t end = EndOfFlags(command, words);
  if (end >= words.size()) return;
  for (size_t i = words[end] == "--" ? end + 1 : end; i < words.size(); ++i)
    line.spec_fields.emplace_back("command", words[i]);
  words.resize(end);
}

std::string DescribeParseError(const CLI::App& app, const CLI::ParseError& error) {
  for (const std::string& word : app.remaining()) {
    if (!word.starts_with("--") || word == "--") continue;
    const std::string flag = word.substr(0, word.find('='));
    return absl::StrCat("there is no option ", flag, ". ", Suggestion(flag, FlagsOf(app)));
  }
  return absl::StrCat(error.what(), ".");
}

}  // namespace

std::variant<CommandLine, ExitCode> ParseCommandLine(std::vector<std::string> words) {
  CommandTree tree;
  CommandLine& line = tree.line;
  if (words.empty()) {
    PrintOut(tree.app.help());
    return kExitTrouble;
  }
  if (words[0] == kComplete) return Complete(tree, {words.begin() + 1, words.end()});
  if (words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const std::string name = words[0];
  const CLI::App* command = tree.app.get_subcommand_no_throw(name);
  if (command == nullptr && !name.starts_with('-')) {
    PrintNote(
        absl::StrCat("there is no command '", name, "'. ", Suggestion(name, CommandsOf(tree.app))));
    return kExitTrouble;
  }
  if (IsAudit(name)) line.spec_fields.emplace_back("audit", name);
  std::string stray;
  if (command != nullptr && (IsAudit(name) || name == "init")) {
    stray = StrayValue(words, EndOfFlags(*command, words));
    TakeCommand(*command, words, line);
  }
  const bool bisecting = std::ranges::count(words, "--bisect") > 0;
  if (!stray.empty()) {
    PrintNote(stray);
    return bisecting ? kExitAbortBisect : kExitTrouble;
  }
  std::ranges::reverse(words);
  try {
    tree.app.parse(words);
  } catch (const CLI::Success& help) {
    return static_cast<ExitCode>(tree.app.exit(help));
  } catch (const CLI::ParseError& error) {
    PrintNote(absl::StrCat(DescribeParseError(command != nullptr ? *command : tree.app, error),
                           " See: twinrun ", command != nullptr ? name + " " : "", "--help"));
    return bisecting ? kExitAbortBisect : kExitTrouble;
  }
  if (const size_t slash = line.job.find('/');
      line.command == CommandLine::Command::kLogs && slash != std::string::npos) {
    line.run = line.job.substr(slash + 1);
    line.job.resize(slash);
  }
  return line;
}

}  // namespace twinrun
