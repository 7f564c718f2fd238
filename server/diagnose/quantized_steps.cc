#include "server/diagnose/quantized_steps.h"

#include "engines/program/simulated_kernels.h"

namespace verifyop::core {

bool IsQuantizer(const ProgramStep& step) {
  using enum ElementwiseFunction;
  return AppliesFunction(step, kQuantize) || AppliesFunction(step, kQuantizeAway) ||
         AppliesFunction(step, kRequantize);
}

bool IsZeroPointSubtraction(const Program& program, const ProgramStep& step) {
  using enum ElementwiseFunction;
  if (!AppliesFunction(step, kSub) && !AppliesFunction(step, kCast)) return false;
  const DType stored = program.steps()[step.inputs[0]].result.dtype;
  return !IsFloat(stored) && stored != DType::kBool && SizeOf(stored) <= 2 &&
         (step.result.dtype == DType::kI32 || IsFloat(step.result.dtype));
}

bool IsDequantizer(const Program& program, const ProgramStep& step) {
  using enum ElementwiseFunction;
  if ((!AppliesFunction(step, kMul) && !AppliesFunction(step, kMulAdd)) ||
      !IsFloat(step.result.dtype))
    return false;
  const ProgramStep& codes = FindCopySource(program, step.inputs[0]);
  return !IsFloat(codes.result.dtype) || IsZeroPointSubtraction(program, codes);
}

const ProgramStep& FindCopySource(const Program& program, int index) {
  const ProgramStep* step = &program.steps()[index];
  while (step->primitive != nullptr && step->primitive->is_copy() && !step->inputs.empty() &&
         step->inputs[0] >= 0)
    step = &program.steps()[step->inputs[0]];
  return *step;
}

}  // namespace verifyop::core
