// A non-owning view of a tensor, densely packed or strided.

#ifndef VERIFYOP_TENSOR_VIEW_H_
#define VERIFYOP_TENSOR_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace verifyop {

struct TensorView {
  DType dtype = DType::kF32;
  Shape shape;
  Shape strides;  // In elements. Empty means densely packed.
  const void* data = nullptr;
  size_t bytes = 0;
};

// Returns an error message if the shape, strides or byte count of `view` are invalid. Does not read
// `view.data`, which may still be null.
inline std::optional<std::string> LayoutProblem(const TensorView& view) {
  const std::string shape = "shape " + ToString(view.shape);
  if (!IsValidShape(view.shape)) {
    return shape + " has a negative size, more than " + std::to_string(kMaxRank) +
           " axes or more than 2^56 elements";
  }
  const auto byte_count_error = [&](const std::string& layout, const char* qualifier,
                                    int64_t elements) {
    return layout + " of " + std::string(Name(view.dtype)) + " needs " + qualifier +
           std::to_string(elements * SizeOf(view.dtype)) + " bytes, but the data has " +
           std::to_string(view.bytes);
  };
  const int64_t count = ElementCount(view.shape);
  if (view.strides.empty()) {
    if (view.bytes == static_cast<uint64_t>(count * SizeOf(view.dtype))) return std::nullopt;
    return byte_count_error(shape, "", count);
  }

  const std::string layout = shape + " with strides " + ToString(view.strides);
  if (view.strides.size() != view.shape.size()) return layout + " needs one stride for each axis";
  if (count == 0) return std::nullopt;
  int64_t spanned_elements = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t steps = view.shape[axis] - 1;
    if (steps == 0) continue;
    if (view.strides[axis] <= 0) return layout + " has a stride that is not positive";
    if (view.strides[axis] > (kMaxElements - spanned_elements) / steps)
      return layout + " overflows";
    spanned_elements += steps * view.strides[axis];
  }
  if (spanned_elements < count) return layout + " has elements that overlap";
  if (view.bytes >= static_cast<uint64_t>(spanned_elements * SizeOf(view.dtype)))
    return std::nullopt;
  return byte_count_error(layout, "at least ", spanned_elements);
}

// Returns the first axis from which the elements of `view` are contiguous.
inline size_t FirstDenseAxis(const TensorView& view) {
  size_t axis = view.strides.size();
  for (int64_t run_length = 1; axis > 0; run_length *= view.shape[--axis]) {
    if (view.shape[axis - 1] != 1 && view.strides[axis - 1] != run_length) break;
  }
  return axis;
}

inline bool IsDense(const TensorView& view) { return FirstDenseAxis(view) == 0; }

// Copies the elements of `view` to `destination`, densely packed in row-major order.
inline void CopyDense(const TensorView& view, void* destination) {
  const int64_t count = ElementCount(view.shape);
  const int64_t size = SizeOf(view.dtype);
  const size_t outer_axes = FirstDenseAxis(view);
  const int64_t run_length = ElementCount(view.shape, outer_axes);
  Shape position(outer_axes, 0);
  int64_t source = 0;
  for (int64_t copied_count = 0; copied_count < count; copied_count += run_length) {
    std::memcpy(static_cast<char*>(destination) + copied_count * size,
                static_cast<const char*>(view.data) + source * size,
                static_cast<size_t>(run_length * size));
    for (size_t axis = outer_axes; axis-- > 0;) {
      if (++position[axis] < view.shape[axis]) {
        source += view.strides[axis];
        break;
      }
      source -= (view.shape[axis] - 1) * view.strides[axis];
      position[axis] = 0;
    }
  }
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_VIEW_H_
