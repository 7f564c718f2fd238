// Recognizes the steps that quantize and dequantize, whichever operator they come from.

#ifndef VERIFYOP_SERVER_DIAGNOSE_QUANTIZED_STEPS_H_
#define VERIFYOP_SERVER_DIAGNOSE_QUANTIZED_STEPS_H_

#include "engines/program/program.h"

namespace verifyop::core {

// Returns whether `step` is round(a) + zero_point, clamped to an integer dtype.
bool IsQuantizer(const ProgramStep& step);
// Returns whether `step` widens stored codes, and subtracts their zero point if they have one.
bool IsZeroPointSubtraction(const Program& program, const ProgramStep& step);
// Returns whether `step` multiplies codes, or their sum, by a float scale, which is operand 1.
bool IsDequantizer(const Program& program, const ProgramStep& step);

// Returns the step that computes the elements of step `index`, skipping the copies between them.
const ProgramStep& FindCopySource(const Program& program, int index);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_QUANTIZED_STEPS_H_
