// Pooling and resampling, for the cases where oneDNN's semantics match the primitives'.

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "engines/onednn/kernels.h"

namespace verifyop::core {
namespace {

// Returns `shape` as [1, planes, spatial_dims...], since oneDNN vectorises across channels.
Shape ToPlanarShape(const Shape& shape, size_t axes) {
  Shape planes(shape.end() - static_cast<int64_t>(axes), shape.end());
  planes.insert(planes.begin(), {1, ElementCount(shape) / ElementCount(planes)});
  return planes;
}

// oneDNN's pooling is vectorised only if the channels are contiguous.
dnnl::memory::desc MakeChannelsLastLayout(const Shape& planes) {
  Shape strides = DenseStrides(planes);
  for (size_t axis = 2; axis < planes.size(); ++axis) strides[axis] *= planes[1];
  strides[1] = 1;
  return MakeLayout(planes, strides);
}

// oneDNN unrolls a pooling kernel over the last axis of the window, once for each padded position.
// Returns whether generating that code takes longer than the float64 definition.
bool IsSlowToGenerate(const Pool& pool) {
  constexpr double kNanosecondsPerUnrolledTap = 800;
  constexpr double kNanosecondsPerDefinitionTap = 4;
  constexpr double kNegligibleNanoseconds = 5e6;
  const Window& window = pool.params().windows.back();
  const int64_t padded_position_count = (window.begin + window.end) / window.stride;
  const double tap_count =
      static_cast<double>(window.kernel) * static_cast<double>(32 + padded_position_count);
  return kNanosecondsPerUnrolledTap * tap_count >
         kNegligibleNanoseconds + kNanosecondsPerDefinitionTap * pool.work();
}

// Returns whether `params` uses half-pixel coordinates that span the whole axis.
bool HasOneDnnCoordinates(const ResampleParams& params) {
  const auto [size, step, pre_offset, post_offset] = params.sampling;
  const double ratio = static_cast<double>(params.x[params.axis]) / static_cast<double>(size);
  return pre_offset == 0.5 && post_offset == -0.5 && std::abs(step - ratio) < 1e-12 * ratio &&
         !params.options.fill && params.filter_scale == 1 &&
         std::max(size, params.x[params.axis]) < (1 << 20);
}

}  // namespace

bool HasKernel(const Pool& pool) {
  const PoolParams& params = pool.params();
  return !params.windows.empty() && params.windows.size() <= 3 &&
         params.pooling != PoolKind::kMaxIndex;
}

bool HasKernel(const Resample& resample) {
  const ResampleParams& params = resample.params();
  return HasOneDnnCoordinates(params) &&
         params.options.filter.interpolation == Interpolation::kLinear;
}

absl::StatusOr<Tensor> RunKernel(const Pool& pool, TensorSpan inputs, OneDnnCall& call) {
  const PoolParams& params = pool.params();
  const size_t axes = params.windows.size();
  if (!HasKernel(pool))
    return UnimplementedError("oneDNN pools 1 to 3 axes by fixed windows, and gives no indices");
  if (IsSlowToGenerate(pool))
    return UnimplementedError("oneDNN has no optimised kernel for a window this wide");
  const Shape x = ToPlanarShape(params.x, axes);
  Shape strides;
  Shape kernel;
  Shape dilations;
  Shape begins;
  Shape ends;
  for (size_t axis = 0; axis < axes; ++axis) {
    const Window& window = params.windows[axis];
    const int64_t axis_size = x[axis + 2];
    const int64_t end = window.GetCoveredSize(params.output_sizes[axis]) - window.begin - axis_size;
    if (params.pooling == PoolKind::kMeanIncludePadding && end > window.end)
      return UnimplementedError("oneDNN would count the cells that ceil mode adds in the divisor");
    // oneDNN uses 32-bit indices, and mishandles a window that holds only padding.
    if (window.begin < 0 || std::max(window.begin, end) >= window.extent() ||
        window.dilation > axis_size || std::max(window.stride, window.extent()) > (1 << 16))
      return UnimplementedError("oneDNN has no pooling with these windows");
    strides.push_back(window.stride);
    kernel.push_back(window.kernel);
    dilations.push_back(window.dilation - 1);
    begins.push_back(window.begin);
    ends.push_back(std::max<int64_t>(end, 0));
  }
  const dnnl::algorithm algorithm = params.pooling == PoolKind::kMax ? dnnl::algorithm::pooling_max
                                    : params.pooling == PoolKind::kMeanExcludePadding
                                        ? dnnl::algorithm::pooling_avg_exclude_padding
                                        : dnnl::algorithm::pooling_avg_include_padding;
  const dnnl::pooling_forward::primitive_desc descriptor(
      call.engine(), kInference, algorithm, MakeChannelsLastLayout(x),
      MakeChannelsLastLayout(ToPlanarShape(pool.shape(), axes)), strides, kernel, dilations, begins,
      ends, call.attributes());
  call.BindArgument(DNNL_ARG_SRC, inputs[0], MakeLayout(x), descriptor.src_desc());
  return call.Execute(descriptor, pool.shape());
}

absl::StatusOr<Tensor> RunKernel(const Resample& resample, TensorSpan inputs, OneDnnCall& call) {
  const ResampleParams& params = resample.params();
  if (!HasKernel(resample))
    return UnimplementedError("oneDNN has no resampling with these coordinates and this filter");
  // The axes after the resized one serve as channels, stored last. If there are none, those before
  // it do.
  const int64_t inner = ElementCount(params.x, params.axis + 1);
  const int64_t outer = ElementCount(params.x) / ElementCount(params.x, params.axis);
  const auto layout = [&](int64_t axis_size) {
    return inner == 1 ? MakeLayout({1, outer, axis_size})
                      : MakeLayout({outer, inner, axis_size}, {axis_size * inner, 1, inner});
  };
  const dnnl::memory::desc x = layout(params.x[params.axis]);
  const dnnl::resampling_forward::primitive_desc descriptor(
      call.engine(), kInference, dnnl::algorithm::resampling_linear, x,
      layout(params.sampling.size), call.attributes());
  call.BindArgument(DNNL_ARG_SRC, inputs[0], x);
  return call.Execute(descriptor, resample.shape(), descriptor.dst_desc());
}

}  // namespace verifyop::core
