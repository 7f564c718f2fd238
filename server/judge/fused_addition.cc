#include "server/judge/fused_addition.h"

#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>

#include "engines/blocks.h"
#include "engines/ops/sum_of_products.h"
#include "engines/program/simulated_kernels.h"

namespace verifyop::core {
namespace {

// Returns the float sum of products whose elements `step` holds in some order, or null.
const SumOfProducts* FindRearrangedSum(const Program& program, const ProgramStep* step) {
  const int64_t size = step->result.size();
  while (step->primitive != nullptr && step->primitive->is_copy() && step->inputs.size() == 1)
    step = &program.steps()[step->inputs[0]];
  return step->result.size() == size && IsFloat(step->result.dtype)
             ? dynamic_cast<const SumOfProducts*>(step->primitive.get())
             : nullptr;
}

}  // namespace

Tensor MakeFusedAdditionBound(const ReferenceResult& reference, const ProgramStep& step,
                              Precision precision) {
  if (!AppliesFunction(step, ElementwiseFunction::kAdd)) return {};
  for (const int input : step.inputs) {
    const ProgramStep& operand = reference.program.steps()[input];
    const SumOfProducts* sum = FindRearrangedSum(reference.program, &operand);
    if (sum == nullptr || operand.result.size() != step.result.size()) continue;
    const SumErrorModel model(
        sum->fan_in(), 1,
        GetArithmeticModel(precision == Precision::kF64 ? precision : Precision::kF32));
    // The model's partial sums grow from 0 to the total, but these all have the addend's size.
    const double factor = std::numbers::sqrt3 * model.total_coefficient;
    const auto compute_bounds = [factor, products = reference.values[input],
                                 results = reference.values[step.result.step]](
                                    int64_t first, std::span<double> bounds) {
      const TensorBlock product(products, first, std::ssize(bounds));
      results.Read(first, bounds);
      ForEachLane(std::ssize(bounds), [=, product = product.data()](int64_t i) {
        const double addend = std::abs(bounds[i] - product[i]);
        bounds[i] = addend <= kF64.max ? factor * addend : 0.0;
      });
    };
    return Tensor::MakeLazy(step.result.shape, compute_bounds);
  }
  return {};
}

}  // namespace verifyop::core
