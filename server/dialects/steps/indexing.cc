#include "server/dialects/steps/indexing.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/copy.h"
#include "engines/ops/gather.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

absl::Status IndicesMismatchError(const Value& x, const Value& indices) {
  return InvalidArgumentError("indices of ", Name(indices.dtype), " and shape ",
                              ToString(indices.shape), " do not fit data of shape ",
                              ToString(x.shape));
}

// Builds an indexing that iterates over the first `index_axes` axes of `indices`, and selects along
// `count` axes of `x` starting at `axis`.
absl::StatusOr<IndexMapping> MakeTakeIndexing(const Value& x, const Value& indices,
                                              int64_t index_axes, int64_t batch_axes, int64_t axis,
                                              int64_t count) {
  if (IsFloat(indices.dtype) || batch_axes < 0 || batch_axes > std::min(axis, index_axes) ||
      count > x.rank() - axis ||
      !std::equal(x.shape.begin(), x.shape.begin() + batch_axes, indices.shape.begin()))
    return IndicesMismatchError(x, indices);
  const Shape strides = DenseStrides(x.shape);
  const Shape index_strides = DenseStrides(indices.shape);
  IndexMapping indexing;
  const auto add_axis = [&](int64_t size, int64_t data_stride, int64_t index_stride) {
    indexing.shape.push_back(size);
    indexing.data_strides.push_back(data_stride);
    indexing.index_strides.push_back(index_stride);
  };
  for (int64_t i = 0; i < axis; ++i)
    add_axis(x.shape[i], strides[i], i < batch_axes ? index_strides[i] : 0);
  for (int64_t i = batch_axes; i < index_axes; ++i) add_axis(indices.shape[i], 0, index_strides[i]);
  for (int64_t i = axis; i < axis + count; ++i) indexing.axes.push_back({x.shape[i], strides[i]});
  for (int64_t i = axis + count; i < x.rank(); ++i) add_axis(x.shape[i], strides[i], 0);
  return indexing;
}

absl::StatusOr<IndexMapping> MakeTupleIndexing(const Value& x, const Value& indices,
                                               int64_t batch_axes) {
  if (indices.rank() == 0 || batch_axes < 0 || batch_axes > x.rank())
    return IndicesMismatchError(x, indices);
  return MakeTakeIndexing(x, indices, indices.rank() - 1, batch_axes, batch_axes,
                          indices.shape.back());
}

absl::StatusOr<IndexMapping> MakeElementIndexing(const Value& x, const Value& indices,
                                                 int64_t axis) {
  if (IsFloat(indices.dtype) || indices.rank() != x.rank()) return IndicesMismatchError(x, indices);
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis && indices.shape[i] > x.shape[i]) return IndicesMismatchError(x, indices);
  }
  IndexMapping indexing = {indices.shape, DenseStrides(x.shape), DenseStrides(indices.shape)};
  indexing.axes = {{x.shape[axis], std::exchange(indexing.data_strides[axis], 0)}};
  return indexing;
}

absl::StatusOr<Value> AddGather(OpLowering& op, const Value& x, const Value& indices,
                                absl::StatusOr<IndexMapping> indexing) {
  ABSL_RETURN_IF_ERROR(indexing.status());
  return op.AddStep(std::make_shared<Gather>(*std::move(indexing)), {x, indices});
}

absl::StatusOr<Value> AddScatter(OpLowering& op, const Value& x, const Value& indices,
                                 const Value& updates, absl::StatusOr<IndexMapping> indexing,
                                 std::optional<Reduction> reduction) {
  ABSL_RETURN_IF_ERROR(indexing.status());
  if (updates.shape != indexing->shape) {
    return InvalidArgumentError("the updates have shape ", ToString(updates.shape),
                                ", but the indices need ", ToString(indexing->shape));
  }
  // Only a float result is rounded to its dtype when it is judged.
  ABSL_ASSIGN_OR_RETURN(const Value converted,
                        reduction || IsFloat(x.dtype) ? updates : Cast(op, updates, x.dtype));
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      op.AddStep(std::make_shared<Scatter>(x.shape, x.dtype, *std::move(indexing), reduction),
                 {x, indices, converted}));
  return reduction ? WrapIntegerOverflow(op, y) : y;
}

}  // namespace

absl::StatusOr<Value> GatherAlong(OpLowering& op, const Value& x, const Value& indices,
                                  int64_t axis, int64_t batch_axes, bool wraps_negative) {
  ABSL_ASSIGN_OR_RETURN(IndexMapping indexing,
                        MakeTakeIndexing(x, indices, indices.rank(), batch_axes, axis, 1));
  indexing.wraps_negative = wraps_negative;
  return AddGather(op, x, indices, std::move(indexing));
}

absl::StatusOr<Value> GatherElements(OpLowering& op, const Value& x, const Value& indices,
                                     int64_t axis) {
  return AddGather(op, x, indices, MakeElementIndexing(x, indices, axis));
}

absl::StatusOr<Value> GatherNd(OpLowering& op, const Value& x, const Value& indices,
                               int64_t batch_axes) {
  return AddGather(op, x, indices, MakeTupleIndexing(x, indices, batch_axes));
}

absl::StatusOr<Value> ScatterElements(OpLowering& op, const Value& x, const Value& indices,
                                      const Value& updates, int64_t axis,
                                      std::optional<Reduction> reduction) {
  return AddScatter(op, x, indices, updates, MakeElementIndexing(x, indices, axis), reduction);
}

absl::StatusOr<Value> ScatterNd(OpLowering& op, const Value& x, const Value& indices,
                                const Value& updates, std::optional<Reduction> reduction) {
  return AddScatter(op, x, indices, updates, MakeTupleIndexing(x, indices, 0), reduction);
}

// Scatter-adds into the padded image, then crops the padding.
absl::StatusOr<Value> Col2Im(OpLowering& op, const Value& x, const Shape& spatial_dims,
                             const Windows& windows) {
  Shape kernel;
  Shape positions;
  Shape padded;
  Shape begins = {0, 0};
  Shape ends = {0, 0};
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    const Window& window = windows[axis];
    kernel.push_back(window.kernel);
    positions.push_back(window.GetOutputSize(spatial_dims[axis]));
    padded.push_back(spatial_dims[axis] + window.begin + window.end);
    begins.push_back(-window.begin);
    ends.push_back(-window.end);
  }
  const Shape patch = Concat(kernel, positions);
  if (x.rank() != 3 || !IsValidShape(patch) || !IsValidShape(padded) ||
      x.shape[1] % ElementCount(kernel) != 0 || x.shape[2] != ElementCount(positions)) {
    return InvalidArgumentError("a tensor of shape ", ToString(x.shape),
                                " is not [N, C * taps, positions] for ", ToString(kernel),
                                " taps and ", ToString(positions), " positions");
  }
  const Shape batch_channel_dims = {x.shape[0], x.shape[1] / ElementCount(kernel)};
  const auto get_target_index = [=](int64_t index) {
    const Shape coordinates = Unravel(index, patch);
    int64_t flat_index = 0;
    for (size_t axis = 0; axis < windows.size(); ++axis) {
      flat_index =
          flat_index * padded[axis] + windows[axis].begin +
          windows[axis].GetInputIndex(coordinates[windows.size() + axis], coordinates[axis]);
    }
    return static_cast<double>(flat_index);
  };
  ABSL_ASSIGN_OR_RETURN(const Value target_indices,
                        AddLazyConstant(op, {ElementCount(patch)}, DType::kI64, get_target_index));
  ABSL_ASSIGN_OR_RETURN(const Value zeros,
                        AddLazyConstant(op, Concat(batch_channel_dims, {ElementCount(padded)}),
                                        x.dtype, [](int64_t /*index*/) { return 0.0; }));
  ABSL_ASSIGN_OR_RETURN(Value y, Reshape(op, x, Concat(batch_channel_dims, target_indices.shape)));
  ABSL_ASSIGN_OR_RETURN(
      y, AddScatter(op, zeros, target_indices, y,
                    MakeTakeIndexing(zeros, target_indices, 1, 0, 2, 1), Reduction::kSum));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, Concat(batch_channel_dims, padded)));
  return op.AddStep(Pad::Create(y.shape, begins, ends), {y});
}

absl::StatusOr<Value> MakeTriangularMask(OpLowering& op, int64_t rows, int64_t columns,
                                         int64_t diagonal, bool upper) {
  return AddColumnRangeMask(op, {rows, columns}, [=](int64_t row) {
    const int64_t column = row + std::clamp(diagonal, -rows, columns);
    return upper ? ColumnRange{column, columns} : ColumnRange{0, column + 1};
  });
}

absl::StatusOr<Value> TriangularPart(OpLowering& op, const Value& x, int64_t diagonal, bool upper) {
  if (x.rank() < 2)
    return InvalidArgumentError("a tensor of shape ", ToString(x.shape),
                                " must have rank 2 or more");
  return Apply(
      op, ElementwiseFunction::kSelect,
      {MakeTriangularMask(op, x.shape[x.rank() - 2], x.shape.back(), diagonal, upper), x, 0.0});
}

// Lowered to a cumulative sum, because many kernels accumulate `step` and its rounding error.
absl::StatusOr<Value> MakeRange(OpLowering& op, double start, double limit, double step,
                                DType dtype) {
  const double count = std::ceil((limit - start) / step);
  if (!std::isfinite(count) || count > 0x1p56)
    return InvalidArgumentError("range with start ", start, ", limit ", limit, " and step ", step,
                                " has a length that is not finite or exceeds 2^56");
  ABSL_ASSIGN_OR_RETURN(const Value terms,
                        AddLazyConstant(op, {static_cast<int64_t>(std::max(count, 0.0))}, dtype,
                                        [=](int64_t index) { return index == 0 ? start : step; }));
  return CumSumAlong(op, terms, 0, false, false);
}

}  // namespace verifyop::core
