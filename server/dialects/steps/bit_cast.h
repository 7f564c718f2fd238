// Reinterprets a value's bits, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_BIT_CAST_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_BIT_CAST_H_

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Reads the little-endian bits of `x` as a tensor of `dtype` and `shape`, which must have as many
// bits. Sub-byte elements count as packed. Either dtype may be complex.
absl::StatusOr<Value> ReinterpretAs(OpLowering& op, const Value& x, DType dtype,
                                    const Shape& shape);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_BIT_CAST_H_
