// Words the findings of a seeds audit.

#ifndef AUDIT_KINDS_SEEDS_SENTENCES_H_
#define AUDIT_KINDS_SEEDS_SENTENCES_H_

#include <string>

#include "twinrun/v1/seeds.pb.h"

namespace twinrun {

// `alike` is whether the two variants had the same losses on every seed.
std::string Sentence(const v1::SeedStudy& study, const v1::VariantComparison& comparison,
                     bool alike);

// The whole study in one line.
std::string Answer(const v1::SeedStudy& study);

// "p = 0.03", "p < 0.0001".
std::string PValue(double p);

// Formats a value with enough digits to show a tenth of `noise`, or with four if there is none.
std::string Figure(double value, double noise = 0);

}  // namespace twinrun

#endif  // AUDIT_KINDS_SEEDS_SENTENCES_H_
