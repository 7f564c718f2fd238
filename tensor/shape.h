// Row-major shapes, strides and coordinates.

#ifndef VERIFYOP_TENSOR_SHAPE_H_
#define VERIFYOP_TENSOR_SHAPE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace verifyop {

// A size for each axis. Strides and coordinates have the same form.
using Shape = std::vector<int64_t>;

inline constexpr size_t kMaxRank = 12;

// Far above any real tensor, and low enough that byte counts cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 56;

// Whether the functions below can take `shape` without overflow.
inline bool IsValidShape(const Shape& shape) {
  int64_t remaining_capacity = kMaxElements;
  for (const int64_t size : shape) {
    if (size < 0 || size > remaining_capacity) return false;
    if (size > 0) remaining_capacity /= size;
  }
  return shape.size() <= kMaxRank;
}

// The number of elements in axes [first_axis, rank).
inline int64_t ElementCount(const Shape& shape, size_t first_axis = 0) {
  int64_t count = 1;
  for (size_t axis = first_axis; axis < shape.size(); ++axis) count *= shape[axis];
  return count;
}

// The strides, in elements, of a densely packed tensor.
inline Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

// Returns the coordinates in `shape` of the element at row-major `flat_index`.
inline Shape Unravel(int64_t flat_index, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat_index /= shape[axis]) {
    coordinates[axis] = flat_index % shape[axis];
  }
  return coordinates;
}

// Formats `shape` as "[2,1,16048]".
inline std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ',';
    text += std::to_string(size);
  }
  return text + "]";
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_SHAPE_H_
