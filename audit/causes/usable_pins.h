// Fits pins, and the advice that they confirm, to the settings that a script already has.

#ifndef AUDIT_CAUSES_USABLE_PINS_H_
#define AUDIT_CAUSES_USABLE_PINS_H_

#include "audit/job/framework.h"
#include "audit/journals/origin.h"
#include "twinrun/v1/run.pb.h"

namespace twinrun {

// Whether the pin would change anything for that origin in a run like `twin`.
bool WouldChangeAnything(const v1::Pin& pin, const Origin& origin, const v1::Run& twin,
                         Framework framework);

// Rewords the advice to switch deterministic algorithms on, where the plain call is not the cure.
// `trial` is a run that had the cause's pin.
void AdaptStrictness(const v1::Run& twin, const v1::Run* trial, v1::Cause& cause);

}  // namespace twinrun

#endif  // AUDIT_CAUSES_USABLE_PINS_H_
