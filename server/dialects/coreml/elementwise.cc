// Core ML's MIL: elementwise operators, activations and quantization.

#include "server/dialects/steps/elementwise.h"

#include <memory>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/tie_operand.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/quantize.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

LoweringResult LowerGelu(OpLowering& op) {
  const ElementwiseFormula formula = op.AttributeEquals("mode", "EXACT") ? ElementwiseFormula(kGelu)
                                     : op.AttributeEquals("mode", "TANH_APPROXIMATION")
                                         ? ElementwiseFormula(kGeluTanh)
                                         : ElementwiseFormula(kSwish, 1.702);
  return Apply(op, formula, {op.input(0)});
}

LoweringResult LowerClampedRelu(OpLowering& op) {
  return Apply(op, kMin,
               {Apply(op, {kLeakyRelu, op.GetFloat("alpha")}, {op.input(0)}), op.GetFloat("beta")});
}

LoweringResult LowerScaledTanh(OpLowering& op) {
  const absl::StatusOr<Value> scaled = Apply(op, {kAffine, op.GetFloat("beta")}, {op.input(0)});
  return Apply(op, {kAffine, op.GetFloat("alpha")}, {Apply(op, kTanh, {scaled})});
}

absl::StatusOr<Value> GetPerChannelInput(OpLowering& op, size_t index) {
  return AlignToAxis(op, op.input(index), op.input(0), 1);
}

LoweringResult LowerParametricSoftplus(OpLowering& op) {
  const absl::StatusOr<Value> scaled = Apply(op, kMul, {op.input(0), GetPerChannelInput(op, 2)});
  return Apply(op, kMul, {Apply(op, kSoftplus, {scaled}), GetPerChannelInput(op, 1)});
}

// Unlike other frameworks, MIL keeps x where it equals `alpha`.
LoweringResult LowerThresholdedRelu(OpLowering& op) {
  const Value& x = op.input(0);
  return Apply(op, kSelect, {Apply(op, kLess, {x, op.GetFloat("alpha")}), 0.0, x});
}

// Defines an operator that applies `function` to x + epsilon. MIL rounds `default_epsilon` to the
// dtype of x, so it may become 0.
OpDef MakeEpsilonOp(std::string name, ElementwiseFunction function, double default_epsilon) {
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    const Value& x = op.input(0);
    if (op.HasAttribute("epsilon")) return Apply(op, {function, op.GetFloat("epsilon")}, {x});
    ABSL_RETURN_IF_ERROR(RequireFloat(x));
    const double epsilon = GetFloatFormat(x.dtype).Round(default_epsilon);
    op.SetDerivedAttribute("epsilon", epsilon);
    return Apply(op, {function, epsilon}, {x});
  };
  return {std::move(name), {"x"}, {{"epsilon", kFloat}}, lower};
}

// The direction in which Core ML rounds a tie depends on the compute unit.
absl::StatusOr<Value> AllowEitherTie(OpLowering& op, const Value& x) {
  return op.AddStep(std::make_shared<TieOperand>(x.shape), {x});
}

absl::StatusOr<AffineQuantization> ReadAffine(OpLowering& op) {
  if (op.input(1).size() != 1 && !op.HasAttribute("axis"))
    return InvalidArgumentError("attributes.axis is required for ", op.DescribeInput(1));
  return AffineQuantization{op.input(1), op.input(2)}.AlignTo(
      op, op.input(0), op.HasAttribute("axis") ? op.GetInt("axis") : 0);
}

LoweringResult LowerQuantize(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const AffineQuantization affine, ReadAffine(op));
  ABSL_ASSIGN_OR_RETURN(const Value x, AllowEitherTie(op, op.input(0)));
  return Quantize(op, x, affine, GetDTypeAttribute(op, "output_dtype", {}), kQuantize);
}

LoweringResult LowerDequantize(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RequireFloat(op.input(1)));
  ABSL_ASSIGN_OR_RETURN(const AffineQuantization affine, ReadAffine(op));
  return Dequantize(op, op.input(0), affine, op.input(1).dtype);
}

}  // namespace

OpTable MakeCoreMlElementwiseOps() {
  const std::vector<std::string> x = {"x"};
  const std::vector<std::string> quantization_inputs = {"input", "scale", "zero_point?"};
  const AttributeDef alpha = {"alpha", kFloat, kRequired};
  const AttributeDef beta = {"beta", kFloat, kRequired};
  OpTable table = {
      MakeElementwiseOp("relu6", x, {kClamp, 0, 6}),
      MakeElementwiseOp("silu", x, {kSwish, 1}),
      MakeElementwiseOp("elu", x, kElu, {alpha}),
      MakeElementwiseOp("leaky_relu", x, kLeakyRelu, {alpha}),
      MakeElementwiseOp("linear_activation", x, kAffine, {alpha, beta}),
      MakeElementwiseOp("sigmoid_hard", x, kHardSigmoid, {alpha, beta}),
      MakeElementwiseOp("clip", x, kClamp, {alpha, beta}),
      MakeEpsilonOp("inverse", kReciprocal, 1e-4),
      MakeEpsilonOp("log", kLog, 1e-45),
      MakeEpsilonOp("rsqrt", kRsqrt, 1e-12),
      MakeElementwiseOp("select", {"cond", "a", "b"}, kSelect),
      {"gelu",
       x,
       {{"mode", kString, "EXACT", {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"}}},
       LowerGelu},
      {"prelu",
       {"x", "alpha"},
       {},
       [](OpLowering& op) { return Apply(op, kPRelu, {op.input(0), GetPerChannelInput(op, 1)}); }},
      {"clamped_relu", x, {alpha, beta}, LowerClampedRelu},
      {"scaled_tanh", x, {alpha, beta}, LowerScaledTanh},
      {"softplus_parametric", {"x", "alpha", "beta"}, {}, LowerParametricSoftplus},
      {"thresholded_relu", x, {alpha}, LowerThresholdedRelu},
      {"threshold",
       x,
       {alpha},
       [](OpLowering& op) { return Apply(op, kMax, {op.input(0), op.GetFloat("alpha")}); }},
      {"round",
       x,
       {},
       [](OpLowering& op) { return Apply(op, kRound, {AllowEitherTie(op, op.input(0))}); }},
      {"exp2", x, {}, [](OpLowering& op) { return Apply(op, kPow, {2.0, op.input(0)}); }},
      {"floor_div",
       {"x", "y"},
       {},
       [](OpLowering& op) { return FloorDivide(op, op.input(0), op.input(1)); }},
      {"cast",
       x,
       {{"dtype",
         kString,
         kRequired,
         {"fp32", "fp16", "int8", "uint8", "int16", "uint16", "int32", "bool"}}},
       [](OpLowering& op) { return Cast(op, op.input(0), GetDTypeAttribute(op, "dtype", {})); }},
      WithRole(OpRole::kQuantize,
               {"quantize",
                quantization_inputs,
                {{"axis", kAxis}, {"output_dtype", kString, kRequired, {"int8", "uint8"}}},
                LowerQuantize}),
      WithRole(OpRole::kDequantize,
               {"dequantize", quantization_inputs, {{"axis", kAxis}}, LowerDequantize}),
  };
  // clang-format off
  for (const auto& [name, function] : {std::pair
           {"abs", kAbs}, {"ceil", kCeil}, {"cos", kCos}, {"erf", kErf}, {"exp", kExp},
           {"floor", kFloor}, {"logical_not", kNot}, {"relu", kRelu},
           {"sigmoid", kSigmoid}, {"sign", kSign}, {"sin", kSin}, {"softplus", kSoftplus},
           {"softsign", kSoftsign}, {"sqrt", kSqrt}, {"square", kSquare}, {"tanh", kTanh},
           {"acos", kAcos}, {"asin", kAsin}, {"atan", kAtan}, {"atanh", kAtanh}, {"cosh", kCosh},
           {"sinh", kSinh}, {"tan", kTan}})
    table.push_back(MakeElementwiseOp(name, x, function));
  for (const auto& [name, function] : {std::pair
           {"add", kAdd}, {"sub", kSub}, {"mul", kMul}, {"real_div", kDiv}, {"mod", kMod},
           {"pow", kPow}, {"minimum", kMin}, {"maximum", kMax}, {"equal", kEqual},
           {"not_equal", kNotEqual}, {"less", kLess}, {"less_equal", kLessEqual},
           {"greater", kGreater}, {"greater_equal", kGreaterEqual}, {"logical_and", kAnd},
           {"logical_or", kOr}, {"logical_xor", kXor}})
    table.push_back(MakeElementwiseOp(name, {"x", "y"}, function));
  // clang-format on
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
