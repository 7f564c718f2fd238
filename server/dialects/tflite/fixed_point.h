// The errors of TFLite's fixed-point kernels that exceed the rounding of their output.

#ifndef VERIFYOP_SERVER_DIALECTS_TFLITE_FIXED_POINT_H_
#define VERIFYOP_SERVER_DIALECTS_TFLITE_FIXED_POINT_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// The error of the int16 tanh and logistic kernels. It is the tolerance of LiteRT's own tests, 16
// steps of the output.
inline constexpr double kInt16ActivationError = 16 * 0x1p-15;

// Widens the allowance of `y`, the real-valued result of the operator `builtin`. `op` has the
// stored inputs, and `x` is the first one, dequantized. Returns `y` for any other kernel.
absl::StatusOr<Value> AllowFixedPointError(OpLowering& op, std::string_view builtin, const Value& x,
                                           const Value& y);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_TFLITE_FIXED_POINT_H_
