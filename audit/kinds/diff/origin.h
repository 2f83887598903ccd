// Follows a value that differs back to the operator where the two sides part.
//
// A rewritten stretch has values of its own, but ends in one that both sides have. So only a path
// of unmatched values that reaches the difference counts, and its start is the origin.

#ifndef AUDIT_KINDS_DIFF_ORIGIN_H_
#define AUDIT_KINDS_DIFF_ORIGIN_H_

#include <vector>

#include "audit/kinds/diff/finding.h"
#include "audit/kinds/diff/operator_graph.h"

namespace twinrun::diff {

struct Origin {
  // Either may be null, where a side only lacks what the other does.
  Both<const Node*> nodes = {};
  // Both sides run the same operator on inputs that agree, and those lie on either side of a tie.
  bool is_tie = false;
};

// These two leave the graphs matched. `weights_match` is as for MatchGraphs.
Origin FindOrigin(Both<OperatorGraph>& graphs, const Band& band, const Finding& finding,
                  bool weights_match);
// Finds B's first operator whose values are A's, but for their real bits. A's may be null.
Origin FindFirstRounded(Both<OperatorGraph>& graphs, const Band& band);

// A point for each of B's operators that has a counterpart. Its position is its node's index
// plus 1.
std::vector<v1::ErrorPoint> ErrorsOfOperators(const Both<OperatorGraph>& graphs, const Band& band);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_ORIGIN_H_
