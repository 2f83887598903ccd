// Chooses the XXH3 variant for the CPU at run time.

#ifndef RECORDER_DIGEST_INSTRUCTION_SET_H_
#define RECORDER_DIGEST_INSTRUCTION_SET_H_

#include <span>

#include "recorder/digest/xxh3.h"

namespace twinrun {

struct InstructionSet {
  const char* name;
  HashFunction hash;
};

// Returns the variants that this CPU can run, fastest first. There is always at least one.
std::span<const InstructionSet> UsableInstructionSets();

inline const InstructionSet& BestInstructionSet() { return UsableInstructionSets().front(); }

}  // namespace twinrun

#endif  // RECORDER_DIGEST_INSTRUCTION_SET_H_
