// Reads and writes rectangular parts of a tensor.

#ifndef VERIFYOP_ENGINES_PROGRAM_TENSOR_BOX_H_
#define VERIFYOP_ENGINES_PROGRAM_TENSOR_BOX_H_

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "engines/tensor.h"

namespace verifyop::core {

// The elements of a dense tensor of `shape` from `origin` on, `sizes` along each axis. The methods
// take any tensor with the element count of `shape`.
struct TensorBox {
  explicit TensorBox(const Shape& whole = {}) : shape(whole), origin(whole.size()), sizes(whole) {}
  // Returns the box of `count` consecutive elements from `first` on, if they form one.
  static std::optional<TensorBox> FromRange(const Shape& shape, int64_t first, int64_t count);

  std::strong_ordering operator<=>(const TensorBox&) const = default;

  int64_t size() const { return ElementCount(sizes); }
  bool is_whole() const { return sizes == shape; }
  // Returns the flat index in the tensor of the box's element at the flat `box_index`.
  int64_t GetTensorIndex(int64_t box_index) const;

  void Narrow(size_t axis, int64_t begin, int64_t end) {
    origin[axis] += begin;
    sizes[axis] = end - begin;
  }
  // Returns the parts of the box before and from the index `middle` of `axis`.
  std::array<TensorBox, 2> Split(size_t axis, int64_t middle) const;
  // Returns the same elements as a box of `new_shape`, if they form one.
  std::optional<TensorBox> Reshape(const Shape& new_shape) const;

  // Returns this box of `tensor`, which it copies only if the box is not contiguous.
  Tensor Select(const Tensor& tensor) const;
  // Returns this box of `tensor`, stored as `dtype`.
  Tensor Read(const Tensor& tensor, DType dtype) const;
  // Writes `values` to this box of `tensor`.
  void Write(const Tensor& values, Tensor& tensor) const;

  Shape shape;
  Shape origin;
  Shape sizes;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_TENSOR_BOX_H_
