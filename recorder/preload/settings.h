// What the worker tells the preloaded library, which does two jobs in every process of a run: it
// guards the user's files, and it keeps the probe attached when a process replaces its environment.
//
// The settings are a file in the run's probe folder. Each item is a tag, a value and a NUL.

#ifndef RECORDER_PRELOAD_SETTINGS_H_
#define RECORDER_PRELOAD_SETTINGS_H_

#include <cstdint>
#include <cstring>
#include <string_view>

namespace twinrun::preload {

// Names the run's probe folder.
inline constexpr char kFolderVariable[] = "TWINRUN_PROBE_FOLDER";
inline constexpr char kSettingsFile[] = "preload";
inline constexpr char kNotesFile[] = "notes";

// Paths are absolute, with links resolved.
enum class Tag : char {
  // Nanoseconds since 1970, in decimal.
  kJobStart = 'j',
  kRunStart = 'r',
  // A folder that is the run's own.
  kPrivate = 'p',
  // May be changed, with no note.
  kAllowed = 'a',
  // The same, except under a kProtected folder.
  kCache = 'c',
  kProtected = 'u',
  // NAME=VALUE: set in each new program's environment unless NAME is.
  kDefault = 'd',
  // NAME=VALUE: put at the front of the colon-separated list NAME unless it is there.
  kPrepend = 'l',
};

// All items, or nothing outside a run.
std::string_view Settings();
const char* ProbeFolder();
int64_t SettingNumber(Tag tag);

// Calls `matches` with the value of each item that has the tag, until it returns true. Values are
// followed by a NUL.
template <typename Predicate>
bool AnySetting(Tag tag, Predicate matches) {
  const std::string_view all = Settings();
  for (const char* item = all.data(); item < all.end(); item += std::strlen(item) + 1) {
    if (*item == static_cast<char>(tag) && matches(std::string_view(item + 1))) return true;
  }
  return false;
}

}  // namespace twinrun::preload

#endif  // RECORDER_PRELOAD_SETTINGS_H_
