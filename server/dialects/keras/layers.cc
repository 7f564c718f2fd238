#include "server/dialects/keras/layers.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

struct Activation {
  std::string name;
  std::function<absl::StatusOr<Value>(OpLowering&, const Value&)> lower;
};

Activation MakeFormulaActivation(std::string name, const ElementwiseFormula& formula) {
  return {std::move(name),
          [formula](OpLowering& op, const Value& x) { return Apply(op, formula, {x}); }};
}

// hard_sigmoid's slope is 0.2 in Keras 2 and 1/6 in Keras 3, and a config does not record the
// version.
absl::StatusOr<Value> LowerHardSigmoid(OpLowering& op, const Value& x) {
  SpecAmbiguity ambiguity = {"hard_sigmoid differs between Keras 2 and 3",
                             {{"has the slope 1/6", R"(keras_version="3")"}}};
  if (!op.HasAttribute("keras_version"))
    ambiguity.interpretations.push_back({"has the slope 0.2", R"(keras_version="2")"});
  const bool uses_keras2_slope = op.SelectInterpretation(std::move(ambiguity)) == 1 || IsKeras2(op);
  return Apply(op, {kHardSigmoid, uses_keras2_slope ? 0.2 : 1.0 / 6, 0.5}, {x});
}

const std::vector<Activation>& GetActivations() {
  static const auto* const kActivations = new std::vector<Activation>{
      {"linear", [](OpLowering& /*op*/, const Value& x) { return x; }},
      MakeFormulaActivation("relu", kRelu),
      MakeFormulaActivation("relu6", {kClamp, 0, 6}),
      MakeFormulaActivation("leaky_relu", {kLeakyRelu, 0.2}),
      MakeFormulaActivation("elu", {kElu, 1}),
      MakeFormulaActivation("celu", {kCelu, 1}),
      MakeFormulaActivation("selu", kStandardSelu),
      MakeFormulaActivation("gelu", kGelu),
      MakeFormulaActivation("silu", {kSwish, 1}),
      MakeFormulaActivation("swish", {kSwish, 1}),
      MakeFormulaActivation("hard_silu", kHardSwish),
      MakeFormulaActivation("hard_swish", kHardSwish),
      MakeFormulaActivation("hard_tanh", {kClamp, -1, 1}),
      MakeFormulaActivation("mish", kMish),
      MakeFormulaActivation("sigmoid", kSigmoid),
      MakeFormulaActivation("tanh", kTanh),
      MakeFormulaActivation("softplus", kSoftplus),
      MakeFormulaActivation("softsign", kSoftsign),
      MakeFormulaActivation("exponential", kExp),
      {"hard_sigmoid", LowerHardSigmoid},
      {"log_sigmoid", LogSigmoid},
      {"tanh_shrink", TanhShrink},
      {"hard_shrink", [](OpLowering& op, const Value& x) { return HardShrink(op, x, 0.5); }},
      {"soft_shrink", [](OpLowering& op, const Value& x) { return SoftShrink(op, x, 0.5); }},
      {"glu", [](OpLowering& op, const Value& x) { return Glu(op, x, -1); }},
      {"softmax", [](OpLowering& op, const Value& x) { return SoftmaxOver(op, x, {-1}); }},
      {"log_softmax",
       [](OpLowering& op, const Value& x) { return SoftmaxOver(op, x, {-1}, true); }},
  };
  return *kActivations;
}

}  // namespace

OpTable WithCommonLayerAttributes(OpTable table) {
  AttributeDefs common;
  for (const char* name :
       {"name", "trainable", "dtype", "batch_input_shape", "activity_regularizer", "autocast"})
    common.emplace_back(name, kIgnored);
  return WithAttributes(std::move(table), common);
}

AttributeDefs MakeTrainingAttributes(const std::vector<std::string_view>& weights) {
  AttributeDefs defs;
  for (const std::string_view weight : weights) {
    for (const char* suffix : {"_initializer", "_regularizer", "_constraint"})
      defs.emplace_back(absl::StrCat(weight, suffix), kIgnored);
  }
  return defs;
}

AttributeDef MakeKerasDataFormatAttribute() {
  return {"data_format", kString, "channels_last", {"channels_last", "channels_first"}};
}

AttributeDef MakeQuantizationConfigAttribute() {
  return {"quantization_config", kString, "none", {"none"}};
}

bool IsKeras2(const OpLowering& op) {
  return op.HasAttribute("keras_version") && op.GetString("keras_version").starts_with('2');
}

OpDef WithKerasActivation(OpDef op_def) {
  std::vector<std::string> names;
  for (const Activation& activation : GetActivations()) names.push_back(activation.name);
  op_def.attributes.emplace_back("activation", kString, "linear", std::move(names));
  op_def.attributes.emplace_back("keras_version", kString);
  op_def.lower = [lower = std::move(op_def.lower)](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const OpOutputs outputs, lower(op));
    return std::ranges::find(GetActivations(), op.GetString("activation"), &Activation::name)
        ->lower(op, outputs.values[0]);
  };
  return op_def;
}

absl::Status CheckMatchesWeights(OpLowering& op, std::string_view name, const Ints& expected) {
  if (!op.HasAttribute(name)) return absl::OkStatus();
  const Ints actual = op.GetIntList(name);
  if (actual == expected || (actual.size() == 1 && Ints(expected.size(), actual[0]) == expected))
    return absl::OkStatus();
  return op.InvalidAttributeError(name, "the weight shapes imply " + ToString(expected));
}

}  // namespace verifyop::core
