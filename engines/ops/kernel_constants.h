// Properties of correct kernels, which the error bounds and the simulated kernels share.

#ifndef VERIFYOP_ENGINES_OPS_KERNEL_CONSTANTS_H_
#define VERIFYOP_ENGINES_OPS_KERNEL_CONSTANTS_H_

#include <numbers>

#include "engines/arithmetic.h"

namespace verifyop::core {

// The transforms of F(4x4, 3x3) Winograd and FFT kernels amplify f32 rounding and distribute it
// over the plane. This is that error relative to the plane's typical term norm. A quarter of it
// applies to the result's magnitude.
inline constexpr double kTransformError = 512 * kF32.roundoff;

// A one-pass variance cancels when the mean is large. It counts as correct while its error is
// within kOnePassFraction of the variance, or kOnePassFactor times the two-pass error.
inline constexpr double kOnePassFraction = 0x1p-7;
inline constexpr double kOnePassFactor = 16;

// A fixed-point kernel rounds twice, first to half a quantization step or finer. That moves a value
// by at most this fraction of a step, and so changes at most this fraction of the results.
inline constexpr double kDoubleRoundingError = 0.25;

// The coefficients of GELU's tanh form.
inline constexpr double kGeluCubic = 0.044715;
inline constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_KERNEL_CONSTANTS_H_
