#include "server/judge/reference.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/ops/sum_of_products.h"
#include "engines/program/streaming.h"

namespace verifyop::core {
namespace {

// Computes the entries of `term_norms` that are still absent.
absl::Status FillTermNorms(const Program& program, const std::vector<Tensor>& values,
                           const RunOptions& options, std::vector<Tensor>& term_norms) {
  const ComputeFn compute = MakeComputeFn(options);
  for (const ProgramStep& step : program.steps()) {
    Tensor& term_norm = term_norms[step.result.step];
    if (step.primitive == nullptr || step.is_streamed || !IsFloat(step.result.dtype) ||
        term_norm.present())
      continue;
    ABSL_ASSIGN_OR_RETURN(
        term_norm, EndsStream(program, step)
                       ? ComputeStreamedTermNorm(program, step, values, options)
                       : step.primitive->ComputeTermNorm(step.SelectInputs(values), compute));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ReferencePtr> ReferenceResult::Make(Program program, std::vector<Tensor> values,
                                                   const RunOptions& options) {
  std::vector<Tensor> term_norms(values.size());
  ABSL_RETURN_IF_ERROR(FillTermNorms(program, values, options, term_norms));
  return std::make_shared<const ReferenceResult>(
      ReferenceResult{std::move(program), std::move(values), std::move(term_norms), options});
}

absl::StatusOr<ReferencePtr> ReferenceResult::MakeStreamed(Program program,
                                                           std::vector<Tensor> values,
                                                           std::vector<Tensor> term_norms,
                                                           const RunOptions& options) {
  ABSL_RETURN_IF_ERROR(FillTermNorms(program, values, options, term_norms));
  return std::make_shared<const ReferenceResult>(
      ReferenceResult{.program = std::move(program),
                      .values = std::move(values),
                      .term_norms = std::move(term_norms),
                      .options = options,
                      .omits_carried_errors = true});
}

absl::StatusOr<ReferencePtr> ReferenceResult::MakeApproximate(Program program,
                                                              std::vector<Tensor> values,
                                                              const RunOptions& options) {
  constexpr double kMinWorkToEstimate = 1 << 18;
  // Only copies preserve the overestimate factor, so the sum must be the only compute step.
  const auto is_compute_step = [](const ProgramStep& step) {
    return step.primitive != nullptr && !step.primitive->is_copy();
  };
  if (std::ranges::count_if(program.steps(), is_compute_step) == 1 &&
      program.EstimateWork() >= kMinWorkToEstimate) {
    const ProgramStep& step = *std::ranges::find_if(program.steps(), is_compute_step);
    const auto* sum = dynamic_cast<const SumOfProducts*>(step.primitive.get());
    if (sum != nullptr && IsFloat(step.result.dtype) && step.factor_format.value_or(kF32) == kF32) {
      const int index = step.result.step;
      ABSL_ASSIGN_OR_RETURN(
          const SumOfProducts::TermNormEstimate estimate,
          sum->EstimateTermNorm(step.SelectInputs(values), values[index], MakeComputeFn(options)));
      if (estimate.term_norm.present()) {
        std::vector<Tensor> term_norms(values.size());
        term_norms[index] = estimate.term_norm;
        return std::make_shared<const ReferenceResult>(
            ReferenceResult{std::move(program), std::move(values), std::move(term_norms), options,
                            estimate.max_overestimate_factor});
      }
    }
  }
  return Make(std::move(program), std::move(values), options);
}

}  // namespace verifyop::core
