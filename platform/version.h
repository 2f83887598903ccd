// The version of this build.

#ifndef PLATFORM_VERSION_H_
#define PLATFORM_VERSION_H_

namespace twinrun {

inline constexpr char kVersion[] = "0.1.0";

// The version of the rules that plan and judge runs, which is stored in Job.rules.
// docs/contributing.md says when to raise it.
inline constexpr int kRules = 4;
// From these rules on, a check judges the command as it was typed, and results are compared.
inline constexpr int kRulesWithResults = 3;
// From these on, the twins of a check take looks before they run whole.
inline constexpr int kRulesWithLooks = 4;

}  // namespace twinrun

#endif  // PLATFORM_VERSION_H_
