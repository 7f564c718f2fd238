// Operators composed from several elementwise functions, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_FORMULAS_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_FORMULAS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/elementwise.h"

namespace verifyop::core {

// SELU with the constants that every framework except ONNX hard-codes.
inline const ElementwiseFormula kStandardSelu = {ElementwiseFunction::kSelu, 1.6732632423543772,
                                                 1.0507009873554805};

// Computes x <= threshold ? replacement : x.
absl::StatusOr<Value> Threshold(OpLowering& op, const Value& x, double threshold,
                                double replacement);

absl::StatusOr<Value> LogSigmoid(OpLowering& op, const Value& x);

// Both are 0 where |x| <= limit. Elsewhere HardShrink is x, and SoftShrink x - sign(x) * limit.
absl::StatusOr<Value> HardShrink(OpLowering& op, const Value& x, double limit);
absl::StatusOr<Value> SoftShrink(OpLowering& op, const Value& x, double limit);
// x - tanh(x)
absl::StatusOr<Value> TanhShrink(OpLowering& op, const Value& x);

// Splits `axis` into halves a and b, and computes a * sigmoid(b).
absl::StatusOr<Value> Glu(OpLowering& op, const Value& x, int64_t axis);

// Computes floor(a / b). A float quotient may be rounded before the floor.
absl::StatusOr<Value> FloorDivide(OpLowering& op, const Value& a, const ElementwiseOperand& b);

// x / sqrt(max(sum of x^2 over `axes`, min_squared_norm)).
absl::StatusOr<Value> L2Normalize(OpLowering& op, const Value& x, const Ints& axes,
                                  double min_squared_norm);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_FORMULAS_H_
