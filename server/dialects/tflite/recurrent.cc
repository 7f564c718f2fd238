// TFLite's recurrent builtins. Their state is a variable tensor that the kernel updates in place.
// Here it is an input that holds the state before the call.

#include "server/dialects/steps/recurrent.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/tflite/builtins.h"
#include "server/dialects/tflite/fixed_point.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;
using InputNames = std::vector<std::string>;

// The offsets of an LSTM direction's parameters from its first one. A group of gate parameters is
// in the order input, forget, cell, output; the peepholes have no cell entry.
enum LstmParameter : uint8_t {
  kInputWeights = 0,
  kRecurrentWeights = 4,
  kPeepholes = 8,
  kGateBiases = 11,
  kProjection = 15,
  kLstmParameterCount = 17,
};

// The indices of the inputs that belong to one direction of a layer.
struct DirectionInputs {
  size_t parameters = 1;
  size_t state = 0;
  std::optional<size_t> layer_norm;
  std::optional<size_t> aux_weights;
};

bool IsQuantized(const OpLowering& op, size_t index) {
  return op.input(index).present() && !op.context().input_quantization[index].scales.empty();
}

// A dynamic-range kernel has quantized weights and a float input. It quantizes each row of the
// other operand of every product to 8 bits.
bool IsDynamicRange(const OpLowering& op) {
  return !IsQuantized(op, 0) &&
         std::ranges::any_of(op.context().input_quantization, &Quantization::present);
}

absl::StatusOr<Value> AllowRowQuantization(OpLowering& op, const Value& x) {
  return AllowInt8Rounding(op, x, {-1});
}

GateActivation MakeErrorAllowance(double max_error) {
  return
      [max_error](OpLowering& op, const Value& x) { return AllowAbsoluteError(op, x, max_error); };
}

// Returns input `index` as a sequence [steps, batch, features].
absl::StatusOr<Value> ReadSequence(OpLowering& op, size_t index) {
  const int rank = op.input(index).rank();
  if (rank != 3 && (rank != 2 || op.HasAttribute("time_major")))
    return InvalidArgumentError(op.DescribeInput(index), " must have rank ",
                                op.HasAttribute("time_major") ? 3 : 2);
  ABSL_ASSIGN_OR_RETURN(const Value x, IsDynamicRange(op)
                                           ? AllowRowQuantization(op, op.input(index))
                                           : op.input(index));
  // The operators without `time_major` compute one step, or take the steps first.
  if (!op.HasAttribute("time_major")) return x.rank() == 2 ? Unsqueeze(op, x, {0}) : x;
  return op.GetFlag("time_major") ? x : Permute(op, x, {1, 0, 2});
}

// The inverse of ReadSequence(), for the output sequence `y`.
absl::StatusOr<Value> RestoreSequenceLayout(OpLowering& op, const Value& y) {
  if (!op.HasAttribute("time_major")) return op.input(0).rank() == 2 ? Squeeze(op, y, {0}) : y;
  return op.GetFlag("time_major") ? y : Permute(op, y, {1, 0, 2});
}

// The kernels check only the element count of a state.
absl::StatusOr<Value> ReadState(OpLowering& op, size_t index, const Value& x) {
  return ReshapeWithInferredDim(op, op.input(index), {x.shape[1], -1});
}

// Appends the columns of the auxiliary input's weights to those of the input's.
absl::StatusOr<Value> AppendColumns(OpLowering& op, const Value& weights,
                                    const Value& aux_weights) {
  if (weights.rank() != 2 || aux_weights.rank() != 2)
    return InvalidArgumentError("the weights of the input and of aux_input must be matrices");
  return ConcatAlong(op, {weights, aux_weights}, 1);
}

absl::StatusOr<RecurrentLayer> ReadRnnLayer(OpLowering& op, const DirectionInputs& inputs,
                                            const Value& x) {
  RecurrentLayer layer = {.gate_order = "h",
                          .input_weights = op.input(inputs.parameters),
                          .recurrent_weights = op.input(inputs.parameters + 1),
                          .input_bias = op.input(inputs.parameters + 2),
                          .candidate_activation = ApplyFusedActivation};
  ABSL_ASSIGN_OR_RETURN(layer.initial_hidden, ReadState(op, inputs.state, x));
  if (inputs.aux_weights) {
    ABSL_ASSIGN_OR_RETURN(layer.input_weights,
                          AppendColumns(op, layer.input_weights, op.input(*inputs.aux_weights)));
  }
  if (IsDynamicRange(op)) layer.recurrent_operand = AllowRowQuantization;
  return layer;
}

// Concatenates the group of gate parameters that starts at input `first`, for the gates of `layer`.
// With `is_recurrent`, a vector stands for a diagonal matrix.
absl::StatusOr<Value> ConcatGates(OpLowering& op, const RecurrentLayer& layer, size_t first,
                                  bool is_recurrent = false) {
  std::vector<Value> parts;
  for (size_t index = first + 4 - layer.gate_order.size(); index < first + 4; ++index) {
    const Value& part = op.input(index);
    if (!part.present() || part.rank() == 0 ||
        (!parts.empty() && part.shape[0] != parts[0].shape[0]))
      return InvalidArgumentError("inputs[", index, "] must be present, with a row for each cell");
    ABSL_ASSIGN_OR_RETURN(parts.emplace_back(),
                          is_recurrent && part.rank() == 1 ? MakeDiagonalMatrix(op, part) : part);
  }
  return ConcatAlong(op, parts, 0);
}

// Models an integer kernel: 16-bit gates and cell state, and an 8-bit output state.
void AllowIntegerLstmErrors(const OpLowering& op, size_t hidden_index, size_t cell_index,
                            RecurrentLayer& layer) {
  // A gate has 12 fractional bits, and adds up to three rounded products. A normalised one has 10.
  const double gate_error = layer.layer_norm_scale.present() ? 0x1p-9 : 0x1p-11;
  const auto make_activation = [](ElementwiseFunction function,
                                  double operand_error) -> GateActivation {
    return [=](OpLowering& body, const Value& x) -> absl::StatusOr<Value> {
      ABSL_ASSIGN_OR_RETURN(const Value y,
                            Apply(body, function, {AllowAbsoluteError(body, x, operand_error)}));
      return AllowAbsoluteError(body, y, kInt16ActivationError);
    };
  };
  const std::vector<Quantization>& quantization = op.context().input_quantization;
  const double cell_scale = quantization[cell_index].scales[0];
  layer.gate_clip = 8;
  layer.gate_activation = make_activation(kSigmoid, gate_error);
  layer.candidate_activation = make_activation(kTanh, gate_error);
  layer.cell_state_activation = make_activation(kTanh, cell_scale);
  layer.cell_clip = std::min(layer.cell_clip.value_or(kInf), 32767 * cell_scale);
  // The scale of the projection's operand is not an input. It spans at most [-1, 1] in 8 bits.
  layer.projection_operand = MakeErrorAllowance(1.0 / 255);
  const Quantization& hidden = quantization[hidden_index];
  const double zero_point =
      hidden.zero_points.empty() ? 0 : static_cast<double>(hidden.zero_points[0]);
  layer.recurrent_operand = [scale = hidden.scales[0], zero_point](
                                OpLowering& body, const Value& x) -> absl::StatusOr<Value> {
    ABSL_ASSIGN_OR_RETURN(
        const Value saturated,
        Apply(body, {kClamp, (-128 - zero_point) * scale, (127 - zero_point) * scale}, {x}));
    return AllowAbsoluteError(body, saturated, scale / 2);
  };
}

std::optional<double> ReadClip(const OpLowering& op, std::string_view name) {
  return op.GetFloat(name) > 0 ? std::optional(op.GetFloat(name)) : std::nullopt;
}

// Without the input gate's weights, that gate is 1 minus the forget gate.
absl::StatusOr<RecurrentLayer> ReadLstmLayer(OpLowering& op, const DirectionInputs& inputs,
                                             const Value& x) {
  const size_t first = inputs.parameters;
  RecurrentLayer layer = {.gate_order = op.input(first).present() ? "ifco" : "fco",
                          .candidate_activation = ApplyFusedActivation,
                          .input_peephole = op.input(first + kPeepholes),
                          .forget_peephole = op.input(first + kPeepholes + 1),
                          .output_peephole = op.input(first + kPeepholes + 2),
                          .cell_clip = ReadClip(op, "cell_clip"),
                          .cell_state_activation = ApplyFusedActivation,
                          .projection_weights = op.input(first + kProjection),
                          .projection_bias = op.input(first + kProjection + 1),
                          .projection_clip = ReadClip(op, "proj_clip")};
  ABSL_ASSIGN_OR_RETURN(layer.input_weights, ConcatGates(op, layer, first + kInputWeights));
  ABSL_ASSIGN_OR_RETURN(layer.recurrent_weights,
                        ConcatGates(op, layer, first + kRecurrentWeights, /*is_recurrent=*/true));
  ABSL_ASSIGN_OR_RETURN(layer.input_bias, ConcatGates(op, layer, first + kGateBiases));
  if (!op.input(inputs.state).present() || !op.input(inputs.state + 1).present())
    return InvalidArgumentError("inputs[", inputs.state, "] and inputs[", inputs.state + 1,
                                "], the states, are required");
  ABSL_ASSIGN_OR_RETURN(layer.initial_hidden, ReadState(op, inputs.state, x));
  ABSL_ASSIGN_OR_RETURN(layer.initial_cell, ReadState(op, inputs.state + 1, x));
  if (inputs.layer_norm && op.input(*inputs.layer_norm + 1).present()) {
    ABSL_ASSIGN_OR_RETURN(layer.layer_norm_scale, ConcatGates(op, layer, *inputs.layer_norm));
  }
  if (inputs.aux_weights) {
    ABSL_ASSIGN_OR_RETURN(const Value aux_weights, ConcatGates(op, layer, *inputs.aux_weights));
    ABSL_ASSIGN_OR_RETURN(layer.input_weights, AppendColumns(op, layer.input_weights, aux_weights));
  }
  if (IsDynamicRange(op)) layer.recurrent_operand = layer.projection_operand = AllowRowQuantization;
  if (IsQuantized(op, 0)) {
    if (!IsQuantized(op, inputs.state) || !IsQuantized(op, inputs.state + 1))
      return InvalidArgumentError("the input is quantized, so both states need their quantization");
    AllowIntegerLstmErrors(op, inputs.state, inputs.state + 1, layer);
  }
  return layer;
}

using LayerReader = absl::StatusOr<RecurrentLayer> (*)(OpLowering&, const DirectionInputs&,
                                                       const Value&);

absl::StatusOr<Value> RunDirection(OpLowering& op, LayerReader read_layer,
                                   const DirectionInputs& inputs, const absl::StatusOr<Value>& x,
                                   bool reverse = false) {
  ABSL_RETURN_IF_ERROR(x.status());
  ABSL_ASSIGN_OR_RETURN(RecurrentLayer layer, read_layer(op, inputs, *x));
  layer.reverse = reverse;
  ABSL_ASSIGN_OR_RETURN(const RecurrentLayer::Outputs outputs, layer.Lower(op, *x));
  return RestoreSequenceLayout(op, outputs.sequence);
}

// Input `aux_index` is a second sequence. If the directions have weights for it, both read it
// beside the first. Otherwise it replaces the input of the backward direction.
LoweringResult RunBothDirections(OpLowering& op, LayerReader read_layer, DirectionInputs forward,
                                 DirectionInputs backward, size_t aux_index, bool has_aux_weights) {
  absl::StatusOr<Value> forward_x = ReadSequence(op, 0);
  absl::StatusOr<Value> backward_x =
      op.input(aux_index).present() ? ReadSequence(op, aux_index) : forward_x;
  if (!op.input(aux_index).present() || !has_aux_weights) {
    forward.aux_weights = backward.aux_weights = std::nullopt;
  } else if (forward_x.ok() && backward_x.ok()) {
    forward_x = backward_x = ConcatAlong(op, {*forward_x, *backward_x}, 2);
  }
  std::vector<Value> outputs(2);
  ABSL_ASSIGN_OR_RETURN(outputs[0], RunDirection(op, read_layer, forward, forward_x));
  ABSL_ASSIGN_OR_RETURN(outputs[1],
                        RunDirection(op, read_layer, backward, backward_x, /*reverse=*/true));
  if (op.GetFlag("merge_outputs")) return ConcatAlong(op, outputs, 2);
  return outputs;
}

LoweringResult LowerRnn(OpLowering& op) {
  return RunDirection(op, ReadRnnLayer, {.state = 4}, ReadSequence(op, 0));
}

LoweringResult LowerBidirectionalRnn(OpLowering& op) {
  return RunBothDirections(op, ReadRnnLayer, {.state = 4, .aux_weights = 10},
                           {.parameters = 5, .state = 8, .aux_weights = 11}, 9,
                           op.input(10).present());
}

// The inputs are input, prev_activation, weights, bias and prev_state. Returns the new activation
// and state, without the kernel's two scratch outputs.
LoweringResult LowerBasicLstm(OpLowering& op) {
  const Value& x = op.input(0);
  if (x.rank() != 2 || op.input(2).rank() != 2 || !op.input(1).present() || IsQuantized(op, 0))
    return UnimplementedError("the BASIC kernel is supported for float matrices only");
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Value> weights,
      SplitAlong(op, op.input(2), 1, {x.shape[1], op.input(2).shape[1] - x.shape[1]}));
  ABSL_ASSIGN_OR_RETURN(const Value sequence, ReadSequence(op, 0));
  const RecurrentLayer layer = {.gate_order = "icfo",
                                .input_weights = weights[0],
                                .recurrent_weights = weights[1],
                                .input_bias = op.input(3),
                                .initial_hidden = op.input(1),
                                .initial_cell = op.input(4)};
  ABSL_ASSIGN_OR_RETURN(const RecurrentLayer::Outputs outputs, layer.Lower(op, sequence));
  return std::vector{outputs.hidden, outputs.cell};
}

LoweringResult LowerLstm(OpLowering& op) {
  if (op.AttributeEquals("kernel_type", "BASIC")) return LowerBasicLstm(op);
  return RunDirection(op, ReadLstmLayer,
                      {.state = 1 + kLstmParameterCount, .layer_norm = 3 + kLstmParameterCount},
                      ReadSequence(op, 0));
}

LoweringResult LowerBidirectionalLstm(OpLowering& op) {
  constexpr size_t kStates = 1 + 2 * kLstmParameterCount;
  constexpr size_t kAuxInput = kStates + 4;
  return RunBothDirections(
      op, ReadLstmLayer, {.state = kStates, .aux_weights = kAuxInput + 1},
      {.parameters = 1 + kLstmParameterCount, .state = kStates + 2, .aux_weights = kAuxInput + 5},
      kAuxInput, op.input(kAuxInput + 2).present());
}

// Each filter projects the input to one value per step, and keeps the latest ones in the state.
// Each unit sums the dot products of `rank` such histories with their time weights, which is a
// grouped convolution.
LoweringResult LowerSvdf(OpLowering& op) {
  const Value& time_weights = op.input(2);
  ABSL_ASSIGN_OR_RETURN(const int64_t rank, op.GetSize("rank", 1));
  if (time_weights.rank() != 2 || time_weights.size() == 0 || time_weights.shape[0] % rank != 0 ||
      op.input(1).rank() != 2)
    return InvalidArgumentError(op.DescribeInput(1), " and ", op.DescribeInput(2),
                                " must be matrices, with ", rank, " rows for each unit");
  const int64_t filter_count = time_weights.shape[0];
  const int64_t memory_size = time_weights.shape[1];
  const bool is_single_step = op.input(0).rank() == 2;
  ABSL_ASSIGN_OR_RETURN(Value x,
                        IsDynamicRange(op) ? AllowRowQuantization(op, op.input(0)) : op.input(0));
  ABSL_ASSIGN_OR_RETURN(x, is_single_step ? Unsqueeze(op, x, {1}) : x);
  ABSL_ASSIGN_OR_RETURN(Value features,
                        (MatMulBuilder{.x = x, .w = op.input(1), .transpose_w = true}).Lower(op));
  if (IsQuantized(op, 0) && IsQuantized(op, 4)) {
    const double scale = op.context().input_quantization[4].scales[0];
    ABSL_ASSIGN_OR_RETURN(features, Apply(op, {kClamp, -32768 * scale, 32767 * scale}, {features}));
    ABSL_ASSIGN_OR_RETURN(features, AllowAbsoluteError(op, features, scale));
  }
  ABSL_ASSIGN_OR_RETURN(features, Permute(op, features, {0, 2, 1}));
  ABSL_ASSIGN_OR_RETURN(
      Value history,
      ReshapeWithInferredDim(op, op.input(4), {x.shape[0], filter_count, memory_size}));
  ABSL_ASSIGN_OR_RETURN(history, Slice(op, history, {{.axis = 2, .start = 1}}));

  ConvBuilder conv = {
      .bias = op.input(3), .windows = {{.kernel = memory_size}}, .groups = filter_count / rank};
  ABSL_ASSIGN_OR_RETURN(conv.x, ConcatAlong(op, {history, features}, 2));
  ABSL_ASSIGN_OR_RETURN(conv.w, Reshape(op, time_weights, {conv.groups, rank, memory_size}));
  ABSL_ASSIGN_OR_RETURN(const Value y, conv.Lower(op));
  return is_single_step ? Squeeze(op, y, {2}) : ToChannelsLast(op, y);
}

// Appends `pattern` to `names` for each of `gates`, with that gate's name in place of "$0".
void AppendGateInputs(InputNames& names, std::string_view prefix, std::string_view pattern,
                      std::initializer_list<std::string_view> gates = {"input", "forget", "cell",
                                                                       "output"}) {
  for (const std::string_view gate : gates)
    names.push_back(absl::StrCat(prefix, absl::StrReplaceAll(pattern, {{"$0", gate}}), "?"));
}

// The lowering checks which inputs are required, because that depends on the other inputs.
void AppendLstmParameters(InputNames& names, std::string_view prefix) {
  AppendGateInputs(names, prefix, "input_to_$0_weights");
  AppendGateInputs(names, prefix, "recurrent_to_$0_weights");
  AppendGateInputs(names, prefix, "cell_to_$0_weights", {"input", "forget", "output"});
  AppendGateInputs(names, prefix, "$0_gate_bias");
  AppendGateInputs(names, prefix, "projection_$0", {"weights", "bias"});
}

InputNames MakeLstmInputs() {
  InputNames names = {"input"};
  AppendLstmParameters(names, "");
  names.insert(names.end(), {"output_state?", "cell_state?"});
  AppendGateInputs(names, "", "$0_layer_norm_coefficients");
  return names;
}

InputNames MakeBidirectionalLstmInputs() {
  InputNames names = {"input"};
  AppendLstmParameters(names, "fw_");
  AppendLstmParameters(names, "bw_");
  names.insert(names.end(), {"fw_output_state", "fw_cell_state", "bw_output_state", "bw_cell_state",
                             "aux_input?"});
  AppendGateInputs(names, "fw_", "aux_input_to_$0_weights");
  AppendGateInputs(names, "bw_", "aux_input_to_$0_weights");
  return names;
}

}  // namespace

OpTable MakeTfLiteRecurrentOps() {
  const AttributeDef asymmetric = {"asymmetric_quantize_inputs", kIgnored};
  const AttributeDefs rnn = {MakeFusedActivationOption(), asymmetric};
  const AttributeDefs lstm =
      rnn + AttributeDefs{{"cell_clip", kFloat, 0}, {"proj_clip", kFloat, 0}};
  const AttributeDef time_major = {"time_major", kFlag, false};
  const AttributeDef merge_outputs = {"merge_outputs", kFlag, false};
  const InputNames rnn_inputs = {"input", "weights", "recurrent_weights", "bias", "hidden_state"};
  return WithQuantizationSupport({
      {"RNN", rnn_inputs, rnn, LowerRnn},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", rnn_inputs, rnn + AttributeDefs{time_major}, LowerRnn},
      {"BIDIRECTIONAL_SEQUENCE_RNN",
       {"input", "fw_weights", "fw_recurrent_weights", "fw_bias", "fw_hidden_state", "bw_weights",
        "bw_recurrent_weights", "bw_bias", "bw_hidden_state", "aux_input?", "fw_aux_weights?",
        "bw_aux_weights?"},
       rnn + AttributeDefs{time_major, merge_outputs},
       LowerBidirectionalRnn},
      {"LSTM", MakeLstmInputs(),
       lstm + AttributeDefs{{"kernel_type", kString, "FULL", {"FULL", "BASIC"}}}, LowerLstm},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", MakeLstmInputs(),
       lstm + AttributeDefs{time_major, {"diagonal_recurrent_tensors", kIgnored}}, LowerLstm},
      {"BIDIRECTIONAL_SEQUENCE_LSTM", MakeBidirectionalLstmInputs(),
       lstm + AttributeDefs{{"time_major", kFlag, true}, merge_outputs}, LowerBidirectionalLstm},
      WithFusedActivation({"SVDF",
                           {"input", "weights_feature", "weights_time", "bias?", "state"},
                           {{"rank", kInt, kRequired}, asymmetric},
                           LowerSvdf}),
  });
}

}  // namespace verifyop::core
