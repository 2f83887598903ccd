// The names that a worker and its probes agree on. twinrun/v1/probe.proto has their messages.

#ifndef RECORDER_SESSION_CONTRACT_H_
#define RECORDER_SESSION_CONTRACT_H_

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

}  // namespace twinrun::session

#endif  // RECORDER_SESSION_CONTRACT_H_
