// Changes the catalogue's words for a cause where they depend on the case. `pin` may be null.

#ifndef AUDIT_CAUSES_WORDING_H_
#define AUDIT_CAUSES_WORDING_H_

#include <string>

#include "audit/job/framework.h"
#include "audit/journals/origin.h"

namespace twinrun {

// In these texts, {call} is the call or the operator, {value} what differs, {generator} its
// generator, {seeding} the line that seeds that, {library} the library, and {in_worker} advice for
// a loader's worker.
struct Words {
  std::string summary;
  std::string fix;
};

void AdaptOperator(const Origin& origin, const v1::Pin* pin, Framework framework, Words& words);
void AdaptUnseeded(const Origin& origin, const v1::Pin* pin, Framework framework, Words& words);
void AdaptEntropy(const Origin& origin, const v1::Pin* pin, Framework framework, Words& words);
void AdaptCompletion(const Origin& origin, const v1::Pin* pin, Framework framework, Words& words);
void AdaptUnexplained(const Origin& origin, const v1::Pin* pin, Framework framework, Words& words);
void AdaptCollective(const Origin& origin, const v1::Pin* pin, Framework framework, Words& words);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_WORDING_H_
