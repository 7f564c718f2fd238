// MLX's elementwise functions, and the activations of mlx.nn.

#include "server/dialects/steps/elementwise.h"

#include <cstddef>
#include <numbers>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/mlx/operators.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/complex.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/numpy_formulas.h"
#include "server/dialects/steps/promotion.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

enum class ResultKind : uint8_t { kPromoted, kFloat, kInteger };

absl::StatusOr<Value> LowerBinary(OpLowering& op, ElementwiseFunction function, ResultKind kind) {
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  DType dtype = PromoteDTypes(a.dtype, b.dtype);
  if (IsComplex(dtype) && HasComplexForm(function)) return ApplyComplex(op, function, a, b);
  if (kind == ResultKind::kInteger && IsFloat(dtype))
    return InvalidArgumentError("the operands promote to ", Name(dtype), ", but must be integers");
  if (kind == ResultKind::kFloat && !IsFloat(dtype)) dtype = DType::kF32;
  if (function == kFloorDiv && IsFloat(dtype))
    return Apply(op, kFloor, {Apply(op, kDiv, {a, b}, dtype)});
  return Apply(op, function, {a, b}, IsPredicate(function) ? DType::kBool : dtype);
}

OpDef MakeBinaryOp(std::string name, ElementwiseFunction function, ResultKind kind) {
  return WithComplexInputs({std::move(name), {"a", "b"}, {}, [=](OpLowering& op) {
                              return LowerBinary(op, function, kind);
                            }});
}

LoweringResult LowerClip(OpLowering& op) {
  Value y = op.input(0);
  for (const auto& [index, name] : {std::pair{1, "a_min"}, {2, "a_max"}}) {
    if (!op.HasAttribute(name) && !op.input(index).present()) continue;
    ABSL_ASSIGN_OR_RETURN(const ElementwiseOperand bound, ReadTensorOrScalar(op, index, name));
    ABSL_ASSIGN_OR_RETURN(y, Apply(op, index == 1 ? kMax : kMin, {y, bound}));
  }
  return y;
}

OpTable MakeActivationOps() {
  const std::vector<std::string> x = {"x"};
  const AttributeDefs lambd = {{"lambd", kFloat, 0.5}};
  return {
      MakeElementwiseOp("relu", x, kRelu),
      MakeElementwiseOp("relu6", x, {kClamp, 0, 6}),
      MakeElementwiseOp("hard_tanh", x, kClamp, {{"min_val", kFloat, -1}, {"max_val", kFloat, 1}}),
      MakeElementwiseOp("elu", x, kElu, {{"alpha", kFloat, 1}}),
      MakeElementwiseOp("celu", x, kCelu, {{"alpha", kFloat, 1}}),
      {"selu",
       x,
       {},
       [](OpLowering& op) {
         return Apply(op, kMul, {Apply(op, {kElu, 1.67326}, {op.input(0)}), 1.0507});
       }},
      MakeElementwiseOp("silu", x, {kSwish, 1}),
      MakeElementwiseOp("gelu", x, kGelu),
      MakeElementwiseOp("gelu_approx", x, kGeluTanh),
      MakeElementwiseOp("gelu_fast_approx", x, {kSwish, 1.702}),
      MakeElementwiseOp("hardswish", x, kHardSwish),
      MakeElementwiseOp("mish", x, kMish),
      MakeElementwiseOp("softplus", x, kSoftplus),
      MakeElementwiseOp("softsign", x, kSoftsign),
      MakeElementwiseOp("prelu", {"x", "alpha"}, kPRelu),
      // A maximum, so a slope above 1 applies to the positive values.
      {"leaky_relu",
       x,
       {{"negative_slope", kFloat, 0.01}},
       [](OpLowering& op) {
         const ElementwiseFormula scale = {kAffine, op.GetFloat("negative_slope")};
         return Apply(op, kMax, {Apply(op, scale, {op.input(0)}), op.input(0)});
       }},
      {"relu2",
       x,
       {},
       [](OpLowering& op) { return Apply(op, kSquare, {Apply(op, kRelu, {op.input(0)})}); }},
      {"log_sigmoid", x, {}, [](OpLowering& op) { return LogSigmoid(op, op.input(0)); }},
      {"hard_shrink", x, lambd,
       [](OpLowering& op) { return HardShrink(op, op.input(0), op.GetFloat("lambd")); }},
      {"softshrink", x, lambd,
       [](OpLowering& op) { return SoftShrink(op, op.input(0), op.GetFloat("lambd")); }},
      {"glu",
       x,
       {{"axis", kAxis, -1}},
       [](OpLowering& op) { return Glu(op, op.input(0), op.GetInt("axis")); }},
      {"step",
       x,
       {{"threshold", kFloat, 0}},
       [](OpLowering& op) {
         return Apply(op, kGreaterEqual, {op.input(0), op.GetFloat("threshold")}, DType::kI32);
       }},
  };
}

}  // namespace

OpTable MakeMlxElementwiseOps() {
  const std::vector<std::string> a = {"a"};
  OpTable table = {
      {"where",
       {"condition", "x", "y"},
       {},
       [](OpLowering& op) {
         return Apply(op, kSelect, {op.input(0), op.input(1), op.input(2)},
                      PromoteDTypes(op.input(1).dtype, op.input(2).dtype));
       }},
      {"clip", {"a", "a_min?", "a_max?"}, {{"a_min", kFloat}, {"a_max", kFloat}}, LowerClip},
      {"round",
       a,
       {{"decimals", kInt, 0}},
       [](OpLowering& op) { return RoundToDecimals(op, op.input(0), op.GetInt("decimals")); }},
      {"nan_to_num",
       a,
       {{"nan", kFloat, 0}, {"posinf", kFloat}, {"neginf", kFloat}},
       [](OpLowering& op) { return ReplaceNonFinite(op, op.input(0)); }},
      {"sign", a, {}, [](OpLowering& op) { return ComputeSign(op, op.input(0)); }},
      {"bitwise_invert", a, {}, [](OpLowering& op) { return InvertBits(op, op.input(0)); }},
      WithComplexInputs({"astype",
                         a,
                         {{"dtype", kString, kRequired, GetDTypeChoices({DType::kC64})}},
                         [](OpLowering& op) {
                           return Cast(op, op.input(0), GetDTypeAttribute(op, "dtype", {}));
                         }}),
      MakeFloatResultOp("degrees", "a", {kAffine, 180 / std::numbers::pi}),
      MakeFloatResultOp("radians", "a", {kAffine, std::numbers::pi / 180}),
  };
  // clang-format off
  for (const auto& [name, function] : {std::pair
           {"negative", kNeg}, {"floor", kFloor}, {"ceil", kCeil},
           {"trunc", kTrunc}, {"square", kSquare}, {"logical_not", kNot}, {"isnan", kIsNan},
           {"isinf", kIsInf}, {"isfinite", kIsFinite}})
    table.push_back(MakeElementwiseOp(name, a, function));
  for (const auto& [name, function] : {std::pair
           {"sqrt", kSqrt}, {"rsqrt", kRsqrt}, {"reciprocal", kReciprocal}, {"exp", kExp},
           {"expm1", kExpm1}, {"log", kLog}, {"log2", kLog2}, {"log10", kLog10}, {"log1p", kLog1p},
           {"sin", kSin}, {"cos", kCos}, {"tan", kTan}, {"arcsin", kAsin}, {"arccos", kAcos},
           {"arctan", kAtan}, {"sinh", kSinh}, {"cosh", kCosh}, {"tanh", kTanh},
           {"arcsinh", kAsinh}, {"arccosh", kAcosh}, {"arctanh", kAtanh}, {"erf", kErf},
           {"erfinv", kErfInv}, {"sigmoid", kSigmoid}})
    table.push_back(MakeFloatResultOp(name, "a", function));
  for (const auto& [name, function] : {std::pair
           {"add", kAdd}, {"subtract", kSub}, {"multiply", kMul}, {"floor_divide", kFloorDiv},
           {"remainder", kMod}, {"power", kPow}, {"minimum", kMin}, {"maximum", kMax},
           {"equal", kEqual}, {"not_equal", kNotEqual}, {"less", kLess}, {"less_equal", kLessEqual},
           {"greater", kGreater}, {"greater_equal", kGreaterEqual}, {"logical_and", kAnd},
           {"logical_or", kOr}, {"logical_xor", kXor}})
    table.push_back(MakeBinaryOp(name, function, ResultKind::kPromoted));
  for (const auto& [name, function] : {std::pair
           {"divide", kDiv}, {"arctan2", kAtan2}, {"logaddexp", kLogAddExp}})
    table.push_back(MakeBinaryOp(name, function, ResultKind::kFloat));
  for (const auto& [name, function] : {std::pair
           {"bitwise_and", kBitwiseAnd}, {"bitwise_or", kBitwiseOr}, {"bitwise_xor", kBitwiseXor},
           {"left_shift", kShiftLeft}, {"right_shift", kShiftRight}})
    table.push_back(MakeBinaryOp(name, function, ResultKind::kInteger));
  // clang-format on
  return std::move(table) + MakeComplexPartOps("a") + MakeActivationOps();
}

}  // namespace verifyop::core
