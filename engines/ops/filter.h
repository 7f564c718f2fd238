// Interpolation filters along one axis.

#ifndef VERIFYOP_ENGINES_OPS_FILTER_H_
#define VERIFYOP_ENGINES_OPS_FILTER_H_

#include <cmath>
#include <cstdint>

#include "engines/ops/rounding.h"

namespace verifyop::core {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

struct InterpolationFilter {
  Interpolation interpolation = Interpolation::kLinear;
  double cubic_a = -0.75;

  double radius() const { return interpolation == Interpolation::kCubic ? 2 : 1; }

  // Returns the weight of an input element at `distance` from the coordinate. Not for kNearest.
  double ComputeWeight(double distance) const {
    const double d = std::abs(distance);
    const double near = ((cubic_a + 2) * d - (cubic_a + 3)) * d * d + 1;
    const double far = cubic_a * (((d - 5) * d + 8) * d - 4);
    const double cubic = d <= 1 ? near : far;
    // Branch-free, so that loops over this function vectorise.
    const double weight = radius() == 1 ? 1 - d : cubic;
    return d < radius() ? weight : 0.0;
  }

  // Bounds the result's derivative by its coordinate, relative to the range of the taps' values.
  double slope() const {
    return interpolation == Interpolation::kCubic ? 1.5 + std::abs(cubic_a) : 1;
  }

  // Returns the error of a weighted sum of `tap_count` elements, relative to the largest. The
  // cubic's terms reach 16 * cubic_a before they cancel, but it is evaluated in f32 or better.
  double ComputeRelativeError(int64_t tap_count, const ArithmeticModel& arithmetic) const {
    if (interpolation == Interpolation::kNearest) return 0;
    const double polynomial =
        interpolation == Interpolation::kCubic ? 16 + 32 * std::abs(cubic_a) : 0;
    return (3 + std::sqrt(static_cast<double>(tap_count))) * arithmetic.values.roundoff +
           polynomial * kF32.roundoff;
  }
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_FILTER_H_
