// The two 16-bit float formats, for compilers that have no type for them.

#ifndef VERIFYOP_TENSOR_FLOAT16_H_
#define VERIFYOP_TENSOR_FLOAT16_H_

#include <cmath>
#include <cstdint>
#include <cstring>

namespace verifyop {

template <typename To, typename From>
To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

constexpr double PowerOfTwo(int exponent) {
  double power = 1;
  for (; exponent > 0; --exponent) power *= 2;
  for (; exponent < 0; ++exponent) power /= 2;
  return power;
}

// An IEEE-style binary float of 16 bits. Conversions round to nearest even.
template <int kFractionBits>
class Float16Bits {
 public:
  Float16Bits() = default;

  // `value` is a double because converting through float would round twice.
  explicit Float16Bits(double value) {
    const double magnitude = std::fabs(value);
    uint64_t bits = kInfinity;
    if (std::isnan(value)) {
      bits |= 1U << (kFractionBits - 1);
    } else if (magnitude < kMinNormal) {
      bits = static_cast<uint64_t>(std::nearbyint(magnitude / kMinSubnormal));
    } else if (magnitude < kOverflowThreshold) {
      constexpr int kDroppedBits = 52 - kFractionBits;
      bits = BitCast<uint64_t>(magnitude);
      bits += (uint64_t{1} << (kDroppedBits - 1)) - 1 + ((bits >> kDroppedBits) & 1);
      bits = (bits >> kDroppedBits) - (uint64_t{1023 - kBias} << kFractionBits);
    }
    bits_ = static_cast<uint16_t>(bits | (std::signbit(value) ? kSign : 0));
  }

  explicit operator double() const {
    const uint32_t magnitude = bits_ & (kSign - 1);
    const uint32_t widened = magnitude << (23 - kFractionBits);
    uint32_t bits = widened;
    if constexpr (kBias != 127) {
      // Branch-free, so that loops over this conversion vectorise.
      const uint32_t normal = widened + (uint32_t{127 - kBias} << 23);
      const auto subnormal = BitCast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) *
                                               static_cast<float>(kMinSubnormal));
      bits = magnitude < (1U << kFractionBits) ? subnormal : normal;
      bits |= magnitude >= kInfinity ? 0x7F800000U : 0U;
    }
    return BitCast<float>(bits | ((bits_ & kSign) << 16));
  }

 private:
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint32_t kSign = 0x8000;
  static constexpr uint32_t kInfinity = (2 * kBias + 1) << kFractionBits;
  static constexpr double kMinSubnormal = PowerOfTwo(1 - kBias - kFractionBits);
  static constexpr double kMinNormal = PowerOfTwo(1 - kBias);
  static constexpr double kOverflowThreshold = PowerOfTwo(kBias + 1);

  uint16_t bits_;
};

using Float16 = Float16Bits<10>;
using BFloat16 = Float16Bits<7>;

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_FLOAT16_H_
