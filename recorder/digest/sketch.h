// Sums a tensor up in a few numbers, from which its distance to another can be estimated.
//
// Each number is a sum of f(x) over the elements. So neither their order nor zeros matter, and the
// sketches of the parts of a tensor add up to that of the whole. Each f is x times a function that
// zigzags with the logarithm of x, and its slope is 1 in the root mean square. Small changes to the
// elements then move each sum by about their norm.

#ifndef RECORDER_DIGEST_SKETCH_H_
#define RECORDER_DIGEST_SKETCH_H_

#include <cstdint>
#include <span>

#include "recorder/twinrun_recorder.h"

namespace twinrun {

// `real` is as long as `precise`.
twinrun_sketch SketchOf(std::span<const double> precise, std::span<const double> real);

void AddSketch(const twinrun_sketch& part, twinrun_sketch& whole);

// Fills `samples` as twinrun_sample describes, and returns how many there are.
size_t SamplesOf(std::span<const double> precise, std::span<const double> real,
                 std::span<uint64_t> samples);

}  // namespace twinrun

#endif  // RECORDER_DIGEST_SKETCH_H_
