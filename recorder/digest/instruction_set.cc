#include "recorder/digest/instruction_set.h"

namespace twinrun {

std::span<const InstructionSet> UsableInstructionSets() {
  static constexpr InstructionSet kAll[] = {
      {"avx512", Xxh3Avx512}, {"avx2", Xxh3Avx2}, {"baseline", Xxh3Baseline}};
  const size_t first = __builtin_cpu_supports("avx512f") ? 0
                       : __builtin_cpu_supports("avx2")  ? 1
                                                         : 2;
  return std::span(kAll).subspan(first);
}

}  // namespace twinrun
