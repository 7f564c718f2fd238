#include "server/dialects/steps/recurrent.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/scan.h"

namespace verifyop::core {
namespace {

using enum ElementwiseFunction;

// The order of one gate's constants in the scan.
enum GateConstant : uint8_t { kGateWeights, kGateLateBias, kGateScale, kGateConstantCount };

absl::StatusOr<Value> ClipMagnitude(OpLowering& op, const absl::StatusOr<Value>& x,
                                    std::optional<double> limit) {
  return limit ? Apply(op, {kClamp, -*limit, *limit}, {x}) : x;
}

absl::StatusOr<Value> MultiplyByWeights(OpLowering& op, const Value& x, const Value& weights,
                                        const Value& bias) {
  return MatMulBuilder{.x = x, .w = weights, .bias = bias, .transpose_w = true}.Lower(op);
}

// Lowers one time step.
class RecurrentCell {
 public:
  RecurrentCell(const RecurrentLayer& layer, OpLowering& op, const ScanOperands& operands)
      : layer_(layer), op_(op), operands_(operands), hidden_(operands.states[0]) {}

  // Returns the next states.
  absl::StatusOr<std::vector<Value>> Lower() {
    if (layer_.recurrent_operand) {
      ABSL_ASSIGN_OR_RETURN(hidden_, layer_.recurrent_operand(op_, hidden_));
    }
    if (HasGate('c')) return LowerLstm();
    ABSL_ASSIGN_OR_RETURN(const Value hidden,
                          HasGate('z') ? LowerGru() : ComputeGate('h', hidden_));
    return std::vector{hidden};
  }

 private:
  // The constants that follow those of the gates.
  enum TrailingConstant : uint8_t {
    kInputPeephole,
    kForgetPeephole,
    kOutputPeephole,
    kProjectionWeights,
    kProjectionBias,
  };

  bool HasGate(char gate) const { return layer_.gate_order.contains(gate); }
  const Value& GetInputProduct(char gate) const {
    return operands_.sequences[layer_.gate_order.find(gate)];
  }
  const Value& GetConstant(char gate, GateConstant constant) const {
    return operands_.constants[layer_.gate_order.find(gate) * kGateConstantCount + constant];
  }
  const Value& GetConstant(TrailingConstant constant) const {
    return operands_.constants[layer_.gate_order.size() * kGateConstantCount + constant];
  }

  absl::StatusOr<Value> Activate(char gate, const absl::StatusOr<Value>& sum) {
    ABSL_ASSIGN_OR_RETURN(const Value clipped, ClipMagnitude(op_, sum, layer_.gate_clip));
    return (gate == 'c' || gate == 'h' ? layer_.candidate_activation : layer_.gate_activation)(
        op_, clipped);
  }

  absl::StatusOr<Value> ComputeGate(char gate, const Value& state, const Value& peephole = {},
                                    const Value& cell = {}) {
    ABSL_ASSIGN_OR_RETURN(Value sum, MultiplyByWeights(op_, state, GetConstant(gate, kGateWeights),
                                                       GetInputProduct(gate)));
    if (peephole.present()) {
      ABSL_ASSIGN_OR_RETURN(sum, Apply(op_, kMulAdd, {cell, peephole, sum}));
    }
    if (const Value& scale = GetConstant(gate, kGateScale); scale.present()) {
      ABSL_ASSIGN_OR_RETURN(sum,
                            NormalizeOver(op_, sum, {1}, {.epsilon = layer_.layer_norm_epsilon}));
      ABSL_ASSIGN_OR_RETURN(sum, ScaleAndShift(op_, sum, scale, GetConstant(gate, kGateLateBias)));
    }
    return Activate(gate, sum);
  }

  absl::StatusOr<Value> LowerGru() {
    ABSL_ASSIGN_OR_RETURN(const Value update, ComputeGate('z', hidden_));
    ABSL_ASSIGN_OR_RETURN(const Value reset, ComputeGate('r', hidden_));
    absl::StatusOr<Value> candidate;
    if (layer_.linear_before_reset) {
      const absl::StatusOr<Value> product = MultiplyByWeights(
          op_, hidden_, GetConstant('h', kGateWeights), GetConstant('h', kGateLateBias));
      candidate = Activate('h', Apply(op_, kMulAdd, {reset, product, GetInputProduct('h')}));
    } else {
      ABSL_ASSIGN_OR_RETURN(const Value reset_state, Apply(op_, kMul, {reset, hidden_}));
      candidate = ComputeGate('h', reset_state);
    }
    // Kernels use this form or (1 - z) * candidate + z * hidden, which cancels less.
    return Apply(op_, kMulAdd, {update, Apply(op_, kSub, {hidden_, candidate}), candidate});
  }

  absl::StatusOr<std::vector<Value>> LowerLstm() {
    const Value& previous = operands_.states[1];
    absl::StatusOr<Value> input;
    absl::StatusOr<Value> forget;
    if (HasGate('i')) input = ComputeGate('i', hidden_, GetConstant(kInputPeephole), previous);
    forget = HasGate('f') && !layer_.couples_forget_gate
                 ? ComputeGate('f', hidden_, GetConstant(kForgetPeephole), previous)
                 : Apply(op_, kSub, {1.0, input});
    if (!HasGate('i')) input = Apply(op_, kSub, {1.0, forget});
    const absl::StatusOr<Value> admitted = Apply(op_, kMul, {input, ComputeGate('c', hidden_)});
    const absl::StatusOr<Value> kept = Apply(op_, kMul, {forget, previous});
    ABSL_ASSIGN_OR_RETURN(const Value cell,
                          ClipMagnitude(op_, Apply(op_, kAdd, {kept, admitted}), layer_.cell_clip));
    ABSL_ASSIGN_OR_RETURN(Value hidden,
                          Apply(op_, kMul,
                                {ComputeGate('o', hidden_, GetConstant(kOutputPeephole), cell),
                                 layer_.cell_state_activation(op_, cell)}));
    if (const Value& weights = GetConstant(kProjectionWeights); weights.present()) {
      if (layer_.projection_operand) {
        ABSL_ASSIGN_OR_RETURN(hidden, layer_.projection_operand(op_, hidden));
      }
      ABSL_ASSIGN_OR_RETURN(
          hidden,
          ClipMagnitude(op_, MultiplyByWeights(op_, hidden, weights, GetConstant(kProjectionBias)),
                        layer_.projection_clip));
    }
    return std::vector{hidden, cell};
  }

  const RecurrentLayer& layer_;
  OpLowering& op_;
  const ScanOperands& operands_;
  Value hidden_;
};

absl::Status ValidateLayerShapes(const RecurrentLayer& layer, const Value& x) {
  const auto gate_count = std::ssize(layer.gate_order);
  const Shape& recurrent = layer.recurrent_weights.shape;
  if (x.rank() != 3 || recurrent.size() != 2 || recurrent[0] % gate_count != 0 ||
      !layer.input_weights.present()) {
    return InvalidArgumentError("the input has shape ", ToString(x.shape),
                                " and the recurrent weights ", ToString(recurrent),
                                ", but they must be [steps, batch, features] and [", gate_count,
                                " * hidden size, output size]");
  }
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  const int64_t batch = x.shape[1];
  const int64_t rows = recurrent[0];
  const int64_t hidden = rows / gate_count;
  const int64_t output = layer.projection_weights.present() ? recurrent[1] : hidden;
  for (const auto& [name, value, shape] :
       std::vector<std::tuple<std::string_view, const Value&, Shape>>{
           {"input weights", layer.input_weights, {rows, x.shape[2]}},
           {"recurrent weights", layer.recurrent_weights, {rows, output}},
           {"input bias", layer.input_bias, {rows}},
           {"recurrent bias", layer.recurrent_bias, {rows}},
           {"initial hidden state", layer.initial_hidden, {batch, output}},
           {"initial cell state", layer.initial_cell, {batch, hidden}},
           {"sequence lengths", layer.sequence_lengths, {batch}},
           {"input peephole", layer.input_peephole, {hidden}},
           {"forget peephole", layer.forget_peephole, {hidden}},
           {"output peephole", layer.output_peephole, {hidden}},
           {"layer norm scale", layer.layer_norm_scale, {rows}},
           {"projection weights", layer.projection_weights, {output, hidden}},
           {"projection bias", layer.projection_bias, {output}}}) {
    if (!value.present()) continue;
    if (value.shape != shape) {
      return InvalidArgumentError("the shape of the ", name, " is ", ToString(value.shape),
                                  ", but must be ", ToString(shape));
    }
    if (&value != &layer.sequence_lengths) {
      ABSL_RETURN_IF_ERROR(RequireFloat(value));
    }
  }
  return absl::OkStatus();
}

// Appends the product of the whole input with the weights of gate `index` to the sequences, and the
// gate's constants.
absl::Status AddGateOperands(OpLowering& op, const RecurrentLayer& layer, const Value& x,
                             int64_t index, ScanOperands& operands) {
  const int64_t size = layer.recurrent_weights.shape[0] / std::ssize(layer.gate_order);
  Value input_weights = layer.input_weights;
  Value recurrent_weights = layer.recurrent_weights;
  Value bias = layer.input_bias;
  Value late_bias = layer.recurrent_bias;
  Value scale = layer.layer_norm_scale;
  for (Value* value : {&input_weights, &recurrent_weights, &bias, &late_bias, &scale}) {
    if (!value->present()) continue;
    ABSL_ASSIGN_OR_RETURN(*value, Slice(op, *value, {{0, index * size, (index + 1) * size}}));
  }
  const bool is_reset_later =
      layer.linear_before_reset && layer.gate_order.contains('r') && layer.gate_order[index] == 'h';
  if (late_bias.present() && !is_reset_later) {
    ABSL_ASSIGN_OR_RETURN(bias, ScaleAndShift(op, late_bias, {}, bias));
    late_bias = {};
  }
  if (scale.present()) std::swap(bias, late_bias);
  ABSL_ASSIGN_OR_RETURN(const Value rows, Reshape(op, x, {x.shape[0] * x.shape[1], x.shape[2]}));
  ABSL_ASSIGN_OR_RETURN(const Value product, MultiplyByWeights(op, rows, input_weights, bias));
  ABSL_ASSIGN_OR_RETURN(operands.sequences.emplace_back(),
                        Reshape(op, product, {x.shape[0], x.shape[1], size}));
  operands.constants.insert(operands.constants.end(), {recurrent_weights, late_bias, scale});
  return absl::OkStatus();
}

// Returns the bool [T, B, 1] that is true for the steps within each of `lengths`.
absl::StatusOr<Value> MakeActiveStepMask(OpLowering& op, const Value& lengths, int64_t step_count) {
  return Apply(op, kLess,
               {AddLazyConstant(op, {step_count, 1, 1}, DType::kI64,
                                [](int64_t step) { return static_cast<double>(step); }),
                Reshape(op, lengths, {lengths.size(), 1})});
}

}  // namespace

GateActivation MakeGateActivation(const ElementwiseFormula& formula) {
  return [formula](OpLowering& op, const Value& x) { return Apply(op, formula, {x}); };
}

absl::StatusOr<RecurrentLayer::Outputs> RecurrentLayer::Lower(OpLowering& op,
                                                              const Value& x) const {
  ABSL_RETURN_IF_ERROR(ValidateLayerShapes(*this, x));
  const int64_t gate_count = std::ssize(gate_order);
  ScanOperands operands;
  const auto add_state = [&](const Value& initial, int64_t size) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        operands.states.emplace_back(),
        initial.present() ? initial
                          : BroadcastScalar(op, MakeScalar(op, 0, x.dtype), {x.shape[1], size}));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(add_state(initial_hidden, recurrent_weights.shape[1]));
  if (gate_order.contains('c')) {
    ABSL_RETURN_IF_ERROR(add_state(initial_cell, recurrent_weights.shape[0] / gate_count));
  }
  for (int64_t index = 0; index < gate_count; ++index)
    ABSL_RETURN_IF_ERROR(AddGateOperands(op, *this, x, index, operands));
  operands.constants.insert(
      operands.constants.end(),
      {input_peephole, forget_peephole, output_peephole, projection_weights, projection_bias});
  if (sequence_lengths.present()) {
    ABSL_ASSIGN_OR_RETURN(operands.sequences.emplace_back(),
                          MakeActiveStepMask(op, sequence_lengths, x.shape[0]));
  }

  const auto lower_step = [&](OpLowering& body,
                              const ScanOperands& step) -> absl::StatusOr<ScanResults> {
    ABSL_ASSIGN_OR_RETURN(std::vector<Value> states, RecurrentCell(*this, body, step).Lower());
    Value output = states[0];
    if (sequence_lengths.present()) {
      const Value& is_active = step.sequences.back();
      ABSL_ASSIGN_OR_RETURN(output, Apply(body, kSelect, {is_active, output, 0.0}));
      for (size_t i = 0; i < states.size(); ++i) {
        ABSL_ASSIGN_OR_RETURN(states[i],
                              Apply(body, kSelect, {is_active, states[i], step.states[i]}));
      }
    }
    return ScanResults{std::move(states), {output}};
  };
  ABSL_ASSIGN_OR_RETURN(ScanResults results, Scan(op, operands, lower_step, reverse));
  results.states.resize(2);
  return Outputs{results.outputs[0], results.states[0], results.states[1]};
}

}  // namespace verifyop::core
