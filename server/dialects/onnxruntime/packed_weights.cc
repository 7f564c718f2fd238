// ONNX Runtime: products and gathers of weights that are packed several to a byte.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/packed_dequantize.h"
#include "server/dialects/onnxruntime/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/quantize.h"

namespace verifyop::core::onnxruntime {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

int64_t DivideRoundingUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

absl::StatusOr<int64_t> ReadBitWidth(const OpLowering& op) {
  const int64_t bits = op.GetInt("bits");
  if (bits == 2 || bits == 4 || bits == 8) return bits;
  return op.InvalidAttributeError("bits", "it must be 2, 4 or 8");
}

absl::StatusOr<int64_t> ReadBlockSize(const OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t block_size, op.GetSize("block_size", 16));
  if (std::has_single_bit(static_cast<uint64_t>(block_size))) return block_size;
  return op.InvalidAttributeError("block_size", "it must be a power of two");
}

absl::StatusOr<Value> KeepLeadingColumns(OpLowering& op, const Value& x, int64_t count) {
  return x.shape.back() == count ? x : Slice(op, x, {{-1, 0, count}});
}

// Replaces each of `bytes` by the `count` values `decode(byte, index)`, along the last axis.
absl::StatusOr<Value> DecodeBytes(OpLowering& op, const Value& bytes, int64_t count, DType dtype,
                                  const std::function<double(int64_t, int64_t)>& decode) {
  if (bytes.dtype != DType::kU8 || bytes.rank() == 0)
    return InvalidArgumentError("a packed tensor of shape ", ToString(bytes.shape), " is ",
                                Name(bytes.dtype), ", but must be u8 and not a scalar");
  constexpr int64_t kByteValueCount = 256;
  Floats values(kByteValueCount * count);
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = decode(i / count, i % count);
  const Value table = op.AddConstant(Tensor::FromValues(dtype, {kByteValueCount, count}, values));
  ABSL_ASSIGN_OR_RETURN(const Value decoded, GatherAlong(op, table, bytes, 0));
  Shape shape = bytes.shape;
  shape.back() *= count;
  return Reshape(op, decoded, shape);
}

// Splits each of `bytes` into fields of `bits`, the least significant first.
absl::StatusOr<Value> UnpackBitFields(OpLowering& op, const Value& bytes, int64_t bits) {
  if (bits == 8 && bytes.dtype == DType::kU8) return bytes;
  return DecodeBytes(op, bytes, 8 / bits, DType::kU8, [bits](int64_t byte, int64_t index) {
    return static_cast<double>(byte >> (index * bits) & ((1 << bits) - 1));
  });
}

// Returns input `index` with `shape`. Older exporters store it flat.
absl::StatusOr<Value> ReadInputWithShape(OpLowering& op, size_t index, const Shape& shape) {
  if (op.input(index).rank() > 1) {
    ABSL_RETURN_IF_ERROR(CheckInputShape(op, index, shape));
  }
  return Reshape(op, op.input(index), shape);
}

// Returns one zero point for each of `scales`. `stored` is absent, floats, or packed integers.
absl::StatusOr<Value> UnpackZeroPoints(OpLowering& op, const Value& stored, const Value& scales,
                                       int64_t bits) {
  if (!stored.present())
    return Broadcast(op, MakeScalar(op, 1 << (bits - 1), DType::kU8), scales.shape);
  if (IsFloat(stored.dtype)) return stored;
  ABSL_ASSIGN_OR_RETURN(const Value zero_points, UnpackBitFields(op, stored, bits));
  return KeepLeadingColumns(op, zero_points, scales.shape.back());
}

// Dequantizes MatMulNBits' `codes` [N, padded K] if g_idx gives the block of each column.
absl::StatusOr<Value> DequantizeReorderedCodes(OpLowering& op, const Value& codes,
                                               const Value& scales, const Value& zero_points) {
  const Value& block_indices = op.input(4);
  if (block_indices.shape != Shape{codes.shape[1]}) {
    ABSL_RETURN_IF_ERROR(CheckInputShape(op, 4, {op.GetInt("K")}));
  }
  const absl::StatusOr<Value> centered_codes =
      Apply(op, kSub,
            {KeepLeadingColumns(op, codes, block_indices.size()),
             GatherAlong(op, zero_points, block_indices, 1)},
            scales.dtype);
  return Apply(op, kMul, {centered_codes, GatherAlong(op, scales, block_indices, 1)});
}

// Returns MatMulNBits' weights as [N, K].
absl::StatusOr<Value> DequantizeBlockWeights(OpLowering& op, int64_t block_size) {
  ABSL_ASSIGN_OR_RETURN(const int64_t bits, ReadBitWidth(op));
  ABSL_ASSIGN_OR_RETURN(const int64_t depth, op.GetSize("K", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t width, op.GetSize("N", 1));
  const int64_t block_count = DivideRoundingUp(depth, block_size);
  const Value& bytes = op.input(1);
  ABSL_RETURN_IF_ERROR(CheckInputShape(op, 1, {width, block_count, block_size * bits / 8}));
  if (bytes.dtype != DType::kU8) return InvalidArgumentError(op.DescribeInput(1), " must be u8");
  ABSL_ASSIGN_OR_RETURN(const Value scales, ReadInputWithShape(op, 2, {width, block_count}));
  ABSL_RETURN_IF_ERROR(RequireFloat(scales));
  const int64_t zero_point_count =
      IsFloat(op.input(3).dtype) ? block_count : DivideRoundingUp(block_count * bits, 8);
  ABSL_ASSIGN_OR_RETURN(Value zero_points, ReadInputWithShape(op, 3, {width, zero_point_count}));
  ABSL_ASSIGN_OR_RETURN(zero_points, UnpackZeroPoints(op, zero_points, scales, bits));
  const bool is_reordered = op.input(4).present();
  ABSL_ASSIGN_OR_RETURN(
      Value weights, is_reordered
                         ? UnpackBitFields(op, bytes, bits)
                         : op.AddStep(std::make_shared<PackedDequantize>(scales.size(), block_size,
                                                                         static_cast<int>(bits)),
                                      {bytes, scales, zero_points}, scales.dtype));
  ABSL_ASSIGN_OR_RETURN(weights, Reshape(op, weights, {width, block_count * block_size}));
  if (is_reordered) {
    ABSL_ASSIGN_OR_RETURN(weights, DequantizeReorderedCodes(op, weights, scales, zero_points));
  }
  return KeepLeadingColumns(op, weights, depth);
}

LoweringResult LowerMatMulNBits(OpLowering& op) {
  if (op.GetInt("weight_prepacked") != 0)
    return UnimplementedError("attributes.weight_prepacked is not supported");
  const int64_t accuracy_level = op.GetInt("accuracy_level");
  if (accuracy_level < 0 || accuracy_level > 4)
    return op.InvalidAttributeError("accuracy_level", "it must be from 0 to 4");
  ABSL_ASSIGN_OR_RETURN(const int64_t block_size, ReadBlockSize(op));
  MatMulBuilder product = {.x = op.input(0), .bias = op.input(5), .transpose_w = true};
  ABSL_ASSIGN_OR_RETURN(product.w, DequantizeBlockWeights(op, block_size));
  ABSL_RETURN_IF_ERROR(CheckInputShape(op, 5, {product.w.shape[0]}));
  if (accuracy_level == 2 || accuracy_level == 3)
    op.SetFactorFormat(GetFloatFormat(accuracy_level == 2 ? DType::kF16 : DType::kBF16));
  if (accuracy_level == 4) {
    ABSL_ASSIGN_OR_RETURN(product.x, AllowBlockOrRowInt8Rounding(op, product.x, block_size));
  }
  return product.Lower(op);
}

// The values of bitsandbytes' 4-bit codes.
double DecodeFloat4(int64_t code) {
  constexpr std::array kTwelfths = {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0};
  return (code < 8 ? 1 : -1) * kTwelfths[code % 8] / 12;
}
double DecodeNormalFloat4(int64_t code) {
  constexpr std::array kQuantiles = {-1.0F,        -0.6961928F,  -0.52507305F,  -0.39491749F,
                                     -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
                                     0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
                                     0.44070983F,  0.562617F,    0.72295684F,   1.0F};
  return kQuantiles[code];
}

LoweringResult LowerMatMulBnb4(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t block_size, ReadBlockSize(op));
  const Shape shape = {op.GetInt("N"), op.GetInt("K")};
  if (!IsValidShape(shape)) return InvalidArgumentError("[N, K] is ", ToString(shape));
  ABSL_RETURN_IF_ERROR(CheckInputShape(op, 1, {DivideRoundingUp(ElementCount(shape), 2)}));
  const auto decode_code = op.GetFlag("quant_type") ? DecodeNormalFloat4 : DecodeFloat4;
  ABSL_ASSIGN_OR_RETURN(
      Value weights, DecodeBytes(op, op.input(1), 2, DType::kF32, [&](int64_t byte, int64_t index) {
        return decode_code(index == 0 ? byte >> 4 : byte & 15);
      }));
  ABSL_ASSIGN_OR_RETURN(weights, KeepLeadingColumns(op, weights, ElementCount(shape)));
  ABSL_ASSIGN_OR_RETURN(const AffineQuantization blocks,
                        AffineQuantization{op.input(2)}.AlignTo(op, weights, 0, block_size));
  ABSL_ASSIGN_OR_RETURN(weights, Apply(op, kMul, {weights, blocks.scale}, op.input(2).dtype));
  ABSL_ASSIGN_OR_RETURN(weights, Reshape(op, weights, shape));
  return MatMulBuilder{.x = op.input(0), .w = weights, .transpose_w = op.GetFlag("transB")}.Lower(
      op);
}

// A tensor with one scale and zero point for each block along `axis`.
struct BlockQuantizedTensor {
  absl::StatusOr<Value> Dequantize(OpLowering& op) const;

  Value data;
  Value scales;
  Value zero_points;
  int64_t axis = 0;
};

absl::StatusOr<Value> BlockQuantizedTensor::Dequantize(OpLowering& op) const {
  Value codes = data;
  Value offsets = zero_points;
  if (data.dtype == DType::kU8) {
    ABSL_ASSIGN_OR_RETURN(const int64_t bits, ReadBitWidth(op));
    ABSL_ASSIGN_OR_RETURN(codes, UnpackBitFields(op, data, bits));
    ABSL_ASSIGN_OR_RETURN(offsets, UnpackZeroPoints(op, zero_points, scales, bits));
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t block_size,
                        op.GetInt("block_size") == 0 ? codes.shape[axis] : ReadBlockSize(op));
  return AddStandardOp(op, "DequantizeLinear", {codes, scales, offsets},
                       Attributes{{"axis", axis}, {"block_size", block_size}});
}

// Gathers before dequantizing where it can, so that the cost follows the output's size.
absl::StatusOr<Value> GatherAndDequantize(OpLowering& op, BlockQuantizedTensor tensor,
                                          const Value& indices, int64_t gather_axis) {
  if (gather_axis == tensor.axis) {
    ABSL_ASSIGN_OR_RETURN(const Value table, tensor.Dequantize(op));
    return GatherAlong(op, table, indices, gather_axis);
  }
  for (Value* part : {&tensor.data, &tensor.scales, &tensor.zero_points}) {
    if (!part->present()) continue;
    ABSL_ASSIGN_OR_RETURN(*part, GatherAlong(op, *part, indices, gather_axis));
  }
  if (tensor.axis > gather_axis) tensor.axis += indices.rank() - 1;
  return tensor.Dequantize(op);
}

LoweringResult LowerGatherBlockQuantized(OpLowering& op) {
  BlockQuantizedTensor tensor = {op.input(0), op.input(2), op.input(3)};
  const int64_t rank = tensor.data.rank();
  ABSL_ASSIGN_OR_RETURN(const int64_t gather_axis, op.GetAxis("gather_axis", rank));
  ABSL_ASSIGN_OR_RETURN(tensor.axis, op.GetAxis("quantize_axis", rank));
  if (tensor.data.dtype == DType::kU8 && (gather_axis != 0 || tensor.axis != rank - 1 || rank < 2))
    return InvalidArgumentError("u8 data needs gather_axis 0, and the last axis as quantize_axis");
  if (tensor.scales.rank() != rank ||
      (tensor.zero_points.present() && tensor.zero_points.rank() != rank))
    return InvalidArgumentError("scales and zero_points must have the rank of ",
                                op.DescribeInput(0));
  Shape scale_shape = tensor.data.shape;
  scale_shape[tensor.axis] = tensor.scales.shape[tensor.axis];
  if (tensor.scales.shape != scale_shape) {
    ABSL_ASSIGN_OR_RETURN(tensor.scales, Broadcast(op, tensor.scales, scale_shape));
  }
  // An index that is out of range selects zeros.
  const Value& indices = op.input(1);
  const auto size = static_cast<double>(tensor.data.shape[gather_axis]);
  ABSL_ASSIGN_OR_RETURN(const Value is_valid, Apply(op, kAnd,
                                                    {Apply(op, kGreaterEqual, {indices, -size}),
                                                     Apply(op, kLess, {indices, size})}));
  ABSL_ASSIGN_OR_RETURN(const Value valid_indices, Apply(op, kSelect, {is_valid, indices, 0.0}));
  return Apply(op, kSelect,
               {Reshape(op, is_valid, Concat(indices.shape, Ints(rank - gather_axis - 1, 1))),
                GatherAndDequantize(op, tensor, valid_indices, gather_axis), 0.0});
}

}  // namespace

OpTable MakePackedWeightOps() {
  const AttributeDefs sizes = {
      {"K", kInt, kRequired}, {"N", kInt, kRequired}, {"block_size", kInt, kRequired}};
  const AttributeDefs n_bits = {
      {"accuracy_level", kInt, 0}, {"bits", kInt, 4}, {"weight_prepacked", kInt, 0}};
  const AttributeDefs bnb4 = {
      {"quant_type", kFlag, kRequired}, {"training_mode", kIgnored}, {"transB", kFlag, true}};
  const AttributeDefs gather = {{"bits", kInt, 4},
                                {"block_size", kInt, 128},
                                {"gather_axis", kAxis, 0},
                                {"quantize_axis", kAxis, 1}};
  return {
      {"MatMulNBits",
       {"A", "B", "scales", "zero_points?", "g_idx?", "bias?"},
       sizes + n_bits,
       LowerMatMulNBits},
      {"MatMulBnb4", {"A", "B", "absmax"}, sizes + bnb4, LowerMatMulBnb4},
      {"GatherBlockQuantized",
       {"data", "indices", "scales", "zero_points?"},
       gather,
       LowerGatherBlockQuantized},
  };
}

}  // namespace verifyop::core::onnxruntime
