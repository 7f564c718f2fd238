#include "server/predict/step_ranges.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "engines/blocks.h"

namespace verifyop::core {
namespace {

// Models mask with -1e9 or below, or with the lowest value of f16.
bool IsMaskConstant(double x) { return x <= -1e9 || x == -kF16.max; }

struct ValueExtremes {
  void Add(double x) {
    has_nan = has_nan || std::isnan(x);
    lowest = std::min(lowest, x);
    if (!std::isfinite(x)) return;
    peak = std::max(peak, std::abs(x));
    if (x > -kF16.max) unmasked_peak = std::max(unmasked_peak, std::abs(x));
  }
  void Merge(const ValueExtremes& other) {
    has_nan = has_nan || other.has_nan;
    lowest = std::min(lowest, other.lowest);
    peak = std::max(peak, other.peak);
    unmasked_peak = std::max(unmasked_peak, other.unmasked_peak);
  }

  bool has_nan = false;
  double lowest = 0;
  double peak = 0;
  double unmasked_peak = 0;
};

struct SquareSums {
  void Merge(const SquareSums& other) {
    errors += other.errors;
    references += other.references;
  }

  double errors = 0;
  double references = 0;
};

}  // namespace

std::vector<StepRange> ComputeStepRanges(const ReferenceResult& reference) {
  std::vector<StepRange> ranges(reference.values.size());
  for (const ProgramStep& step : reference.program.steps()) {
    if (!IsFloat(step.result.dtype)) continue;
    StepRange& range = ranges[step.result.step];
    if (step.primitive != nullptr && step.primitive->is_reshape()) {
      range = ranges[step.inputs[0]];
      continue;
    }
    const Tensor& values = reference.values[step.result.step];
    const auto extremes = FoldBlocks<ValueExtremes>(
        values.size(), [&](ValueExtremes& total, int64_t first, int64_t count) {
          const TensorBlock x(values, first, count);
          for (int64_t i = 0; i < count; ++i) total.Add(x[i]);
        });
    const auto is_mask = [&](int input) { return input >= 0 && ranges[input].has_mask; };
    range.has_mask = step.primitive == nullptr ? IsMaskConstant(extremes.lowest)
                                               : extremes.lowest <= -kF16.max &&
                                                     std::ranges::any_of(step.inputs, is_mask);
    range.peak = range.has_mask ? extremes.unmasked_peak : extremes.peak;
    range.has_nan = extremes.has_nan;
  }
  return ranges;
}

double ComputeRelativeError(const Tensor& actual, const Tensor& reference, DType dtype,
                            const StepRange& range) {
  // Narrower integers are quantized values.
  const bool counts_differences = dtype == DType::kBool || (!IsFloat(dtype) && SizeOf(dtype) >= 4);
  const auto sums = FoldBlocks<SquareSums>(
      reference.size(), [&](SquareSums& total, int64_t first, int64_t count) {
        const TensorBlock a(actual, first, count);
        const TensorBlock y(reference, first, count);
        for (int64_t i = 0; i < count; ++i) {
          if (counts_differences) {
            total.Merge({a[i] == y[i] ? 0.0 : 1.0, 1});
          } else if (std::isfinite(y[i]) && !range.IsMasked(y[i])) {
            total.Merge({(a[i] - y[i]) * (a[i] - y[i]), y[i] * y[i]});
          }
        }
      });
  if (sums.errors == 0) return 0;
  const double ratio = sums.errors / sums.references;
  if (std::isnan(ratio)) return HUGE_VAL;
  return counts_differences ? ratio : std::sqrt(ratio);
}

}  // namespace verifyop::core
