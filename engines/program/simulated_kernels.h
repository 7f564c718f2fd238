// Simulated correct kernels. Each one models only its own rounding; docs/error-models.md has the
// formulas.

#ifndef VERIFYOP_ENGINES_PROGRAM_SIMULATED_KERNELS_H_
#define VERIFYOP_ENGINES_PROGRAM_SIMULATED_KERNELS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/arithmetic.h"
#include "engines/ops/function.h"
#include "engines/program/program.h"
#include "engines/tensor.h"

namespace verifyop::core {

// The choices that a correct kernel is free to make within `arithmetic`.
struct KernelVariant {
  ArithmeticModel arithmetic;
  // If false, only the operands are rounded, which gives the reference on rounded operands.
  bool rounds_results = false;
  // Results are rounded as Round(x * grid_scale) / grid_scale. Each scale in [1, 2) gives other
  // errors of the same distribution, including those that accumulate instead of averaging out.
  double grid_scale = 1;
  uint64_t seed = 0;   // For the errors that are drawn at random.
  int sum_order = 0;   // Selects one of three summation orders.
  bool fuses = false;  // Whether a step evaluates its formula in f32 and rounds once.
  // Whether a sum starts from its bias, and a variance is computed in one pass.
  bool reorders = false;
  // Whether a convolution has the error of a Winograd or FFT kernel in f32.
  bool uses_transforms = true;
  bool flushes_operands = false;
  bool flushes_results = false;
  bool truncates_factors = false;  // Only tf32 does.
  int64_t lane_count = 1;          // The accumulators of a sum along a row.
};

// Returns whether `step` applies `function` to each element.
bool AppliesFunction(const ProgramStep& step, ElementwiseFunction function);

// Returns `variant` with the arithmetic of `step`, and a seed that no other step has.
KernelVariant SpecializeVariant(KernelVariant variant, const ProgramStep& step);

// Returns the lazy tensor values + draw * amplitudes, where `draw` is uniform in [-1, 1). It is the
// same for all elements if `is_systematic`.
Tensor AddNoise(Tensor values, Tensor amplitudes, uint64_t seed, bool is_systematic = false);

// Returns the input tensor of `step` as `variant` holds it. It is lazy.
Tensor SimulateInput(const ProgramStep& step, const KernelVariant& variant);

// Returns the lazy result of `step` on `inputs`. Sums are added term by term.
Tensor SimulateStep(const ProgramStep& step, std::vector<Tensor> inputs,
                    const KernelVariant& variant);

// Like SimulateStep(), for a sum of products that is too large to add term by term: `compute` gives
// its value, and its error is drawn at random in proportion to `term_norm`.
absl::StatusOr<Tensor> SimulateLargeSum(const ProgramStep& step, std::vector<Tensor> inputs,
                                        const Tensor& term_norm, const KernelVariant& variant,
                                        const ComputeFn& compute);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_SIMULATED_KERNELS_H_
