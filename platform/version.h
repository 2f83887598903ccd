// The version of this build.

#ifndef PLATFORM_VERSION_H_
#define PLATFORM_VERSION_H_

namespace twinrun {

inline constexpr char kVersion[] = "0.1.0";

// The version of the rules that plan and judge runs, which is stored in Job.rules.
// docs/contributing.md says when to raise it.
inline constexpr int kRules = 5;
// From these rules on, a check judges the command as it was typed, and results are compared.
inline constexpr int kRulesWithResults = 3;
// From these on, the twins of a check take looks before they run whole.
inline constexpr int kRulesWithLooks = 4;
// From these on, diagnose tries TF32 in cuDNN apart, and a run must keep to its own GPUs.
inline constexpr int kRulesWithNodes = 5;

}  // namespace twinrun

#endif  // PLATFORM_VERSION_H_
