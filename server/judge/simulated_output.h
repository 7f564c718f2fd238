// One output as several simulated correct kernels compute it.

#ifndef VERIFYOP_SERVER_JUDGE_SIMULATED_OUTPUT_H_
#define VERIFYOP_SERVER_JUDGE_SIMULATED_OUTPUT_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engines/arithmetic.h"
#include "engines/program/program.h"
#include "engines/tensor.h"
#include "server/judge/reference.h"
#include "tensor/approximation.h"

namespace verifyop::core {

struct SimulatedOutput {
  Tensor on_rounded_operands;
  std::vector<Tensor> runs;  // One for each kernel variant.
};

// Returns the largest number of sums that a rounding error passes through on its way to `output`.
int CountSumsInSeries(const Program& program, const Value& output);

// Returns whether rounding errors pass through so many sums on their way to `output` that error
// bounds, which grow about threefold at each sum, say nothing about it.
bool IsDeepProgram(const Program& program, const Value& output);

// Simulates every element of `output`.
absl::StatusOr<SimulatedOutput> SimulateWholeOutput(const ReferenceResult& reference,
                                                    const Value& output, Precision precision,
                                                    const ApproximationSet& approximations);

// Returns a bound on the error of each element of `expected`, from the spread of `simulated`.
Tensor ComputeSimulatedErrorBound(const SimulatedOutput& simulated, const Tensor& expected);

// Returns the step that quantized `output`, if only reshapes, casts and a dequantization follow it,
// or else null.
const ProgramStep* FindOutputQuantizer(const Program& program, const Value& output);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_SIMULATED_OUTPUT_H_
