// Tests the errors in units of their allowances. That weighs small and large elements equally, and
// is tighter than whole_tensor_check.h in f32 and f64.

#ifndef VERIFYOP_SERVER_JUDGE_SYSTEMATIC_ERROR_H_
#define VERIFYOP_SERVER_JUDGE_SYSTEMATIC_ERROR_H_

#include "engines/tensor.h"
#include "server/judge/diff.h"
#include "server/judge/expectation.h"

namespace verifyop::core {

// An RMS of error / allowance up to this value always passes.
inline constexpr double kMinRmsBoundFraction = 0.15;

// Returns whether the errors of `actual`, each within its allowance, have a larger mean square,
// slope or bias than rounding can produce.
bool HasSystematicError(const ExpectedOutput& expectation, const Tensor& actual,
                        const TensorComparison& comparison);

// Returns false if `actual` contains a subnormal value, which rules out flush-to-zero. Scans only a
// prefix of a large tensor.
bool MayFlushSubnormals(const ExpectedOutput& expectation, const Tensor& actual);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_SYSTEMATIC_ERROR_H_
