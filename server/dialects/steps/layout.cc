#include "server/dialects/steps/layout.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "engines/ops/copy.h"

namespace verifyop::core {

absl::StatusOr<Value> Reshape(OpLowering& op, const Value& x, Shape shape,
                              std::optional<DType> dtype) {
  if (!x.present() || (shape == x.shape && !dtype)) return x;
  if (!IsValidShape(shape) || ElementCount(shape) != x.size()) {
    return InvalidArgumentError("a tensor of shape ", ToString(x.shape), " cannot take the shape ",
                                ToString(shape));
  }
  const Shape strides = DenseStrides(shape);
  return op.AddStep(std::make_shared<StridedView>(std::move(shape), strides, 0, x.size()), {x},
                    dtype);
}

absl::StatusOr<Value> Transpose(OpLowering& op, const Value& x, const Ints& order) {
  return AddStridedView(op, x, x.shape, DenseStrides(x.shape), order);
}

Shape PermuteDims(const Shape& values, const Ints& order) {
  Shape permuted;
  for (const int64_t axis : order) permuted.push_back(values[axis]);
  return permuted;
}

absl::StatusOr<Value> AddStridedView(OpLowering& op, const Value& x, const Shape& sizes,
                                     const Shape& strides, const Ints& order) {
  return op.AddStep(std::make_shared<StridedView>(PermuteDims(sizes, order),
                                                  PermuteDims(strides, order), 0, x.size()),
                    {x});
}

absl::StatusOr<Value> ToChannelsFirst(OpLowering& op, const Value& x) {
  return Transpose(op, x, Concat({0, x.rank() - 1}, MakeAxisRange(1, x.rank() - 1)));
}

absl::StatusOr<Value> ToChannelsLast(OpLowering& op, const Value& x) {
  return Transpose(op, x, Concat(Concat({0}, MakeAxisRange(2, x.rank())), {1}));
}

absl::StatusOr<Ints> ResolveAxes(const Ints& axes, int64_t rank) {
  Ints resolved;
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank)
      return InvalidArgumentError("axis ", axis, " is out of range: there are ", rank, " axes");
    resolved.push_back(axis < 0 ? axis + rank : axis);
    if (std::ranges::count(resolved, resolved.back()) > 1)
      return InvalidArgumentError("axes ", ToString(axes), " contain axis ", resolved.back(),
                                  " twice");
  }
  return resolved;
}

absl::StatusOr<Value> AddLazyConstant(OpLowering& op, const Shape& shape, DType dtype,
                                      std::function<double(int64_t)> element) {
  if (!IsValidShape(shape))
    return InvalidArgumentError("the shape ", ToString(shape), " is negative or overflows");
  return op.AddConstant(Tensor::MakeLazy(
      shape,
      [element = std::move(element)](int64_t first, std::span<double> values) {
        for (double& value : values) value = element(first++);
      },
      dtype));
}

absl::StatusOr<Value> AddColumnRangeMask(OpLowering& op, const Shape& shape,
                                         std::function<ColumnRange(int64_t)> get_range) {
  if (!IsValidShape(shape))
    return InvalidArgumentError("the shape ", ToString(shape), " is negative or overflows");
  const auto read = [length = shape.back(), get_range = std::move(get_range)](
                        int64_t first, std::span<double> values) {
    while (!values.empty()) {
      const int64_t column = first % length;
      const int64_t count = std::min<int64_t>(length - column, std::ssize(values));
      const ColumnRange range = get_range(first / length);
      for (int64_t i = 0; i < count; ++i)
        values[i] = column + i >= range.first && column + i < range.end ? 1 : 0;
      values = values.subspan(count);
      first += count;
    }
  };
  return op.AddConstant(Tensor::MakeLazy(shape, read, DType::kBool));
}

Ints MakeAxisRange(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Ints Concat(Ints a, const Ints& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

}  // namespace verifyop::core
