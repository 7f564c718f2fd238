// ONNX: LSTM, GRU and RNN.

#include "server/dialects/steps/recurrent.h"

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Hands out the values of `activation_alpha` or `activation_beta` to the functions that take one.
class ActivationParameters {
 public:
  ActivationParameters(const OpLowering& op, std::string_view name) {
    if (op.HasAttribute(name)) values_ = std::get<Floats>(op.GetAttribute(name));
  }

  double TakeNext(double default_value) {
    return next_ < values_.size() ? values_[next_++] : default_value;
  }

 private:
  Floats values_;
  size_t next_ = 0;
};

absl::StatusOr<GateActivation> ParseGateActivation(const std::string& given,
                                                   ActivationParameters& alphas,
                                                   ActivationParameters& betas) {
  const std::string name = absl::AsciiStrToLower(given);
  if (name == "relu") return MakeGateActivation(kRelu);
  if (name == "tanh") return MakeGateActivation(kTanh);
  if (name == "sigmoid") return MakeGateActivation(kSigmoid);
  if (name == "softsign") return MakeGateActivation(kSoftsign);
  if (name == "softplus") return MakeGateActivation(kSoftplus);
  if (name == "elu") return MakeGateActivation({kElu, alphas.TakeNext(1)});
  if (name == "leakyrelu") return MakeGateActivation({kLeakyRelu, alphas.TakeNext(0.01F)});
  if (name == "affine") return MakeGateActivation({kAffine, alphas.TakeNext(1), betas.TakeNext(0)});
  if (name == "hardsigmoid")
    return MakeGateActivation({kHardSigmoid, alphas.TakeNext(0.2F), betas.TakeNext(0.5)});
  if (name == "thresholdedrelu") {
    return [alpha = alphas.TakeNext(1)](OpLowering& op, const Value& x) {
      return Threshold(op, x, alpha, 0);
    };
  }
  if (name == "scaledtanh") {
    return [alpha = alphas.TakeNext(1), beta = betas.TakeNext(1)](OpLowering& op, const Value& x) {
      return Apply(op, {kAffine, alpha}, {Apply(op, kTanh, {Apply(op, {kAffine, beta}, {x})})});
    };
  }
  return InvalidArgumentError("attributes.activations holds ", QuoteForMessage(given),
                              ", which is not an activation of a recurrent operator");
}

// Sets the activations of `layers`, which has one entry for each direction.
absl::Status ReadActivations(const OpLowering& op, std::vector<RecurrentLayer>& layers) {
  if (!op.HasAttribute("activations")) return absl::OkStatus();
  std::vector members = {&RecurrentLayer::gate_activation, &RecurrentLayer::candidate_activation,
                         &RecurrentLayer::cell_state_activation};
  if (layers[0].gate_order == "zrh") members.pop_back();
  if (layers[0].gate_order == "h") members = {members[1]};
  std::vector<std::string> names = op.GetStringList("activations");
  // RNN's default lists both directions, even for one.
  if (members.size() == 1 && names.size() == 2) names.resize(layers.size());
  if (names.size() != members.size() * layers.size()) {
    return op.InvalidAttributeError(
        "activations", absl::StrCat("it must have ", members.size(), " names for each direction"));
  }
  ActivationParameters alphas(op, "activation_alpha");
  ActivationParameters betas(op, "activation_beta");
  for (size_t i = 0; i < names.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(layers[i / members.size()].*members[i % members.size()],
                          ParseGateActivation(names[i], alphas, betas));
  }
  return absl::OkStatus();
}

// Sets the weights and the initial states of `layers` from the inputs, which stack the directions.
absl::Status ReadLayerInputs(OpLowering& op, std::vector<RecurrentLayer>& layers) {
  struct StackedInput {
    size_t index;
    int rank;
    std::vector<Value RecurrentLayer::*> parts;  // Concatenated in each direction's vector.
  };
  using Layer = RecurrentLayer;
  for (const auto& [index, rank, parts] : std::vector<StackedInput>{
           {1, 3, {&Layer::input_weights}},
           {2, 3, {&Layer::recurrent_weights}},
           {3, 2, {&Layer::input_bias, &Layer::recurrent_bias}},
           {5, 3, {&Layer::initial_hidden}},
           {6, 3, {&Layer::initial_cell}},
           {7, 2, {&Layer::input_peephole, &Layer::output_peephole, &Layer::forget_peephole}}}) {
    const Value& input = op.input(index);
    if (!input.present()) continue;
    const int axis = op.GetFlag("layout") && (index == 5 || index == 6) ? 1 : 0;
    if (input.rank() != rank || input.shape[axis] != std::ssize(layers)) {
      return InvalidArgumentError(op.DescribeInput(index), " must have rank ", rank, " and size ",
                                  layers.size(), ", the number of directions, along axis ", axis);
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Value> directions, Unstack(op, input, axis));
    for (size_t direction = 0; direction < layers.size(); ++direction) {
      std::vector<Value> values = {directions[direction]};
      if (parts.size() > 1) {
        ABSL_ASSIGN_OR_RETURN(values, SplitEvenly(op, values[0], 0, std::ssize(parts)));
      }
      for (size_t i = 0; i < parts.size(); ++i) layers[direction].*parts[i] = values[i];
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<RecurrentLayer>> ReadLayers(OpLowering& op,
                                                       std::string_view gate_order) {
  const auto is_set = [&](std::string_view name) {
    return op.HasAttribute(name) && op.GetFlag(name);
  };
  RecurrentLayer layer = {.gate_order = gate_order,
                          .sequence_lengths = op.input(4),
                          .reverse = op.AttributeEquals("direction", "reverse"),
                          .linear_before_reset = is_set("linear_before_reset"),
                          .couples_forget_gate = is_set("input_forget")};
  if (op.HasAttribute("clip")) {
    if (!(op.GetFloat("clip") > 0)) return op.InvalidAttributeError("clip", "it must be positive");
    layer.gate_clip = op.GetFloat("clip");
  }
  std::vector layers = {layer};
  if (op.AttributeEquals("direction", "bidirectional")) layers.emplace_back(layer).reverse = true;
  ABSL_RETURN_IF_ERROR(ReadLayerInputs(op, layers));
  ABSL_RETURN_IF_ERROR(ReadActivations(op, layers));
  if (op.HasAttribute("hidden_size") && op.GetInt("hidden_size") != op.input(2).shape[2])
    return op.InvalidAttributeError("hidden_size", "it must fit " + op.DescribeInput(2));
  return layers;
}

LoweringResult LowerRecurrentOp(OpLowering& op, std::string_view gate_order) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<RecurrentLayer> layers, ReadLayers(op, gate_order));
  const bool is_batch_first = op.GetFlag("layout");
  Value x = op.input(0);
  if (is_batch_first && x.rank() == 3) {
    ABSL_ASSIGN_OR_RETURN(x, Transpose(op, x, {1, 0, 2}));
  }
  std::array<std::vector<Value>, 3> directions;  // By output.
  for (const RecurrentLayer& layer : layers) {
    ABSL_ASSIGN_OR_RETURN(const RecurrentLayer::Outputs results, layer.Lower(op, x));
    directions[0].push_back(results.sequence);
    directions[1].push_back(results.hidden);
    directions[2].push_back(results.cell);
  }
  std::vector<Value> outputs(gate_order.contains('c') ? 3 : 2);
  for (size_t i = 0; i < outputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(outputs[i], Stack(op, directions[i], i == 0 || is_batch_first ? 1 : 0));
  }
  if (is_batch_first) {
    ABSL_ASSIGN_OR_RETURN(outputs[0], Transpose(op, outputs[0], {2, 0, 1, 3}));
  }
  return OpOutputs(outputs);
}

OpDef MakeRecurrentOp(const char* name, std::string_view gate_order,
                      const AttributeDefs& own_attributes) {
  const AttributeDefs attributes = {
      {"activation_alpha", kFloats},
      {"activation_beta", kFloats},
      {"activations", kStrings},
      {"clip", kFloat},
      {"direction", kString, "forward", {"forward", "reverse", "bidirectional"}},
      {"hidden_size", kInt},
      {"layout", kFlag, false}};
  std::vector<std::string> inputs = {"X", "W", "R", "B?", "sequence_lens?", "initial_h?"};
  if (gate_order.contains('c')) inputs.insert(inputs.end(), {"initial_c?", "P?"});
  return {name, inputs, attributes + own_attributes,
          [gate_order](OpLowering& op) { return LowerRecurrentOp(op, gate_order); }, 7};
}

}  // namespace

OpTable MakeOnnxRecurrentOps() {
  return {
      MakeRecurrentOp("GRU", "zrh", {{"linear_before_reset", kFlag, false}}),
      MakeRecurrentOp("LSTM", "iofc", {{"input_forget", kFlag, false}}),
      MakeRecurrentOp("RNN", "h", {}),
  };
}

}  // namespace verifyop::core
