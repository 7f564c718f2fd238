#include "server/dialects/steps/numpy_formulas.h"

#include <cmath>
#include <string_view>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"

namespace verifyop::core {

using enum ElementwiseFunction;

absl::StatusOr<Value> ComputeSign(OpLowering& op, const Value& x) {
  return Apply(op, kSub, {Apply(op, kGreater, {x, 0.0}), Apply(op, kLess, {x, 0.0})}, x.dtype);
}

absl::StatusOr<Value> InvertBits(OpLowering& op, const Value& x) {
  if (x.dtype == DType::kBool) return Apply(op, kNot, {x});
  if (IsInteger(x.dtype)) return Apply(op, kBitwiseNot, {x});
  return InvalidArgumentError("the input is ", Name(x.dtype), ", but must be an integer or bool");
}

absl::StatusOr<Value> RoundToDecimals(OpLowering& op, const Value& x, int64_t decimals) {
  if (decimals == 0 || (decimals > 0 && !IsFloat(x.dtype))) return Apply(op, kRound, {x});
  const double scale = std::pow(10, std::abs(static_cast<double>(decimals)));
  const absl::StatusOr<Value> scaled =
      Apply(op, decimals > 0 ? kMul : kDiv, {x, scale}, IsFloat(x.dtype) ? x.dtype : DType::kF32);
  return Apply(op, decimals > 0 ? kDiv : kMul, {Apply(op, kRound, {scaled}), scale}, x.dtype);
}

absl::StatusOr<Value> ReplaceNonFinite(OpLowering& op, const Value& x) {
  if (!IsFloat(x.dtype)) return x;
  const auto read_replacement = [&](std::string_view name, double sign) {
    return op.HasAttribute(name) ? op.GetFloat(name) : sign * GetFloatFormat(x.dtype).max;
  };
  const absl::StatusOr<Value> limit = Apply(
      op, kSelect,
      {Apply(op, kSignBit, {x}), read_replacement("neginf", -1), read_replacement("posinf", 1)},
      x.dtype);
  const absl::StatusOr<Value> finite = Apply(op, kSelect, {Apply(op, kIsInf, {x}), limit, x});
  return Apply(op, kSelect, {Apply(op, kIsNan, {x}), op.GetFloat("nan"), finite});
}

absl::StatusOr<Value> CrossProduct(OpLowering& op, const Value& a, const Value& b, int64_t axis) {
  ABSL_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(a.shape, b.shape));
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, std::ssize(shape)));
  if (PadToRank(a.shape, shape.size())[axis] != 3 || PadToRank(b.shape, shape.size())[axis] != 3) {
    return InvalidArgumentError("axis ", axis, " of ", ToString(a.shape), " and ",
                                ToString(b.shape), " must have size 3");
  }
  const int64_t axis_from_end = axis - std::ssize(shape);
  // Both products may be rounded, or either fused with the difference.
  const auto multiply = [&](int64_t shift) {
    return Apply(op, kMulAdd,
                 {Roll(op, a, axis_from_end, -shift), Roll(op, b, axis_from_end, shift), 0.0});
  };
  return Apply(op, kSub, {multiply(1), multiply(-1)});
}

}  // namespace verifyop::core
