#include "worker/supervisor/landlock.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdint>

#include "worker/supervisor/checked.h"

namespace twinrun {
namespace {

namespace fs = std::filesystem;

// From linux/landlock.h, which is newer than the headers of the oldest supported system.
constexpr int kCreateRuleset = 444;
constexpr int kAddRule = 445;
constexpr int kRestrictSelf = 446;
constexpr int kAskForVersion = 1;
constexpr int kRuleForPath = 1;
constexpr uint64_t kWriteFile = 1 << 1 | 1 << 14;
// These bits are the rights to remove, make and move each kind of entry.
constexpr uint64_t kChangeFolder = (1 << 14) - (1 << 4);

struct [[gnu::packed]] PathRule {
  uint64_t allowed;
  int32_t file;
};

void Allow(long ruleset, const fs::path& path, uint64_t allowed) {
  const PathRule rule = {allowed, open(path.c_str(), O_PATH | O_CLOEXEC)};
  if (rule.file < 0) return;
  Checked(syscall(kAddRule, ruleset, kRuleForPath, &rule, 0), "adding a rule to Landlock");
  close(rule.file);
}

}  // namespace

bool HasLandlock() { return syscall(kCreateRuleset, nullptr, 0, kAskForVersion) >= 3; }

void LimitWritesTo(const std::vector<fs::path>& paths) {
  constexpr uint64_t kAll = kWriteFile | kChangeFolder;
  const long ruleset = Checked(syscall(kCreateRuleset, &kAll, sizeof kAll, 0), "using Landlock");
  for (const char* folder : {"/dev", "/proc"}) Allow(ruleset, folder, kWriteFile);
  Allow(ruleset, "/dev/shm", kAll);
  for (const fs::path& path : paths) {
    std::error_code ignored;
    Allow(ruleset, path, fs::is_directory(path, ignored) ? kAll : kWriteFile);
  }
  Checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "giving up new privileges");
  Checked(syscall(kRestrictSelf, ruleset, 0), "entering Landlock");
  close(static_cast<int>(ruleset));
}

}  // namespace twinrun
