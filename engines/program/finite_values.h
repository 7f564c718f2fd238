// Keeps NaN and infinity away from libraries, which do not specify how they handle them.

#ifndef VERIFYOP_ENGINES_PROGRAM_FINITE_VALUES_H_
#define VERIFYOP_ENGINES_PROGRAM_FINITE_VALUES_H_

#include "absl/status/statusor.h"
#include "engines/engine.h"

namespace verifyop::core {

// Like RunInSlices(), but returns UNIMPLEMENTED if an input or the result is not finite in `dtype`.
// If `may_bound_stats`, the known `max_abs` of the result may be an upper bound, which saves a
// pass.
absl::StatusOr<Tensor> RunOnFiniteValues(const Primitive& primitive, TensorSpan inputs,
                                         Engine& engine, DType dtype, bool may_bound_stats = false);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_FINITE_VALUES_H_
