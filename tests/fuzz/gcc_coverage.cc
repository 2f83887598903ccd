// Lets libFuzzer follow code that GCC has instrumented. GCC has only the oldest kind of coverage,
// which libFuzzer has dropped, so this counts edges in the table that it offers for other sources.

#include <cstddef>
#include <cstdint>

namespace {

constexpr size_t kCounters = 1 << 16;
__attribute__((section("__libfuzzer_extra_counters"), used, retain)) uint8_t counters[kCounters];
thread_local uintptr_t previous = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the compiler and the linker choose these names.
extern "C" {

__attribute__((no_sanitize_address)) void __wrap___sanitizer_cov_trace_pc() {
  const auto place = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  uint8_t& counter = counters[(place ^ previous) % kCounters];
  counter += static_cast<int>(counter < UINT8_MAX);
  previous = place >> 1;
}

void __sanitizer_cov_trace_cmpf(float, float) {}
void __sanitizer_cov_trace_cmpd(double, double) {}
}
// NOLINTEND(bugprone-reserved-identifier)
