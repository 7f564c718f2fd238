// Converts a test case to an ONNX model, and validates it against ONNX's schemas.

#ifndef VERIFYOP_SERVER_SWEEP_ONNX_MODEL_H_
#define VERIFYOP_SERVER_SWEEP_ONNX_MODEL_H_

#include <string>
#include <vector>

#include "server/dialects/table.h"
#include "server/sweep/values.h"
#include "server/verify/request.h"

namespace verifyop::core::sweep {

// An OpDef covers several opsets. Returns `def` without the attributes and inputs that `opset`
// lacks.
OpDef RestrictToOpset(OpDef def, int opset);

// Whether ONNX's type and shape inference accepts `inputs` and infers `outputs`. A runtime may
// reject a model for which it does not.
bool IsValidOnnxCase(const OpSpec& spec, const std::vector<OperandSpec>& operands,
                     TensorSpan inputs, TensorSpan outputs);

// A serialized one-node model with static shapes. Its inputs are "input_N" and its outputs
// "actual_N", and constant inputs are initializers.
std::string SerializeOnnxModel(const OpSpec& spec, const std::vector<OperandSpec>& operands,
                               TensorSpan inputs, TensorSpan outputs);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_ONNX_MODEL_H_
