// Complex values, for any dialect.
//
// A complex Value has a complex dtype and the framework's shape. No primitive reads it: its step
// holds a real tensor with an additional last axis of size 2, for the real and imaginary parts. An
// operator whose row is wrapped in WithComplexInputs() converts with the steps below. Any other
// operator takes complex inputs only if it just moves their elements.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_COMPLEX_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_COMPLEX_H_

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Returns the real view [..., 2] of a complex `z`, and any other value unchanged. Adds no step.
Value ViewAsReal(Value z);
// The inverse of ViewAsReal(). `pairs` must be f32 or f64, with a last axis of size 2.
absl::StatusOr<Value> ViewAsComplex(Value pairs);

struct ComplexParts {
  Value real;
  Value imaginary;
};

// The imaginary part of a `z` that is not complex is zero.
absl::StatusOr<ComplexParts> SplitComplex(OpLowering& op, const Value& z);
// Broadcasts `real` and `imaginary`. The result is c128 if `real` is f64, and otherwise c64.
absl::StatusOr<Value> MakeComplex(OpLowering& op, const absl::StatusOr<Value>& real,
                                  const absl::StatusOr<Value>& imaginary);

// Casts to or from a complex dtype. A real dtype takes the real part, and bool tests both parts.
absl::StatusOr<Value> CastComplex(OpLowering& op, const Value& x, DType dtype);

// Lowers `def` once for the real parts of the complex inputs, and once for the imaginary parts.
// Returns UNIMPLEMENTED if it does more than move their elements.
LoweringResult LowerComplexMovement(OpLowering& op, const OpDef& def);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_COMPLEX_H_
