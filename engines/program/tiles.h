// The definition of a large sum of products, in an order that reuses its factors.

#ifndef VERIFYOP_ENGINES_PROGRAM_TILES_H_
#define VERIFYOP_ENGINES_PROGRAM_TILES_H_

#include "engines/ops/sum_of_products.h"

namespace verifyop::core {

// Returns whether enough elements of `sum` share factors for tiling to be faster.
bool ShouldUseTiles(const SumOfProducts& sum);

// Computes all of `sum`, bit-identical to ComputeReference().
Tensor ComputeReferenceInTiles(const SumOfProducts& sum, TensorSpan inputs);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_TILES_H_
