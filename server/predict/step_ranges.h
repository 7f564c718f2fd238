// The range of each step's reference values, and errors measured against those values.

#ifndef VERIFYOP_SERVER_PREDICT_STEP_RANGES_H_
#define VERIFYOP_SERVER_PREDICT_STEP_RANGES_H_

#include <vector>

#include "engines/arithmetic.h"
#include "engines/program/program.h"
#include "engines/tensor.h"
#include "server/judge/reference.h"

namespace verifyop::core {

struct StepRange {
  // Whether `x`, a value of this step, stands for minus infinity.
  bool IsMasked(double x) const { return has_mask && x <= -kF16.max; }

  double peak = 0;  // The largest finite magnitude that is not masked.
  // Whether it is an attention mask, or passes one on. Converters clamp a mask to the format's
  // range, so it does not overflow.
  bool has_mask = false;
  bool has_nan = false;
};

// Returns one range for each step. Those of integer steps are empty.
std::vector<StepRange> ComputeStepRanges(const ReferenceResult& reference);

// Returns the error of `actual` as the proto's TensorPrediction defines it. `reference` and `range`
// are those of a step whose result has `dtype`.
double ComputeRelativeError(const Tensor& actual, const Tensor& reference, DType dtype,
                            const StepRange& range);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_PREDICT_STEP_RANGES_H_
