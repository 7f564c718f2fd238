// Tells the drift of a long f16 sum from a fault.

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <vector>

#include "absl/status/status_macros.h"
#include "engines/ops/rounding.h"
#include "engines/program/simulated_formulas.h"
#include "server/judge/residual.h"
#include "server/judge/simulated_output.h"
#include "server/judge/systematic_error.h"
#include "server/judge/whole_tensor_check.h"

namespace verifyop::core {
namespace {

// Returns the step of the output's only sum if that is along long rows, or null.
const ProgramStep* FindLongRowSum(const ExpectedOutput& expectation) {
  constexpr int64_t kMinRowLength = 256;
  const Program& program = expectation.reference().program;
  if (CountSumsInSeries(program, expectation.output()) != 1) return nullptr;
  const std::vector<bool> live = program.FindLiveSteps({expectation.output()});
  for (const ProgramStep& step : program.steps()) {
    if (live[step.result.step] && step.primitive != nullptr && HasRowFormula(*step.primitive) &&
        step.primitive->fan_in() >= kMinRowLength)
      return &step;
  }
  return nullptr;
}

}  // namespace

// The error of one sum scales its whole row, as a fault can. But it is not random: each term is
// rounded to the accumulator's grid, whatever the earlier errors were. So the order of a sum
// predicts its error.
absl::StatusOr<std::optional<double>> Residual::FindExceededDriftLimit() const {
  // Kernels with fewer accumulators drift far enough to hide a fault: scalar code, vec4 shaders and
  // NEON. More accumulators only reduce the error.
  constexpr std::array<int64_t, 3> kPredictedLaneCounts = {1, 4, 8};
  constexpr int64_t kWideLaneCount = 16;
  constexpr int64_t kMaxRowCount = 16;
  const ArithmeticModel arithmetic = GetArithmeticModel(expectation_.criteria().precision);
  if (arithmetic.sums != kF16) return std::nullopt;
  const ProgramStep* sum = FindLongRowSum(expectation_);
  if (sum == nullptr) return std::nullopt;
  // With more rows, the ratio of their common to their individual error shows a fault, unless the
  // sums stall.
  const bool has_few_rows = sum->result.shape[0] <= kMaxRowCount;
  if (!has_few_rows && noise_floor_ <= kMaxMatchError) return std::nullopt;
  const std::vector<KernelVariant> variants = ListKernelVariants(
      arithmetic, kSampledRunCount, MayFlushSubnormals(expectation_, actual_tensor_));
  std::vector<KernelVariant> wide_variants = variants;
  for (KernelVariant& variant : wide_variants) variant.lane_count = kWideLaneCount;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Values> wide_runs, SimulateSamples(wide_variants));
  double vector_floor = 0;
  for (const Values& run : wide_runs)
    vector_floor = std::max(vector_floor, ComputeDistance(run, rounded_));
  if (vector_floor > kMaxMatchError) {
    // Kernels that are no MATCH themselves excuse no other error.
    vector_floor = ComputeResultRoundingError();
  } else if (!has_few_rows) {
    return std::nullopt;
  }
  const double limit = ComputeErrorLimit(vector_floor);
  if (error_ <= limit) return std::nullopt;
  // A mean may multiply each term by 1 / row_length first, which moves the accumulator's grid.
  const double reciprocal = 1 / static_cast<double>(sum->primitive->fan_in());
  const double mean_grid_scale = kF16.Round(reciprocal / GetPowerOfTwoScale(reciprocal));
  // The reciprocal of a power of two leaves the grid as it is.
  const std::set grid_scales = {1.0, mean_grid_scale};
  const double max_distance = std::hypot(GetBaseErrorLimit(expectation_), vector_floor);
  for (KernelVariant variant : variants) {
    variant.sum_order = 0;
    std::vector<KernelVariant> orders;
    for (const double grid_scale : grid_scales) {
      variant.grid_scale = grid_scale;
      for (const int64_t lane_count : kPredictedLaneCounts) {
        variant.lane_count = lane_count;
        orders.push_back(variant);
      }
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Values> runs, SimulateSamples(orders));
    for (const Values& run : runs) {
      if (ComputeDistance(actual_, run) <= max_distance) return std::nullopt;
    }
  }
  return limit;
}

}  // namespace verifyop::core
