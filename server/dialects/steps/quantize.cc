#include "server/dialects/steps/quantize.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/blocks.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum ElementwiseFunction;

// Returns the shape of a parameter with one value per `block` elements of `axis` of `x`.
absl::StatusOr<Shape> GetBlockParameterShape(const Value& x, int64_t axis, int64_t block) {
  if (block < 1) return InvalidArgumentError("block_size is ", block, ", but must be positive");
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes({axis}, x.rank()));
  Shape shape = x.shape;
  shape[axes[0]] = (shape[axes[0]] / block) + (shape[axes[0]] % block != 0 ? 1 : 0);
  return shape;
}

absl::StatusOr<Value> ExpandBlockParameter(OpLowering& op, const Value& parameter, const Value& x,
                                           int64_t axis, int64_t block) {
  if (!parameter.present()) return parameter;
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes({axis}, x.rank()));
  ABSL_ASSIGN_OR_RETURN(const Shape expected, GetBlockParameterShape(x, axis, block));
  if (parameter.shape != expected) {
    return InvalidArgumentError("blocks of ", block, " along axis ", axis, " of ",
                                ToString(x.shape), " need parameters of shape ", ToString(expected),
                                ", not ", ToString(parameter.shape));
  }
  ABSL_ASSIGN_OR_RETURN(const Value block_indices,
                        AddLazyConstant(op, {x.shape[axes[0]]}, DType::kI64, [=](int64_t i) {
                          const int64_t index = i / block;
                          return static_cast<double>(index);
                        }));
  return GatherAlong(op, parameter, block_indices, axes[0]);
}

absl::StatusOr<AffineQuantization> MakeAffineQuantization(OpLowering& op,
                                                          const Quantization& quantization,
                                                          const Value& x) {
  const Floats& scales = quantization.scales;
  const Ints& zero_points = quantization.zero_points;
  if (scales.empty() || (!zero_points.empty() && zero_points.size() != scales.size()) ||
      !std::ranges::all_of(scales, [](double scale) { return scale > 0 && scale <= kF32.max; })) {
    return InvalidArgumentError(
        "quantization needs positive scales, and as many zero points or none");
  }
  Shape shape = {std::ssize(scales)};
  if (quantization.block_size != 0) {
    ABSL_ASSIGN_OR_RETURN(shape,
                          GetBlockParameterShape(x, quantization.axis, quantization.block_size));
    if (ElementCount(shape) != std::ssize(scales)) {
      return InvalidArgumentError("block_size ", quantization.block_size, " along axis ",
                                  quantization.axis, " of ", ToString(x.shape), " needs ",
                                  ElementCount(shape), " scales, not ", scales.size());
    }
  }
  AffineQuantization affine = {op.AddConstant(Tensor::FromValues(DType::kF32, shape, scales))};
  if (!zero_points.empty())
    affine.zero_point = op.AddConstant(
        Tensor::FromValues(DType::kI64, shape, {zero_points.begin(), zero_points.end()}));
  return affine.AlignTo(op, x, quantization.axis, quantization.block_size);
}

}  // namespace

absl::StatusOr<AffineQuantization> AffineQuantization::AlignTo(OpLowering& op, const Value& x,
                                                               int64_t axis, int64_t block) const {
  const auto align = [&](const Value& parameter) {
    return block > 0 ? ExpandBlockParameter(op, parameter, x, axis, block)
                     : AlignToAxis(op, parameter, x, axis);
  };
  AffineQuantization aligned;
  ABSL_ASSIGN_OR_RETURN(aligned.scale, align(scale));
  ABSL_ASSIGN_OR_RETURN(aligned.zero_point, align(zero_point));
  return aligned;
}

absl::StatusOr<Value> SubtractZeroPoint(OpLowering& op, const Value& x, const Value& zero_point) {
  if (IsFloat(x.dtype) || (zero_point.present() && IsFloat(zero_point.dtype))) {
    return InvalidArgumentError("a quantized tensor of shape ", ToString(x.shape),
                                " and its zero point must have integer or mini-float dtypes");
  }
  const DType dtype = IsMiniFloat(x.dtype) || IsMiniFloat(zero_point.dtype) ? DType::kF32
                      : x.dtype == DType::kI64                              ? DType::kI64
                                                                            : DType::kI32;
  return zero_point.present() ? Apply(op, kSub, {x, zero_point}, dtype) : Cast(op, x, dtype);
}

absl::StatusOr<Value> Dequantize(OpLowering& op, const Value& x, const AffineQuantization& affine,
                                 DType dtype) {
  return Apply(op, kMul, {SubtractZeroPoint(op, x, affine.zero_point), affine.scale}, dtype);
}

absl::StatusOr<Value> Quantize(OpLowering& op, const Value& x, const AffineQuantization& affine,
                               DType dtype, ElementwiseFunction rounding,
                               MiniFloatRounding::Overflow overflow) {
  if (!IsInteger(dtype) && !IsMiniFloat(dtype)) {
    return InvalidArgumentError("a quantized result must have an integer or mini-float dtype, not ",
                                Name(dtype));
  }
  ABSL_RETURN_IF_ERROR(RequireFloat(affine.scale));
  ABSL_ASSIGN_OR_RETURN(Value scaled, Apply(op, kDiv, {x, affine.scale}));
  if (IsMiniFloat(dtype)) {
    ABSL_ASSIGN_OR_RETURN(scaled, ScaleAndShift(op, scaled, {}, affine.zero_point));
    return CastWithRounding(op, scaled, dtype, {overflow});
  }
  const IntegerRange range = GetIntegerRange(dtype);
  const ElementwiseOperand zero =
      affine.zero_point.present() ? ElementwiseOperand(affine.zero_point) : ElementwiseOperand(0.0);
  return Apply(op, {rounding, range.lowest, range.highest}, {scaled, zero}, dtype);
}

absl::StatusOr<Value> DequantizeInput(OpLowering& op, size_t index) {
  const Value& x = op.input(index);
  if (!x.present() || !op.context().input_quantization[index].present()) return x;
  const Quantization& quantization = op.context().input_quantization[index];
  if (quantization.block_format != BlockFormat::kNone)
    return Unpack(op, x, quantization.block_format);
  ABSL_ASSIGN_OR_RETURN(const AffineQuantization affine,
                        MakeAffineQuantization(op, quantization, x));
  return Dequantize(op, x, affine);
}

absl::StatusOr<Value> QuantizeOutput(OpLowering& op, const Value& y, size_t index, DType dtype,
                                     ElementwiseFunction rounding) {
  const LoweringContext& context = op.context();
  if (!op.IsOutputRequested(index) || !context.output_quantization[index].present()) return y;
  ABSL_ASSIGN_OR_RETURN(const AffineQuantization affine,
                        MakeAffineQuantization(op, context.output_quantization[index], y));
  return Quantize(op, y, affine, context.output_dtypes[index].value_or(dtype), rounding);
}

}  // namespace verifyop::core
