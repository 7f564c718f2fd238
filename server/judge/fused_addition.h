// A runtime may fuse a convolution or matrix product with the addition that follows it, by starting
// each sum from the addend. Every partial sum is then rounded at the addend's magnitude.

#ifndef VERIFYOP_SERVER_JUDGE_FUSED_ADDITION_H_
#define VERIFYOP_SERVER_JUDGE_FUSED_ADDITION_H_

#include "engines/program/program.h"
#include "engines/tensor.h"
#include "server/judge/reference.h"

namespace verifyop::core {

// Returns the lazy bound on that rounding, or an absent tensor unless `step` is such an addition.
// It is for sums in f32 or f64. The bound for 16-bit sums would hide faults in a residual stream.
Tensor MakeFusedAdditionBound(const ReferenceResult& reference, const ProgramStep& step,
                              Precision precision);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_FUSED_ADDITION_H_
