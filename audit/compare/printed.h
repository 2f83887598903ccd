// Finds the lines that two runs printed or logged differently, times aside.

#ifndef AUDIT_COMPARE_PRINTED_H_
#define AUDIT_COMPARE_PRINTED_H_

#include <array>
#include <string>
#include <vector>

#include "twinrun/v1/report.pb.h"
#include "twinrun/v1/results.pb.h"

namespace twinrun {

struct PrintedComparison {
  std::vector<v1::PrintedLine> first_lines;
  int differing = 0;
};

// Lines are paired by their words, so an extra line in one run does not shift the rest. `stdouts`
// are the paths of the stored logs. If a log is missing, its lines are reported without text.
PrintedComparison ComparePrinted(const std::array<const v1::Results*, 2>& runs,
                                 const std::array<std::string, 2>& stdouts);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_PRINTED_H_
