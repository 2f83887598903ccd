#include "client/snapshot/listing.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "client/snapshot/git.h"
#include "client/terminal/terminal.h"
#include "platform/kinds_of_file.h"
#include "platform/limits.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using Entry = v1::SnapshotEntry;

// Local runs leave files beyond these limits in place. A kind is a suffix within a top folder.
constexpr int kMostOfAKind = 2'000;
constexpr int64_t kLargestStored = int64_t{16} << 20;
constexpr int64_t kMostBytesStored = int64_t{256} << 20;
constexpr int kMostFilesStored = 20'000;
constexpr size_t kMostListed = 200'000;

struct Node {
  std::string path;
  Entry::Kind kind;
  // Null for the root.
  Node* parent = nullptr;
  // Whether the file is stored whatever its size.
  bool is_kept = false;
  // Whether a folder holds, at any depth, anything stored or hidden, and anything left in place.
  bool has_own = false;
  bool has_in_place = false;
  // How many files of its kind there are.
  const int* alike = nullptr;
  int64_t size = 0;
  int64_t modified_ns = 0;
  bool executable = false;
};

void MarkAbove(Node* folder, bool Node::* flag) {
  while (folder != nullptr && !std::exchange(folder->*flag, true)) folder = folder->parent;
}

class Lister {
 public:
  explicit Lister(const ListingRules& rules) : rules_(rules) {
    for (const fs::path& path : rules.left_out)
      left_out_.insert(path.lexically_relative(rules.root));
  }

  absl::StatusOr<v1::Snapshot> List() {
    nodes_.push_back({.path = "", .kind = Entry::KIND_FOLDER, .has_own = true});
    // The walk is breadth first, because code is usually in the shallow folders.
    for (size_t next = 0; next < nodes_.size(); ++next) {  // NOLINT(modernize-loop-convert)
      Node& node = nodes_[next];
      if (node.kind != Entry::KIND_FOLDER) continue;
      const bool has_listed_enough =
          rules_.is_local && nodes_.size() > kMostListed && !node.has_own;
      absl::Status status = has_listed_enough ? absl::CancelledError() : AddFolder(node);
      if (status.ok()) continue;
      if (node.has_own) return status;
      node.kind = Entry::KIND_IN_PLACE;
    }
    const std::vector<Node*> stored = ChooseFiles();
    if (absl::Status status = CheckLimits(stored); !status.ok()) return status;
    return Entries();
  }

 private:
  absl::Status AddFolder(Node& folder) {
    std::vector<std::pair<std::string, fs::file_type>> entries;
    bool is_repository = false;
    bool has_gitignore = false;
    absl::Status status =
        ForEachEntry(rules_.root / folder.path, [&](std::string_view name, fs::file_type type) {
          entries.emplace_back(name, type);
          is_repository |= name == ".git";
          has_gitignore |= name == ".gitignore";
        });
    if (!status.ok()) return status;
    const std::string prefix = folder.path.empty() ? "" : folder.path + "/";
    if (is_repository || prefix.empty() || (has_gitignore && !has_git_)) AskGit(prefix);
    // Sorting makes the choice of files the same on every file system.
    std::ranges::sort(entries);
    for (const auto& [name, type] : entries) Add(folder, prefix + name, name, type);
    return absl::OkStatus();
  }

  void AskGit(const std::string& prefix) {
    const auto ignored = GitIgnored(rules_.root / prefix);
    has_git_ |= ignored && prefix.empty();
    if (!ignored)
      return gitignore_.Add(ReadFile(rules_.root / prefix / ".gitignore").value_or(""), prefix);
    for (const std::string& path : *ignored) ignored_by_git_.insert(prefix + path);
  }

  void Add(Node& folder, std::string path, std::string_view name, fs::file_type type) {
    const bool is_folder = type == fs::file_type::directory;
    const bool leads_to_job = is_folder && IsWithin(rules_.folder, rules_.root / path);
    const bool is_environment = is_folder && !leads_to_job && IsEnvironment(rules_.root / path);
    const std::optional<bool> ignored = rules_.patterns.Ignores(path, is_folder);
    // __pycache__ is hidden so that Python cannot use bytecode compiled from the live folder.
    if (left_out_.contains(path) ||
        (!leads_to_job && !is_environment && ignored.value_or(name == "__pycache__"))) {
      return MarkAbove(&folder, &Node::has_own);
    }
    const bool is_kept = ignored == false || folder.is_kept;
    // Credentials are stored only if a pattern keeps the file itself, not just its folder.
    const bool is_secret = !ignored && IsCredentials(is_folder ? absl::StrCat(name, "/") : name);
    const bool is_no_source = IsToolsFolder(name) || name == ".cache" ||
                              ignored_by_git_.contains(path) ||
                              gitignore_.Ignores(path, is_folder) == true;
    const bool stays = type == fs::file_type::unknown ||
                       (!leads_to_job && (is_secret || (is_no_source && !is_kept)));
    const Entry::Kind kind = is_environment                   ? Entry::KIND_ENVIRONMENT
                             : stays                          ? Entry::KIND_IN_PLACE
                             : is_folder                      ? Entry::KIND_FOLDER
                             : type == fs::file_type::symlink ? Entry::KIND_LINK
                                                              : Entry::KIND_FILE;
    Node& node = nodes_.emplace_back(std::move(path), kind, &folder, is_kept);
    if (leads_to_job) MarkAbove(&node, &Node::has_own);
    if (kind == Entry::KIND_FILE || kind == Entry::KIND_LINK) Count(node, name);
  }

  void Count(Node& file, std::string_view name) {
    const std::string_view suffix = name.substr(std::min(name.rfind('.'), name.size()));
    file.is_kept |= suffix == ".py";
    const std::string_view top = std::string_view(file.path).substr(0, file.path.find('/') + 1);
    file.alike = &++kinds_[absl::StrCat(top, suffix)];
  }

  // Returns the files and links to store. Files that are too numerous are not even measured.
  std::vector<Node*> ChooseFiles() {
    std::vector<Node*> stored;
    for (Node& node : nodes_) {
      if (node.alike == nullptr) continue;
      const bool may_stay = rules_.is_local && !node.is_kept;
      const bool is_bulk = *node.alike > kMostOfAKind || std::ssize(stored) >= kMostFilesStored;
      if (!(may_stay && is_bulk) && Measure(node) && !(may_stay && node.size > kLargestStored)) {
        stored.push_back(&node);
      } else {
        node.kind = Entry::KIND_IN_PLACE;
      }
    }
    if (!rules_.is_local) return stored;
    std::ranges::sort(stored, {},
                      [](const Node* node) { return std::tie(node->size, node->path); });
    int64_t bytes = 0;
    for (Node* node : stored) {
      bytes += node->size;
      if (bytes > kMostBytesStored && !node->is_kept) node->kind = Entry::KIND_IN_PLACE;
    }
    std::erase_if(stored, [](const Node* node) { return node->kind == Entry::KIND_IN_PLACE; });
    return stored;
  }

  // Returns false for a file that has gone, or cannot be read.
  bool Measure(Node& node) const {
    if (node.kind == Entry::KIND_LINK) return true;
    const fs::path path = rules_.root / node.path;
    struct stat file = {};
    if (lstat(path.c_str(), &file) != 0 || access(path.c_str(), R_OK) != 0) return false;
    node.size = file.st_size;
    node.executable = (file.st_mode & S_IXUSR) != 0;
    node.modified_ns = absl::ToUnixNanos(absl::TimeFromTimespec(file.st_mtim));
    return true;
  }

  absl::Status CheckLimits(const std::vector<Node*>& stored) const {
    constexpr int64_t kWorthMentioning = int64_t{256} << 20;
    constexpr char kAdvice[] =
        "Leave old outputs out with --exclude or in .twinrunignore, and name large inputs with "
        "--data.";
    int64_t bytes = 0;
    for (const Node* node : stored) bytes += node->size;
    const bool too_many = std::ssize(stored) > kMaxSnapshotEntries;
    if (!too_many && bytes <= kWorthMentioning) return absl::OkStatus();
    std::map<std::string, int64_t> by_top;
    for (const Node* node : stored)
      by_top[node->path.substr(0, node->path.find('/'))] += too_many ? 1 : node->size;
    const std::string& worst =
        std::ranges::max_element(by_top, {}, [](const auto& top) { return top.second; })->first;
    if (too_many || bytes > kMaxSnapshotBytes) {
      return absl::ResourceExhaustedError(absl::StrCat(
          rules_.root.string(), " is over the limit of ", too_many ? "100,000 files" : "1 GiB",
          " for a snapshot, mostly because of ", worst, ". ", kAdvice));
    }
    PrintNote(absl::StrCat("each run gets a copy of ", ShortSize(bytes), ", mostly ", worst, ". ",
                           kAdvice));
    return absl::OkStatus();
  }

  // Builds the snapshot. A folder with nothing stored or hidden in it stays in place as a whole.
  v1::Snapshot Entries() {
    for (Node& node : nodes_) {
      if (node.kind == Entry::KIND_FOLDER) continue;
      MarkAbove(node.parent,
                node.kind == Entry::KIND_IN_PLACE ? &Node::has_in_place : &Node::has_own);
    }
    std::vector<const Node*> shown;
    for (Node& node : nodes_) {
      if (node.parent == nullptr) continue;
      const bool is_covered = node.parent->kind == Entry::KIND_IN_PLACE;
      if (is_covered || (node.has_in_place && !node.has_own)) node.kind = Entry::KIND_IN_PLACE;
      if (!is_covered) shown.push_back(&node);
    }
    std::ranges::sort(shown, [](const Node* a, const Node* b) {
      const auto rank = [](char letter) {
        return letter == '/' ? 0 : static_cast<unsigned char>(letter);
      };
      return std::ranges::lexicographical_compare(a->path, b->path, {}, rank, rank);
    });
    v1::Snapshot snapshot;
    for (const Node* node : shown) {
      Entry& entry = *snapshot.add_entries();
      entry.set_path(node->path);
      entry.set_kind(node->kind);
      if (node->kind == Entry::KIND_LINK)
        entry.set_link_target(LinkTarget(rules_.root / node->path));
      if (node->kind != Entry::KIND_FILE) continue;
      entry.set_executable(node->executable);
      entry.set_modified_ns(node->modified_ns);
    }
    return snapshot;
  }

  // A link to something in the snapshot leads to the run's own copy, and any other to the original.
  std::string LinkTarget(const fs::path& link) const {
    std::error_code ignored;
    const fs::path target =
        (link.parent_path() / fs::read_symlink(link, ignored)).lexically_normal();
    return IsWithin(target, rules_.root) ? target.lexically_relative(link.parent_path()) : target;
  }

  const ListingRules& rules_;
  absl::flat_hash_set<std::string> left_out_;
  bool has_git_ = false;
  absl::flat_hash_set<std::string> ignored_by_git_;
  // The .gitignore rules of folders that git cannot answer for, as in a copy without the history.
  IgnoreRules gitignore_;
  std::map<std::string, int> kinds_;
  // A folder comes before what it holds.
  std::deque<Node> nodes_;
};

}  // namespace

absl::StatusOr<v1::Snapshot> ListSnapshot(const ListingRules& rules) {
  return Lister(rules).List();
}

}  // namespace twinrun
