// Converts a generator's float operands to quantized tensors.

#ifndef VERIFYOP_SERVER_SWEEP_GENERATORS_QUANTIZED_H_
#define VERIFYOP_SERVER_SWEEP_GENERATORS_QUANTIZED_H_

#include "server/sweep/case_builder.h"

namespace verifyop::core::sweep {

// Quantizes the operands of an ONNX operator that takes scales and zero points as inputs. Does
// nothing for other operators.
void QuantizeOperands(CaseBuilder& builder);

// Quantizes a TFLite builtin to int8, as the converter would, once all its arguments are assigned.
// Returns false if the converter leaves the operator in float.
bool QuantizeBuiltin(CaseBuilder& builder);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_GENERATORS_QUANTIZED_H_
