// Splits a long library call, which cannot be interrupted, into calls on slices of its result.

#ifndef VERIFYOP_ENGINES_PROGRAM_SLICES_H_
#define VERIFYOP_ENGINES_PROGRAM_SLICES_H_

#include <optional>

#include "absl/status/statusor.h"
#include "engines/engine.h"

namespace verifyop::core {

// Like engine.Run() on `inputs` converted to `dtype`, but converts large inputs one slice at a
// time. It also splits a convolution, matrix product or pooling that takes longer than a fraction
// of a second, or costs more than `max_call_cost`, and polls for cancellation between the calls.
// The work of every other primitive is proportional to its memory.
absl::StatusOr<Tensor> RunInSlices(const Primitive& primitive, TensorSpan inputs, Engine& engine,
                                   DType dtype, std::optional<double> max_call_cost = std::nullopt);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_SLICES_H_
