#include "server/dialects/steps/movement.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "engines/ops/copy.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

// Returns the start index and element count of `range` on an axis of `size` elements.
std::pair<int64_t, int64_t> ResolveSliceRange(const SliceRange& range, int64_t size) {
  const int64_t min_index = range.step > 0 ? 0 : -1;
  const auto clamp_index = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, min_index, size + min_index);
  };
  const int64_t start = clamp_index(range.start);
  const int64_t span =
      range.step > 0 ? clamp_index(range.end) - start : start - clamp_index(range.end);
  if (span <= 0) return {0, 0};
  return {start, std::abs((span - 1) / range.step) + 1};
}

// Reshapes `x` to `sizes`, transposes it by `order`, and reshapes the result to `shape`.
absl::StatusOr<Value> ReshapeAndTranspose(OpLowering& op, const Value& x, const Shape& sizes,
                                          const Ints& order, const Shape& shape) {
  ABSL_ASSIGN_OR_RETURN(const Value split, Reshape(op, x, sizes));
  ABSL_ASSIGN_OR_RETURN(const Value transposed, Transpose(op, split, order));
  return Reshape(op, transposed, shape);
}

absl::Status CheckDepthBlockSize(const Value& x, int64_t block) {
  if (x.rank() == 4 && block > 0 && block < (1 << 16) &&
      std::ranges::max(x.shape) < (int64_t{1} << 30))
    return absl::OkStatus();
  return InvalidArgumentError("blocks of ", block, " do not fit a tensor of shape ",
                              ToString(x.shape), ", which must have 4 axes");
}

}  // namespace

absl::StatusOr<Value> ReshapeWithInferredDim(OpLowering& op, const Value& x, Shape shape) {
  if (const auto inferred_dim = std::ranges::find(shape, -1); inferred_dim != shape.end()) {
    *inferred_dim = 1;
    const int64_t known_count = IsValidShape(shape) ? ElementCount(shape) : 0;
    *inferred_dim = known_count > 0 && x.size() % known_count == 0 ? x.size() / known_count : -1;
  }
  return Reshape(op, x, std::move(shape));
}

absl::StatusOr<Value> Permute(OpLowering& op, const Value& x, const Ints& order) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes(order, x.rank()));
  if (axes.size() != x.shape.size())
    return InvalidArgumentError("the order ", ToString(order), " must name each axis of ",
                                ToString(x.shape));
  return Transpose(op, x, axes);
}

absl::StatusOr<Value> Squeeze(OpLowering& op, const Value& x, const Ints& axes) {
  ABSL_ASSIGN_OR_RETURN(const Ints dropped_axes, ResolveAxes(axes, x.rank()));
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::contains(dropped_axes, axis) && x.shape[axis] != 1)
      return InvalidArgumentError("axis ", axis, " of ", ToString(x.shape), " is not of size 1");
    if (axes.empty() ? x.shape[axis] != 1 : !std::ranges::contains(dropped_axes, axis))
      shape.push_back(x.shape[axis]);
  }
  return Reshape(op, x, std::move(shape));
}

absl::StatusOr<Value> Unsqueeze(OpLowering& op, const Value& x, const Ints& axes) {
  if (axes.size() > kMaxRank)
    return InvalidArgumentError("a tensor may have ", kMaxRank, " axes at most");
  ABSL_ASSIGN_OR_RETURN(Ints new_axes, ResolveAxes(axes, x.rank() + std::ssize(axes)));
  std::ranges::sort(new_axes);
  Shape shape = x.shape;
  for (const int64_t axis : new_axes) shape.insert(shape.begin() + axis, 1);
  return Reshape(op, x, std::move(shape));
}

absl::StatusOr<Value> Slice(OpLowering& op, const Value& x, const std::vector<SliceRange>& ranges) {
  Ints axes;
  for (const SliceRange& range : ranges) axes.push_back(range.axis);
  ABSL_ASSIGN_OR_RETURN(axes, ResolveAxes(axes, x.rank()));
  Shape shape = x.shape;
  Shape strides = DenseStrides(shape);
  int64_t offset = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (ranges[i].step == 0) return InvalidArgumentError("the step along axis ", axes[i], " is 0");
    const auto [start, count] = ResolveSliceRange(ranges[i], shape[axes[i]]);
    shape[axes[i]] = count;
    offset += start * strides[axes[i]];
    if (count > 1) strides[axes[i]] *= ranges[i].step;
  }
  return op.AddStep(std::make_shared<StridedView>(std::move(shape), strides, offset, x.size()),
                    {x});
}

absl::StatusOr<Value> Reverse(OpLowering& op, const Value& x, int64_t axis) {
  return Slice(op, x, {{axis, -1, -SliceRange::kUnbounded, -1}});
}

absl::StatusOr<Value> ConcatAlong(OpLowering& op, const std::vector<Value>& parts, int64_t axis) {
  std::vector<Shape> shapes;
  for (const Value& part : parts) {
    if (IsFloat(part.dtype) != IsFloat(parts[0].dtype))
      return InvalidArgumentError("tensors of ", Name(parts[0].dtype), " and ", Name(part.dtype),
                                  " cannot be joined");
    shapes.push_back(part.shape);
  }
  return op.AddStep(Concatenate::Create(shapes, axis), parts);
}

absl::StatusOr<std::vector<Value>> SplitAlong(OpLowering& op, const Value& x, int64_t axis,
                                              const Ints& sizes) {
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > x.shape[axis] - start) break;
    ABSL_ASSIGN_OR_RETURN(parts.emplace_back(), Slice(op, x, {{axis, start, start + size}}));
    start += size;
  }
  if (!parts.empty() && parts.size() == sizes.size() && start == x.shape[axis]) return parts;
  return InvalidArgumentError("parts of ", ToString(Attribute(sizes)), " do not add up to axis ",
                              axis, " of ", ToString(x.shape));
}

absl::StatusOr<Value> Broadcast(OpLowering& op, const Value& x, const Shape& shape) {
  ABSL_ASSIGN_OR_RETURN(const Shape result, BroadcastShapes(x.shape, shape));
  return op.AddStep(std::make_shared<StridedView>(
                        result, GetBroadcastStrides(x.shape, result.size()), 0, x.size()),
                    {x});
}

absl::StatusOr<Value> Tile(OpLowering& op, Value x, const Ints& repeats) {
  if (repeats.size() != x.shape.size())
    return InvalidArgumentError("there are ", repeats.size(), " repeats for the axes of ",
                                ToString(x.shape));
  for (size_t axis = repeats.size(); axis-- > 0;) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape;
    if (!IsValidShape({shape[axis], repeats[axis]}))
      return InvalidArgumentError("repeats ", ToString(repeats), " are negative or overflow");
    shape[axis] *= repeats[axis];
    const int64_t outer = ElementCount({x.shape.begin(), x.shape.begin() + axis});
    const int64_t inner = ElementCount(x.shape, axis);
    ABSL_ASSIGN_OR_RETURN(
        x, AddStridedView(op, x, {outer, repeats[axis], inner}, {inner, 0, 1}, {0, 1, 2}));
    ABSL_ASSIGN_OR_RETURN(x, Reshape(op, x, shape));
  }
  return x;
}

absl::StatusOr<Value> DepthToSpace(OpLowering& op, const Value& x, int64_t block,
                                   BlockOrder order) {
  ABSL_RETURN_IF_ERROR(CheckDepthBlockSize(x, block));
  const int64_t n = x.shape[0];
  const int64_t c = x.shape[1] / (block * block);
  const int64_t h = x.shape[2];
  const int64_t w = x.shape[3];
  if (c * block * block != x.shape[1])
    return InvalidArgumentError("the channel count of ", ToString(x.shape),
                                " is not divisible by block size ", block, "x", block);
  const Shape shape = {n, c, h * block, w * block};
  return order == BlockOrder::kChannelLast
             ? ReshapeAndTranspose(op, x, {n, block, block, c, h, w}, {0, 3, 4, 1, 5, 2}, shape)
             : ReshapeAndTranspose(op, x, {n, c, block, block, h, w}, {0, 1, 4, 2, 5, 3}, shape);
}

absl::StatusOr<Value> SpaceToDepth(OpLowering& op, const Value& x, int64_t block,
                                   BlockOrder order) {
  ABSL_RETURN_IF_ERROR(CheckDepthBlockSize(x, block));
  if (x.shape[2] % block != 0 || x.shape[3] % block != 0)
    return InvalidArgumentError("the height and width of ", ToString(x.shape),
                                " are not divisible by block size ", block, "x", block);
  const int64_t h = x.shape[2] / block;
  const int64_t w = x.shape[3] / block;
  return ReshapeAndTranspose(
      op, x, {x.shape[0], x.shape[1], h, block, w, block},
      order == BlockOrder::kChannelLast ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4},
      {x.shape[0], x.shape[1] * block * block, h, w});
}

}  // namespace verifyop::core
