// An origin is an event at which two runs come to differ although its inputs were equal.

#ifndef AUDIT_JOURNALS_ORIGIN_H_
#define AUDIT_JOURNALS_ORIGIN_H_

#include <set>
#include <string>
#include <vector>

#include "twinrun/v1/journal.pb.h"

namespace twinrun {

struct Origin {
  v1::Cause::Kind kind = v1::Cause::KIND_UNSPECIFIED;
  v1::JournalSite site = {};
  // The generator or expression whose value differs. It is empty if the runs took different paths.
  std::string subject = {};
  // The first event at which it showed.
  v1::JournalEvent event = {};
  // The statement that was under way makes or reads a set.
  bool unordered = false;
  // The sets that this statement reads, and the library of an object that it reads.
  std::set<std::string> sets = {};
  std::string library = {};
  // It showed in a thread or a process that another started.
  bool in_helper = false;
  int rank = 0;
  // Further lines, as "train.py:6", that the same pin covers and that reach the divergence too.
  std::set<std::string> also_at = {};
  // The user's lines that led to this one, innermost first, as "train.py:40".
  std::vector<std::string> callers = {};
  // For a generator that is seeded late, this is the line that seeds it.
  v1::JournalSite seeding = {};
  // The line that seeds a generator with this origin's value, once, as "train.py:9".
  std::string seeds_at = {};
  std::vector<v1::TracedEvent> trace = {};
};

// The kind of cause that an operator would be: `usual`, unless the probe has named one of these.
inline v1::Cause::Kind KindAt(const v1::JournalSite& site, v1::Cause::Kind usual) {
  const v1::Cause::Kind named = site.source();
  return named == v1::Cause::KIND_KERNEL || named == v1::Cause::KIND_UNSEEN_WRITER ||
                 named == v1::Cause::KIND_UNAWAITED_COLLECTIVE
             ? named
             : usual;
}

}  // namespace twinrun

#endif  // AUDIT_JOURNALS_ORIGIN_H_
