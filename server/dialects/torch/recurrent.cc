// PyTorch's recurrent layers, with the arguments of torch.lstm and not those of the modules.

#include "server/dialects/steps/recurrent.h"

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/views.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

RecurrentLayer MakeLayer(std::string_view gate_order,
                         ElementwiseFunction activation = ElementwiseFunction::kTanh) {
  return {.gate_order = gate_order,
          .candidate_activation = MakeGateActivation(activation),
          .linear_before_reset = true};
}

// An LSTM has a cell state as well as a hidden state.
size_t CountStates(const RecurrentLayer& layer) { return layer.gate_order.contains('c') ? 2 : 1; }

// Sets the parameters of `layer` from the inputs at `index`, which it advances.
void ReadParameters(const OpLowering& op, bool has_biases, bool has_projection, size_t& index,
                    RecurrentLayer& layer) {
  layer.input_weights = op.input(index++);
  layer.recurrent_weights = op.input(index++);
  if (has_biases) {
    layer.input_bias = op.input(index++);
    layer.recurrent_bias = op.input(index++);
  }
  if (has_projection) layer.projection_weights = op.input(index++);
}

// The inputs are the sequence, the states [layers * directions, batch, size], and the parameters of
// each direction of each layer.
LoweringResult LowerRecurrentStack(OpLowering& op, RecurrentLayer layer) {
  if (op.GetFlag("train") && op.GetFloat("dropout") != 0)
    return op.InvalidAttributeError("dropout", "a random result has no reference");
  ABSL_ASSIGN_OR_RETURN(const int64_t layer_count, op.GetSize("num_layers", 1));
  const int64_t direction_count = op.GetFlag("bidirectional") ? 2 : 1;
  const size_t state_count = CountStates(layer);
  std::vector<std::vector<Value>> states;
  for (size_t index = 1; index <= state_count; ++index) {
    if (op.input(index).rank() != 3 || op.input(index).shape[0] != layer_count * direction_count)
      return InvalidArgumentError(op.DescribeInput(index), " must be [",
                                  layer_count * direction_count, ", batch, size]");
    ABSL_ASSIGN_OR_RETURN(states.emplace_back(), Unstack(op, op.input(index), 0));
  }
  const bool has_biases = op.GetFlag("has_biases");
  const bool has_projection = op.input(1).shape != op.input(state_count).shape;
  size_t index = 1 + state_count;
  const size_t parameter_count =
      states[0].size() * ((has_biases ? 4 : 2) + (has_projection ? 1 : 0));
  if (op.context().inputs.size() != index + parameter_count) {
    return InvalidArgumentError("inputs has ", op.context().inputs.size() - index,
                                " parameters, but these layers need ", parameter_count);
  }
  const int64_t time_axis = op.GetFlag("batch_first") ? 1 : 0;
  ABSL_ASSIGN_OR_RETURN(Value x, SwapAxes(op, op.input(0), 0, time_axis));
  std::vector<Value> directions;
  for (size_t i = 0; i < states[0].size(); ++i) {
    ReadParameters(op, has_biases, has_projection, index, layer);
    layer.reverse = !directions.empty();
    layer.initial_hidden = states[0][i];
    if (state_count == 2) layer.initial_cell = states[1][i];
    ABSL_ASSIGN_OR_RETURN(const RecurrentLayer::Outputs outputs, layer.Lower(op, x));
    states[0][i] = outputs.hidden;
    if (state_count == 2) states[1][i] = outputs.cell;
    directions.push_back(outputs.sequence);
    if (std::ssize(directions) < direction_count) continue;
    ABSL_ASSIGN_OR_RETURN(x, ConcatAlong(op, directions, 2));
    directions.clear();
  }
  std::vector<Value> results(1);
  ABSL_ASSIGN_OR_RETURN(results[0], SwapAxes(op, x, 0, time_axis));
  for (const std::vector<Value>& state : states) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(), Stack(op, state, 0));
  }
  return results;
}

LoweringResult LowerRecurrentCell(OpLowering& op, RecurrentLayer layer) {
  const size_t state_count = CountStates(layer);
  size_t index = 1 + state_count;
  ReadParameters(op, /*has_biases=*/true, /*has_projection=*/false, index, layer);
  layer.initial_hidden = op.input(1);
  if (state_count == 2) layer.initial_cell = op.input(2);
  ABSL_ASSIGN_OR_RETURN(const Value x, Unsqueeze(op, op.input(0), {0}));
  ABSL_ASSIGN_OR_RETURN(const RecurrentLayer::Outputs outputs, layer.Lower(op, x));
  return state_count == 2 ? std::vector{outputs.hidden, outputs.cell} : std::vector{outputs.hidden};
}

}  // namespace

OpTable MakeTorchRecurrentOps() {
  const AttributeDefs stack = {{"has_biases", kFlag, true},     {"num_layers", kInt, 1},
                               {"dropout", kFloat, 0},          {"train", kFlag, false},
                               {"bidirectional", kFlag, false}, {"batch_first", kFlag, false}};
  const std::vector<std::string> inputs = {"input", "hx", "params..."};
  const RecurrentLayer lstm = MakeLayer("ifco");
  const RecurrentLayer gru = MakeLayer("rzh");
  return {
      {"lstm",
       {"input", "hx", "cx", "params..."},
       stack,
       std::bind_back(LowerRecurrentStack, lstm)},
      {"gru", inputs, stack, std::bind_back(LowerRecurrentStack, gru)},
      {"rnn_tanh", inputs, stack, std::bind_back(LowerRecurrentStack, MakeLayer("h"))},
      {"rnn_relu", inputs, stack,
       std::bind_back(LowerRecurrentStack, MakeLayer("h", ElementwiseFunction::kRelu))},
      {"lstm_cell",
       {"input", "hx", "cx", "w_ih", "w_hh", "b_ih?", "b_hh?"},
       {},
       std::bind_back(LowerRecurrentCell, lstm)},
      {"gru_cell",
       {"input", "hx", "w_ih", "w_hh", "b_ih?", "b_hh?"},
       {},
       std::bind_back(LowerRecurrentCell, gru)},
  };
}

}  // namespace verifyop::core
