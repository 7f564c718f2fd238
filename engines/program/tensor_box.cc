#include "engines/program/tensor_box.h"

#include <algorithm>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "engines/blocks.h"

namespace verifyop::core {
namespace {

// Returns the number of consecutive elements of `box` that are consecutive in the tensor.
int64_t GetRunLength(const TensorBox& box) {
  if (box.is_whole()) return box.size();
  size_t axis = box.shape.size() - 1;
  while (axis > 0 && box.sizes[axis] == box.shape[axis]) --axis;
  return ElementCount(box.sizes, axis);
}

bool IsContiguous(const TensorBox& box) { return GetRunLength(box) == box.size(); }

// Calls `visit` in parallel for contiguous runs of at most kBlockSize elements.
void ForEachRun(
    const TensorBox& box,
    absl::FunctionRef<void(int64_t tensor_index, int64_t box_index, int64_t count)> visit) {
  const int64_t run_length = GetRunLength(box);
  ForEachBlock(box.size(), 1, [&](int /*shard*/, int64_t first, int64_t count) {
    for (const int64_t end = first + count; first < end; first += count) {
      count = std::min(end - first, run_length - first % run_length);
      visit(box.GetTensorIndex(first), first, count);
    }
  });
}

// Returns `box` without the axes on which its tensor has size 1.
TensorBox Squeeze(const TensorBox& box) {
  TensorBox squeezed;
  for (size_t axis = 0; axis < box.shape.size(); ++axis) {
    if (box.shape[axis] == 1) continue;
    squeezed.shape.push_back(box.shape[axis]);
    squeezed.origin.push_back(box.origin[axis]);
    squeezed.sizes.push_back(box.sizes[axis]);
  }
  return squeezed;
}

}  // namespace

std::optional<TensorBox> TensorBox::FromRange(const Shape& shape, int64_t first, int64_t count) {
  TensorBox box(shape);
  int64_t stride = box.size();
  for (size_t axis = 0; axis < shape.size() && count < stride; ++axis) {
    stride /= shape[axis];
    const int64_t begin = first / stride;
    box.Narrow(axis, begin, begin + std::max<int64_t>(count / stride, 1));
    first -= begin * stride;
    if (begin + box.sizes[axis] > shape[axis]) return std::nullopt;
  }
  return first == 0 && box.size() == count ? std::optional(box) : std::nullopt;
}

int64_t TensorBox::GetTensorIndex(int64_t box_index) const {
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    index += (origin[axis] + box_index % sizes[axis]) * stride;
    box_index /= sizes[axis];
    stride *= shape[axis];
  }
  return index;
}

std::array<TensorBox, 2> TensorBox::Split(size_t axis, int64_t middle) const {
  std::array halves = {*this, *this};
  halves[0].Narrow(axis, 0, middle);
  halves[1].Narrow(axis, middle, sizes[axis]);
  return halves;
}

std::optional<TensorBox> TensorBox::Reshape(const Shape& new_shape) const {
  TensorBox reshaped(new_shape);
  if (is_whole()) return reshaped;
  if (IsContiguous(*this)) return FromRange(new_shape, GetTensorIndex(0), size());
  const TensorBox squeezed = Squeeze(*this);
  if (squeezed.shape != Squeeze(reshaped).shape) return std::nullopt;
  for (size_t axis = 0, source = 0; axis < new_shape.size(); ++axis) {
    if (new_shape[axis] == 1) continue;
    reshaped.origin[axis] = squeezed.origin[source];
    reshaped.sizes[axis] = squeezed.sizes[source++];
  }
  return reshaped;
}

Tensor TensorBox::Select(const Tensor& tensor) const {
  if (!tensor.present() || is_whole()) return tensor.WithShape(sizes);
  if (!IsContiguous(*this)) return Read(tensor, tensor.stored() ? tensor.dtype() : DType::kF64);
  const int64_t first = GetTensorIndex(0);
  if (tensor.stored()) {
    const auto* bytes = static_cast<const std::byte*>(tensor.data());
    return Tensor::Borrow(tensor.dtype(), sizes, bytes + first * SizeOf(tensor.dtype()),
                          std::make_shared<Tensor>(tensor));
  }
  const auto read = [tensor, first](int64_t index, std::span<double> values) {
    tensor.Read(first + index, values);
  };
  return Tensor::MakeLazy(sizes, read, tensor.dtype());
}

Tensor TensorBox::Read(const Tensor& tensor, DType dtype) const {
  if (!tensor.present() || is_whole() || (tensor.stored() && IsContiguous(*this)))
    return Select(tensor).ConvertTo(dtype);
  Tensor result = Tensor::Allocate(dtype, sizes);
  ForEachRun(*this, [&](int64_t tensor_index, int64_t box_index, int64_t count) {
    CopyElements(tensor, tensor_index, count, result, box_index);
  });
  return result;
}

void TensorBox::Write(const Tensor& values, Tensor& tensor) const {
  ForEachRun(*this, [&](int64_t tensor_index, int64_t box_index, int64_t count) {
    CopyElements(values, box_index, count, tensor, tensor_index);
  });
}

}  // namespace verifyop::core
