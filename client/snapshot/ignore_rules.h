// Patterns, as in .gitignore, of files to leave out of a snapshot.

#ifndef CLIENT_SNAPSHOT_IGNORE_RULES_H_
#define CLIENT_SNAPSHOT_IGNORE_RULES_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace twinrun {

class IgnoreRules {
 public:
  // Adds one pattern for each line. The last pattern that matches a path decides. The patterns
  // apply below `folder`, which is relative to the snapshot's root and ends with a slash.
  void Add(std::string_view lines, std::string_view folder = "");

  // `path` is relative to the snapshot's root. Returns false if a pattern with ! keeps it, and
  // nullopt if no pattern matches.
  std::optional<bool> Ignores(std::string_view path, bool is_folder) const;

 private:
  struct Rule {
    std::string folder;
    // These match the components of a path in turn. "**" matches any number of components.
    std::vector<std::string> parts;
    bool only_folders = false;
    bool keeps = false;
  };

  std::vector<Rule> rules_;
};

}  // namespace twinrun

#endif  // CLIENT_SNAPSHOT_IGNORE_RULES_H_
