#include "worker/supervisor/process_tree.h"

#include <dirent.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <memory>

namespace twinrun {
namespace {

std::string ProcFolder(pid_t pid) { return "/proc/" + std::to_string(pid); }

std::vector<pid_t> NumberedEntries(const std::string& path) {
  std::vector<pid_t> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (const long number = std::strtol(entry->d_name, nullptr, 10))
      numbers.push_back(static_cast<pid_t>(number));
  }
  return numbers;
}

std::vector<pid_t> ListedChildren(pid_t parent) {
  std::vector<pid_t> children;
  for (const pid_t thread : NumberedEntries(ProcFolder(parent) + "/task")) {
    std::ifstream list(ProcFolder(parent) + "/task/" + std::to_string(thread) + "/children");
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

std::map<pid_t, std::vector<pid_t>> ChildrenOfEveryProcess() {
  std::map<pid_t, std::vector<pid_t>> children;
  for (const pid_t pid : NumberedEntries("/proc")) {
    std::string stat;
    std::getline(std::ifstream(ProcFolder(pid) + "/stat"), stat, '\0');
    // "pid (name) S parent ...", where the name can hold anything.
    const size_t name_end = stat.rfind(')');
    if (name_end == std::string::npos || name_end + 4 >= stat.size()) continue;
    children[static_cast<pid_t>(std::strtol(&stat[name_end + 4], nullptr, 10))].push_back(pid);
  }
  return children;
}

}  // namespace

std::vector<Descendant> Descendants(pid_t ancestor) {
  // Not every kernel is built with the lists of children.
  const bool listed = access("/proc/thread-self/children", R_OK) == 0;
  std::map<pid_t, std::vector<pid_t>> scanned;
  if (!listed) scanned = ChildrenOfEveryProcess();
  std::vector<Descendant> found;
  for (size_t next = 0; next <= found.size(); ++next) {
    const pid_t parent = next == 0 ? ancestor : found[next - 1].pid;
    for (const pid_t child : listed ? ListedChildren(parent) : scanned[parent])
      found.push_back({child, parent});
  }
  return found;
}

std::vector<std::string> CommandLine(pid_t pid) {
  std::vector<std::string> words;
  std::ifstream file(ProcFolder(pid) + "/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::string ProgramName(pid_t pid) {
  std::string name;
  std::getline(std::ifstream(ProcFolder(pid) + "/comm"), name);
  return name;
}

bool IsLoaderWorker(pid_t pid) { return ProgramName(pid) == "pt_data_worker"; }

bool HasFrameworkLoaded(pid_t pid) {
  std::ifstream maps(ProcFolder(pid) + "/maps");
  for (std::string line; std::getline(maps, line);) {
    // A linker maps the library too, but not to run it.
    const auto has = [&](const char* part) { return line.find(part) != line.npos; };
    if (has(" r-xp ") && (has("/libtorch_cpu") || has("/libtensorflow_framework") ||
                          has("/libjax_common") || has("/xla_extension"))) {
      const std::vector<std::string> words = CommandLine(pid);
      return !words.empty() && !words[0].ends_with("torch_shm_manager");
    }
  }
  return false;
}

}  // namespace twinrun
