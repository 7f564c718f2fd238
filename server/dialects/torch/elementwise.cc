// PyTorch's elementwise functions, activations and quantization.

#include "server/dialects/steps/elementwise.h"

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/numpy_formulas.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/quantize.h"
#include "server/dialects/steps/views.h"
#include "server/dialects/torch/arguments.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Applies add, sub, mul or div to complex operands, or `function` to real ones.
absl::StatusOr<Value> LowerArithmetic(OpLowering& op, const Value& a, ElementwiseOperand b,
                                      DType dtype, ElementwiseFunction function) {
  const double alpha = op.HasAttribute("alpha") ? op.GetFloat("alpha") : 1;
  if (IsComplex(dtype) && HasComplexForm(function) && !op.HasAttribute("rounding_mode")) {
    Value z = op.input(1).present()
                  ? op.input(1)
                  : MakeScalar(op, op.GetFloat("other"), GetComponentDType(dtype));
    if (alpha != 1) {
      ABSL_ASSIGN_OR_RETURN(
          z, ApplyComplex(op, kMul, z, MakeScalar(op, alpha, GetComponentDType(dtype))));
    }
    return ApplyComplex(op, function, a, z);
  }
  if (alpha != 1) b = Apply(op, {kAffine, alpha}, {b}, dtype);
  if (op.AttributeEquals("rounding_mode", "trunc"))
    return Apply(op, kTrunc, {Apply(op, kDiv, {a, b}, dtype)});
  if (function == kFloorDiv || op.AttributeEquals("rounding_mode", "floor")) {
    ABSL_ASSIGN_OR_RETURN(const Value dividend, IsFloat(a.dtype) ? a : Cast(op, a, dtype));
    return FloorDivide(op, dividend, b);
  }
  if (function == kDiv && !IsFloat(dtype)) dtype = DType::kF32;
  if (function >= kBitwiseAnd && function <= kGcd && IsFloat(dtype))
    return InvalidArgumentError("the operands promote to ", Name(dtype), ", but must be integers");
  return Apply(op, function, {a, b}, IsPredicate(function) ? DType::kBool : dtype);
}

OpDef MakeBinaryOp(std::string name, ElementwiseFunction function,
                   const AttributeDefs& attributes = {}, const std::string& other = "other") {
  return WithComplexInputs(MakeTensorOrScalarOp(
      std::move(name), std::bind_back(LowerArithmetic, function), attributes, other));
}

absl::StatusOr<Value> LowerReversedSub(OpLowering& op, const Value& a, const ElementwiseOperand& b,
                                       DType dtype) {
  const double alpha = op.GetFloat("alpha");
  return Apply(op, kSub, {b, alpha == 1 ? a : Apply(op, {kAffine, alpha}, {a}, dtype)}, dtype);
}

// fmin and fmax return the other operand if one is NaN.
absl::StatusOr<Value> LowerExtremeNumber(OpLowering& op, const Value& a,
                                         const ElementwiseOperand& b, DType dtype,
                                         ElementwiseFunction function) {
  const auto replace_nan = [&](const ElementwiseOperand& x, const ElementwiseOperand& other) {
    return Apply(op, kSelect, {Apply(op, kIsNan, {x}), other, x}, dtype);
  };
  return Apply(op, function, {replace_nan(a, b), replace_nan(b, a)});
}

LoweringResult LowerScalarPow(OpLowering& op) {
  return Apply(op, kPow, {op.GetFloat("self"), op.input(0)},
               GetResultDType(op, op.input(0), 1, "self"));
}

LoweringResult LowerClamp(OpLowering& op) {
  Value y = op.input(0);
  for (const auto& [index, name] : {std::pair{1, "min"}, {2, "max"}}) {
    if (!op.HasAttribute(name) && !op.input(index).present()) continue;
    ABSL_ASSIGN_OR_RETURN(const ElementwiseOperand bound, ReadTensorOrScalar(op, index, name));
    ABSL_ASSIGN_OR_RETURN(
        y, Apply(op, index == 1 ? kMax : kMin, {y, bound}, GetResultDType(op, y, index, name)));
  }
  return y;
}

LoweringResult LowerWhere(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const ElementwiseOperand a, ReadTensorOrScalar(op, 1, "self"));
  ABSL_ASSIGN_OR_RETURN(const ElementwiseOperand b, ReadTensorOrScalar(op, 2, "other"));
  const DType dtype = op.input(1).present()   ? GetResultDType(op, op.input(1), 2, "other")
                      : op.input(2).present() ? GetResultDType(op, op.input(2), 1, "self")
                                              : GetRequestedDType(op, DType::kF32);
  return Apply(op, kSelect, {op.input(0), a, b}, dtype);
}

LoweringResult LowerLerp(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const ElementwiseOperand weight, ReadTensorOrScalar(op, 2, "weight"));
  return Apply(op, kMulAdd, {Apply(op, kSub, {op.input(1), op.input(0)}), weight, op.input(0)});
}

// input + value * function(tensor1, tensor2)
LoweringResult LowerAddScaled(OpLowering& op, ElementwiseFunction function) {
  return Apply(
      op, kMulAdd,
      {Apply(op, function, {op.input(1), op.input(2)}), op.GetFloat("value"), op.input(0)});
}

LoweringResult LowerElu(OpLowering& op) {
  const Value& x = op.input(0);
  const double input_scale = op.GetFloat("input_scale");
  const ElementwiseFormula selu = {kSelu, op.GetFloat("alpha"), op.GetFloat("scale")};
  if (input_scale == 1)
    return Apply(op, selu.beta == 1 ? ElementwiseFormula(kElu, selu.alpha) : selu, {x});
  // celu(x) = a * (exp(x / a) - 1) below zero.
  const absl::StatusOr<Value> negative =
      Apply(op, {kAffine, selu.alpha * input_scale}, {Apply(op, {kCelu, 1 / input_scale}, {x})});
  return Apply(op, {kAffine, selu.beta},
               {Apply(op, kSelect, {Apply(op, kLess, {x, 0.0}), negative, x})});
}

LoweringResult LowerSoftplus(OpLowering& op) {
  const Value& x = op.input(0);
  const double beta = op.GetFloat("beta");
  ABSL_ASSIGN_OR_RETURN(const Value scaled, beta == 1 ? x : Apply(op, {kAffine, beta}, {x}));
  const absl::StatusOr<Value> smooth = Apply(op, kDiv, {Apply(op, kSoftplus, {scaled}), beta});
  return Apply(op, kSelect, {Apply(op, kGreater, {scaled, op.GetFloat("threshold")}), x, smooth});
}

// Returns the input, and a mask that keeps every element.
LoweringResult LowerNativeDropout(OpLowering& op) {
  if (op.GetFlag("train") && op.GetFloat("p") != 0)
    return op.InvalidAttributeError("p", "in training the result is random, and has no reference");
  ABSL_ASSIGN_OR_RETURN(const Value mask, MakeUniformValue(op, 1, DType::kBool, op.input(0).shape));
  return std::vector{op.input(0), mask};
}

LoweringResult LowerMaskedFill(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const ElementwiseOperand value, ReadTensorOrScalar(op, 2, "value"));
  return Apply(op, kSelect, {op.input(1), value, op.input(0)}, op.input(0).dtype);
}

absl::StatusOr<Value> LowerQuantize(OpLowering& op, const AffineQuantization& affine) {
  const DType dtype = op.AttributeEquals("dtype", "quint8")  ? DType::kU8
                      : op.AttributeEquals("dtype", "qint8") ? DType::kI8
                                                             : DType::kI32;
  // Kernels add the zero point in f32 before they round.
  const absl::StatusOr<Value> offset = Apply(op, kMul, {affine.scale, affine.zero_point});
  ABSL_ASSIGN_OR_RETURN(
      const Value x,
      AllowAbsoluteError(op, op.input(0), Apply(op, {kAffine, 2 * kF32.roundoff}, {offset})));
  return Quantize(op, x, affine, dtype, kQuantize);
}

LoweringResult LowerQuantizePerTensor(OpLowering& op) {
  const auto zero_point = static_cast<double>(op.GetInt("zero_point"));
  return LowerQuantize(op, {MakeScalar(op, op.GetFloat("scale"), DType::kF32),
                            MakeScalar(op, zero_point, DType::kI32)});
}

LoweringResult LowerQuantizePerChannel(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(
      const AffineQuantization affine,
      (AffineQuantization{op.input(1), op.input(2)}).AlignTo(op, op.input(0), op.GetInt("axis")));
  return LowerQuantize(op, affine);
}

OpTable MakeActivationOps() {
  const std::vector<std::string> input = {"input"};
  const AttributeDefs lambd = {{"lambd", kFloat, 0.5}};
  OpTable table = {
      MakeElementwiseOp("relu", input, kRelu),
      MakeElementwiseOp("relu6", input, {kClamp, 0, 6}),
      MakeElementwiseOp("hardtanh", input, kClamp,
                        {{"min_val", kFloat, -1}, {"max_val", kFloat, 1}}),
      MakeElementwiseOp("leaky_relu", input, kLeakyRelu, {{"negative_slope", kFloat, 0.01}}),
      {"elu",
       input,
       {{"alpha", kFloat, 1}, {"scale", kFloat, 1}, {"input_scale", kFloat, 1}},
       LowerElu},
      MakeElementwiseOp("celu", input, kCelu, {{"alpha", kFloat, 1}}),
      MakeElementwiseOp("selu", input, kStandardSelu),
      MakeElementwiseOp("hardsigmoid", input, {kHardSigmoid, 1.0 / 6, 0.5}),
      MakeElementwiseOp("hardswish", input, kHardSwish),
      MakeElementwiseOp("silu", input, {kSwish, 1}),
      MakeElementwiseOp("mish", input, kMish),
      MakeElementwiseOp("softsign", input, kSoftsign),
      {"gelu",
       input,
       {{"approximate", kString, "none", {"none", "tanh"}}},
       [](OpLowering& op) {
         return Apply(op, op.AttributeEquals("approximate", "tanh") ? kGeluTanh : kGelu,
                      {op.input(0)});
       }},
      {"softplus", input, {{"beta", kFloat, 1}, {"threshold", kFloat, 20}}, LowerSoftplus},
      {"prelu",
       {"input", "weight"},
       {},
       [](OpLowering& op) {
         return Apply(op, kPRelu, {op.input(0), AlignToAxis(op, op.input(1), op.input(0), 1)});
       }},
      MakeElementwiseOp("_prelu_kernel", {"input", "weight"}, kPRelu),
      {"native_dropout",
       input,
       {{"p", kFloat, kRequired}, {"train", kFlag, true}},
       LowerNativeDropout},
      {"threshold",
       input,
       {{"threshold", kFloat, kRequired}, {"value", kFloat, kRequired}},
       [](OpLowering& op) {
         return Threshold(op, op.input(0), op.GetFloat("threshold"), op.GetFloat("value"));
       }},
      {"logsigmoid", input, {}, [](OpLowering& op) { return LogSigmoid(op, op.input(0)); }},
      {"tanhshrink", input, {}, [](OpLowering& op) { return TanhShrink(op, op.input(0)); }},
      {"hardshrink", input, lambd,
       [](OpLowering& op) { return HardShrink(op, op.input(0), op.GetFloat("lambd")); }},
      {"softshrink", input, lambd,
       [](OpLowering& op) { return SoftShrink(op, op.input(0), op.GetFloat("lambd")); }},
      {"glu",
       input,
       {{"dim", kAxis, -1}},
       [](OpLowering& op) { return Glu(op, op.input(0), op.GetInt("dim")); }},
  };
  return WithAttributes(std::move(table), {{"inplace", kIgnored}});
}

}  // namespace

OpTable MakeTorchElementwiseOps() {
  const AttributeDefs alpha = {{"alpha", kFloat, 1}};
  const AttributeDefs bounds = {{"min", kFloat}, {"max", kFloat}};
  const AttributeDef quantized = {"dtype", kString, kRequired, {"quint8", "qint8", "qint32"}};
  const std::vector<std::string> input = {"input"};
  const std::vector<std::string> three_tensors = {"input", "tensor1", "tensor2"};
  OpTable table = {
      MakeBinaryOp("add", kAdd, alpha),
      MakeBinaryOp("sub", kSub, alpha),
      MakeBinaryOp("div", kDiv, {{"rounding_mode", kString, Attribute(), {"trunc", "floor"}}}),
      MakeBinaryOp("pow", kPow, {}, "exponent"),
      MakeBinaryOp("clamp_min", kMax, {}, "min"),
      MakeBinaryOp("clamp_max", kMin, {}, "max"),
      MakeTensorOrScalarOp("rsub", LowerReversedSub, alpha),
      MakeTensorOrScalarOp("fmin", std::bind_back(LowerExtremeNumber, kMin)),
      MakeTensorOrScalarOp("fmax", std::bind_back(LowerExtremeNumber, kMax)),
      {"aten.pow.Scalar", {"exponent"}, {{"self", kFloat, kRequired}}, LowerScalarPow},
      {"where",
       {"condition", "input?", "other?"},
       {{"self", kFloat}, {"other", kFloat}},
       LowerWhere},
      {"masked_fill", {"input", "mask", "value?"}, {{"value", kFloat}}, LowerMaskedFill},
      {"clamp", {"input", "min?", "max?"}, bounds, LowerClamp},
      {"clip", {"input", "min?", "max?"}, bounds, LowerClamp},
      {"lerp", {"input", "end", "weight?"}, {{"weight", kFloat}}, LowerLerp},
      {"addcmul", three_tensors, {{"value", kFloat, 1}}, std::bind_back(LowerAddScaled, kMul)},
      {"addcdiv", three_tensors, {{"value", kFloat, 1}}, std::bind_back(LowerAddScaled, kDiv)},
      {"sign", input, {}, [](OpLowering& op) { return ComputeSign(op, op.input(0)); }},
      {"bitwise_not", input, {}, [](OpLowering& op) { return InvertBits(op, op.input(0)); }},
      {"round",
       input,
       {{"decimals", kInt, 0}},
       [](OpLowering& op) { return RoundToDecimals(op, op.input(0), op.GetInt("decimals")); }},
      {"nan_to_num",
       input,
       {{"nan", kFloat, 0}, {"posinf", kFloat}, {"neginf", kFloat}},
       [](OpLowering& op) { return ReplaceNonFinite(op, op.input(0)); }},
      {"frac",
       input,
       {},
       [](OpLowering& op) {
         return Apply(op, kSub, {op.input(0), Apply(op, kTrunc, {op.input(0)})});
       }},
      WithRole(OpRole::kQuantize,
               {"quantize_per_tensor",
                {"input"},
                {{"scale", kFloat, kRequired}, {"zero_point", kInt, kRequired}, quantized},
                LowerQuantizePerTensor}),
      WithRole(OpRole::kQuantize, {"quantize_per_channel",
                                   {"input", "scales", "zero_points"},
                                   {{"axis", kAxis, kRequired}, quantized},
                                   LowerQuantizePerChannel}),
      {.name = "dequantize",
       .inputs = {"tensor"},
       .lower = [](OpLowering& op) { return DequantizeInput(op, 0); },
       .supports_quantization = true,
       .role = OpRole::kDequantize},
  };
  // clang-format off
  for (const auto& [name, function] : {std::pair
           {"neg", kNeg}, {"floor", kFloor}, {"ceil", kCeil}, {"trunc", kTrunc},
           {"square", kSquare}, {"logical_not", kNot}, {"isnan", kIsNan}, {"isinf", kIsInf},
           {"isfinite", kIsFinite}, {"signbit", kSignBit}})
    table.push_back(MakeElementwiseOp(name, input, function));
  for (const auto& [name, function] : {std::pair
           {"mul", kMul}, {"floor_divide", kFloorDiv}, {"remainder", kMod}, {"fmod", kFmod},
           {"minimum", kMin}, {"maximum", kMax}, {"eq", kEqual}, {"ne", kNotEqual}, {"lt", kLess},
           {"le", kLessEqual}, {"gt", kGreater}, {"ge", kGreaterEqual}, {"logical_and", kAnd},
           {"logical_or", kOr}, {"logical_xor", kXor}, {"bitwise_and", kBitwiseAnd},
           {"bitwise_or", kBitwiseOr}, {"bitwise_xor", kBitwiseXor},
           {"bitwise_left_shift", kShiftLeft}, {"bitwise_right_shift", kShiftRight}, {"gcd", kGcd}})
    table.push_back(MakeBinaryOp(name, function));
  // clang-format on
  return std::move(table) + MakeComplexPartOps("input") + MakeActivationOps();
}

}  // namespace verifyop::core
