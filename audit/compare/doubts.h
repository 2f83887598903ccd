// A doubt is a difference in results that may only be a time, a speed or a timed checkpoint.

#ifndef AUDIT_COMPARE_DOUBTS_H_
#define AUDIT_COMPARE_DOUBTS_H_

#include <map>
#include <string>

#include "twinrun/v1/report.pb.h"

namespace twinrun {

// The key names the field or file, and is the same whichever two runs of the command are compared.
using Doubts = std::map<std::string, v1::Divergence>;

// This suffix marks the key of a difference that cannot be a time, even if it follows the clock.
inline constexpr char kNoTime[] = " (no time)";

// Which differences to leave out of a comparison.
enum class Tolerance {
  // Values that the runs have traced to the same readings of the clock, or to made-up names.
  kKnownTimes,
  kNone,
};

}  // namespace twinrun

#endif  // AUDIT_COMPARE_DOUBTS_H_
