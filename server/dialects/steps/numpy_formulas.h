// NumPy's composed elementwise functions, as PyTorch and MLX have them.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_NUMPY_FORMULAS_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_NUMPY_FORMULAS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Unlike kSign, gives 0 for NaN.
absl::StatusOr<Value> ComputeSign(OpLowering& op, const Value& x);

// The bitwise complement of an integer `x`, or the negation of a bool one.
absl::StatusOr<Value> InvertBits(OpLowering& op, const Value& x);

// Rounds to a multiple of 10^-decimals, with ties to even.
absl::StatusOr<Value> RoundToDecimals(OpLowering& op, const Value& x, int64_t decimals);

// Replaces NaN and the infinities by the attributes nan, posinf and neginf. The last two default to
// the finite limits of the dtype of `x`.
absl::StatusOr<Value> ReplaceNonFinite(OpLowering& op, const Value& x);

// The cross product along `axis`, which has size 3 in both operands after broadcasting.
absl::StatusOr<Value> CrossProduct(OpLowering& op, const Value& a, const Value& b, int64_t axis);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_NUMPY_FORMULAS_H_
