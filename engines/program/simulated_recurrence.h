// Runs the iterations of a recurrence on simulated kernels.

#ifndef VERIFYOP_ENGINES_PROGRAM_SIMULATED_RECURRENCE_H_
#define VERIFYOP_ENGINES_PROGRAM_SIMULATED_RECURRENCE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engines/program/recurrence.h"
#include "engines/program/simulated_kernels.h"
#include "tensor/approximation.h"

namespace verifyop::core {

// Returns the stored result of `recurrence` on `inputs`. `compute` computes its large sums.
absl::StatusOr<Tensor> SimulateRecurrence(const Recurrence& recurrence, std::vector<Tensor> inputs,
                                          const KernelVariant& variant,
                                          const ApproximationSet& approximations,
                                          const ComputeFn& compute);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_SIMULATED_RECURRENCE_H_
