// A transposed convolution as a matrix product, whose result is then added into place (col2im).

#ifndef VERIFYOP_ENGINES_ONEDNN_SCATTERED_PRODUCTS_H_
#define VERIFYOP_ENGINES_ONEDNN_SCATTERED_PRODUCTS_H_

#include "absl/status/statusor.h"
#include "engines/onednn/call.h"
#include "engines/ops/conv.h"

namespace verifyop::core {

// Returns whether ScatterProducts() is faster for `conv` than oneDNN's direct kernels.
bool ShouldScatterProducts(const Conv& conv);

absl::StatusOr<Tensor> ScatterProducts(const Conv& conv, TensorSpan inputs, OneDnnCall& call);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_ONEDNN_SCATTERED_PRODUCTS_H_
