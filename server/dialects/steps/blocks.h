// Steps on ggml's block formats. A block holds consecutive values of the last axis.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_BLOCKS_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_BLOCKS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "tensor/quantization.h"

namespace verifyop::core {

// Returns the shape of the values in a tensor of blocks, which must be u8 in rows of whole blocks.
absl::StatusOr<Shape> GetUnpackedShape(const Shape& shape, DType dtype, BlockFormat format);

// Returns the f32 values of `blocks`, or `blocks` itself if `format` is kNone.
absl::StatusOr<Value> Unpack(OpLowering& op, const Value& blocks, BlockFormat format);

// Returns the f32 values that `x` has after it is quantized to `format`.
absl::StatusOr<Value> RoundToBlockFormat(OpLowering& op, const Value& x, BlockFormat format);

// Widens the allowance of `x` for a kernel that first quantizes it to 8 bits, with one scale for
// every `block_length` values.
absl::StatusOr<Value> AllowQ8Rounding(OpLowering& op, const Value& x, int64_t block_length);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_BLOCKS_H_
