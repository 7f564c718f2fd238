#include "engines/program/narrowing.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "engines/ops/conv.h"
#include "engines/ops/copy.h"
#include "engines/ops/map.h"
#include "engines/ops/normalize.h"
#include "engines/ops/pool.h"
#include "engines/ops/reduce.h"
#include "engines/ops/resample.h"
#include "engines/ops/softmax.h"

namespace verifyop::core {
namespace {

using Narrowing = std::optional<NarrowedPrimitive>;

// Gives `axis` of `input` the range that `y` has on `y_axis`.
void CopyRange(const TensorBox& y, size_t y_axis, TensorBox& input, size_t axis) {
  input.Narrow(axis, y.origin[y_axis], y.origin[y_axis] + y.sizes[y_axis]);
}

// Returns the box of `operand` that is broadcast to `y`.
TensorBox NarrowBroadcastOperand(const Shape& operand, const TensorBox& y) {
  TensorBox box(operand);
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (operand[axis] > 1) CopyRange(y, y.shape.size() - operand.size() + axis, box, axis);
  }
  return box;
}

// Narrows `axis` of `x` to the elements that `y` reads, but to at least one, and adjusts the
// padding of `window` to match.
void NarrowWindow(Window& window, bool transposed, size_t axis, const TensorBox& y, TensorBox& x) {
  if (y.sizes[axis] == y.shape[axis]) return;
  const int64_t begin = y.origin[axis];
  const int64_t end = begin + y.sizes[axis];
  const int64_t size = x.sizes[axis];
  const int64_t first = transposed ? (begin + window.begin - window.extent() + 1) / window.stride
                                   : window.GetInputIndex(begin, 0);
  const int64_t last = transposed ? (end - 1 + window.begin) / window.stride
                                  : window.GetInputIndex(end - 1, window.kernel - 1);
  const int64_t x_begin = std::clamp<int64_t>(first, 0, size - 1);
  const int64_t x_end = std::clamp<int64_t>(last, x_begin, size - 1) + 1;
  x.Narrow(axis, x_begin, x_end);
  if (transposed) {
    window.begin += begin - x_begin * window.stride;
    window.end = window.GetCoveredSize(x_end - x_begin) - window.begin - (end - begin);
  } else {
    window.begin = x_begin - first;
    window.end = std::min(last + 1, size + window.end) - x_end;
  }
}

Narrowing Narrow(const Conv& conv, const TensorBox& y) {
  ConvParams params = conv.params();
  TensorBox x(params.x);
  TensorBox w(params.w);
  TensorBox bias({y.shape[1]});
  CopyRange(y, 0, x, 0);
  CopyRange(y, 1, bias, 0);
  for (size_t axis = 2; axis < y.shape.size(); ++axis)
    NarrowWindow(params.windows[axis - 2], params.transposed, axis, y, x);

  // The output channels must be whole groups, or lie within one.
  const int64_t group_size = y.shape[1] / params.groups;
  const int64_t input_group_size = params.x[1] / params.groups;
  const int64_t first_group = y.origin[1] / group_size;
  const int64_t end_group = (y.origin[1] + y.sizes[1] - 1) / group_size + 1;
  params.groups = end_group - first_group;
  if (params.groups > 1 && y.sizes[1] != params.groups * group_size) return std::nullopt;
  x.Narrow(1, first_group * input_group_size, end_group * input_group_size);
  if (params.transposed) {
    CopyRange(x, 1, w, 0);
    const int64_t first_channel = y.origin[1] % group_size;
    w.Narrow(1, first_channel, first_channel + y.sizes[1] / params.groups);
  } else {
    CopyRange(y, 1, w, 0);
  }
  params.x = x.sizes;
  params.w = w.sizes;
  return NarrowedPrimitive{*Conv::Create(std::move(params)), {x, w, bias}};
}

Narrowing Narrow(const MatMul& matmul, const TensorBox& y) {
  MatMulParams params = matmul.params();
  const size_t row_axis = y.shape.size() - 2;
  const size_t column_axis = row_axis + 1;
  TensorBox x(params.x);
  TensorBox w(params.w);
  for (size_t axis = 0; axis < row_axis; ++axis) {
    if (params.x[axis] > 1) CopyRange(y, axis, x, axis);
    if (params.w[axis] > 1) CopyRange(y, axis, w, axis);
  }
  CopyRange(y, row_axis, x, params.transpose_x ? column_axis : row_axis);
  CopyRange(y, column_axis, w, params.transpose_w ? row_axis : column_axis);
  const TensorBox bias = NarrowBroadcastOperand(params.bias, y);
  params.x = x.sizes;
  params.w = w.sizes;
  params.bias = bias.sizes;
  return NarrowedPrimitive{*MatMul::Create(std::move(params)), {x, w, bias}};
}

Narrowing Narrow(const Map& map, const TensorBox& y) {
  MapParams params = map.params();
  std::vector<TensorBox> inputs;
  for (MapParams::Operand& operand : params.operands)
    operand.shape = inputs.emplace_back(NarrowBroadcastOperand(operand.shape, y)).sizes;
  return NarrowedPrimitive{*Map::Create(std::move(params)), std::move(inputs)};
}

Narrowing Narrow(const Pool& pool, const TensorBox& y) {
  PoolParams params = pool.params();
  // An adaptive window or an index depends on the whole axis.
  if (params.windows.empty() || params.pooling == PoolKind::kMaxIndex) return std::nullopt;
  const size_t first_pooled_axis = params.x.size() - params.windows.size();
  TensorBox x(params.x);
  for (size_t axis = 0; axis < first_pooled_axis; ++axis) CopyRange(y, axis, x, axis);
  for (size_t i = 0; i < params.windows.size(); ++i) {
    NarrowWindow(params.windows[i], /*transposed=*/false, first_pooled_axis + i, y, x);
    params.output_sizes[i] = y.sizes[first_pooled_axis + i];
  }
  params.x = x.sizes;
  return NarrowedPrimitive{*Pool::Create(std::move(params)), {x}};
}

Narrowing Narrow(const Resample& resample, const TensorBox& y) {
  ResampleParams params = resample.params();
  if (y.sizes[params.axis] != y.shape[params.axis]) return std::nullopt;
  TensorBox x = y;
  x.shape[params.axis] = x.sizes[params.axis] = params.x[params.axis];
  params.x = x.sizes;
  return NarrowedPrimitive{*Resample::Create(std::move(params)), {x}};
}

// Only a transpose has a box of its input that holds just the elements of `y`.
Narrowing Narrow(const StridedView& view, const TensorBox& y) {
  std::vector<size_t> axes(y.shape.size());  // Of the result, in the order of the input's.
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](size_t axis) { return view.strides()[axis]; });
  TensorBox x = y;
  Shape strides(axes.size());
  int64_t input_stride = 1;
  int64_t box_stride = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const size_t axis = axes[i];
    if (y.shape[axis] > 1 && view.strides()[axis] != input_stride) return std::nullopt;
    x.origin[i] = y.origin[axis];
    input_stride *= x.shape[i] = y.shape[axis];
    strides[axis] = box_stride;
    box_stride *= x.sizes[i] = y.sizes[axis];
  }
  if (input_stride != view.input_size()) return std::nullopt;
  return NarrowedPrimitive{std::make_shared<StridedView>(y.sizes, strides, 0, y.size()), {x}};
}

// Returns null if `primitive` is of no kind that a library computes.
PrimitivePtr CloneWithRows(const RowWisePrimitive& primitive, const RowSpec& rows) {
  if (const auto* softmax = dynamic_cast<const Softmax*>(&primitive))
    return std::make_shared<Softmax>(rows, softmax->logarithm());
  if (const auto* normalize = dynamic_cast<const Normalize*>(&primitive))
    return std::make_shared<Normalize>(rows, normalize->params());
  if (const auto* reduce = dynamic_cast<const Reduce*>(&primitive))
    return std::make_shared<Reduce>(rows, reduce->reduction());
  return nullptr;
}

Narrowing Narrow(const RowWisePrimitive& primitive, const TensorBox& y) {
  RowSpec rows = primitive.rows();
  TensorBox x({rows.count, rows.length});
  CopyRange(y, 0, x, 0);
  rows.count = y.sizes[0];
  PrimitivePtr narrowed = CloneWithRows(primitive, rows);
  if (narrowed == nullptr || y.sizes[1] != y.shape[1]) return std::nullopt;
  return NarrowedPrimitive{std::move(narrowed), {x}};
}

template <typename First, typename... Rest>
Narrowing NarrowAsAnyOf(const Primitive& primitive, const TensorBox& y) {
  if (const auto* typed = dynamic_cast<const First*>(&primitive)) return Narrow(*typed, y);
  if constexpr (sizeof...(Rest) > 0) return NarrowAsAnyOf<Rest...>(primitive, y);
  return std::nullopt;
}

}  // namespace

const MatMul* GetPlainMatMul(const Primitive* primitive) {
  const auto* matmul = dynamic_cast<const MatMul*>(primitive);
  return matmul != nullptr && matmul->params().bias.empty() && !matmul->params().transpose_x
             ? matmul
             : nullptr;
}

std::optional<NarrowedPrimitive> NarrowPrimitive(const Primitive& primitive, const TensorBox& box) {
  if (box.size() == 0) return std::nullopt;
  return NarrowAsAnyOf<Map, RowWisePrimitive, MatMul, Conv, Pool, Resample, StridedView>(primitive,
                                                                                         box);
}

}  // namespace verifyop::core
