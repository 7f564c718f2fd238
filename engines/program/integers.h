// Sums of products of integers, on a library that computes in f32.

#ifndef VERIFYOP_ENGINES_PROGRAM_INTEGERS_H_
#define VERIFYOP_ENGINES_PROGRAM_INTEGERS_H_

#include "absl/status/statusor.h"
#include "engines/engine.h"
#include "engines/ops/sum_of_products.h"

namespace verifyop::core {

// Computes `sum` exactly on `engine`, by splitting x into digits so small that every partial sum,
// in any order, is an integer that f32 represents. UNIMPLEMENTED if x needs too many digits.
absl::StatusOr<Tensor> RunWithDigitSplitting(const SumOfProducts& sum, TensorSpan inputs,
                                             Engine& engine);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_INTEGERS_H_
