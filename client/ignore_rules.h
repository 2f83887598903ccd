// Patterns, as in .gitignore, of files to leave out of a snapshot.

#ifndef CLIENT_IGNORE_RULES_H_
#define CLIENT_IGNORE_RULES_H_

#include <string>
#include <string_view>
#include <vector>

namespace twinrun {

class IgnoreRules {
 public:
  // Starts with version control, caches and .env files.
  IgnoreRules();

  // One pattern on each line. The last that matches a path decides.
  void Add(std::string_view lines);

  // `path` is relative to the snapshot's root.
  bool Ignores(std::string_view path, bool is_folder) const;

 private:
  struct Rule {
    // Matched against the names of a path. "**" stands for any number of them.
    std::vector<std::string> parts;
    bool only_folders = false;
    bool keeps = false;
  };

  std::vector<Rule> rules_;
};

}  // namespace twinrun

#endif  // CLIENT_IGNORE_RULES_H_
