// Follows a difference from the ranks that put it into a collective to those that get it.
//
// A rank's journal may be read before those of the ranks that it waits for. So what a collective
// writes first gets an origin that stands for the collective, which is resolved at the end.

#ifndef AUDIT_JOURNALS_COLLECTIVES_H_
#define AUDIT_JOURNALS_COLLECTIVES_H_

#include <map>
#include <set>
#include <string>

#include "audit/journals/taint.h"

namespace twinrun {

class Collectives {
 public:
  // Notes one rank's part in the collective of that name: the origin that stands for its outputs,
  // and the origins of its inputs.
  void Take(const std::string& name, int origin, const Taint& inputs);

  // Replaces each such origin by those of the collective's inputs, on all ranks. If no inputs
  // differed and nothing else explains the sink, the last such collective stays as the origin.
  // Returns all that are no longer origins.
  std::set<int> Resolve(Taint& sink) const;

 private:
  // Returns the origins that are no collectives, and adds those with equal inputs to `own`.
  std::set<int> Expand(const std::set<int>& origins, std::set<int>& own,
                       std::set<int>& hints) const;

  std::map<int, std::string> names_;
  std::map<std::string, Taint> inputs_;
};

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_COLLECTIVES_H_
