// Number formats, and the arithmetic that a device can claim.

#ifndef VERIFYOP_ENGINES_ARITHMETIC_H_
#define VERIFYOP_ENGINES_ARITHMETIC_H_

#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "tensor/dtype.h"
#include "tensor/precision.h"

namespace verifyop::core {

// A binary floating-point format.
struct FloatFormat {
  std::string_view name;
  double roundoff;    // The largest relative error of rounding to nearest.
  double min_normal;  // Below this, values lose digits or are flushed to zero.
  double max;

  // Returns the spacing of the format's values around `x`.
  double Ulp(double x) const { return 2 * roundoff * GetBinade(x); }
  // Returns distance / Ulp(x) for a finite `x`, without a division by Ulp(x).
  double ToUlps(double distance, double x) const {
    const auto two_over_binade =
        std::bit_cast<double>(kExponentBits - std::bit_cast<uint64_t>(GetBinade(x)));
    return distance * two_over_binade * (0.25 / roundoff);
  }
  // The next four functions ignore `max`. RoundFinite() returns NaN for an infinite `x`.
  double RoundFinite(double x) const { return std::rint(ToUlps(x, x)) * Ulp(x); }
  double Round(double x) const { return std::isfinite(x) ? RoundFinite(x) : x; }
  double Truncate(double x) const { return std::isfinite(x) ? std::trunc(x / Ulp(x)) * Ulp(x) : x; }
  double RoundOrFlush(double x) const { return std::abs(x) < min_normal ? 0 : Round(x); }
  // Whether `x` rounds to infinity.
  bool Overflows(double x) const { return std::abs(Round(x)) > max; }

  bool operator==(const FloatFormat&) const = default;

 private:
  static constexpr uint64_t kExponentBits = uint64_t{0x7FF} << 52;

  // Returns the largest power of two <= |x|, clamped below to `min_normal`.
  double GetBinade(double x) const {
    const double normal = min_normal > std::abs(x) ? min_normal : std::abs(x);
    return std::bit_cast<double>(std::bit_cast<uint64_t>(normal) & kExponentBits);
  }
};

inline constexpr FloatFormat kF64{"f64", 0x1p-53, 0x1p-1022, 0x1.fffffffffffffp1023};
inline constexpr FloatFormat kF32{"f32", 0x1p-24, 0x1p-126, 0x1.fffffep127};
inline constexpr FloatFormat kTf32{"tf32", 0x1p-11, 0x1p-126, 0x1.ffcp127};
inline constexpr FloatFormat kF16{"f16", 0x1p-11, 0x1p-14, 65504};
inline constexpr FloatFormat kBF16{"bf16", 0x1p-8, 0x1p-126, 0x1.fep127};

// Returns the format of `dtype`. Integer dtypes map to kF64, which represents them exactly.
FloatFormat GetFloatFormat(DType dtype);
// Returns a format with the larger `roundoff` and `min_normal`, and the smaller `max`, of `a` and
// `b`.
FloatFormat GetCoarserFormat(const FloatFormat& a, const FloatFormat& b);

// A bound of the form absolute + relative * |value|.
struct Tolerance {
  double absolute = 0;
  double relative = 0;

  bool is_zero() const { return absolute == 0 && relative == 0; }
  double Evaluate(double value) const { return absolute + relative * std::abs(value); }
};

// The formats that a correct kernel may round to at each stage of a computation.
struct ArithmeticModel {
  FloatFormat factors;  // The operands of a sum of products.
  FloatFormat sums;     // Running sums.
  FloatFormat values;   // All other operands and results.
  // Whether sums may truncate instead of rounding to nearest, as matrix units do.
  bool may_truncate = false;
  // Whether subnormal sums and products may become zero. Operands always may.
  bool may_flush = true;

  bool operator==(const ArithmeticModel&) const = default;
};

// `precision` must not be kOfTensors.
ArithmeticModel GetArithmeticModel(Precision precision);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_ARITHMETIC_H_
