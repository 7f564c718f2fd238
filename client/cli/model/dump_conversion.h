// Converts a dump from the form that a tool wrote to the form that the model declares.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_DUMP_CONVERSION_H_
#define VERIFYOP_CLIENT_CLI_MODEL_DUMP_CONVERSION_H_

#include "client/cli/graph/graph.h"

namespace verifyop::cli {

// Returns whether a tensor of `shape`, with its channels on axis 1, has another element order
// when they are last.
bool LayoutMatters(const Shape& shape);

// Returns `dump`, from a tool that writes feature maps channels-last, in the model's axis order.
// Such tools leave other tensors as they are. The dump's shape decides, if only one order is
// compatible with `expected`. Otherwise a dump of rank 4 or more is transposed and one of rank 3 is
// not, unless the other order is much closer to `reference`, which may have no values.
// `is_shape_inferred` says that the file had no shape, and that `dump` was given the model's.
Tensor RestoreAxisOrder(const Tensor& dump, bool is_shape_inferred, const TensorInfo& expected,
                        const Tensor& reference);

// Returns the integers of `dump`, if it holds the dequantized values of the tensor `declared`.
// Otherwise returns `dump`.
Tensor RestoreQuantizedValues(const Tensor& dump, const TensorInfo& declared);

// Undoes Graph::has_widened_io. An f32 `dump` becomes f16 if that changes no value, or if it
// `is_input`, which the runtime rounds.
Tensor RestoreNarrowTensor(Tensor dump, const TensorInfo& declared, bool is_input);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_DUMP_CONVERSION_H_
