// The version of this build.

#ifndef PLATFORM_VERSION_H_
#define PLATFORM_VERSION_H_

namespace twinrun {

inline constexpr char kVersion[] = "0.1.0";

// For Job.rules. docs/contributing.md says when to raise it.
inline constexpr int kRules = 2;

}  // namespace twinrun

#endif  // PLATFORM_VERSION_H_
