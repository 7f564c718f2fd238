#include "server/dialects/steps/norms.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/spatial.h"

namespace verifyop::core {

using enum ElementwiseFunction;

// Lowered to x * factor + offset. The error bound of this folded form also covers the unfolded one.
absl::StatusOr<Value> BatchNormParams::Lower(OpLowering& op, const Value& x, int64_t axis) const {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  const auto align = [&](const Value& vector) { return AlignToAxis(op, vector, x, axis); };
  absl::StatusOr<Value> factor = Apply(op, {kRsqrt, epsilon}, {align(variance)}, x.dtype);
  if (scale.present()) factor = Apply(op, kMul, {factor, align(scale)});
  const ElementwiseOperand shift =
      bias.present() ? ElementwiseOperand(align(bias)) : ElementwiseOperand(0.0);
  const absl::StatusOr<Value> offset =
      Apply(op, kMulAdd, {Apply(op, kNeg, {align(mean)}), factor, shift});
  return Apply(op, kMulAdd, {x, factor, offset}, x.dtype);
}

absl::StatusOr<Value> ScaleChannels(OpLowering& op, const Value& x, int64_t axis,
                                    const Value& scale, const Value& bias) {
  ABSL_ASSIGN_OR_RETURN(const Value scales, AlignToAxis(op, scale, x, axis));
  ABSL_ASSIGN_OR_RETURN(const Value biases, AlignToAxis(op, bias, x, axis));
  return ScaleAndShift(op, x, scales, biases);
}

absl::StatusOr<Value> AlignToAxes(OpLowering& op, const Value& weight, const Value& x,
                                  const Ints& axes) {
  ABSL_ASSIGN_OR_RETURN(Ints sorted, ResolveAxes(axes, x.rank()));
  std::ranges::sort(sorted);
  Shape sizes;
  Shape broadcast_shape(x.shape.size(), 1);
  for (const int64_t axis : sorted) broadcast_shape[axis] = sizes.emplace_back(x.shape[axis]);
  if (weight.present() && weight.shape != sizes) {
    return InvalidArgumentError("a weight over axes ", ToString(axes), " of ", ToString(x.shape),
                                " must have shape ", ToString(sizes), ", not ",
                                ToString(weight.shape));
  }
  return Reshape(op, weight, broadcast_shape);
}

absl::StatusOr<Value> LayerNorm(OpLowering& op, const Value& x, const Ints& axes,
                                const NormalizeParams& params, const Value& scale,
                                const Value& bias) {
  ABSL_ASSIGN_OR_RETURN(const Value y, NormalizeOver(op, x, axes, params));
  ABSL_ASSIGN_OR_RETURN(const Value scales, AlignToAxes(op, scale, x, axes));
  ABSL_ASSIGN_OR_RETURN(const Value biases, AlignToAxes(op, bias, x, axes));
  return ScaleAndShift(op, y, scales, biases);
}

absl::StatusOr<Value> GroupNorm(OpLowering& op, const Value& x, int64_t groups, double epsilon,
                                const Value& scale, const Value& bias) {
  if (x.rank() < 2 || groups < 1 || x.shape[1] % groups != 0)
    return InvalidArgumentError("cannot divide the channel axis of shape ", ToString(x.shape),
                                " into ", groups, " groups");
  ABSL_ASSIGN_OR_RETURN(Value y,
                        Reshape(op, x, {x.shape[0], groups, ElementCount(x.shape, 1) / groups}));
  ABSL_ASSIGN_OR_RETURN(y, NormalizeOver(op, y, {2}, {.epsilon = epsilon}));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, x.shape));
  return ScaleChannels(op, y, 1, scale, bias);
}

absl::StatusOr<Value> LocalResponseNormParams::Lower(OpLowering& op, const Value& x,
                                                     int64_t axis) const {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes({axis}, x.rank()));
  if (channels_before < 0 || channels_before >= size)
    return InvalidArgumentError("a window of ", size, " channels is empty");
  if (x.size() == 0) return x;
  const int64_t inner = ElementCount(x.shape, axes[0] + 1);
  const int64_t channels = x.shape[axes[0]];
  ABSL_ASSIGN_OR_RETURN(Value y, Apply(op, kSquare, {x}));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, {x.size() / channels / inner, channels, inner}));
  const Windows windows = {
      {.kernel = size, .begin = channels_before, .end = size - 1 - channels_before}, {}};
  ABSL_ASSIGN_OR_RETURN(y, PoolOver(op, y, windows, PoolKind::kMeanFullKernel));
  const absl::StatusOr<Value> base = Apply(op, {kAffine, alpha, bias}, {Reshape(op, y, x.shape)});
  return Apply(op, kDiv, {x, Apply(op, kPow, {base, beta})});
}

}  // namespace verifyop::core
