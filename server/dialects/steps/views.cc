#include "server/dialects/steps/views.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "engines/ops/copy.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {

absl::StatusOr<Value> AtLeastVector(OpLowering& op, const Value& x) {
  return Reshape(op, x, PadToRank(x.shape, 1));
}

absl::StatusOr<Value> FlattenToVector(OpLowering& op, const Value& x) {
  return Reshape(op, x, {x.size()});
}

absl::StatusOr<Value> FlattenAxes(OpLowering& op, const Value& x, int64_t first_axis,
                                  int64_t last_axis) {
  const Shape shape = PadToRank(x.shape, 1);
  ABSL_ASSIGN_OR_RETURN(const int64_t first, ResolveAxis(first_axis, std::ssize(shape)));
  ABSL_ASSIGN_OR_RETURN(const int64_t last, ResolveAxis(last_axis, std::ssize(shape)));
  if (first > last)
    return InvalidArgumentError("the first axis, ", first, ", is after the last axis, ", last);
  Shape flat(shape.begin(), shape.begin() + first);
  flat.push_back(ElementCount({shape.begin() + first, shape.begin() + last + 1}));
  return Reshape(op, x, Concat(flat, {shape.begin() + last + 1, shape.end()}));
}

absl::StatusOr<Value> UnflattenAxis(OpLowering& op, const Value& x, int64_t axis,
                                    const Ints& sizes) {
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return ReshapeWithInferredDim(op, x, shape);
}

absl::StatusOr<Value> SwapAxes(OpLowering& op, const Value& x, int64_t first, int64_t second) {
  ABSL_ASSIGN_OR_RETURN(first, ResolveAxis(first, std::max(x.rank(), 1)));
  ABSL_ASSIGN_OR_RETURN(second, ResolveAxis(second, std::max(x.rank(), 1)));
  if (first == second) return x;
  Ints order = MakeAxisRange(0, x.rank());
  std::swap(order[first], order[second]);
  return Transpose(op, x, order);
}

absl::StatusOr<Value> MoveAxisTo(OpLowering& op, const Value& x, int64_t source,
                                 int64_t destination) {
  ABSL_ASSIGN_OR_RETURN(source, ResolveAxis(source, x.rank()));
  ABSL_ASSIGN_OR_RETURN(destination, ResolveAxis(destination, x.rank()));
  Ints order = MakeAxisRange(0, x.rank());
  order.erase(order.begin() + source);
  order.insert(order.begin() + destination, source);
  return Transpose(op, x, order);
}

absl::StatusOr<Value> ExtractDiagonal(OpLowering& op, const Value& x, int64_t offset,
                                      int64_t row_axis, int64_t column_axis) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes({row_axis, column_axis}, x.rank()));
  const Shape dense = DenseStrides(x.shape);
  Shape shape;
  Ints strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::contains(axes, axis)) continue;
    shape.push_back(x.shape[axis]);
    strides.push_back(dense[axis]);
  }
  offset = std::clamp(offset, -x.shape[axes[0]], x.shape[axes[1]]);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  shape.push_back(std::min(x.shape[axes[0]] - row, x.shape[axes[1]] - column));
  strides.push_back(dense[axes[0]] + dense[axes[1]]);
  return ViewWithStrides(op, x, shape, strides, row * dense[axes[0]] + column * dense[axes[1]]);
}

absl::StatusOr<Value> ViewWithStrides(OpLowering& op, const Value& x, const Shape& shape,
                                      const Ints& strides, int64_t offset) {
  bool is_valid = IsValidShape(shape) && strides.size() == shape.size();
  if (is_valid && ElementCount(shape) > 0) {
    // In doubles, because the products may overflow.
    auto lowest = static_cast<double>(offset);
    double highest = lowest;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      (strides[axis] < 0 ? lowest : highest) +=
          static_cast<double>(strides[axis]) * static_cast<double>(shape[axis] - 1);
    }
    is_valid = lowest >= 0 && highest < std::min(static_cast<double>(x.size()), 0x1p53);
  }
  if (!is_valid) {
    return InvalidArgumentError("a view of shape ", ToString(Attribute(shape)), " with strides ",
                                ToString(Attribute(strides)), " and offset ", offset,
                                " does not fit the ", x.size(), " elements of its input");
  }
  return op.AddStep(std::make_shared<StridedView>(shape, strides, offset, x.size()), {x});
}

absl::StatusOr<Value> BroadcastExactly(OpLowering& op, const Value& x, const Shape& shape) {
  if (IsValidShape(shape) && BroadcastShapes(x.shape, shape).value_or(Shape{-1}) == shape)
    return Broadcast(op, x, shape);
  return InvalidArgumentError("a tensor of shape ", ToString(x.shape), " does not broadcast to ",
                              ToString(Attribute(shape)));
}

absl::StatusOr<Value> MakeUniformValue(OpLowering& op, double number, DType dtype,
                                       const Shape& shape) {
  ABSL_ASSIGN_OR_RETURN(const Value scalar, Cast(op, MakeScalar(op, number, DType::kF64), dtype));
  return BroadcastScalar(op, scalar, shape);
}

absl::StatusOr<Value> TileAnyRank(OpLowering& op, const Value& x, const Ints& repeats) {
  ABSL_ASSIGN_OR_RETURN(const Value padded, Reshape(op, x, PadToRank(x.shape, repeats.size())));
  return Tile(op, padded, PadToRank(repeats, x.rank()));
}

absl::StatusOr<Value> RollAxes(OpLowering& op, const Value& x, const Ints& shifts,
                               const Ints& axes) {
  if (shifts.size() != std::max<size_t>(axes.size(), 1) || axes.size() > kMaxRank) {
    return InvalidArgumentError("the shifts ", ToString(Attribute(shifts)),
                                " need one value for each of the axes ", ToString(Attribute(axes)));
  }
  ABSL_ASSIGN_OR_RETURN(Value y, axes.empty() ? FlattenToVector(op, x) : x);
  for (size_t i = 0; i < shifts.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(y, Roll(op, y, axes.empty() ? 0 : axes[i], shifts[i]));
  }
  return Reshape(op, y, x.shape);
}

}  // namespace verifyop::core
