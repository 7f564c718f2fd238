// Core ML's MIL: the constexpr operators, which decompress weights.
//
// Where iOS 18 redefined an operator, the attribute `shape` selects the packed form of iOS 16.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// `parameter` has one element for each of the equal blocks of a tensor of `shape`. Repeats them so
// that it broadcasts to `shape`.
absl::StatusOr<Value> ExpandBlocks(OpLowering& op, Value parameter, const Shape& shape) {
  const Shape counts = parameter.shape;
  bool is_divisible = counts.size() == shape.size() && !shape.empty();
  for (size_t axis = 0; is_divisible && axis < shape.size(); ++axis)
    is_divisible = counts[axis] > 0 && shape[axis] % counts[axis] == 0;
  if (!is_divisible) {
    return InvalidArgumentError("a tensor of shape ", ToString(shape), " does not divide into ",
                                ToString(counts), " blocks");
  }
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (counts[axis] == 1 || counts[axis] == shape[axis]) continue;
    ABSL_ASSIGN_OR_RETURN(parameter,
                          RepeatInterleave(op, parameter, axis, shape[axis] / counts[axis]));
  }
  return parameter;
}

// Computes scale * (data - offset) in the dtype of `scale`. `offset` may be absent.
absl::StatusOr<Value> ShiftAndScale(OpLowering& op, const Value& data, const Value& scale,
                                    const Value& offset) {
  ABSL_RETURN_IF_ERROR(RequireFloat(scale));
  return Apply(op, kMul,
               {offset.present() ? Apply(op, kSub, {data, offset}, scale.dtype) : data, scale},
               scale.dtype);
}

absl::StatusOr<Value> ShiftAndScaleBlocks(OpLowering& op, const Value& data, Value scale,
                                          Value offset) {
  if (offset.present()) {
    if (offset.shape != scale.shape) {
      return InvalidArgumentError("the offset has shape ", ToString(offset.shape),
                                  ", but the scale has shape ", ToString(scale.shape));
    }
    ABSL_ASSIGN_OR_RETURN(offset, ExpandBlocks(op, offset, data.shape));
  }
  ABSL_ASSIGN_OR_RETURN(scale, ExpandBlocks(op, scale, data.shape));
  return ShiftAndScale(op, data, scale, offset);
}

LoweringResult LowerAffineDequantize(OpLowering& op) {
  const Value& data = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", data.rank()));
  ABSL_ASSIGN_OR_RETURN(const Value zero_point, AlignToAxis(op, op.input(1), data, axis));
  ABSL_ASSIGN_OR_RETURN(const Value scale, AlignToAxis(op, op.input(2), data, axis));
  return ShiftAndScale(op, data, scale, zero_point);
}

// Unpacks the bytes of input `index`, least significant bits first, into a tensor whose shape is
// the attribute `shape` and whose elements have `bit_width` bits.
absl::StatusOr<Value> UnpackInput(OpLowering& op, size_t index, int bit_width) {
  const Value& bytes = op.input(index);
  const Shape shape = op.GetIntList("shape");
  if (!IsValidShape(shape)) return op.InvalidAttributeError("shape", "it is negative or overflows");
  const int64_t count = ElementCount(shape);
  const int64_t byte_count = (count * bit_width + 7) / 8;
  if (bytes.dtype != DType::kU8 || bytes.shape != Shape{byte_count}) {
    return InvalidArgumentError(op.DescribeInput(index), " must be ", byte_count,
                                " u8 values, to hold ", count, " fields of ", bit_width, " bits");
  }
  // A word is the smallest number of bytes that holds whole fields.
  const int64_t word_size = bit_width / std::gcd(bit_width, 8);
  const auto make_powers = [&](int64_t size, int exponent_step) {
    return AddLazyConstant(op, {size}, DType::kI32, [=](int64_t i) {
      return static_cast<double>(int64_t{1} << (i * exponent_step));
    });
  };
  ABSL_ASSIGN_OR_RETURN(
      Value y, PadByPairs(op, bytes, 0, {0, (word_size - byte_count % word_size) % word_size}));
  ABSL_ASSIGN_OR_RETURN(
      y, Apply(op, kMul,
               {Reshape(op, y, {y.size() / word_size, word_size}), make_powers(word_size, 8)}));
  ABSL_ASSIGN_OR_RETURN(y, Apply(op, kFloorDiv,
                                 {ReduceOver(op, y, {1}, Reduction::kSum, true),
                                  make_powers(8 * word_size / bit_width, bit_width)}));
  ABSL_ASSIGN_OR_RETURN(y,
                        Apply(op, kMod, {Reshape(op, y, {y.size()}), std::ldexp(1.0, bit_width)}));
  ABSL_ASSIGN_OR_RETURN(y, SliceBySize(op, y, {0}, {count}));
  return Reshape(op, y, shape);
}

// Returns, for each element of `mask`, its 1-based rank among the nonzero elements, or else 0.
absl::StatusOr<Value> NumberNonzeros(OpLowering& op, const Value& mask) {
  ABSL_ASSIGN_OR_RETURN(const Value bits,
                        Apply(op, kNotEqual, {Reshape(op, mask, {mask.size()}), 0.0}, DType::kI64));
  return Apply(op, kMul, {CumSumAlong(op, bits, 0, /*exclusive=*/false, /*reverse=*/false), bits});
}

// Writes `nonzeros` to the nonzero elements of `mask`, in row-major order.
absl::StatusOr<Value> ExpandSparse(OpLowering& op, const Value& nonzeros, const Value& mask) {
  if (nonzeros.rank() != 1 || nonzeros.size() > mask.size()) {
    return InvalidArgumentError("the nonzero data of shape ", ToString(nonzeros.shape),
                                " must be a vector that fits a mask of shape ",
                                ToString(mask.shape));
  }
  ABSL_ASSIGN_OR_RETURN(const Value numbers, NumberNonzeros(op, mask));
  ABSL_ASSIGN_OR_RETURN(Value y, PadByPairs(op, nonzeros, 0, {1, 0}));
  ABSL_ASSIGN_OR_RETURN(y, GatherAlong(op, y, numbers, 0));
  return Reshape(op, y, mask.shape);
}

// The inverse of ExpandSparse(), for a `mask` with `count` nonzero elements. Returns `mask` and
// those elements of `dense`.
LoweringResult CompressSparse(OpLowering& op, const Value& dense, const Value& mask,
                              int64_t count) {
  ABSL_ASSIGN_OR_RETURN(const Value numbers, NumberNonzeros(op, mask));
  ABSL_ASSIGN_OR_RETURN(const Value flat, Reshape(op, dense, {dense.size()}));
  ABSL_ASSIGN_OR_RETURN(Value y, BroadcastScalar(op, MakeScalar(op, 0, dense.dtype), {count + 1}));
  ABSL_ASSIGN_OR_RETURN(y, ScatterElements(op, y, numbers, flat, 0, std::nullopt));
  ABSL_ASSIGN_OR_RETURN(y, SliceBySize(op, y, {1}, {count}));
  return std::vector{mask, y};
}

// `lut` is [blocks..., palette size, vector size]. Each of `indices` selects a vector from its
// block's palette, and the vectors are laid out along the attribute `vector_axis`.
absl::StatusOr<Value> LookUpPalettes(OpLowering& op, const Value& indices, const Value& lut) {
  const int rank = indices.rank();
  if (lut.rank() != rank + 2 || !IsInteger(indices.dtype)) {
    return InvalidArgumentError("the indices of shape ", ToString(indices.shape),
                                " must be integers, with two axes fewer than the table of shape ",
                                ToString(lut.shape));
  }
  const int64_t vector_size = lut.shape.back();
  if (vector_size != 1 && !op.HasAttribute("vector_axis"))
    return InvalidArgumentError("attributes.vector_axis is required for vectors of ", vector_size);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.HasAttribute("vector_axis")
                                                ? op.GetAxis("vector_axis", rank)
                                                : rank - 1);

  ABSL_ASSIGN_OR_RETURN(Value blocks, MakeIota(op, {lut.shape.begin(), lut.shape.end() - 2}));
  ABSL_ASSIGN_OR_RETURN(const Value palettes,
                        Reshape(op, lut, {blocks.size(), lut.shape[rank], vector_size}));
  ABSL_ASSIGN_OR_RETURN(blocks, ExpandBlocks(op, blocks, indices.shape));
  ABSL_ASSIGN_OR_RETURN(blocks, Broadcast(op, blocks, indices.shape));
  ABSL_ASSIGN_OR_RETURN(const Value entries, Cast(op, indices, blocks.dtype));
  ABSL_ASSIGN_OR_RETURN(const Value tuples, Stack(op, {blocks, entries}, -1));
  ABSL_ASSIGN_OR_RETURN(Value y, GatherNd(op, palettes, tuples));

  Ints order = MakeAxisRange(0, rank);
  order.insert(order.begin() + axis + 1, rank);
  ABSL_ASSIGN_OR_RETURN(y, Transpose(op, y, order));
  Shape shape = indices.shape;
  shape[axis] *= vector_size;
  return Reshape(op, y, shape);
}

LoweringResult LowerLutToDense(OpLowering& op) {
  const Value& lut = op.input(1);
  if (!op.HasAttribute("shape")) return LookUpPalettes(op, op.input(0), lut);
  if (lut.rank() != 1 || !std::ranges::contains(Ints{2, 4, 16, 64, 256}, lut.size()))
    return InvalidArgumentError(op.DescribeInput(1), " must be a vector of 2, 4, 16, 64 or 256");
  ABSL_ASSIGN_OR_RETURN(const Value indices,
                        UnpackInput(op, 0, std::countr_zero(static_cast<uint64_t>(lut.size()))));
  return GatherAlong(op, lut, indices, 0);
}

LoweringResult LowerSparseToDense(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value mask,
                        op.HasAttribute("shape") ? UnpackInput(op, 1, 1) : op.input(1));
  return ExpandSparse(op, op.input(0), mask);
}

LoweringResult LowerLutToSparse(OpLowering& op) {
  Value mask = op.input(0);
  ABSL_ASSIGN_OR_RETURN(Value y, ExpandSparse(op, op.input(1), mask));
  ABSL_ASSIGN_OR_RETURN(y, LookUpPalettes(op, y, op.input(2)));
  const int64_t vector_size = op.input(2).shape.back();
  if (vector_size != 1) {
    ABSL_ASSIGN_OR_RETURN(mask, RepeatInterleave(op, mask, op.GetInt("vector_axis"), vector_size));
  }
  return CompressSparse(op, y, mask, op.input(1).size() * vector_size);
}

LoweringResult LowerSparseShiftScale(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value y, ExpandSparse(op, op.input(1), op.input(0)));
  ABSL_ASSIGN_OR_RETURN(y, ShiftAndScaleBlocks(op, y, op.input(2), op.input(3)));
  return CompressSparse(op, y, op.input(0), op.input(1).size());
}

}  // namespace

OpTable MakeCoreMlCompressionOps() {
  const AttributeDef shape = {"shape", kInts};
  const AttributeDef vector_axis = {"vector_axis", kAxis};
  OpTable table = {
      {"constexpr_affine_dequantize",
       {"quantized_data", "zero_point", "scale"},
       {{"axis", kAxis, kRequired}},
       LowerAffineDequantize},
      {"constexpr_blockwise_shift_scale",
       {"data", "scale", "offset?"},
       {},
       [](OpLowering& op) {
         return ShiftAndScaleBlocks(op, op.input(0), op.input(1), op.input(2));
       }},
      {"constexpr_cast",
       {"source_val"},
       {{"output_dtype", kString, kRequired, {"fp32"}}},
       [](OpLowering& op) { return Cast(op, op.input(0), DType::kF32); }},
      {"constexpr_lut_to_dense", {"indices", "lut"}, {vector_axis, shape}, LowerLutToDense},
      {"constexpr_lut_to_sparse",
       {"indices_mask", "indices_nonzero_data", "lut"},
       {vector_axis},
       LowerLutToSparse},
      {"constexpr_sparse_blockwise_shift_scale",
       {"data_mask", "nonzero_data", "scale", "offset?"},
       {},
       LowerSparseShiftScale},
      {"constexpr_sparse_to_dense", {"nonzero_data", "mask"}, {shape}, LowerSparseToDense},
  };
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
