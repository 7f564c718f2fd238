#include "server/dialects/steps/images.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/spatial.h"

namespace verifyop::core {
namespace {

Ints GetKernelShape(const Value& w) { return {w.shape.begin() + 2, w.shape.end()}; }

}  // namespace

absl::StatusOr<Value> WindowParams::ToInternalLayout(OpLowering& op, const Value& x) const {
  if (x.shape.size() != strides.size() + 2)
    return InvalidArgumentError("the input of shape ", ToString(x.shape), " must have rank ",
                                strides.size() + 2);
  return channels_last ? ToChannelsFirst(op, x) : x;
}

absl::StatusOr<Value> WindowParams::ToFrameworkLayout(OpLowering& op,
                                                      const absl::StatusOr<Value>& y) const {
  return y.ok() && channels_last ? ToChannelsLast(op, *y) : y;
}

absl::StatusOr<Windows> WindowParams::MakePaddedWindows(const Shape& x, const Ints& kernel) const {
  ABSL_ASSIGN_OR_RETURN(Windows windows, MakeWindows(x, kernel, strides, dilations));
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    if (same_padding) windows[axis].PadSame(x[axis + 2], ExtraPadSide::kAtEnd);
    if (pads.empty()) continue;
    windows[axis].begin = pads[2 * axis];
    windows[axis].end = pads[2 * axis + 1];
  }
  return windows;
}

absl::StatusOr<Value> WindowParams::Convolve(OpLowering& op, const Value& x, const Value& w,
                                             const Value& bias) const {
  ConvBuilder conv = {.w = w, .bias = bias};
  ABSL_ASSIGN_OR_RETURN(conv.x, ToInternalLayout(op, x));
  ABSL_ASSIGN_OR_RETURN(conv.windows, MakePaddedWindows(conv.x.shape, GetKernelShape(w)));
  conv.groups = std::max<int64_t>(conv.x.shape[1] / std::max<int64_t>(w.shape[1], 1), 1);
  return ToFrameworkLayout(op, conv.Lower(op));
}

absl::StatusOr<Value> WindowParams::ConvolveTransposed(OpLowering& op, const Value& x,
                                                       const Value& w, const Value& bias,
                                                       Shape shape) const {
  ConvBuilder conv = {.w = w, .bias = bias, .transposed = true};
  ABSL_ASSIGN_OR_RETURN(conv.x, ToInternalLayout(op, x));
  const absl::Status shape_error =
      InvalidArgumentError("a forward convolution does not take the output shape ",
                           ToString(Attribute(shape)), " to the input's, ", ToString(x.shape));
  if (shape.size() != x.shape.size() || !IsValidShape(shape)) return shape_error;
  if (channels_last) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  if (shape[0] != x.shape[0] || shape[1] != w.shape[1]) return shape_error;
  ABSL_ASSIGN_OR_RETURN(conv.windows, MakePaddedWindows(shape, GetKernelShape(w)));
  for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
    if (conv.windows[axis].GetOutputSize(shape[axis + 2]) != conv.input_size(axis))
      return shape_error;
    conv.CropOutput(axis, conv.windows[axis].begin, shape[axis + 2]);
  }
  return ToFrameworkLayout(op, conv.Lower(op));
}

absl::StatusOr<Value> WindowParams::Pool(OpLowering& op, const Value& x, const Ints& kernel,
                                         PoolKind pooling) const {
  ABSL_ASSIGN_OR_RETURN(const Value input, ToInternalLayout(op, x));
  ABSL_ASSIGN_OR_RETURN(const Windows windows, MakePaddedWindows(input.shape, kernel));
  return ToFrameworkLayout(op, PoolOver(op, input, windows, pooling));
}

absl::StatusOr<Value> TransposeKernelToConvLayout(OpLowering& op, const Value& kernel,
                                                  int spatial_rank, bool depthwise) {
  if (kernel.rank() != spatial_rank + 2)
    return InvalidArgumentError("the kernel of shape ", ToString(kernel.shape), " must have rank ",
                                spatial_rank + 2);
  Shape shape = kernel.shape;
  if (depthwise) shape.back() *= std::exchange(shape[spatial_rank], 1);
  ABSL_ASSIGN_OR_RETURN(const Value w, Reshape(op, kernel, shape));
  return Transpose(op, w, Concat({spatial_rank + 1, spatial_rank}, MakeAxisRange(0, spatial_rank)));
}

Interpolation ParseInterpolation(std::string_view name) {
  if (name == "nearest") return Interpolation::kNearest;
  return name == "bicubic" ? Interpolation::kCubic : Interpolation::kLinear;
}

absl::StatusOr<Value> ImageResizeParams::Lower(OpLowering& op, const Value& x, int64_t first_axis,
                                               const Ints& sizes) const {
  if (sizes.size() != 2 || std::ranges::min(sizes) < 1 || first_axis < 0 ||
      first_axis + 2 > x.rank()) {
    return InvalidArgumentError("images of shape ", ToString(x.shape), " cannot be resized to ",
                                ToString(Attribute(sizes)));
  }
  const bool nearest = interpolation == Interpolation::kNearest;
  const bool cubic = interpolation == Interpolation::kCubic;
  std::vector<ResizedAxis> axes;
  for (const int64_t size : sizes) {
    const int64_t axis = first_axis + std::ssize(axes);
    const CoordinateMode coordinate_mode =
        align_corners && size > 1 ? CoordinateMode::kAlignCorners : CoordinateMode::kAsymmetric;
    AxisSampling sampling = MakeSampling(coordinate_mode, x.shape[axis], size);
    if (half_pixel_centers) {
      sampling.pre_offset = 0.5;
      sampling.post_offset = nearest ? 0 : -0.5;
    }
    axes.push_back({axis, sampling, antialias && !nearest ? std::max(sampling.step, 1.0) : 1});
  }
  const ResampleOptions options = {{interpolation, half_pixel_centers ? -0.5 : -0.75},
                                   align_corners ? NearestMode::kHalfUp : NearestMode::kFloor,
                                   antialias || (cubic && half_pixel_centers)};
  ABSL_ASSIGN_OR_RETURN(const Value y, Resize(op, x, std::move(axes), options));
  if (!cubic || antialias || !IsFloat(y.dtype)) return y;
  // TensorFlow reads bicubic weights from a table of 1024 steps, so allow for that error.
  const absl::StatusOr<Value> max_magnitude =
      NormOver(op, x, {first_axis, first_axis + 1}, kInf, true);
  return AllowAbsoluteError(op, y,
                            Apply(op, {ElementwiseFunction::kAffine, 3.0 / 1024}, {max_magnitude}));
}

}  // namespace verifyop::core
