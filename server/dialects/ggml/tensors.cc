#include "server/dialects/ggml/tensors.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/block_formats.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/steps/blocks.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/quantize.h"

namespace verifyop::core::ggml {

absl::StatusOr<Value> ReadInput(OpLowering& op, size_t index, size_t rank) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadPackedInput(op, index, rank));
  return Unpack(op, x, GetBlockFormat(op, index));
}

absl::StatusOr<Value> ReadPackedInput(OpLowering& op, size_t index, size_t rank) {
  Value x = op.input(index);
  if (GetBlockFormat(op, index) == BlockFormat::kNone) {
    ABSL_ASSIGN_OR_RETURN(x, DequantizeInput(op, index));
  }
  if (IsMiniFloat(x.dtype)) {
    ABSL_ASSIGN_OR_RETURN(x, Cast(op, x, DType::kF32));
  }
  const Shape padded_shape = PadToRank(x.shape, rank);
  const Shape trailing_shape(padded_shape.end() - static_cast<int64_t>(rank), padded_shape.end());
  if (ElementCount(trailing_shape) != ElementCount(padded_shape))
    return InvalidArgumentError(op.DescribeInput(index), " may have only ", rank,
                                " axes above size 1");
  return Reshape(op, x, trailing_shape);
}

absl::StatusOr<Value> ReadInputOfShape(OpLowering& op, size_t index, const Shape& shape) {
  ABSL_ASSIGN_OR_RETURN(Value x, ReadInput(op, index, shape.size()));
  if (x.present() && (x.shape != shape || !IsFloat(x.dtype)))
    return InvalidArgumentError(op.DescribeInput(index), " must be a float tensor of shape ",
                                ToString(shape));
  return x;
}

BlockFormat GetBlockFormat(const OpLowering& op, size_t index) {
  return op.input(index).present() ? op.context().input_quantization[index].block_format
                                   : BlockFormat::kNone;
}

absl::StatusOr<Value> ConvertToInputType(OpLowering& op, const Value& x, size_t index) {
  const BlockFormat format = GetBlockFormat(op, index);
  if (format != BlockFormat::kNone) return RoundToBlockFormat(op, x, format);
  if (op.context().input_quantization[index].present())
    return InvalidArgumentError(op.DescribeInput(index), " has scales, which no ggml type has");
  return Cast(op, x, op.input(index).dtype);
}

absl::StatusOr<Value> AllowActivationRounding(OpLowering& op, const Value& activations,
                                              size_t weights_index) {
  const BlockFormat format = GetBlockFormat(op, weights_index);
  if (format == BlockFormat::kNone) {
    const DType dtype = op.input(weights_index).dtype;
    op.SetFactorFormat(IsFloat(dtype) ? GetFloatFormat(dtype) : kF16);
    return activations;
  }
  op.SetFactorFormat(kF16);
  return AllowQ8Rounding(op, activations, GetBlockLayout(format).activation_block_length);
}

absl::StatusOr<Value> ReshapeResult(OpLowering& op, const Value& y, const Shape& shape,
                                    DType dtype) {
  return Reshape(op, y, PadToRank(shape, kRank), dtype);
}

absl::StatusOr<Value> RepeatToShape(OpLowering& op, const Value& x, const Shape& shape,
                                    bool allow_broadcast) {
  Ints repeats;
  for (size_t axis = 0; axis < kRank; ++axis) {
    const int64_t input_size = x.shape[axis];
    if (input_size == 0 ? shape[axis] != 0 : shape[axis] % input_size != 0)
      return InvalidArgumentError(ToString(x.shape), " cannot be tiled to ", ToString(shape));
    repeats.push_back(
        input_size == 0 || (input_size == 1 && allow_broadcast) ? 1 : shape[axis] / input_size);
  }
  return Tile(op, x, repeats);
}

OpDef MakeOp(std::string name, AttributeDefs attributes,
             std::function<absl::StatusOr<Value>(OpLowering&, const Value&)> step) {
  auto lower = [step = std::move(step)](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0));
    return step(op, a);
  };
  return {std::move(name), {"a"}, std::move(attributes), std::move(lower)};
}

OpDef WithQuantizedInputs(OpDef row) {
  row.supports_quantization = true;
  return row;
}

AttributeDefs MakeNumberedAttributes(std::string_view prefix, int64_t default_value) {
  AttributeDefs defs;
  for (size_t ggml_axis = 0; ggml_axis < kRank; ++ggml_axis)
    defs.emplace_back(absl::StrCat(prefix, ggml_axis), AttributeType::kInt, default_value);
  return defs;
}

Ints ReadNumberedAttributes(const OpLowering& op, std::string_view prefix) {
  Ints values;
  for (size_t ggml_axis = kRank; ggml_axis-- > 0;)
    values.push_back(op.GetInt(absl::StrCat(prefix, ggml_axis)));
  return values;
}

}  // namespace verifyop::core::ggml
