// Reads and converts the elements of a tensor.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_TENSOR_VALUES_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_TENSOR_VALUES_H_

#include <span>
#include <vector>

#include "verifyop/tensor.h"

namespace verifyop::cli {

// Returns the elements in row-major order. `tensor` must have real values.
std::vector<double> ReadElements(const Tensor& tensor);

// `values` must have one element for each of `shape`, within the range of an integer `dtype`.
Tensor MakeTensorFromValues(std::span<const double> values, DType dtype, Shape shape);

// Returns `tensor` with its values rounded to `dtype`. Both must be float dtypes.
Tensor ConvertFloats(const Tensor& tensor, DType dtype);

// Returns an f16 `weight` as f32, and any other unchanged. A check's default precision is that of
// its narrowest float tensor, which must not be a weight that is only stored in f16.
Tensor WidenStoredWeight(const Tensor& weight);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_TENSOR_VALUES_H_
