// NumPy's broadcasting: shapes align at their last axes, and size 1 repeats.

#ifndef VERIFYOP_ENGINES_OPS_BROADCAST_H_
#define VERIFYOP_ENGINES_OPS_BROADCAST_H_

#include <algorithm>
#include <cstddef>

#include "absl/status/statusor.h"
#include "base/errors.h"
#include "tensor/shape.h"

namespace verifyop::core {

// Returns `shape` with leading axes of size 1 added until it has `rank` axes.
inline Shape PadToRank(Shape shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

inline absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = PadToRank(a, b.size());
  const Shape other = PadToRank(b, a.size());
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != result[axis]) {
      return InvalidArgumentError("shapes ", ToString(a), " and ", ToString(b),
                                  " do not broadcast");
    }
  }
  return result;
}

// Returns the strides that broadcast a dense tensor of `shape` to `rank` axes.
inline Shape GetBroadcastStrides(const Shape& shape, size_t rank) {
  const Shape sizes = PadToRank(shape, rank);
  Shape strides = DenseStrides(sizes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_BROADCAST_H_
