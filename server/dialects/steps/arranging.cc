#include "server/dialects/steps/arranging.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

constexpr int64_t kMaxSplitParts = 4096;

absl::Status CheckBatchBlockShape(const Value& x, const Ints& block, const Ints& pairs) {
  const auto is_negative = [](int64_t count) { return count < 0; };
  if (std::ssize(block) < x.rank() && pairs.size() == 2 * block.size() && IsValidShape(block) &&
      ElementCount(block) > 0 && IsValidShape(Concat(block, x.shape)) &&
      std::ranges::none_of(pairs, is_negative))
    return absl::OkStatus();
  return InvalidArgumentError("block shape ", ToString(Attribute(block)), " with pads or crops ",
                              ToString(Attribute(pairs)), " is invalid for a tensor of shape ",
                              ToString(x.shape));
}

}  // namespace

absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int64_t rank) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes({axis}, rank));
  return axes[0];
}

Value MakeScalar(OpLowering& op, double number, DType dtype) {
  const IntegerRange range = GetIntegerRange(dtype);
  const bool in_range = IsFloat(dtype) || (number >= range.lowest && number <= range.highest);
  return op.AddConstant(Tensor::FromValues(in_range ? dtype : DType::kF64, {}, {number}));
}

absl::StatusOr<Value> BroadcastScalar(OpLowering& op, const Value& x, const Shape& shape) {
  if (!IsValidShape(shape))
    return InvalidArgumentError("the shape ", ToString(Attribute(shape)),
                                " is negative or overflows");
  ABSL_ASSIGN_OR_RETURN(const Value scalar, Reshape(op, x, {}));
  return Broadcast(op, scalar, shape);
}

Value MakeShapeTensor(OpLowering& op, const Value& x, DType dtype) {
  return op.AddConstant(Tensor::FromValues(dtype, {x.rank()}, {x.shape.begin(), x.shape.end()}));
}

absl::StatusOr<Value> Stack(OpLowering& op, std::vector<Value> parts, int64_t axis) {
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, parts[0].rank() + 1));
  for (Value& part : parts) {
    ABSL_ASSIGN_OR_RETURN(part, Unsqueeze(op, part, {axis}));
  }
  return ConcatAlong(op, parts, axis);
}

absl::StatusOr<std::vector<Value>> Unstack(OpLowering& op, const Value& x, int64_t axis) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> parts, SplitBySize(op, x, axis, 1));
  for (Value& part : parts) {
    ABSL_ASSIGN_OR_RETURN(part, Squeeze(op, part, {axis}));
  }
  return parts;
}

absl::StatusOr<std::vector<Value>> SplitBySize(OpLowering& op, const Value& x, int64_t axis,
                                               int64_t size) {
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  const int64_t length = x.shape[axis];
  if (size < 1 || length / size > kMaxSplitParts) {
    return InvalidArgumentError("cannot split an axis of size ", length, " into at most ",
                                kMaxSplitParts, " parts of size ", size);
  }
  Ints sizes(length / size, size);
  if (length % size != 0 || length == 0) sizes.push_back(length % size);
  return SplitAlong(op, x, axis, sizes);
}

absl::StatusOr<std::vector<Value>> SplitEvenly(OpLowering& op, const Value& x, int64_t axis,
                                               int64_t count) {
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  if (count < 1 || count > kMaxSplitParts || x.shape[axis] % count != 0) {
    return InvalidArgumentError("axis ", axis, " of ", ToString(x.shape), " does not split into ",
                                count, " equal parts, ", kMaxSplitParts, " at most");
  }
  return SplitAlong(op, x, axis, Ints(count, x.shape[axis] / count));
}

absl::StatusOr<Value> SliceBySize(OpLowering& op, const Value& x, const Ints& begins,
                                  const Ints& sizes) {
  std::vector<SliceRange> ranges;
  bool in_range = begins.size() == x.shape.size() && sizes.size() == x.shape.size();
  for (int axis = 0; in_range && axis < x.rank(); ++axis) {
    const int64_t begin = begins[axis];
    in_range = begin >= 0 && begin <= x.shape[axis] && sizes[axis] >= -1 &&
               sizes[axis] <= x.shape[axis] - begin;
    if (in_range)
      ranges.push_back(
          {axis, begin, sizes[axis] < 0 ? SliceRange::kUnbounded : begin + sizes[axis]});
  }
  if (in_range) return Slice(op, x, ranges);
  return InvalidArgumentError("a slice of ", ToString(Attribute(sizes)), " from ",
                              ToString(Attribute(begins)), " does not fit ", ToString(x.shape));
}

absl::StatusOr<Value> ApplySubscripts(OpLowering& op, const Value& x,
                                      const std::vector<AxisSubscript>& subscripts) {
  if (subscripts.size() > x.shape.size())
    return InvalidArgumentError("cannot slice ", subscripts.size(), " axes of a tensor of shape ",
                                ToString(x.shape));
  std::vector<SliceRange> ranges;
  Ints dropped_axes;
  for (const auto& [start, end, step, drops_axis] : subscripts) {
    const int64_t axis = std::ssize(ranges);
    const int64_t size = x.shape[axis];
    const int64_t open_end = step > 0 ? SliceRange::kUnbounded : -SliceRange::kUnbounded;
    ranges.push_back({axis, start.value_or(-open_end), end.value_or(open_end), step});
    if (!drops_axis) continue;
    const int64_t index = start.value_or(0);
    if (index < -size || index >= size)
      return InvalidArgumentError("index ", index, " is outside axis ", axis, " of ",
                                  ToString(x.shape));
    ranges.back() = {axis, index, index == -1 ? size : index + 1};
    dropped_axes.push_back(axis);
  }
  ABSL_ASSIGN_OR_RETURN(const Value y, Slice(op, x, ranges));
  return SqueezeUnitAxes(op, y, dropped_axes);
}

absl::StatusOr<Value> SqueezeUnitAxes(OpLowering& op, const Value& x, const Ints& axes) {
  ABSL_ASSIGN_OR_RETURN(Ints dropped_axes, ResolveAxes(axes, x.rank()));
  std::erase_if(dropped_axes, [&](int64_t axis) { return x.shape[axis] != 1; });
  return dropped_axes.empty() ? x : Squeeze(op, x, dropped_axes);
}

absl::StatusOr<Value> BandPart(OpLowering& op, Value x, int64_t lower_count, int64_t upper_count) {
  if (lower_count >= 0) {
    ABSL_ASSIGN_OR_RETURN(x, TriangularPart(op, x, -lower_count, /*upper=*/true));
  }
  return upper_count >= 0 ? TriangularPart(op, x, upper_count, /*upper=*/false) : x;
}

absl::StatusOr<Value> ReverseAxes(OpLowering& op, const Value& x, const Ints& axes) {
  std::vector<SliceRange> ranges;
  for (const int64_t axis : axes) ranges.push_back({axis, -1, -SliceRange::kUnbounded, -1});
  return Slice(op, x, ranges);
}

absl::StatusOr<Value> Roll(OpLowering& op, const Value& x, int64_t axis, int64_t shift) {
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  if (x.size() == 0) return x;
  const int64_t size = x.shape[axis];
  const int64_t normalized_shift = (shift % size + size) % size;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> parts,
                        SplitAlong(op, x, axis, {size - normalized_shift, normalized_shift}));
  return ConcatAlong(op, {parts[1], parts[0]}, axis);
}

absl::StatusOr<Value> RepeatInterleave(OpLowering& op, const Value& x, int64_t axis,
                                       int64_t count) {
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  ABSL_ASSIGN_OR_RETURN(Value y, Unsqueeze(op, x, {axis + 1}));
  Ints repeats(y.shape.size(), 1);
  repeats[axis + 1] = count;
  ABSL_ASSIGN_OR_RETURN(y, Tile(op, y, repeats));
  Shape shape = x.shape;
  shape[axis] *= count;
  return Reshape(op, y, shape);
}

absl::StatusOr<Value> PadByPairs(OpLowering& op, const Value& x, int64_t first_axis,
                                 const Ints& pairs, PadMode edge, const Value& fill) {
  const auto pads_error = [&](std::string_view reason) {
    return InvalidArgumentError("pads ", ToString(Attribute(pairs)), " on ", ToString(x.shape), " ",
                                reason);
  };
  if (pairs.size() % 2 != 0 || first_axis < 0 || first_axis + std::ssize(pairs) / 2 > x.rank())
    return pads_error("are not a pair for each of its padded axes");
  Shape begins(x.shape.size(), 0);
  Shape ends = begins;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const size_t axis = first_axis + i / 2;
    (i % 2 == 0 ? begins : ends)[axis] = pairs[i];
    const bool is_mirror_mode = edge == PadMode::kReflect || edge == PadMode::kSymmetric;
    if (is_mirror_mode &&
        pairs[i] > std::max<int64_t>(0, x.shape[axis] - (edge == PadMode::kReflect)))
      return pads_error("exceed the number of elements available to mirror");
  }
  ABSL_ASSIGN_OR_RETURN(const Value scalar, Reshape(op, fill, {}));
  return op.AddStep(Pad::Create(x.shape, std::move(begins), ends, edge), {x, scalar});
}

absl::StatusOr<Value> SpaceToBatch(OpLowering& op, const Value& x, const Ints& block,
                                   const Ints& pairs) {
  ABSL_RETURN_IF_ERROR(CheckBatchBlockShape(x, block, pairs));
  ABSL_ASSIGN_OR_RETURN(Value y, PadByPairs(op, x, 1, pairs));
  const int64_t spatial_rank = std::ssize(block);
  Shape split_shape = {x.shape[0]};
  Shape shape = y.shape;
  Ints block_axes;
  Ints outer_axes = {0};
  for (int64_t axis = 1; axis <= spatial_rank; ++axis) {
    if (shape[axis] % block[axis - 1] != 0)
      return InvalidArgumentError("padded shape ", ToString(y.shape),
                                  " is not divisible by block shape ", ToString(block));
    shape[axis] /= block[axis - 1];
    split_shape.insert(split_shape.end(), {shape[axis], block[axis - 1]});
    outer_axes.push_back(2 * axis - 1);
    block_axes.push_back(2 * axis);
  }
  shape[0] *= ElementCount(block);
  ABSL_ASSIGN_OR_RETURN(
      y, Reshape(op, y, Concat(split_shape, {ElementCount(y.shape, spatial_rank + 1)})));
  ABSL_ASSIGN_OR_RETURN(
      y, Transpose(op, y, Concat(Concat(block_axes, outer_axes), {2 * spatial_rank + 1})));
  return Reshape(op, y, shape);
}

absl::StatusOr<Value> BatchToSpace(OpLowering& op, const Value& x, const Ints& block,
                                   const Ints& pairs) {
  ABSL_RETURN_IF_ERROR(CheckBatchBlockShape(x, block, pairs));
  if (x.shape[0] % ElementCount(block) != 0)
    return InvalidArgumentError("the batch size of ", ToString(x.shape),
                                " is not divisible by the product of block shape ",
                                ToString(block));
  const int64_t spatial_rank = std::ssize(block);
  Shape shape = x.shape;
  shape[0] /= ElementCount(block);
  const Shape split_shape = Concat(block, {shape.begin(), shape.begin() + spatial_rank + 1});
  Ints order = {spatial_rank};
  for (int64_t axis = 1; axis <= spatial_rank; ++axis) {
    shape[axis] *= block[axis - 1];
    order.insert(order.end(), {spatial_rank + axis, axis - 1});
  }
  ABSL_ASSIGN_OR_RETURN(
      Value y, Reshape(op, x, Concat(split_shape, {ElementCount(x.shape, spatial_rank + 1)})));
  ABSL_ASSIGN_OR_RETURN(y, Transpose(op, y, Concat(order, {2 * spatial_rank + 1})));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, shape));
  Ints crops;
  for (const int64_t count : pairs) crops.push_back(-count);
  return PadByPairs(op, y, 1, crops);
}

}  // namespace verifyop::core
