// One direction of an LSTM, GRU or simple recurrent layer, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_RECURRENT_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_RECURRENT_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/elementwise.h"

namespace verifyop::core {

using GateActivation = std::function<absl::StatusOr<Value>(OpLowering&, const Value&)>;

GateActivation MakeGateActivation(const ElementwiseFormula& formula);

// T is the sequence length, B the batch size, I the input size, H the hidden size, P the output
// size (H without a projection), and G the number of gates. All values but the two weights may be
// absent. Lower() validates every shape.
struct RecurrentLayer {
  struct Outputs {
    Value sequence;  // [T, B, P]
    Value hidden;    // [B, P], after the last step.
    Value cell;      // [B, H], for an LSTM.
  };

  // One letter for each block of H rows in the weights. It also selects the kind of cell:
  //   LSTM    i (input), f (forget), o (output), c (cell): "iofc" in ONNX, "ifco" in PyTorch.
  //           Without i or without f, that gate is 1 minus the other.
  //   GRU     z (update), r (reset), h (candidate): "zrh" in ONNX, "rzh" in PyTorch.
  //   simple  "h"
  std::string_view gate_order;
  Value input_weights;      // [G * H, I]
  Value recurrent_weights;  // [G * H, P]
  Value input_bias;         // [G * H]
  Value recurrent_bias;     // [G * H]
  Value initial_hidden;     // [B, P]. Zero by default.
  // [B], integers. From its length on, a sequence keeps its state, and its outputs are zero.
  Value sequence_lengths;
  bool reverse = false;

  // Of i, f, o, z and r.
  GateActivation gate_activation = MakeGateActivation(ElementwiseFunction::kSigmoid);
  // Of c and h.
  GateActivation candidate_activation = MakeGateActivation(ElementwiseFunction::kTanh);
  std::optional<double> gate_clip;  // Limits the magnitude of each gate before its activation.

  // If set, these model a kernel that quantizes the hidden state before its products with the
  // recurrent weights, and an LSTM's output before the projection.
  GateActivation recurrent_operand;
  GateActivation projection_operand;

  // GRU: whether r multiplies the recurrent product plus its bias, instead of the state.
  bool linear_before_reset = false;

  // The rest is for an LSTM.
  Value initial_cell;  // [B, H]. Zero by default.
  // [H] each. i and f see the previous cell state, and o the new one.
  Value input_peephole;
  Value forget_peephole;
  Value output_peephole;
  // [G * H]. If present, each gate is normalised and multiplied by it before the biases are added.
  Value layer_norm_scale;
  double layer_norm_epsilon = 1e-8;
  // Whether f is 1 - i although the weights have a block for it, as with ONNX's input_forget.
  bool couples_forget_gate = false;
  std::optional<double> cell_clip;  // Limits the magnitude of the new cell state.
  GateActivation cell_state_activation = MakeGateActivation(ElementwiseFunction::kTanh);
  Value projection_weights;  // [P, H]
  Value projection_bias;     // [P]
  std::optional<double> projection_clip;

  // `x` is [T, B, I].
  absl::StatusOr<Outputs> Lower(OpLowering& op, const Value& x) const;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_RECURRENT_H_
