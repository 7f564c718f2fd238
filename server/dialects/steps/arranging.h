// Data movement steps composed from those in movement.h, for any dialect. They validate all
// arguments, and negative axes count from the end.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_ARRANGING_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_ARRANGING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/copy.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int64_t rank);

// Adds `number` as a scalar constant rounded to `dtype`, or as f64 if it is outside the range of
// an integer `dtype`.
Value MakeScalar(OpLowering& op, double number, DType dtype);
// Broadcasts the one-element `x` to `shape`.
absl::StatusOr<Value> BroadcastScalar(OpLowering& op, const Value& x, const Shape& shape);
// Adds the shape of `x` as a constant vector.
Value MakeShapeTensor(OpLowering& op, const Value& x, DType dtype);

// Stack() concatenates `parts` along a new axis. Unstack() is its inverse.
absl::StatusOr<Value> Stack(OpLowering& op, std::vector<Value> parts, int64_t axis);
absl::StatusOr<std::vector<Value>> Unstack(OpLowering& op, const Value& x, int64_t axis);

// Splits `axis` into parts of `size`. The last part may be shorter.
absl::StatusOr<std::vector<Value>> SplitBySize(OpLowering& op, const Value& x, int64_t axis,
                                               int64_t size);
// Splits `axis` into `count` equal parts.
absl::StatusOr<std::vector<Value>> SplitEvenly(OpLowering& op, const Value& x, int64_t axis,
                                               int64_t count);

// `begins` and `sizes` have one entry per axis. A size of -1 extends to the end of the axis.
absl::StatusOr<Value> SliceBySize(OpLowering& op, const Value& x, const Ints& begins,
                                  const Ints& sizes);

// One axis of a NumPy subscript: start:end:step, or the index `start` alone.
struct AxisSubscript {
  std::optional<int64_t> start;
  std::optional<int64_t> end;
  int64_t step = 1;
  bool drops_axis = false;
};
// Applies `subscripts` to the leading axes of `x`.
absl::StatusOr<Value> ApplySubscripts(OpLowering& op, const Value& x,
                                      const std::vector<AxisSubscript>& subscripts);

// Removes each axis in `axes` that has size 1.
absl::StatusOr<Value> SqueezeUnitAxes(OpLowering& op, const Value& x, const Ints& axes);
// Keeps `lower_count` subdiagonals and `upper_count` superdiagonals of `x`, and zeroes the other
// off-diagonal elements. A negative count keeps the whole triangle.
absl::StatusOr<Value> BandPart(OpLowering& op, Value x, int64_t lower_count, int64_t upper_count);
absl::StatusOr<Value> ReverseAxes(OpLowering& op, const Value& x, const Ints& axes);
// Rotates `axis`: a `shift` of 1 maps [a, b, c] to [c, a, b].
absl::StatusOr<Value> Roll(OpLowering& op, const Value& x, int64_t axis, int64_t shift);
// Repeats each element along `axis`: a `count` of 2 maps [a, b] to [a, a, b, b].
absl::StatusOr<Value> RepeatInterleave(OpLowering& op, const Value& x, int64_t axis, int64_t count);

// `pairs` holds (begin, end) pads for consecutive axes starting at `first_axis`. Negative pads
// crop. A reflect or symmetric pad must not exceed the number of elements available to mirror.
absl::StatusOr<Value> PadByPairs(OpLowering& op, const Value& x, int64_t first_axis,
                                 const Ints& pairs, PadMode edge = PadMode::kConstant,
                                 const Value& fill = {});

// TensorFlow's SpaceToBatchND and BatchToSpaceND on [N, spatial..., remaining...]. An element's
// index within its block is the outer part of the batch index. `pairs` holds the spatial pads
// applied before SpaceToBatch(), or the crops applied after BatchToSpace().
absl::StatusOr<Value> SpaceToBatch(OpLowering& op, const Value& x, const Ints& block,
                                   const Ints& pairs);
absl::StatusOr<Value> BatchToSpace(OpLowering& op, const Value& x, const Ints& block,
                                   const Ints& pairs);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_ARRANGING_H_
