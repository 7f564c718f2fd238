#include "server/dialects/steps/implicit_rounding.h"

#include <algorithm>
#include <span>

#include "absl/status/status_macros.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {

using enum ElementwiseFunction;

absl::StatusOr<Value> AllowAbsoluteError(OpLowering& op, const Value& x,
                                         const ElementwiseOperand& max_error) {
  // One element for each of x's, so that a simulation draws their errors independently.
  const Value noise = op.AddConstant(
      Tensor::MakeLazy(
          x.shape,
          [](int64_t /*first*/, std::span<double> values) { std::ranges::fill(values, 0); },
          DType::kF32),
      {.absolute = 1});
  return Apply(op, kMulAdd, {noise, max_error, x}, x.dtype);
}

absl::StatusOr<Value> AllowRoundingTo(OpLowering& op, const Value& x, const FloatFormat& format) {
  const Value one =
      op.AddConstant(Tensor::FromValues(DType::kF32, {}, {1}), {.relative = format.roundoff});
  const Value zero =
      op.AddConstant(Tensor::FromValues(DType::kF32, {}, {0}), {.absolute = format.Ulp(0) / 2});
  return Apply(op, kMulAdd, {x, one, zero}, x.dtype);
}

absl::StatusOr<Value> AllowInt8Rounding(OpLowering& op, const Value& x, const Ints& axes) {
  constexpr double kHalfStep = 0.5 / 127;
  ABSL_ASSIGN_OR_RETURN(const Value magnitudes, Apply(op, kAbs, {x}));
  const absl::StatusOr<Value> max_magnitude =
      ReduceOver(op, magnitudes, axes, Reduction::kMax, true);
  ABSL_ASSIGN_OR_RETURN(
      const Value y, AllowAbsoluteError(op, x, Apply(op, {kAffine, kHalfStep}, {max_magnitude})));
  if (axes.size() < 2) return y;
  // The pixels of a channel are often nearly equal, and then round in the same direction.
  ABSL_ASSIGN_OR_RETURN(const Value zeros,
                        BroadcastScalar(op, MakeScalar(op, 0, x.dtype), {x.shape.back()}));
  return Apply(op, kMulAdd, {AllowAbsoluteError(op, zeros, kHalfStep / 2), max_magnitude, y},
               x.dtype);
}

absl::StatusOr<Value> AllowBlockOrRowInt8Rounding(OpLowering& op, const Value& x,
                                                  int64_t block_size) {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  if (x.rank() == 0 || x.size() == 0) return x;
  const int64_t width = x.shape.back();
  block_size = std::min(block_size, width);
  const int64_t block_count = (width + block_size - 1) / block_size;
  ABSL_ASSIGN_OR_RETURN(Value blocks,
                        PadByPairs(op, x, x.rank() - 1, {0, block_count * block_size - width}));
  ABSL_ASSIGN_OR_RETURN(blocks, Reshape(op, blocks, {x.size() / width, block_count, block_size}));
  ABSL_ASSIGN_OR_RETURN(const Value magnitudes, Apply(op, kAbs, {blocks}));
  const auto reduce_row = [&](Reduction reduction, ElementwiseFunction combine) {
    return Apply(op, combine, {ReduceOver(op, blocks, {1, 2}, reduction, true), 0.0});
  };
  const absl::StatusOr<Value> row_range =
      Apply(op, kSub, {reduce_row(Reduction::kMax, kMax), reduce_row(Reduction::kMin, kMin)});
  const absl::StatusOr<Value> half_step = Apply(
      op, kMax,
      {Apply(op, {kAffine, 0.5 / 127}, {ReduceOver(op, magnitudes, {2}, Reduction::kMax, true)}),
       Apply(op, {kAffine, 0.5 / 255}, {row_range})});
  // A value below half a step becomes zero, so its error is its magnitude.
  ABSL_ASSIGN_OR_RETURN(blocks,
                        AllowAbsoluteError(op, blocks, Apply(op, kMin, {half_step, magnitudes})));
  Shape padded_shape = x.shape;
  padded_shape.back() = block_count * block_size;
  ABSL_ASSIGN_OR_RETURN(blocks, Reshape(op, blocks, padded_shape));
  return Slice(op, blocks, {{-1, 0, width}});
}

}  // namespace verifyop::core
