// A copy of the values in one step of a trace, which outlives the trace's reader.

#ifndef AUDIT_KINDS_RESUME_STEP_VALUES_H_
#define AUDIT_KINDS_RESUME_STEP_VALUES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "audit/compare/trace_scan.h"

namespace twinrun {

class StepValues {
 public:
  using Filter = std::function<bool(const trace::Slot&)>;
  struct Tally {
    int equal = 0;
    int unequal = 0;
    // The name of the first unequal value, and whether the other step lacks it.
    std::string name;
    bool missing = false;
  };

  StepValues() = default;
  StepValues(const trace::Reader& reader, const trace::Record& record);

  // Compares this step's values that pass the filter with the other's. Optional ones that the
  // other lacks are left out.
  Tally Against(const StepValues& other, const Filter& filter) const;
  int Count(const Filter& filter) const;
  // Returns the digests of the values that pass the filter, concatenated.
  std::string Contents(const Filter& filter) const;

 private:
  struct Value {
    trace::Slot slot;
    Digest digest;
  };
  std::vector<Value> values_;
  // Indices into `values_`, by component, flags and name.
  std::map<std::tuple<trace::Component, uint32_t, std::string>, size_t> indices_;
};

// Passes the values of one component that have exactly these flags, kSlotScalar aside.
StepValues::Filter Only(trace::Component component, uint32_t flags = 0);

// The flags of the state that goes into a step.
inline constexpr uint32_t kStart = trace::kSlotCarried | trace::kSlotClue;

// Calls back with each step from 1 on, for as long as the callback returns true.
void ForEachStep(const std::string& path,
                 const std::function<bool(int64_t, const StepValues&)>& visit);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RESUME_STEP_VALUES_H_
