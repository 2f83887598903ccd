// The catalogue of causes: for each kind, the pins that remove it, its wording and its fix.
//
// To add a kind, add an entry to catalogue.cc, and to the probe's catalogue if a call reveals it.

#ifndef AUDIT_CAUSES_CATALOGUE_H_
#define AUDIT_CAUSES_CATALOGUE_H_

#include <string>
#include <vector>

#include "audit/job/framework.h"
#include "audit/journals/origin.h"
#include "twinrun/v1/run.pb.h"

namespace twinrun {

// Returns the pins that could remove the suspect, the least intrusive first.
std::vector<v1::Pin> PinsFor(const Origin& origin);

// `pin` is the pin that removes the cause, or null. The caller adds the evidence.
v1::Cause DescribeCause(const Origin& origin, const v1::Pin* pin, Framework framework);

// Completes "with ...", as in "with a fixed hash seed".
std::string DescribePin(const v1::Pin& pin);
std::string DescribePins(const std::vector<v1::Pin>& pins, const std::string& separator);

// Whether the deterministic profile makes such runs match but leaves their results wrong.
bool IsHiddenByProfile(const v1::Cause& cause);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_CATALOGUE_H_
