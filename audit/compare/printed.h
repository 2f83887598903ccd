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

// Lines are paired by their words, so one that only one run prints moves no other. `stdouts` are
// the paths of the stored logs. Where one is missing, the lines have no text.
PrintedComparison ComparePrinted(const std::array<const v1::Results*, 2>& runs,
                                 const std::array<std::string, 2>& stdouts);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_PRINTED_H_
