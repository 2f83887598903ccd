// Limits that more than one of client, server and worker must know.

#ifndef PLATFORM_LIMITS_H_
#define PLATFORM_LIMITS_H_

#include <cstdint>

namespace twinrun {

inline constexpr int64_t kMaxSnapshotBytes = int64_t{1} << 30;
inline constexpr int kMaxSnapshotEntries = 100'000;
inline constexpr int64_t kMaxChunkBytes = int64_t{1} << 20;
inline constexpr int kMaxNodes = 1024;
// The most bytes that are stored of each file of a run, other than its traces.
inline constexpr int64_t kMaxLogSize = int64_t{256} << 20;

// Defaults that the flags of `twinrun serve` override.
inline constexpr int kDefaultAttempts = 3;
inline constexpr int kDefaultQueueLimit = 100'000;
inline constexpr int64_t kDefaultTraceLimit = int64_t{256} << 30;
inline constexpr int kDefaultSlurmLimit = 64;

}  // namespace twinrun

#endif  // PLATFORM_LIMITS_H_
