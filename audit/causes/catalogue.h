// The catalogue of causes: for each kind, the pins that take it away, its wording and its fix.
//
// A new kind is one entry in catalogue.cc. If a call reveals it, the probe's catalogue gets one
// too.

#ifndef AUDIT_CAUSES_CATALOGUE_H_
#define AUDIT_CAUSES_CATALOGUE_H_

#include <string>
#include <vector>

#include "audit/causes/origin.h"
#include "twinrun/v1/run.pb.h"

namespace twinrun {

// The experiments that could take the suspect away, the mildest first.
std::vector<v1::Pin> PinsFor(const Origin& origin);

// `pin` is the one that takes it away, or null. The caller adds the evidence.
v1::Cause DescribeCause(const Origin& origin, const v1::Pin* pin, v1::Probe::Language language);

// Completes "with ...", as in "with a fixed hash seed".
std::string DescribePin(const v1::Pin& pin);

// Whether the deterministic profile makes such runs match but leaves their results wrong.
bool IsHiddenByProfile(const v1::Cause& cause);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_CATALOGUE_H_
