#include "server/judge/overflow.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engines/blocks.h"
#include "engines/program/simulated_kernels.h"

namespace verifyop::core {
namespace {

// Models mask with -1e9 or below, and mean minus infinity.
constexpr double kMaxMaskValue = -1e9;

bool IsNarrowingCast(const Program& program, const ProgramStep& step) {
  return AppliesFunction(step, ElementwiseFunction::kCast) && IsFloat(step.result.dtype) &&
         GetFloatFormat(step.result.dtype).max <
             GetFloatFormat(program.steps()[step.inputs[0]].result.dtype).max;
}

std::optional<Overflow> FindCastOverflow(const ReferenceResult& reference,
                                         const ProgramStep& cast) {
  // A saturating cast gives no infinity.
  if (ComputeMagnitudeStats(reference.values[cast.result.step]).all_finite) return std::nullopt;
  const auto remove_mask = [](double x) { return x > kMaxMaskValue ? x : 0.0; };
  const Overflow overflow = {
      &cast, GetFloatFormat(cast.result.dtype),
      ComputeMagnitudeStats(MapElements(reference.values[cast.inputs[0]], remove_mask)).max_abs};
  return overflow.format.Overflows(overflow.peak) ? std::optional(overflow) : std::nullopt;
}

}  // namespace

std::optional<Overflow> FindFirstOverflow(const ExpectedOutput& expectation,
                                          bool output_shows_overflow) {
  const ReferenceResult& reference = expectation.reference();
  const FloatFormat format = GetCoarserFormat(
      expectation.storage_format(), GetArithmeticModel(expectation.criteria().precision).values);
  const std::vector<bool> live = reference.program.FindLiveSteps({expectation.output()});
  std::vector<double> peaks(live.size());
  for (const ProgramStep& step : reference.program.steps()) {
    const int index = step.result.step;
    if (!live[index] || !IsFloat(step.result.dtype)) continue;
    if (IsNarrowingCast(reference.program, step)) {
      if (const std::optional overflow = FindCastOverflow(reference, step)) return overflow;
    }
    if (!output_shows_overflow) continue;
    peaks[index] = ComputeMagnitudeStats(reference.values[index]).max_abs;
    // An input at the limit or beyond is a mask.
    const auto is_in_range = [&](int input) { return input < 0 || peaks[input] < format.max; };
    if (step.primitive != nullptr && format.Overflows(peaks[index]) &&
        std::ranges::all_of(step.inputs, is_in_range))
      return Overflow{&step, format, peaks[index]};
  }
  return std::nullopt;
}

int64_t CountOverflowsOfFinalCast(const ExpectedOutput& expectation, const Tensor& actual) {
  const ReferenceResult& reference = expectation.reference();
  const ProgramStep* step = &reference.program.steps()[expectation.output().step];
  while (step->primitive != nullptr && step->primitive->is_reshape())
    step = &reference.program.steps()[step->inputs[0]];
  if (!IsNarrowingCast(reference.program, *step) || ComputeMagnitudeStats(actual).all_finite)
    return 0;
  int64_t overflow_count = 0;
  for (int64_t first = 0; first < actual.size(); first += kBlockSize) {
    const int64_t count = std::min(kBlockSize, actual.size() - first);
    const TensorBlock x(reference.values[step->inputs[0]], first, count);
    const TensorBlock y(reference.values[step->result.step], first, count);
    const TensorBlock a(actual, first, count);
    for (int64_t i = 0; i < count; ++i)
      overflow_count += std::isfinite(x[i]) && std::isinf(y[i]) && a[i] == y[i] ? 1 : 0;
  }
  return overflow_count;
}

}  // namespace verifyop::core
