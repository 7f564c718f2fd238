#include "server/dialects/steps/formulas.h"

#include <cmath>

#include "absl/status/status_macros.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {

using enum ElementwiseFunction;

absl::StatusOr<Value> Threshold(OpLowering& op, const Value& x, double threshold,
                                double replacement) {
  return Apply(op, kSelect, {Apply(op, kLessEqual, {x, threshold}), replacement, x}, x.dtype);
}

absl::StatusOr<Value> LogSigmoid(OpLowering& op, const Value& x) {
  return Apply(op, kNeg, {Apply(op, kSoftplus, {Apply(op, kNeg, {x})})});
}

absl::StatusOr<Value> HardShrink(OpLowering& op, const Value& x, double limit) {
  return Apply(op, kSelect, {Apply(op, kLessEqual, {Apply(op, kAbs, {x}), limit}), 0.0, x});
}

absl::StatusOr<Value> SoftShrink(OpLowering& op, const Value& x, double limit) {
  return Apply(op, kSub, {x, Apply(op, {kClamp, -limit, limit}, {x})});
}

absl::StatusOr<Value> TanhShrink(OpLowering& op, const Value& x) {
  return Apply(op, kSub, {x, Apply(op, kTanh, {x})});
}

absl::StatusOr<Value> Glu(OpLowering& op, const Value& x, int64_t axis) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> halves, SplitEvenly(op, x, axis, 2));
  return Apply(op, kMul, {halves[0], Apply(op, kSigmoid, {halves[1]})});
}

absl::StatusOr<Value> FloorDivide(OpLowering& op, const Value& a, const ElementwiseOperand& b) {
  if (!IsFloat(a.dtype)) return Apply(op, kFloorDiv, {a, b});
  return Apply(op, kFloor, {Apply(op, kDiv, {a, b})});
}

absl::StatusOr<Value> L2Normalize(OpLowering& op, const Value& x, const Ints& axes,
                                  double min_squared_norm) {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  const absl::StatusOr<Value> norm = NormOver(op, x, axes, 2, /*keep_dims=*/true);
  return Apply(op, kDiv, {x, Apply(op, kMax, {norm, std::sqrt(min_squared_norm)})});
}

}  // namespace verifyop::core
