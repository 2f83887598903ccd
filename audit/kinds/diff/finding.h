// What the comparisons of a diff come to.

#ifndef AUDIT_KINDS_DIFF_FINDING_H_
#define AUDIT_KINDS_DIFF_FINDING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "audit/kinds/diff/values/sketches.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun::diff {

// A side's outermost model calls, from the first to the last.
struct CallRange {
  int64_t first = 0;
  int64_t last = 0;
};

// A difference that rounding is not known to explain.
struct Finding {
  enum class Kind {
    // The values differ in float64.
    kValue,
    // They agree in float64, but the real ones of `side` are too far from that.
    kAccuracy,
    // The cause is known without tracing any operator, and is in `places`.
    kKnown,
    // It may be rounding. `divergence.detail` says why that cannot be told.
    kDoubt,
  };
  Kind kind = Kind::kValue;
  v1::Divergence divergence = {};
  double error = 0;
  double allowed = 0;
  int side = 1;
  // B's has the cause's kind and wording too.
  Both<v1::Cause> places = {};
  // For EVALUATION: the calls that hold the same rows on both sides.
  Both<CallRange> calls = {};

  // Earlier findings have lower ones.
  auto order() const {
    return std::tuple(!divergence.file().empty(), divergence.step(),
                      divergence.component() == v1::OUTPUT,
                      divergence.component() == v1::EVALUATION);
  }
};

// Whether it is in a step, and not in evaluation or in what is saved.
bool IsInTraining(const v1::Divergence& divergence);

Finding MakeFinding(Finding::Kind kind, int64_t step, v1::Component component,
                    const std::string& name, const std::string& detail = "");

// All that two precise runs show.
struct Findings {
  std::optional<Finding> first;
  // What only one side has, and so was left out.
  std::set<std::string> not_compared;
  std::set<std::string> warnings;
  // For each step, the value that came nearest to what rounding allows.
  std::vector<v1::ErrorPoint> steps;
  int64_t tensors = 0;
  int64_t rows = 0;
  int64_t fields = 0;
  bool starts_alike = true;
  // By the step that they follow: the first calls that hold the same rows on both sides.
  std::map<int64_t, Both<CallRange>> first_calls;

  // Keeps it if it is the earliest so far.
  void Add(Finding finding);
};

v1::ErrorPoint MakePoint(int64_t position, const std::string& name, double error, double allowed);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_FINDING_H_
