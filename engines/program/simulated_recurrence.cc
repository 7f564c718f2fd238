#include "engines/program/simulated_recurrence.h"

#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/ops/sum_of_products.h"
#include "engines/program/approximations.h"
#include "engines/program/random.h"

namespace verifyop::core {

absl::StatusOr<Tensor> SimulateRecurrence(const Recurrence& recurrence, std::vector<Tensor> inputs,
                                          const KernelVariant& variant,
                                          const ApproximationSet& approximations,
                                          const ComputeFn& compute) {
  constexpr double kMaxTermByTermWork = 2048;
  // A term norm costs several times as much as its sum, and changes slowly.
  constexpr int64_t kTermNormInterval = 32;
  for (Tensor& input : inputs) {
    if (IsFloat(input.dtype()) && variant.arithmetic.sums != kF64)
      input = input.ConvertTo(DType::kF32);
  }
  std::vector<Tensor> term_norms(recurrence.body().steps().size());
  const auto simulate_step = [&](const ProgramStep& step, std::vector<Tensor> operands,
                                 int64_t iteration) -> absl::StatusOr<Tensor> {
    const bool is_sum = IsFloat(step.result.dtype) &&
                        dynamic_cast<const SumOfProducts*>(step.primitive.get()) != nullptr;
    KernelVariant kernel = variant;
    // A fused kernel's systematic errors stay the same, and so accumulate in the state.
    if (is_sum || !variant.fuses) kernel.seed = SplitMix64(variant.seed + 1) + iteration;
    // An uncertain constant stands for an error that the kernel makes anew in each iteration.
    for (size_t i = 0; i < operands.size(); ++i) {
      if (step.inputs[i] < 0) continue;
      const ProgramStep& source = recurrence.body().steps()[step.inputs[i]];
      if (source.uncertainty.is_zero()) continue;
      KernelVariant noise = variant;
      noise.seed = SplitMix64(variant.seed + 2) + iteration;
      operands[i] = SimulateInput(source, noise);
    }
    if (!is_sum) {
      Tensor result = SimulateStep(step, operands, kernel);
      for (const Approximation approximation : approximations) {
        if (variant.rounds_results && CanUseApproximation(step, approximation))
          result = SimulateApproximation(step, approximation, {operands[0], result}, variant);
      }
      return result;
    }
    if (step.primitive->work() <= kMaxTermByTermWork)
      return SimulateStep(step, std::move(operands), kernel);
    Tensor& term_norm = term_norms[step.result.step];
    if (iteration == 0 || (variant.rounds_results && iteration % kTermNormInterval == 1)) {
      ABSL_ASSIGN_OR_RETURN(term_norm, step.primitive->ComputeTermNorm(operands, compute));
    }
    return SimulateLargeSum(step, std::move(operands), term_norm, kernel, compute);
  };
  Tensor result = Tensor::Allocate(DType::kF64, recurrence.shape());
  const std::span values(static_cast<double*>(result.mutable_data()), result.size());
  if (values.empty()) return result;
  ABSL_RETURN_IF_ERROR(recurrence.RunIterations(inputs, simulate_step, values));
  return result;
}

}  // namespace verifyop::core
