// Keras's activation and merging layers.

#include "server/dialects/steps/elementwise.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "server/dialects/families.h"
#include "server/dialects/keras/layers.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

LoweringResult LowerRelu(OpLowering& op) {
  const Value& x = op.input(0);
  const double threshold = op.GetFloat("threshold");
  const double slope = op.GetFloat("negative_slope");
  ABSL_ASSIGN_OR_RETURN(Value y,
                        threshold == 0 ? Apply(op, kRelu, {x}) : Threshold(op, x, threshold, 0));
  if (op.HasAttribute("max_value")) {
    ABSL_ASSIGN_OR_RETURN(y, Apply(op, {kClamp, 0, op.GetFloat("max_value")}, {y}));
  }
  if (slope == 0) return y;
  const absl::StatusOr<Value> negative_part =
      Apply(op, kMin, {Apply(op, kSub, {x, threshold}), 0.0});
  return Apply(op, kMulAdd, {negative_part, slope, y});
}

// Keras 2 calls the slope alpha.
LoweringResult LowerLeakyRelu(OpLowering& op) {
  return Apply(op, {kLeakyRelu, op.GetFloat(op.HasAttribute("alpha") ? "alpha" : "negative_slope")},
               {op.input(0)});
}

// Inputs of lower rank get new axes right after their batch axis.
absl::StatusOr<Value> LowerMerge(OpLowering& op, ElementwiseFunction function) {
  std::vector<Value> inputs = op.context().inputs;
  const int rank = std::ranges::max(inputs, {}, &Value::rank).rank();
  for (Value& x : inputs) {
    if (x.rank() == 0) continue;
    ABSL_ASSIGN_OR_RETURN(x, Unsqueeze(op, x, MakeAxisRange(1, 1 + rank - x.rank())));
  }
  return FoldElementwise(op, function, inputs);
}

OpDef MakeMergeOp(std::string name, ElementwiseFunction function,
                  std::vector<std::string> inputs = {"inputs..."}) {
  return {std::move(name), std::move(inputs), {}, [function](OpLowering& op) {
            return LowerMerge(op, function);
          }};
}

LoweringResult LowerAverage(OpLowering& op) {
  return Apply(op, kDiv, {LowerMerge(op, kAdd), static_cast<double>(op.context().inputs.size())});
}

// `scale` and `offset` each hold one value, or one per channel.
LoweringResult LowerRescaling(OpLowering& op) {
  const Value& x = op.input(0);
  const auto read_per_channel = [&](std::string_view name) {
    const auto& values = std::get<Floats>(op.GetAttribute(name));
    return AlignToAxis(
        op, op.AddConstant(Tensor::FromValues(DType::kF64, {std::ssize(values)}, values)), x, -1);
  };
  return Apply(op, kMulAdd, {x, read_per_channel("scale"), read_per_channel("offset")},
               IsFloat(x.dtype) ? x.dtype : DType::kF32);
}

}  // namespace

OpTable MakeKerasElementwiseOps() {
  const std::vector<std::string> inputs = {"inputs"};
  const auto identity = [](OpLowering& op) -> LoweringResult { return op.input(0); };
  return WithCommonLayerAttributes({
      WithKerasActivation({"Activation", inputs, {}, identity}),
      {"Identity", inputs, {}, identity},
      {"Dropout",
       inputs,
       {{"rate", kIgnored}, {"seed", kIgnored}, {"noise_shape", kIgnored}},
       identity},
      {"ReLU",
       inputs,
       {{"max_value", kFloat}, {"negative_slope", kFloat, 0}, {"threshold", kFloat, 0}},
       LowerRelu},
      {"LeakyReLU", inputs, {{"negative_slope", kFloat, 0.3}, {"alpha", kFloat}}, LowerLeakyRelu},
      MakeElementwiseOp("ELU", inputs, kElu, {{"alpha", kFloat, 1}}),
      MakeElementwiseOp(
          "PReLU", {"inputs", "alpha"}, kPRelu,
          AttributeDefs{{"shared_axes", kIgnored}} + MakeTrainingAttributes({"alpha"})),
      {"ThresholdedReLU",
       inputs,
       {{"theta", kFloat, 1}},
       [](OpLowering& op) { return Threshold(op, op.input(0), op.GetFloat("theta"), 0); }},
      {"Rescaling",
       inputs,
       {{"scale", kFloats, kRequired}, {"offset", kFloats, 0}},
       LowerRescaling},
      MakeMergeOp("Add", kAdd),
      MakeMergeOp("Subtract", kSub, {"first", "second"}),
      MakeMergeOp("Multiply", kMul),
      MakeMergeOp("Maximum", kMax),
      MakeMergeOp("Minimum", kMin),
      {"Average", {"inputs..."}, {}, LowerAverage},
  });
}

}  // namespace verifyop::core
