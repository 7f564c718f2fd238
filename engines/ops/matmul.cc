#include "engines/ops/matmul.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"

namespace verifyop::core {
namespace {

Shape SwapLastTwoIf(bool swap, Shape shape) {
  if (swap) std::swap(shape[shape.size() - 2], shape.back());
  return shape;
}

// Only batch axes get stride 0: libraries require nonzero strides within a matrix.
Shape GetMatrixStrides(const Shape& shape, bool transposed) {
  Shape strides = GetBroadcastStrides(shape, shape.size());
  strides[shape.size() - 2] = shape.back();
  strides.back() = 1;
  return SwapLastTwoIf(transposed, strides);
}

}  // namespace

absl::StatusOr<PrimitivePtr> MatMul::Create(MatMulParams params) {
  const size_t rank = params.x.size();
  const auto operands = [&] {
    return absl::StrCat(ToString(params.x), " and ", ToString(params.w));
  };
  if (rank < 2 || params.w.size() != rank)
    return InvalidArgumentError("the operands ", operands(), " must have one rank, of 2 or more");
  const Shape x = SwapLastTwoIf(params.transpose_x, params.x);
  const Shape w = SwapLastTwoIf(params.transpose_w, params.w);
  if (x.back() != w[rank - 2]) {
    return InvalidArgumentError("the operands ", operands(), " have inner sizes ", x.back(),
                                " and ", w[rank - 2]);
  }
  absl::StatusOr<Shape> shape = BroadcastShapes({x.begin(), x.end() - 2}, {w.begin(), w.end() - 2});
  if (!shape.ok())
    return InvalidArgumentError("the batch axes of ", operands(), " do not broadcast");
  shape->insert(shape->end(), {x[rank - 2], w.back()});
  if (BroadcastShapes(*shape, params.bias).value_or(Shape()) != *shape) {
    return InvalidArgumentError("the bias ", ToString(params.bias),
                                " does not broadcast to the result ", ToString(*shape));
  }
  return PrimitivePtr(new MatMul(std::move(params), *std::move(shape), x.back()));
}

MatMul::MatMul(MatMulParams params, Shape shape, int64_t depth)
    : SumOfProducts(std::move(shape)),
      params_(std::move(params)),
      depth_(depth),
      x_strides_(GetMatrixStrides(params_.x, params_.transpose_x)),
      w_strides_(GetMatrixStrides(params_.w, params_.transpose_w)),
      bias_strides_(GetBroadcastStrides(params_.bias, params_.x.size())) {}

void MatMul::GetTermLayout(int64_t index, TermLayout& layout) const {
  const size_t column_axis = shape().size() - 1;
  const size_t row_axis = column_axis - 1;
  TermLayout::Tap start;
  layout.bias = 0;
  for (size_t axis = shape().size(); axis-- > 0; index /= shape()[axis]) {
    const int64_t position = index % shape()[axis];
    if (axis != column_axis) start.x += position * x_strides_[axis];
    if (axis != row_axis) start.w += position * w_strides_[axis];
    layout.bias += position * bias_strides_[axis];
  }
  layout.taps.assign(1, start);
  layout.channels = depth_;
  layout.x_stride = x_strides_[column_axis];
  layout.w_stride = w_strides_[row_axis];
}

SumOfProducts::WeightPosition MatMul::GetWeightPosition(int64_t weight_index) const {
  return {.channel = weight_index / w_strides_[w_strides_.size() - 2] % depth_};
}

SumOfProducts::ChannelAxes MatMul::channel_axes() const {
  const size_t last = shape().size() - 1;
  return {{params_.x, params_.w},
          {params_.transpose_x ? last - 1 : last, params_.transpose_w ? last : last - 1}};
}

absl::StatusOr<PrimitivePtr> MatMul::CloneWithShapes(Shape x, Shape w) const {
  return Create(
      {std::move(x), std::move(w), params_.bias, params_.transpose_x, params_.transpose_w});
}

}  // namespace verifyop::core
