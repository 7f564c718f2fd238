// ONNX: activations, arithmetic and comparisons.

#include "server/dialects/steps/elementwise.h"

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

ElementwiseFunction ReadGeluForm(const OpLowering& op) {
  return op.AttributeEquals("approximate", "tanh") ? kGeluTanh : kGelu;
}

LoweringResult LowerGelu(OpLowering& op) { return Apply(op, ReadGeluForm(op), {op.input(0)}); }

LoweringResult LowerClip(OpLowering& op) {
  absl::StatusOr<Value> y = op.input(0);
  for (const size_t index : {1, 2}) {
    if (!op.input(index).present()) continue;
    if (op.input(index).size() != 1)
      return InvalidArgumentError(op.DescribeInput(index), " must be a scalar");
    y = Apply(op, index == 1 ? kMax : kMin, {y, AlignToAxis(op, op.input(index), op.input(0), 0)},
              op.input(0).dtype);
  }
  return y;
}

LoweringResult LowerPow(OpLowering& op) {
  return Apply(op, kPow, {op.input(0), op.input(1)}, op.input(0).dtype);
}

LoweringResult LowerMod(OpLowering& op) {
  return Apply(op, op.GetFlag("fmod") ? kFmod : kMod, {op.input(0), op.input(1)});
}

LoweringResult LowerIsInf(OpLowering& op) {
  const Value& x = op.input(0);
  const bool detects_positive = op.GetFlag("detect_positive");
  const absl::StatusOr<Value> is_infinite = Apply(op, kIsInf, {x});
  if (detects_positive == op.GetFlag("detect_negative"))
    return Apply(op, kAnd, {is_infinite, detects_positive ? 1.0 : 0.0});
  return Apply(op, kAnd, {is_infinite, Apply(op, detects_positive ? kGreater : kLess, {x, 0.0})});
}

LoweringResult LowerBitShift(OpLowering& op) {
  return Apply(op, op.AttributeEquals("direction", "LEFT") ? kShiftLeft : kShiftRight,
               {op.input(0), op.input(1)});
}

LoweringResult LowerShrink(OpLowering& op) {
  const Value& x = op.input(0);
  const double limit = op.GetFloat("lambd");
  const double bias = op.GetFloat("bias");
  const absl::StatusOr<Value> upper_part =
      Apply(op, kSelect, {Apply(op, kGreater, {x, limit}), Apply(op, kSub, {x, bias}), 0.0});
  return Apply(op, kSelect,
               {Apply(op, kLess, {x, -limit}), Apply(op, kAdd, {x, bias}), upper_part});
}

LoweringResult LowerThresholdedRelu(OpLowering& op) {
  const Value& x = op.input(0);
  return Apply(op, kSelect, {Apply(op, kGreater, {x, op.GetFloat("alpha")}), x, 0.0});
}

LoweringResult LowerGatedUnit(OpLowering& op, const ElementwiseFormula& activation) {
  if (op.input(0).shape != op.input(1).shape)
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                " must have the same shape");
  return Apply(op, kMul, {Apply(op, activation, {op.input(0)}), op.input(1)});
}

LoweringResult LowerGeGlu(OpLowering& op) { return LowerGatedUnit(op, ReadGeluForm(op)); }

LoweringResult LowerSwiGlu(OpLowering& op) {
  return LowerGatedUnit(op, {kSwish, op.GetFloat("alpha")});
}

// Kernels may add the terms in any order, so they are stacked and reduced.
LoweringResult LowerSum(OpLowering& op, Reduction reduction) {
  const std::vector<Value>& inputs = op.context().inputs;
  if (inputs.size() <= 2 && reduction == Reduction::kSum) return FoldElementwise(op, kAdd, inputs);
  Shape shape;
  for (const Value& input : inputs) {
    ABSL_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, input.shape));
  }
  std::vector<Value> terms;
  for (const Value& input : inputs) {
    ABSL_ASSIGN_OR_RETURN(terms.emplace_back(), Broadcast(op, input, Concat({1}, shape)));
  }
  ABSL_ASSIGN_OR_RETURN(const Value stacked, ConcatAlong(op, terms, 0));
  return ReduceOver(op, stacked, {0}, reduction, /*keep_dims=*/false);
}

OpDef MakeVariadicOp(const char* name, ElementwiseFunction function) {
  return {name,
          {"data_0..."},
          {},
          [=](OpLowering& op) -> LoweringResult {
            return FoldElementwise(op, function, op.context().inputs);
          },
          1};
}

}  // namespace

OpTable MakeOnnxElementwiseOps() {
  const auto unary = [](const char* name, const char* input, ElementwiseFunction function,
                        int since_opset, const AttributeDefs& parameters = {}) {
    return MakeElementwiseOp(name, {input}, function, parameters, since_opset);
  };
  const auto binary = [](const char* name, ElementwiseFunction function, int since_opset) {
    return MakeElementwiseOp(name, {"A", "B"}, function, since_opset);
  };
  const auto sum = [](const char* name, Reduction reduction) {
    return OpDef{
        name, {"data_0..."}, {}, [=](OpLowering& op) { return LowerSum(op, reduction); }, 1};
  };
  const AttributeDefs gelu = {{"approximate", kString, "none", {"none", "tanh"}}};
  const AttributeDefs alpha = {{"alpha", kFloat, 1.0}};
  return {
      unary("Abs", "X", kAbs, 1),
      unary("Acos", "input", kAcos, 7),
      unary("Acosh", "input", kAcosh, 9),
      unary("Asin", "input", kAsin, 7),
      unary("Asinh", "input", kAsinh, 9),
      unary("Atan", "input", kAtan, 7),
      unary("Atanh", "input", kAtanh, 9),
      unary("BitwiseNot", "X", kBitwiseNot, 18),
      unary("Ceil", "X", kCeil, 1),
      unary("Celu", "X", kCelu, 12, alpha),
      unary("Cos", "input", kCos, 7),
      unary("Cosh", "input", kCosh, 9),
      unary("Elu", "X", kElu, 1, alpha),
      unary("Erf", "input", kErf, 9),
      unary("Exp", "input", kExp, 1),
      unary("Expm1", "X", kExpm1, 29),
      unary("Floor", "X", kFloor, 1),
      unary("HardSigmoid", "X", kHardSigmoid, 1,
            {{"alpha", kFloat, double{0.2F}}, {"beta", kFloat, 0.5}}),
      unary("HardSwish", "X", kHardSwish, 14),
      unary("IsNaN", "X", kIsNan, 9),
      unary("LeakyRelu", "X", kLeakyRelu, 1, {{"alpha", kFloat, double{0.01F}}}),
      unary("Log", "input", kLog, 1),
      unary("Log1p", "X", kLog1p, 29),
      unary("Mish", "X", kMish, 18),
      unary("Neg", "X", kNeg, 1),
      unary("Not", "X", kNot, 1),
      unary("Reciprocal", "X", kReciprocal, 1),
      WithRole(OpRole::kFusableActivation, unary("Relu", "X", kRelu, 1)),
      unary("Round", "X", kRound, 11),
      unary("Selu", "X", kSelu, 6,
            {{"alpha", kFloat, 1.6732631921768188}, {"gamma", kFloat, 1.0507010221481323}}),
      unary("Sigmoid", "X", kSigmoid, 1),
      unary("Sign", "input", kSign, 9),
      unary("Sin", "input", kSin, 7),
      unary("Sinh", "input", kSinh, 9),
      unary("Softplus", "X", kSoftplus, 1),
      unary("Softsign", "input", kSoftsign, 1),
      unary("Sqrt", "X", kSqrt, 1),
      unary("Swish", "X", kSwish, 24, alpha),
      unary("Tan", "input", kTan, 7),
      unary("Tanh", "input", kTanh, 1),
      WithRole(OpRole::kFusableActivation,
               unary("Clip", "input", kClamp, 6,
                     {{"min", kFloat, -kF32.max}, {"max", kFloat, kF32.max}})),
      WithRole(OpRole::kFusableActivation, {"Clip", {"input", "min?", "max?"}, {}, LowerClip, 11}),
      {"Gelu", {"X"}, gelu, LowerGelu, 20},
      {"GeGLU", {"A", "B"}, gelu, LowerGeGlu, 29},
      {"SwiGLU", {"A", "B"}, alpha, LowerSwiGlu, 28},
      {"IsInf",
       {"X"},
       {{"detect_negative", kFlag, true}, {"detect_positive", kFlag, true}},
       LowerIsInf,
       10},
      {"Shrink", {"input"}, {{"bias", kFloat, 0.0}, {"lambd", kFloat, 0.5}}, LowerShrink, 9},
      {"ThresholdedRelu", {"X"}, alpha, LowerThresholdedRelu, 10},
      {"BitShift",
       {"X", "Y"},
       {{"direction", kString, kRequired, {"LEFT", "RIGHT"}}},
       LowerBitShift,
       11},
      binary("Add", kAdd, 7),
      binary("And", kAnd, 7),
      binary("BitwiseAnd", kBitwiseAnd, 18),
      binary("BitwiseOr", kBitwiseOr, 18),
      binary("BitwiseXor", kBitwiseXor, 18),
      binary("Div", kDiv, 7),
      binary("Equal", kEqual, 7),
      binary("Greater", kGreater, 7),
      binary("GreaterOrEqual", kGreaterEqual, 12),
      binary("Less", kLess, 7),
      binary("LessOrEqual", kLessEqual, 12),
      binary("Mul", kMul, 7),
      binary("Or", kOr, 7),
      binary("Sub", kSub, 7),
      binary("Xor", kXor, 7),
      {"Mod", {"A", "B"}, {{"fmod", kFlag, false}}, LowerMod, 10},
      {"Pow", {"X", "Y"}, {}, LowerPow, 7},
      MakeElementwiseOp("PRelu", {"X", "slope"}, kPRelu, 7),
      MakeElementwiseOp("Where", {"condition", "X", "Y"}, kSelect, 9),
      MakeVariadicOp("Max", kMax),
      MakeVariadicOp("Min", kMin),
      sum("Mean", Reduction::kMean),
      sum("Sum", Reduction::kSum),
  };
}

}  // namespace verifyop::core
