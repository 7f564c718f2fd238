// Core ML's MIL: recurrent layers.

#include "server/dialects/steps/recurrent.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// MIL gives no constants for the hard sigmoid and the scaled tanh. These are the ones that
// coremltools' tests expect of Core ML, with which the scaled tanh is tanh.
GateActivation ReadActivation(const OpLowering& op, std::string_view attribute) {
  const std::string& name = op.GetString(attribute);
  if (name == "sigmoid") return MakeGateActivation(kSigmoid);
  if (name.ends_with("tanh")) return MakeGateActivation(kTanh);
  if (name == "relu") return MakeGateActivation(kRelu);
  if (name.contains("hard")) return MakeGateActivation({kHardSigmoid, 0.2, 0.5});
  return [](OpLowering& /*body*/, const Value& x) { return x; };
}

// Returns the outputs of `layer` in MIL's order. With the direction "reverse", MIL leaves the
// output sequence in the order of the steps, not that of the input.
absl::StatusOr<std::vector<Value>> RunLayer(OpLowering& op, const RecurrentLayer& layer) {
  ABSL_ASSIGN_OR_RETURN(const Value x, op.AttributeEquals("direction", "reverse")
                                           ? ReverseAxes(op, op.input(0), {0})
                                           : op.input(0));
  ABSL_ASSIGN_OR_RETURN(RecurrentLayer::Outputs y, layer.Lower(op, x));
  if (!op.GetFlag("output_sequence")) {
    ABSL_ASSIGN_OR_RETURN(y.sequence, Unsqueeze(op, y.hidden, {0}));
  }
  std::vector<Value> outputs = {y.sequence, y.hidden};
  if (y.cell.present()) outputs.push_back(y.cell);
  return outputs;
}

RecurrentLayer ReadSingleStateLayer(const OpLowering& op, std::string_view gate_order) {
  return {.gate_order = gate_order,
          .input_weights = op.input(2),
          .recurrent_weights = op.input(3),
          .recurrent_bias = op.input(4),
          .initial_hidden = op.input(1),
          .candidate_activation = ReadActivation(op, "activation")};
}

LoweringResult LowerGru(OpLowering& op) {
  RecurrentLayer layer = ReadSingleStateLayer(op, "rhz");
  layer.input_bias = op.input(5);
  layer.gate_activation = ReadActivation(op, "recurrent_activation");
  layer.linear_before_reset = op.GetFlag("reset_after");
  return RunLayer(op, layer);
}

// Runs the forward (0) or backward (1) `direction` of an LSTM.
absl::StatusOr<std::vector<Value>> RunLstmDirection(OpLowering& op, size_t direction,
                                                    const Value& hidden, const Value& cell) {
  const size_t first_weight = 3 + 4 * direction;
  RecurrentLayer layer = {.gate_order = "ifoc",
                          .input_weights = op.input(first_weight),
                          .recurrent_weights = op.input(first_weight + 1),
                          .input_bias = op.input(first_weight + 2),
                          .initial_hidden = hidden,
                          .reverse = direction == 1,
                          .gate_activation = ReadActivation(op, "recurrent_activation"),
                          .candidate_activation = ReadActivation(op, "cell_activation"),
                          .initial_cell = cell,
                          .cell_state_activation = ReadActivation(op, "activation")};
  if (op.HasAttribute("clip")) layer.cell_clip = op.GetFloat("clip");
  if (const Value& peephole = op.input(first_weight + 3); peephole.present()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Value> parts, SplitEvenly(op, peephole, 0, 3));
    layer.input_peephole = parts[0];
    layer.forget_peephole = parts[1];
    layer.output_peephole = parts[2];
  }
  return RunLayer(op, layer);
}

LoweringResult LowerLstm(OpLowering& op) {
  if (!op.AttributeEquals("direction", "bidirectional"))
    return RunLstmDirection(op, 0, op.input(1), op.input(2));
  if (!op.input(7).present() || !op.input(8).present())
    return op.InvalidAttributeError("direction", "it needs weight_ih_back and weight_hh_back");
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> hidden, SplitEvenly(op, op.input(1), -1, 2));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> cell, SplitEvenly(op, op.input(2), -1, 2));
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> outputs, RunLstmDirection(op, 0, hidden[0], cell[0]));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> backward,
                        RunLstmDirection(op, 1, hidden[1], cell[1]));
  for (size_t i = 0; i < outputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(outputs[i],
                          ConcatAlong(op, {outputs[i], backward[i]}, outputs[i].rank() - 1));
  }
  return outputs;
}

AttributeDef MakeActivationAttribute(std::string name, const char* default_value) {
  return {std::move(name),
          kString,
          default_value,
          {"sigmoid", "tanh", "relu", "linear", "hard_sigmoid", "sigmoid_hard", "scaled_tanh"}};
}

}  // namespace

OpTable MakeCoreMlRecurrentOps() {
  const AttributeDef direction = {"direction", kString, "forward", {"forward", "reverse"}};
  const AttributeDef output_sequence = {"output_sequence", kFlag, false};
  const AttributeDef gate_activation = MakeActivationAttribute("recurrent_activation", "sigmoid");
  const AttributeDef activation = MakeActivationAttribute("activation", "tanh");
  OpTable table = {
      {"rnn",
       {"x", "initial_h", "weight_ih", "weight_hh", "bias?"},
       {direction, output_sequence, activation},
       [](OpLowering& op) -> LoweringResult {
         return RunLayer(op, ReadSingleStateLayer(op, "h"));
       }},
      {"gru",
       {"x", "initial_h", "weight_ih", "weight_hh", "bias?", "input_bias?"},
       {direction, output_sequence, gate_activation, activation, {"reset_after", kFlag, false}},
       LowerGru},
      {"lstm",
       {"x", "initial_h", "initial_c", "weight_ih", "weight_hh", "bias?", "peephole?",
        "weight_ih_back?", "weight_hh_back?", "bias_back?", "peephole_back?"},
       {{"direction", kString, "forward", {"forward", "reverse", "bidirectional"}},
        output_sequence,
        gate_activation,
        MakeActivationAttribute("cell_activation", "tanh"),
        activation,
        {"clip", kFloat}},
       LowerLstm},
  };
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
