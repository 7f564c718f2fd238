// ONNX: quantization, and the integer convolutions and matrix products.

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/quantize.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

absl::StatusOr<AffineQuantization> ReadQuantizationParams(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t block, op.GetSize("block_size", 0));
  // A single scale applies to the whole tensor.
  return AffineQuantization{op.input(1), op.input(2)}.AlignTo(
      op, op.input(0), op.GetInt("axis"),
      op.input(1).size() == 1 && op.input(1).rank() < 2 ? 0 : block);
}

absl::StatusOr<DType> GetOutputDType(const OpLowering& op, DType default_dtype) {
  return op.GetInt("output_dtype") == 0 ? default_dtype : onnx::ReadDType(op, "output_dtype");
}

LoweringResult LowerQuantize(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(AffineQuantization affine, ReadQuantizationParams(op));
  ABSL_ASSIGN_OR_RETURN(const DType dtype,
                        GetOutputDType(op, op.input(2).present() ? op.input(2).dtype : DType::kU8));
  if (op.input(2).present() && op.input(2).dtype != dtype) {
    return op.InvalidAttributeError("output_dtype",
                                    absl::StrCat("y_zero_point is ", Name(op.input(2).dtype)));
  }
  // The division is in `precision`, or else in the scale's dtype.
  ABSL_ASSIGN_OR_RETURN(DType precision, op.GetInt("precision") == 0
                                             ? op.input(1).dtype
                                             : onnx::ReadDType(op, "precision"));
  if (!IsFloat(precision)) precision = DType::kF32;
  ABSL_ASSIGN_OR_RETURN(Value x, Cast(op, op.input(0), precision));
  ABSL_ASSIGN_OR_RETURN(affine.scale, Cast(op, affine.scale, precision));
  if (SizeOf(precision) == 2 && precision != op.input(1).dtype) {
    // No tensor implies this precision, so the allowance would not cover the quotient's rounding.
    ABSL_ASSIGN_OR_RETURN(x, Apply(op, kCast, {Apply(op, kDiv, {x, affine.scale})}));
    affine.scale = op.AddConstant(Tensor::FromValues(precision, {}, {1}));
  }
  // A device runs DequantizeLinear, an operator and QuantizeLinear as one fixed-point kernel. No
  // such kernel has a sub-byte result, where its error of one step would hide most faults.
  return Quantize(op, x, affine, dtype,
                  op.context().fused && !IsSubByte(dtype) ? kRequantize : kQuantize,
                  onnx::GetMiniFloatOverflow(op, dtype));
}

LoweringResult LowerDequantize(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const AffineQuantization affine, ReadQuantizationParams(op));
  ABSL_ASSIGN_OR_RETURN(const DType dtype, GetOutputDType(op, op.input(1).dtype));
  if (!IsFloat(dtype)) {
    return op.InvalidAttributeError(
        "output_dtype", absl::StrCat("the result must be f32, f16 or bf16, not ", Name(dtype)));
  }
  if (op.input(2).present() && op.input(2).dtype != op.input(0).dtype &&
      (IsMiniFloat(op.input(0).dtype) || IsMiniFloat(op.input(2).dtype))) {
    return InvalidArgumentError("x is ", Name(op.input(0).dtype), ", but x_zero_point is ",
                                Name(op.input(2).dtype));
  }
  return Dequantize(op, op.input(0), affine, dtype);
}

LoweringResult LowerDynamicQuantize(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  const auto reduce_with_zero = [&](Reduction reduction, ElementwiseFunction combine) {
    return Apply(op, combine,
                 {ReduceOver(op, x, MakeAxisRange(0, x.rank()), reduction, false), 0.0});
  };
  const absl::StatusOr<Value> min_value = reduce_with_zero(Reduction::kMin, kMin);
  const absl::StatusOr<Value> range =
      Apply(op, kSub, {reduce_with_zero(Reduction::kMax, kMax), min_value});
  // For an all-zero input, the specification divides 0 by 0. Runtimes use a scale of 1.
  ABSL_ASSIGN_OR_RETURN(
      const Value scale,
      Apply(op, kSelect, {Apply(op, kEqual, {range, 0.0}), 1.0, Apply(op, kDiv, {range, 255.0})}));
  ABSL_ASSIGN_OR_RETURN(const Value negated_min, Apply(op, kNeg, {min_value}));
  ABSL_ASSIGN_OR_RETURN(const Value zero_point,
                        Quantize(op, negated_min, {scale}, DType::kU8, kQuantize));
  ABSL_ASSIGN_OR_RETURN(const Value y, Quantize(op, x, {scale, zero_point}, DType::kU8, kQuantize));
  return OpOutputs({y, scale, zero_point});
}

// Shapes the scale or zero point at input `index` to broadcast against `x`. A vector is aligned to
// `axis`. For a matmul (negative `axis`), a higher-rank parameter must already broadcast to `x`.
absl::StatusOr<Value> AlignQuantizationParam(OpLowering& op, size_t index, const Value& x,
                                             int64_t axis) {
  const Value& parameter = op.input(index);
  if (parameter.rank() < 2 || axis >= 0) return AlignToAxis(op, parameter, x, axis);
  if (BroadcastShapes(x.shape, parameter.shape).value_or(Shape()) == x.shape) return parameter;
  return InvalidArgumentError(op.DescribeInput(index), " does not broadcast to ",
                              ToString(x.shape));
}

// Dequantizes input `index`, whose scale and zero point are the next two inputs.
absl::StatusOr<Value> DequantizeOperand(OpLowering& op, size_t index, int64_t axis) {
  AffineQuantization affine;
  ABSL_ASSIGN_OR_RETURN(affine.scale, AlignQuantizationParam(op, index + 1, op.input(index), axis));
  ABSL_ASSIGN_OR_RETURN(affine.zero_point,
                        AlignQuantizationParam(op, index + 2, op.input(index), axis));
  return Dequantize(op, op.input(index), affine);
}

absl::StatusOr<Value> RequantizeResult(OpLowering& op, const Value& y, int64_t axis) {
  ABSL_ASSIGN_OR_RETURN(const AffineQuantization affine,
                        (AffineQuantization{op.input(6), op.input(7)}).AlignTo(op, y, axis));
  return Quantize(op, y, affine, op.input(7).dtype, kRequantize);
}

LoweringResult LowerQLinearConv(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, DequantizeOperand(op, 0, 1));
  ABSL_ASSIGN_OR_RETURN(const Value w, DequantizeOperand(op, 3, 0));
  Value bias = op.input(8);
  if (bias.present()) {
    ABSL_ASSIGN_OR_RETURN(const Value scale,
                          Apply(op, kMul, {op.input(1), op.input(4)}, DType::kF32));
    ABSL_ASSIGN_OR_RETURN(bias, Dequantize(op, bias, {scale}));
  }
  ABSL_ASSIGN_OR_RETURN(const Value y, onnx::AddConv(op, x, w, bias));
  return RequantizeResult(op, y, 1);
}

LoweringResult LowerQLinearMatMul(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, DequantizeOperand(op, 0, -2));
  ABSL_ASSIGN_OR_RETURN(const Value b, DequantizeOperand(op, 3, -1));
  ABSL_ASSIGN_OR_RETURN(const Value y, (MatMulBuilder{a, b}).Lower(op));
  return RequantizeResult(op, y, -2);
}

// Returns input `index` minus its zero point, which is input `index + 2`.
absl::StatusOr<Value> ReadIntegerOperand(OpLowering& op, size_t index, int64_t axis) {
  ABSL_ASSIGN_OR_RETURN(const Value zero_point,
                        AlignQuantizationParam(op, index + 2, op.input(index), axis));
  ABSL_ASSIGN_OR_RETURN(const Value zero_centered,
                        SubtractZeroPoint(op, op.input(index), zero_point));
  // After a fused quantization the operand is inexact. Cast it to f32, so that the libraries can
  // propagate its error bound.
  return op.context().fused ? Cast(op, zero_centered, DType::kF32) : zero_centered;
}

absl::StatusOr<Value> RoundToInt32(OpLowering& op, const Value& y) {
  return IsFloat(y.dtype) ? Apply(op, kRound, {y}, DType::kI32) : y;
}

LoweringResult LowerConvInteger(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadIntegerOperand(op, 0, 1));
  ABSL_ASSIGN_OR_RETURN(const Value w, ReadIntegerOperand(op, 1, 0));
  ABSL_ASSIGN_OR_RETURN(const Value y, onnx::AddConv(op, x, w, {}));
  return IsFloat(y.dtype) ? RoundToInt32(op, y) : WrapIntegerOverflow(op, y);
}

LoweringResult LowerMatMulInteger(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadIntegerOperand(op, 0, -2));
  ABSL_ASSIGN_OR_RETURN(const Value b, ReadIntegerOperand(op, 1, -1));
  ABSL_ASSIGN_OR_RETURN(const Value y, (MatMulBuilder{a, b}).Lower(op));
  return RoundToInt32(op, y);
}

}  // namespace

OpTable MakeOnnxQuantizedOps() {
  const AttributeDefs linear = {
      {"axis", kAxis, 1}, {"block_size", kInt, 0}, {"output_dtype", kInt, 0}};
  const AttributeDefs quantize = {{"precision", kInt, 0}, {"saturate", kFlag, true}};
  const AttributeDefs conv = onnx::MakeConvAttributes();
  return {
      WithRole(OpRole::kQuantize, {"QuantizeLinear",
                                   {"x", "y_scale", "y_zero_point?"},
                                   linear + quantize,
                                   LowerQuantize,
                                   10}),
      WithRole(
          OpRole::kDequantize,
          {"DequantizeLinear", {"x", "x_scale", "x_zero_point?"}, linear, LowerDequantize, 10}),
      WithRole(OpRole::kQuantizedKernel,
               {"DynamicQuantizeLinear", {"x"}, {}, LowerDynamicQuantize, 11}),
      WithRole(OpRole::kQuantizedKernel, {"QLinearConv",
                                          {"x", "x_scale", "x_zero_point", "w", "w_scale",
                                           "w_zero_point", "y_scale", "y_zero_point", "B?"},
                                          conv,
                                          LowerQLinearConv,
                                          10}),
      WithRole(OpRole::kQuantizedKernel, {"QLinearMatMul",
                                          {"a", "a_scale", "a_zero_point", "b", "b_scale",
                                           "b_zero_point", "y_scale", "y_zero_point"},
                                          {},
                                          LowerQLinearMatMul,
                                          10}),
      {"ConvInteger", {"x", "w", "x_zero_point?", "w_zero_point?"}, conv, LowerConvInteger, 10},
      {"MatMulInteger", {"A", "B", "a_zero_point?", "b_zero_point?"}, {}, LowerMatMulInteger, 10},
  };
}

}  // namespace verifyop::core
