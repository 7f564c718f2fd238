// Steps that rearrange a value, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_LAYOUT_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_LAYOUT_H_

#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// An absent `x` stays absent. `dtype`, if given, is the result's storage dtype.
absl::StatusOr<Value> Reshape(OpLowering& op, const Value& x, Shape shape,
                              std::optional<DType> dtype = std::nullopt);

// The result's axis i is x's axis order[i].
absl::StatusOr<Value> Transpose(OpLowering& op, const Value& x, const Ints& order);

// values[order[0]], values[order[1]], ...
Shape PermuteDims(const Shape& values, const Ints& order);

// The result's axis i has `sizes[order[i]]` elements, `strides[order[i]]` apart in x.
absl::StatusOr<Value> AddStridedView(OpLowering& op, const Value& x, const Shape& sizes,
                                     const Shape& strides, const Ints& order);

// Transpose between [N, spatial..., C] and [N, C, spatial...]. The rank must be at least 2.
absl::StatusOr<Value> ToChannelsFirst(OpLowering& op, const Value& x);
absl::StatusOr<Value> ToChannelsLast(OpLowering& op, const Value& x);

// Maps `axes` to [0, rank), counting negative ones from the end. Rejects out-of-range and
// duplicate axes.
absl::StatusOr<Ints> ResolveAxes(const Ints& axes, int64_t rank);

// Adds a lazily evaluated constant that holds `element(i)` at row-major index i.
absl::StatusOr<Value> AddLazyConstant(OpLowering& op, const Shape& shape, DType dtype,
                                      std::function<double(int64_t)> element);

// The columns in [first, end).
struct ColumnRange {
  int64_t first = 0;
  int64_t end = 0;
};

// Adds a lazily evaluated bool constant that is true within `get_range(row)` of each row. Rows are
// along the last axis, and are counted in row-major order.
absl::StatusOr<Value> AddColumnRangeMask(OpLowering& op, const Shape& shape,
                                         std::function<ColumnRange(int64_t)> get_range);

// Returns the axes in [first, end).
Ints MakeAxisRange(int64_t first, int64_t end);

// Concatenates two lists of sizes or axes.
Ints Concat(Ints a, const Ints& b);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_LAYOUT_H_
