// Convolution, pooling and resizing with the conventions of TensorFlow, TFLite and Keras: channels
// last by default, and SAME padding with the extra element at the end.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_IMAGES_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_IMAGES_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "engines/ops/filter.h"
#include "engines/ops/pool.h"
#include "engines/ops/window.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Sliding-window parameters. `strides` and `dilations` have one positive value per spatial axis.
// Weights must be in the layouts of ConvParams.
struct WindowParams {
  Ints strides;
  Ints dilations;
  bool same_padding = false;
  Ints pads;  // A (begin, end) pair per spatial axis, or empty.
  bool channels_last = true;

  // ToInternalLayout() validates the rank of `x` and makes it channels-first. ToFrameworkLayout()
  // is its inverse.
  absl::StatusOr<Value> ToInternalLayout(OpLowering& op, const Value& x) const;
  absl::StatusOr<Value> ToFrameworkLayout(OpLowering& op, const absl::StatusOr<Value>& y) const;
  // Returns padded windows over the spatial axes of the channels-first shape `x`.
  absl::StatusOr<Windows> MakePaddedWindows(const Shape& x, const Ints& kernel) const;

  // The group count is the channel count of `x` divided by the input channel count of `w`.
  absl::StatusOr<Value> Convolve(OpLowering& op, const Value& x, const Value& w,
                                 const Value& bias) const;
  // `shape` is the output shape. The forward convolution must map it to the shape of `x`.
  absl::StatusOr<Value> ConvolveTransposed(OpLowering& op, const Value& x, const Value& w,
                                           const Value& bias, Shape shape) const;
  absl::StatusOr<Value> Pool(OpLowering& op, const Value& x, const Ints& kernel,
                             PoolKind pooling) const;
};

// Transposes `kernel` from [spatial..., a, b] to [b, a, spatial...], or to [a * b, 1, spatial...]
// if `depthwise`.
absl::StatusOr<Value> TransposeKernelToConvLayout(OpLowering& op, const Value& kernel,
                                                  int spatial_rank, bool depthwise = false);

// `name` is "nearest", "bilinear" or "bicubic".
Interpolation ParseInterpolation(std::string_view name);

struct ImageResizeParams {
  Interpolation interpolation = Interpolation::kLinear;
  bool align_corners = false;
  bool half_pixel_centers = false;
  bool antialias = false;

  // Resizes axes `first_axis` and `first_axis + 1` of `x` to `sizes`.
  absl::StatusOr<Value> Lower(OpLowering& op, const Value& x, int64_t first_axis,
                              const Ints& sizes) const;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_IMAGES_H_
