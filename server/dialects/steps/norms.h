// Normalisations with their scale and bias, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_NORMS_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_NORMS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engines/ops/normalize.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Each value is a vector along the channel axis. `scale` and `bias` may be absent.
struct BatchNormParams {
  Value mean;
  Value variance;
  Value scale;
  Value bias;
  double epsilon = 0;

  absl::StatusOr<Value> Lower(OpLowering& op, const Value& x, int64_t axis) const;
};

// Computes x * scale + bias, where `scale` and `bias` are vectors along `axis`, or absent.
absl::StatusOr<Value> ScaleChannels(OpLowering& op, const Value& x, int64_t axis,
                                    const Value& scale, const Value& bias);

// Reshapes `weight`, whose shape must be that of `axes` of `x` in ascending order, to broadcast
// against `x`. An absent `weight` stays absent.
absl::StatusOr<Value> AlignToAxes(OpLowering& op, const Value& weight, const Value& x,
                                  const Ints& axes);

// Normalises `x` over any set of `axes`. `scale` and `bias` have only those axes, or are absent.
absl::StatusOr<Value> LayerNorm(OpLowering& op, const Value& x, const Ints& axes,
                                const NormalizeParams& params, const Value& scale,
                                const Value& bias);

// `x` is [N, C, spatial...]. With `groups` equal to C, this is instance normalisation.
// `scale` and `bias` have one value per channel, or are absent.
absl::StatusOr<Value> GroupNorm(OpLowering& op, const Value& x, int64_t groups, double epsilon,
                                const Value& scale, const Value& bias);

// x / (bias + alpha * mean of x^2 over `size` neighbouring channels)^beta.
// Channels beyond the ends count as zeros.
struct LocalResponseNormParams {
  // Converts from TensorFlow's form, whose `alpha` scales the sum over `radius` channels on either
  // side.
  static LocalResponseNormParams FromRadius(int64_t radius, double alpha, double beta,
                                            double bias) {
    const int64_t size = 2 * radius + 1;
    return {size, radius, alpha * static_cast<double>(size), beta, bias};
  }

  int64_t size = 1;
  int64_t channels_before = 0;  // Window channels that precede the current channel.
  double alpha = 1;
  double beta = 1;
  double bias = 1;

  absl::StatusOr<Value> Lower(OpLowering& op, const Value& x, int64_t axis) const;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_NORMS_H_
