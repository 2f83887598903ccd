// The names that a worker and its probes agree on. twinrun/v1/probe.proto has their messages.

#ifndef RECORDER_SESSION_CONTRACT_H_
#define RECORDER_SESSION_CONTRACT_H_

#include <sys/utsname.h>

#include <array>
#include <cctype>
#include <string_view>

namespace twinrun::session {

inline constexpr int kVersion = 2;

// The variable names the run's probe folder, which holds the files that follow.
inline constexpr char kFolderVariable[] = "TWINRUN_PROBE_FOLDER";
inline constexpr char kConfigFile[] = "config.json";
inline constexpr char kRecorderLink[] = "recorder.so";
inline constexpr char kStopFile[] = "stop";
inline constexpr char kNotesFile[] = "notes";

// An atomic int64_t of the preloaded library, which a record's session keeps at the latest step.
inline constexpr char kStepSymbol[] = "twinrun_preload_step";

// If a run has several nodes, this gives a process's own. For a task that Slurm's srun has started,
// the second gives its number.
inline constexpr char kNodeVariable[] = "TWINRUN_NODE";
inline constexpr char kTaskVariable[] = "TWINRUN_TASK";

// Returns the ending of the files that this host appends to, as ProbeConfig.host describes it. It
// is empty on the first host. It uses no heap, since the preloaded library calls it.
inline std::array<char, sizeof(utsname::nodename) + 1> HostSuffix(std::string_view first_host) {
  std::array<char, sizeof(utsname::nodename) + 1> suffix = {};
  utsname system = {};
  if (first_host.empty() || uname(&system) != 0 || first_host == system.nodename) return suffix;
  suffix[0] = '@';
  for (size_t i = 0; system.nodename[i] != '\0'; ++i)
    suffix[i + 1] =
        system.nodename[i] > 0 && std::isalnum(system.nodename[i]) != 0 ? system.nodename[i] : '_';
  return suffix;
}

}  // namespace twinrun::session

#endif  // RECORDER_SESSION_CONTRACT_H_
