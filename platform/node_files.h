// The names under which the files of a run's nodes are stored.

#ifndef PLATFORM_NODE_FILES_H_
#define PLATFORM_NODE_FILES_H_

#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace twinrun {

// What a node has written for the others, as SharedFiles. It is kept only while the run goes on.
inline constexpr char kSharedFiles[] = "shared";

// Node 0's files have their plain names.
inline std::string NodePrefix(int node) { return node == 0 ? "" : absl::StrCat("node", node, "-"); }

inline std::string_view WithoutNodePrefix(std::string_view name) {
  const size_t dash = name.find_first_not_of("0123456789", 4);
  const bool has_one =
      name.starts_with("node") && dash > 4 && dash != name.npos && name[dash] == '-';
  return has_one ? name.substr(dash + 1) : name;
}

inline int NodeOfFile(std::string_view name) {
  const size_t prefix = name.size() - WithoutNodePrefix(name).size();
  int node = 0;
  return prefix > 0 && absl::SimpleAtoi(name.substr(4, prefix - 5), &node) ? node : 0;
}

}  // namespace twinrun

#endif  // PLATFORM_NODE_FILES_H_
