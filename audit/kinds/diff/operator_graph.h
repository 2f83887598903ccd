// The values that two sides computed in one step, each with what it was computed from. They are
// matched by their contents, so the sides need not run the same operators.

#ifndef AUDIT_KINDS_DIFF_OPERATOR_GRAPH_H_
#define AUDIT_KINDS_DIFF_OPERATOR_GRAPH_H_

#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "audit/audit.h"
#include "audit/kinds/diff/values/sketches.h"
#include "audit/kinds/diff/values/value_files.h"

namespace twinrun::diff {

struct Node {
  Sketch sketch;
  v1::MeasuredValue::Role role = v1::MeasuredValue::ROLE_UNSPECIFIED;
  const v1::ValueSite* site = nullptr;
  // They are the indexes of earlier nodes.
  std::vector<int> inputs = {};
  std::vector<const v1::ValueSite*> views = {};
  std::string arguments = {};
  std::string type = {};
  // Nodes that play one part in different micro-batches or model calls share a group.
  int group = 0;
  // Inside `generate`, the token's number from 1.
  int64_t token = 0;
  bool follows_from_weights = false;

  // The rest are set by MatchGraphs. `partner` is a node of the other side with its values, or -1.
  bool is_matched = false;
  int partner = -1;
  double distance = 0;
  bool has_other_bits = false;

  bool is_operator() const { return role == v1::MeasuredValue::ROLE_UNSPECIFIED; }
  bool is_float() const;
};

class OperatorGraph {
 public:
  // Of several processes, it reads the one that began first. It is empty if nothing was traced.
  OperatorGraph(const v1::Run& run, const AuditContext& context);

  // All that the run had to say of its lines, including those of views.
  std::vector<const v1::ValueSite*> Sites() const;

  std::vector<Node> nodes;
  std::vector<std::vector<int>> groups;

 private:
  std::list<ValueFile> files_;
};

// Two values match if they are no further apart than `tolerance`, nor than the band allows. Those
// that agree as closely as float64 can always do. With `weights_match`, so do all weights.
void MatchGraphs(Both<OperatorGraph>& graphs, const Band& band, double tolerance,
                 bool weights_match);

// How far apart float64's own rounding can take two values.
double Float64Band(const Band& band, const Sketch& first, const Sketch& second);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_OPERATOR_GRAPH_H_
