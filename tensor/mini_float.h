// Float formats of 8 bits or fewer, as ONNX and the OCP microscaling specification define them.

#ifndef VERIFYOP_TENSOR_MINI_FLOAT_H_
#define VERIFYOP_TENSOR_MINI_FLOAT_H_

#include <cmath>
#include <cstdint>
#include <limits>

#include "tensor/float16.h"

namespace verifyop {

// How a conversion rounds a magnitude.
enum class RoundingMode : uint8_t { kNearestEven, kUp, kDown };

struct MiniFloatFormat {
  // The codes that do not represent finite numbers.
  enum class Specials : uint8_t {
    kNone,
    kIeee,             // The largest exponent holds infinity and NaN.
    kAllOnesNan,       // The largest magnitude is NaN.
    kNegativeZeroNan,  // The code of -0 is NaN.
  };

  // Whether the format holds only positive powers of two: it has no sign, zero or subnormal values.
  constexpr bool is_exponent_only() const { return fraction_bits == 0; }
  constexpr int sign_mask() const { return 1 << (exponent_bits + fraction_bits); }
  // The code of the largest finite value.
  constexpr int max_code() const {
    const int reserved_count = specials == Specials::kIeee         ? 1 << fraction_bits
                               : specials == Specials::kAllOnesNan ? 1
                                                                   : 0;
    return sign_mask() - 1 - reserved_count;
  }

  // Ignores the bits of `code` above the sign.
  constexpr double Decode(uint8_t code) const {
    using Limits = std::numeric_limits<double>;
    const int magnitude = code & (sign_mask() - 1);
    const double sign = (code & sign_mask()) != 0 ? -1 : 1;
    if (specials == Specials::kIeee && magnitude == max_code() + 1)
      return sign * Limits::infinity();
    if (magnitude > max_code() || (specials == Specials::kNegativeZeroNan && code == sign_mask()))
      return Limits::quiet_NaN();
    const int exponent = magnitude >> fraction_bits;
    const int fraction = magnitude - (exponent << fraction_bits);
    if (exponent == 0 && !is_exponent_only())
      return sign * fraction * PowerOfTwo(1 - bias - fraction_bits);
    return sign * (fraction + (1 << fraction_bits)) * PowerOfTwo(exponent - bias - fraction_bits);
  }

  // A value that is out of range gives the nearest finite value if `saturate` is set or the format
  // has no NaN, and otherwise infinity or NaN. NaN gives 0 in a format without NaN.
  uint8_t Encode(double value, bool saturate = false,
                 RoundingMode mode = RoundingMode::kNearestEven) const {
    const int sign = std::signbit(value) && !is_exponent_only() ? sign_mask() : 0;
    const auto nan =
        static_cast<uint8_t>(specials == Specials::kNone              ? 0
                             : specials == Specials::kNegativeZeroNan ? sign_mask()
                                                                      : sign | (sign_mask() - 1));
    if (std::isnan(value)) return nan;

    const int min_exponent = is_exponent_only() ? -bias : 1 - bias;
    const double min_normal = std::ldexp(1.0, min_exponent);
    const double magnitude = std::fmin(std::fabs(value), 0x1p200);
    if (is_exponent_only() && magnitude < min_normal) return saturate ? 0 : nan;
    const int exponent = std::ilogb(std::fmax(magnitude, min_normal));
    const double significand = std::ldexp(magnitude, fraction_bits - exponent);
    const double rounded = mode == RoundingMode::kUp     ? std::ceil(significand)
                           : mode == RoundingMode::kDown ? std::floor(significand)
                                                         : std::nearbyint(significand);
    // The significand's leading one adds 1 to the exponent field.
    int code = static_cast<int>(rounded) + ((exponent + bias - 1) * (1 << fraction_bits));
    if (code > max_code()) {
      saturate = saturate || specials == Specials::kNone;
      if (!saturate && specials != Specials::kIeee) return nan;
      code = max_code() + (saturate ? 0 : 1);
    }
    const bool is_unsigned_zero = code == 0 && specials == Specials::kNegativeZeroNan;
    return static_cast<uint8_t>(is_unsigned_zero ? 0 : sign | code);
  }

  int exponent_bits = 0;
  int fraction_bits = 0;
  int bias = 0;
  Specials specials = Specials::kNone;
};

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_MINI_FLOAT_H_
