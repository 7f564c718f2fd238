// Models rounding that a framework performs internally on f32 tensors. These steps return their
// input's values unchanged, with a wider allowance.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_IMPLICIT_ROUNDING_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_IMPLICIT_ROUNDING_H_

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/elementwise.h"

namespace verifyop::core {

// Widens the allowance of `x` by `max_error`, which broadcasts against `x`.
absl::StatusOr<Value> AllowAbsoluteError(OpLowering& op, const Value& x,
                                         const ElementwiseOperand& max_error);

absl::StatusOr<Value> AllowRoundingTo(OpLowering& op, const Value& x, const FloatFormat& format);

// Allows for symmetric 8-bit quantization of `x`, scaled by its maximum magnitude over `axes`.
// With several `axes`, `x` holds images whose channels are last.
absl::StatusOr<Value> AllowInt8Rounding(OpLowering& op, const Value& x, const Ints& axes);

// Allows for either 8-bit quantization that ONNX Runtime applies to the activations of a product:
// symmetric in blocks of `block_size` along the last axis, or asymmetric in whole rows (KleidiAI).
absl::StatusOr<Value> AllowBlockOrRowInt8Rounding(OpLowering& op, const Value& x,
                                                  int64_t block_size);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_IMPLICIT_ROUNDING_H_
