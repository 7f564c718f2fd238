// Steps that slice, concatenate, repeat and reorder a value, for any dialect. They validate
// their arguments, except that a single `axis` must already be in range.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_MOVEMENT_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_MOVEMENT_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Like Reshape(), but one size may be -1 and is then inferred from the element count.
absl::StatusOr<Value> ReshapeWithInferredDim(OpLowering& op, const Value& x, Shape shape);
// Like Transpose(), but accepts negative axes and validates that `order` is a permutation.
absl::StatusOr<Value> Permute(OpLowering& op, const Value& x, const Ints& order);
// If `axes` is empty, removes every axis of size 1.
absl::StatusOr<Value> Squeeze(OpLowering& op, const Value& x, const Ints& axes);
// `axes` are the positions of the new axes in the result.
absl::StatusOr<Value> Unsqueeze(OpLowering& op, const Value& x, const Ints& axes);

// Python's start:end:step along `axis`. Negative bounds count from the end, and are clamped to the
// axis like positive ones.
struct SliceRange {
  static constexpr int64_t kUnbounded = int64_t{1} << 62;

  int64_t axis = 0;
  int64_t start = 0;
  int64_t end = kUnbounded;
  int64_t step = 1;
};
absl::StatusOr<Value> Slice(OpLowering& op, const Value& x, const std::vector<SliceRange>& ranges);
absl::StatusOr<Value> Reverse(OpLowering& op, const Value& x, int64_t axis);

absl::StatusOr<Value> ConcatAlong(OpLowering& op, const std::vector<Value>& parts, int64_t axis);
// `sizes` must sum to the size of `axis`.
absl::StatusOr<std::vector<Value>> SplitAlong(OpLowering& op, const Value& x, int64_t axis,
                                              const Ints& sizes);

// Expands `x` to the broadcast of its shape with `shape`.
absl::StatusOr<Value> Broadcast(OpLowering& op, const Value& x, const Shape& shape);
// `repeats` has one count per axis. A count of 2 maps [a, b] to [a, b, a, b].
absl::StatusOr<Value> Tile(OpLowering& op, Value x, const Ints& repeats);

// The channel order of [N, C, H, W] after spatial blocks are moved into the channel axis.
enum class BlockOrder : uint8_t {
  kChannelLast,   // ONNX's DCR, and TensorFlow.
  kChannelFirst,  // ONNX's CRD, and PyTorch's pixel shuffle.
};
absl::StatusOr<Value> DepthToSpace(OpLowering& op, const Value& x, int64_t block, BlockOrder order);
absl::StatusOr<Value> SpaceToDepth(OpLowering& op, const Value& x, int64_t block, BlockOrder order);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_MOVEMENT_H_
