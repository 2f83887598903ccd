// The pieces that the definitions of several commands share.

#ifndef CLIENT_CLI_COMMAND_BUILDER_H_
#define CLIENT_CLI_COMMAND_BUILDER_H_

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/command_tree.h"
#include "client/cli/spec_flags.h"

namespace twinrun {

// Its options write to the tree's command line, so the tree must outlive the parsing.
class CommandBuilder {
 public:
  explicit CommandBuilder(CommandTree& tree)
      : app_(tree.app), line_(tree.line), choices_(tree.choices) {}

 protected:
  using Command = CommandLine::Command;

  // Makes the option required, and accepts only one of `words` for it.
  void Restrict(CLI::Option* option, const std::vector<std::string>& words) {
    choices_[option] = words;
    option->required()->transform(CLI::IsMember(words, CLI::ignore_case).description(""));
  }

  CLI::App& Add(Command command, const std::string& name, const std::string& purpose,
                std::string_view examples) {
    CLI::App& app = *app_.add_subcommand(name, purpose);
    app.footer(
        absl::StrCat("Examples:\n  ", absl::StrReplaceAll(examples, {{"\n", "\n  "}}), "\n"));
    app.callback([&line = line_, command] { line.command = command; });
    if (!std::set{Command::kServe, Command::kBackup, Command::kSelftest, Command::kVerify,
                  Command::kInit, Command::kDemo, Command::kCompletions}
             .contains(command)) {
      app.add_option("--server", line_.server, "The address of a shared server")
          ->type_name("ADDRESS")
          ->envname("TWINRUN_SERVER");
      app.add_option("--token-file", line_.token_file,
                     "A file with your token for it, in place of TWINRUN_TOKEN")
          ->type_name("FILE")
          ->envname("TWINRUN_TOKEN_FILE");
      app.add_option("--ca", line_.authorities,
                     "The certificate that signed the server's, if it is a private one")
          ->type_name("FILE")
          ->envname("TWINRUN_CA");
    }
    return app;
  }

  CLI::App& AddJob(CLI::App& app) {
    app.add_option("JOB", line_.job, "The job's id (the newest)")->type_name("");
    return app;
  }

  void AddPython(CLI::App& app, const std::string& package) {
    const std::string help = "A Python that has " + package + " (twinrun's own, or python3)";
    app.add_option("--python", line_.python, help)->type_name("PATH");
  }

  void AddJson(CLI::App& app, const std::string& help) { app.add_flag("--json", line_.json, help); }

  static CLI::Option* AddCount(CLI::App& app, const std::string& flag, int& count, int most,
                               const std::string& help) {
    return app.add_option(flag, count, help)
        ->type_name("N")
        ->check(CLI::Range(1, most).description(""));
  }

  void AddCiFlags(CLI::App& app) {
    app.add_option("--junit", line_.junit, "Also write the verdict as JUnit XML, for CI")
        ->type_name("FILE");
    app.add_flag("--bisect", line_.bisect,
                 "Exit as git bisect needs: 125 if INCONCLUSIVE, and 128 for an error");
  }

  void AddSpecFlag(CLI::App& app, const SpecFlag& flag) {
    const std::string name = absl::StrCat("--", flag.name);
    const std::string field = absl::StrReplaceAll(flag.name, {{"-", "_"}, {"variant", "variants"}});
    const auto set = [&line = line_, field](const std::string& text) {
      line.spec_fields.emplace_back(field, text);
    };
    if (flag.value == nullptr) {
      app.add_flag_callback(name, [set] { set("true"); }, flag.help);
    } else {
      app.add_option_function<std::string>(name, set, flag.help)
          ->type_name(flag.value)
          ->trigger_on_parse();
    }
  }

  // Adds flags of kSpecFlags by their names.
  void AddSpecFlags(CLI::App& app, const std::vector<std::string_view>& names) {
    for (const SpecFlag& flag : kSpecFlags) {
      if (std::ranges::count(names, flag.name) > 0) AddSpecFlag(app, flag);
    }
  }

  CLI::App& app_;
  CommandLine& line_;
  CommandTree::Choices& choices_;
};

}  // namespace twinrun

#endif  // CLIENT_CLI_COMMAND_BUILDER_H_
