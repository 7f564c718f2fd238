// How many standard deviations (sigma) of rounding error an allowance spans.

#ifndef VERIFYOP_ENGINES_OPS_DEVIATIONS_H_
#define VERIFYOP_ENGINES_OPS_DEVIATIONS_H_

#include <algorithm>
#include <cmath>
#include <numbers>

namespace verifyop::core {

// One rounding error is uniform within +-roundoff at worst, so its sigma is at most roundoff /
// sqrt(3), and 0.75 of that on average over a binade. 5.5 worst-case sigmas are 7.3 average ones,
// which one element in 10^12 exceeds.
inline constexpr double kSigmaCount = 5.5;
inline constexpr double kErrorPerRounding = kSigmaCount * std::numbers::inv_sqrt3;
// The RMS error of a correct kernel is within 2 sigma: this fraction of a per-element bound.
inline constexpr double kRmsFraction = 2 / kSigmaCount;

// Returns the relative error of a product of `factor_count` factors, in roundoffs. Each factor
// rounds it once, and many roundings partly cancel.
inline double CountProductRoundings(double factor_count) {
  return std::min(factor_count, 4 * std::sqrt(factor_count) + factor_count / 16);
}

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_DEVIATIONS_H_
