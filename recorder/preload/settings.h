// What the worker tells the preloaded library, which does two jobs in every process of a run: it
// notes the files and hosts that are used, and it keeps the probe attached when a process replaces
// its environment.
//
// The settings are a file in the run's probe folder. Each item is a tag, a value and a NUL.

#ifndef RECORDER_PRELOAD_SETTINGS_H_
#define RECORDER_PRELOAD_SETTINGS_H_

#include <cstring>
#include <string_view>

#include "recorder/session/contract.h"

namespace twinrun::preload {

inline constexpr char kSettingsFile[] = "preload";
using session::kFolderVariable;
using session::kNotesFile;

// Set in a run whose tasks must not start unless they can be protected.
inline constexpr char kProtectTasksVariable[] = "TWINRUN_PROTECT_TASKS";
// A task's supervisor gets this in place of LD_PRELOAD, and hands it back to the task.
inline constexpr char kHeldPreloadVariable[] = "TWINRUN_PRELOAD";

enum class Tag : char {
  // Paths that are looked for and not found are noted too. It has no value.
  kLogMisses = 'm',
  // The run is a record, so its writes are noted, and it is helped with none. It has no value.
  kRecord = 'r',
  // NAME=VALUE: set in each new program's environment unless NAME is.
  kDefault = 'd',
  // NAME=VALUE: put at the front of the colon-separated list NAME unless it is there.
  kPrepend = 'l',
  // As ProbeConfig.host.
  kHost = 'h',
  // The run's CUDA_VISIBLE_DEVICES, if its GPUs are its own and it may use no others.
  kGpus = 'g',
  // The JOB.STEP of Slurm's in which the run began. A process of another step is a task of srun's.
  kStep = 's',
  // A word of the command that each such task is put under.
  kTaskWord = 't',
};

// Returns the contents of the settings file, which are empty outside a run.
std::string_view Settings();

// Opens a file of the run's probe folder, without passing through any hook.
int OpenInProbeFolder(const char* name, int flags);

// Opens this host's file of that name there, to append to it.
int OpenOwnLog(const char* name);

bool IsOnFirstHost();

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
