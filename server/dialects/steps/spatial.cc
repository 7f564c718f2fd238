#include "server/dialects/steps/spatial.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"

namespace verifyop::core {
namespace {

absl::StatusOr<int64_t> ComputePooledSize(const Window& window, int64_t input_size,
                                          PartialWindowMode partial_window) {
  ABSL_RETURN_IF_ERROR(window.Validate(input_size));
  Window extended = window;
  if (partial_window != PartialWindowMode::kDropped) extended.end += window.stride - 1;
  int64_t positions = extended.GetOutputSize(input_size);
  if (partial_window == PartialWindowMode::kKeptIfStartsInInput && positions > 0 &&
      window.GetInputIndex(positions - 1, 0) >= input_size)
    --positions;
  if (positions > 0) return positions;
  return InvalidArgumentError("a window of dilated size ", window.extent(),
                              " does not fit an axis of size ", input_size, " with pads ",
                              window.begin, " and ", window.end);
}

absl::StatusOr<Value> AddPool(OpLowering& op, const Value& x, PoolKind pooling, Shape positions,
                              Windows windows) {
  if (pooling >= PoolKind::kMeanExcludePadding) {
    ABSL_RETURN_IF_ERROR(RequireFloat(x));
  }
  return op.AddStep(Pool::Create({x.shape, x.dtype, pooling, std::move(positions),
                                  std::move(windows), op.nan_rule()}),
                    {x}, pooling == PoolKind::kMaxIndex ? DType::kI64 : x.dtype);
}

}  // namespace

absl::StatusOr<Value> PoolOver(OpLowering& op, const Value& x, const Windows& windows,
                               PoolKind pooling, PartialWindowMode partial_window) {
  if (windows.size() > x.shape.size())
    return InvalidArgumentError("cannot pool ", windows.size(), " axes of a tensor of shape ",
                                ToString(x.shape));
  Shape positions(x.shape.end() - std::ssize(windows), x.shape.end());
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    ABSL_ASSIGN_OR_RETURN(positions[axis],
                          ComputePooledSize(windows[axis], positions[axis], partial_window));
  }
  SetDerivedPads(op, windows);
  return AddPool(op, x, pooling, std::move(positions), windows);
}

absl::StatusOr<Value> AdaptivePool(OpLowering& op, const Value& x, const Shape& sizes,
                                   PoolKind pooling) {
  return AddPool(op, x, pooling, sizes, {});
}

AxisSampling MakeSampling(CoordinateMode coordinate_mode, int64_t input_size, int64_t size,
                          std::optional<double> scale) {
  const auto ratio = [](int64_t a, int64_t b) {
    return b > 0 ? static_cast<double>(a) / static_cast<double>(b) : 0;
  };
  if (coordinate_mode == CoordinateMode::kAlignCorners)
    return {size, size > 1 ? ratio(input_size - 1, size - 1) : 0};
  const double half = coordinate_mode == CoordinateMode::kHalfPixel ? 0.5 : 0;
  return {size, scale ? 1 / *scale : ratio(input_size, size), half, -half};
}

absl::StatusOr<int64_t> ComputeScaledSize(int64_t input_size, double scale) {
  const double size = std::floor(static_cast<double>(input_size) * scale);
  if (scale > 0 && size < 0x1p56) return static_cast<int64_t>(size);
  return InvalidArgumentError("an axis of size ", input_size, " cannot be scaled by ", scale);
}

absl::StatusOr<Value> Resize(OpLowering& op, Value x, std::vector<ResizedAxis> axes,
                             const ResampleOptions& options) {
  std::erase_if(axes, [&](const ResizedAxis& resized) {
    const auto [size, step, before, after] = resized.sampling;
    return size == x.shape[resized.axis] && resized.filter_scale == 1 && (size == 1 || step == 1) &&
           before * step + after == 0;
  });
  // The last axis is the slowest to resize, so resize it while the tensor is smallest.
  std::ranges::sort(axes, {}, [&](const ResizedAxis& resized) {
    const bool is_upsampled = resized.sampling.size > x.shape[resized.axis];
    return std::pair(is_upsampled, is_upsampled ? -resized.axis : resized.axis);
  });
  const DType dtype = x.dtype;
  const bool interpolate_in_float =
      !IsFloat(dtype) && options.filter.interpolation != Interpolation::kNearest;
  if (interpolate_in_float) {
    ABSL_ASSIGN_OR_RETURN(x, Cast(op, x, DType::kF32));
  }
  for (const auto& [axis, sampling, filter_scale] : axes) {
    ABSL_ASSIGN_OR_RETURN(
        x, op.AddStep(Resample::Create({x.shape, x.dtype, static_cast<size_t>(axis), sampling,
                                        options, filter_scale}),
                      {x}));
  }
  if (!interpolate_in_float) return x;
  const IntegerRange range = GetIntegerRange(dtype);
  return Apply(op, {ElementwiseFunction::kRequantize, range.lowest, range.highest}, {x, 0.0},
               dtype);
}

}  // namespace verifyop::core
