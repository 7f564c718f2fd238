// NumPy's and PyTorch's view functions, for any dialect. They validate all arguments, and negative
// axes count from the end.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_VIEWS_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_VIEWS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Reshapes a scalar to [1], and returns any other `x` unchanged.
absl::StatusOr<Value> AtLeastVector(OpLowering& op, const Value& x);
absl::StatusOr<Value> FlattenToVector(OpLowering& op, const Value& x);
// Merges the axes from `first_axis` to `last_axis`, inclusive.
absl::StatusOr<Value> FlattenAxes(OpLowering& op, const Value& x, int64_t first_axis,
                                  int64_t last_axis);
// Splits `axis` into `sizes`, of which one may be -1.
absl::StatusOr<Value> UnflattenAxis(OpLowering& op, const Value& x, int64_t axis,
                                    const Ints& sizes);

absl::StatusOr<Value> SwapAxes(OpLowering& op, const Value& x, int64_t first, int64_t second);
absl::StatusOr<Value> MoveAxisTo(OpLowering& op, const Value& x, int64_t source,
                                 int64_t destination);

// Replaces `row_axis` and `column_axis` by a last axis with the elements at column - row =
// `offset`.
absl::StatusOr<Value> ExtractDiagonal(OpLowering& op, const Value& x, int64_t offset,
                                      int64_t row_axis, int64_t column_axis);

// Views the row-major elements of `x` with `strides` and `offset`, in elements.
absl::StatusOr<Value> ViewWithStrides(OpLowering& op, const Value& x, const Shape& shape,
                                      const Ints& strides, int64_t offset);

// Unlike Broadcast(), fails unless the result has exactly `shape`.
absl::StatusOr<Value> BroadcastExactly(OpLowering& op, const Value& x, const Shape& shape);
// Adds a tensor of `shape` that holds `number`, converted to `dtype`.
absl::StatusOr<Value> MakeUniformValue(OpLowering& op, double number, DType dtype,
                                       const Shape& shape);

// Like Tile(), but first pads `repeats` and the shape of `x` with leading ones to the same rank.
absl::StatusOr<Value> TileAnyRank(OpLowering& op, const Value& x, const Ints& repeats);
// Applies Roll() for each pair of `shifts` and `axes`. Empty `axes` roll the flattened tensor.
absl::StatusOr<Value> RollAxes(OpLowering& op, const Value& x, const Ints& shifts,
                               const Ints& axes);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_VIEWS_H_
