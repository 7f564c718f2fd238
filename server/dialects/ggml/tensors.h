// Helpers shared by the ggml operators. ggml tensors have four axes, numbered from the last.

#ifndef VERIFYOP_SERVER_DIALECTS_GGML_TENSORS_H_
#define VERIFYOP_SERVER_DIALECTS_GGML_TENSORS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "tensor/quantization.h"

namespace verifyop::core::ggml {

inline constexpr size_t kRank = 4;

// Returns inputs[index], dequantized and reshaped to `rank` axes by adding or dropping leading axes
// of size 1. An absent input stays absent.
absl::StatusOr<Value> ReadInput(OpLowering& op, size_t index, size_t rank = kRank);

// Like ReadInput(), but rows of blocks stay packed, so that only the selected rows are unpacked.
absl::StatusOr<Value> ReadPackedInput(OpLowering& op, size_t index, size_t rank = kRank);

// Like ReadInput(), for a float input that must have `shape`.
absl::StatusOr<Value> ReadInputOfShape(OpLowering& op, size_t index, const Shape& shape);

// Returns kNone unless inputs[index] is present and holds blocks.
BlockFormat GetBlockFormat(const OpLowering& op, size_t index);

// Returns `x` as it reads back from a tensor of the type of inputs[index].
absl::StatusOr<Value> ConvertToInputType(OpLowering& op, const Value& x, size_t index);

// If inputs[weights_index] holds blocks, allows for the rounding of the `activations` that they
// multiply: CPU kernels quantize those to 8 bits, and GPU kernels round both operands to f16.
absl::StatusOr<Value> AllowActivationRounding(OpLowering& op, const Value& activations,
                                              size_t weights_index);

// Gives `y` the `shape` with leading axes of size 1 added, and the storage type `dtype`.
absl::StatusOr<Value> ReshapeResult(OpLowering& op, const Value& y, const Shape& shape,
                                    DType dtype = DType::kF32);

// Tiles x to `shape`. If `allow_broadcast`, axes of size 1 are left for the consumer to broadcast.
absl::StatusOr<Value> RepeatToShape(OpLowering& op, const Value& x, const Shape& shape,
                                    bool allow_broadcast = true);

// Defines an operator that applies `step` to its first input, reshaped to four axes.
OpDef MakeOp(std::string name, AttributeDefs attributes,
             std::function<absl::StatusOr<Value>(OpLowering&, const Value&)> step);

// Returns `row` with `supports_quantization` set.
OpDef WithQuantizedInputs(OpDef row);

// Defines the int attributes `prefix`0 to `prefix`3.
AttributeDefs MakeNumberedAttributes(std::string_view prefix, int64_t default_value);
// Returns their values in row-major axis order, `prefix`3 first.
Ints ReadNumberedAttributes(const OpLowering& op, std::string_view prefix);

}  // namespace verifyop::core::ggml

#endif  // VERIFYOP_SERVER_DIALECTS_GGML_TENSORS_H_
