// Helpers shared by the TFLite operators: fused activations and quantized tensors.

#ifndef VERIFYOP_SERVER_DIALECTS_TFLITE_BUILTINS_H_
#define VERIFYOP_SERVER_DIALECTS_TFLITE_BUILTINS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/dialects/table.h"

namespace verifyop::core {

// The option `fused_activation_function`, and the activation that it selects.
AttributeDef MakeFusedActivationOption();
absl::StatusOr<Value> ApplyFusedActivation(OpLowering& op, const Value& y);
// Adds that option to `op_def`, and applies the activation to its output.
OpDef WithFusedActivation(OpDef op_def);

// Whether an operator computes new values, or only selects elements of its inputs.
enum class OutputValueKind : uint8_t { kComputed, kSelected };

// Wraps each float operator of `table` to dequantize its inputs and quantize its outputs. The
// wrapped lowering still finds the inputs' quantization in its context.
OpTable WithQuantizationSupport(OpTable table,
                                OutputValueKind value_kind = OutputValueKind::kComputed);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_TFLITE_BUILTINS_H_
