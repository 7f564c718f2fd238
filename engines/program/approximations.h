// The error models of the approximations that a device can declare. docs/error-models.md has the
// derivations.

#ifndef VERIFYOP_ENGINES_PROGRAM_APPROXIMATIONS_H_
#define VERIFYOP_ENGINES_PROGRAM_APPROXIMATIONS_H_

#include "engines/arithmetic.h"
#include "engines/program/program.h"
#include "engines/program/simulated_kernels.h"
#include "engines/tensor.h"
#include "tensor/approximation.h"

namespace verifyop::core {

// The relative error of a minimax cubic for exp2 is 10^-4.
inline constexpr double kPolynomialError = 0x1p-13;

// The tensors of one step that an approximation's error depends on.
struct StepTensors {
  Tensor first_input;
  Tensor result;
  Tensor term_norm;  // Needed only for a convolution.
};

// Returns whether a kernel for `step` can use `approximation`.
bool CanUseApproximation(const ProgramStep& step, Approximation approximation);

// Returns the approximations that some step which `output` depends on can use.
ApproximationSet ListUsableApproximations(const Program& program, const Value& output);

// Returns a lazy bound on the error that `approximation`, which `step` can use, adds to each
// element.
Tensor MakeApproximationBound(const ProgramStep& step, Approximation approximation,
                              const StepTensors& tensors, const ArithmeticModel& arithmetic);

// Returns `tensors.result` with the error of `approximation`, which `step` can use. It is lazy.
Tensor SimulateApproximation(const ProgramStep& step, Approximation approximation,
                             const StepTensors& tensors, const KernelVariant& variant);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_APPROXIMATIONS_H_
