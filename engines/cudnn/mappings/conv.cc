// cuDNN applies the symmetric part of the padding. A kernel adds the rest to the input or, for a
// transposed convolution, crops it from the result.

#include "engines/ops/conv.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/cudnn/mappings/elementwise.h"
#include "engines/cudnn/mappings/mapping.h"

namespace verifyop::core {
namespace {

// clang-format off
VERIFYOP_GPU_STRUCT(PadKernel,
  KernelArray x;
  KernelArray y;
  KernelAxes x_sizes;
  KernelAxes y_sizes;
  KernelAxes begins;

  void operator()(int64_t index) const {
    int64_t source = 0;
    int64_t stride = 1;
    int64_t remaining = index;
    for (int axis = y_sizes.count - 1; axis >= 0; --axis) {
      const int64_t coordinate = remaining % y_sizes[axis] - begins[axis];
      if (coordinate < 0 || coordinate >= x_sizes[axis]) return y.Store(index, 0);
      source += coordinate * stride;
      stride *= x_sizes[axis];
      remaining /= y_sizes[axis];
    }
    y.Store(index, x.Load(source));
  }
);
// clang-format on

// Returns `x` padded with zeros to `shape`, by `begins` at the start. A negative count crops.
absl::StatusOr<DeviceArray> PadToShape(GpuStream& stream, const DeviceArray& x, const Shape& begins,
                                       const Shape& shape) {
  if (shape == x.shape && begins == Shape(begins.size())) return x;
  ABSL_ASSIGN_OR_RETURN(DeviceArray y, stream.Allocate(x.dtype, shape));
  ABSL_RETURN_IF_ERROR(stream.Launch(PadKernel{x.view(), y.view(), ToKernelAxes(x.shape),
                                               ToKernelAxes(shape), ToKernelAxes(begins)},
                                     y.size()));
  return y;
}

struct ConvMapping {
  ConvCall call;
  Shape begins = {0, 0};  // For PadToShape().
};

ConvMapping MakeConvMapping(const Conv& conv, DType dtype) {
  const ConvParams& params = conv.params();
  const bool backward = params.transposed;
  ConvMapping mapping{.call = {.dtype = dtype,
                               .backward = backward,
                               .x = backward ? conv.shape() : params.x,
                               .w = params.w,
                               .y = backward ? params.x : conv.shape()}};
  ConvCall& call = mapping.call;
  for (size_t axis = 2; axis < call.x.size(); ++axis) {
    const Window& window = params.windows[axis - 2];
    const int64_t pad =
        std::clamp<int64_t>(std::min(window.begin, window.end), 0, window.extent() - 1);
    const int64_t sign = backward ? -1 : 1;
    mapping.begins.push_back(sign * (window.begin - pad));
    call.x[axis] += window.begin + window.end - 2 * pad;
    call.pads.push_back(pad);
    // Clamp a stride that exceeds the padded input, since it could overflow cuDNN's 32-bit fields.
    call.strides.push_back(std::min(window.stride, call.x[axis] + 2 * pad));
    call.dilations.push_back(window.kernel == 1 ? 1 : window.dilation);
  }
  return mapping;
}

ConvCall ExpandToTwoSpatialAxes(ConvCall call) {
  if (call.pads.size() > 1) return call;
  for (Shape* shape : {&call.x, &call.w, &call.y}) shape->insert(shape->begin() + 2, 1);
  call.pads.insert(call.pads.begin(), 0);
  for (Shape* steps : {&call.strides, &call.dilations}) steps->insert(steps->begin(), 1);
  return call;
}

// A huge stride over huge padding would need far more memory than the tensors.
absl::Status CheckPaddedSizes(const ConvCall& call, const Conv& conv) {
  constexpr int64_t kSlack = int64_t{1} << 16;
  ABSL_RETURN_IF_ERROR(CheckIndexable(call.x));
  if (ElementCount(call.x) >
          2 * (ElementCount(conv.params().x) + ElementCount(conv.shape())) + kSlack ||
      std::max(std::ranges::max(call.pads), std::ranges::max(call.dilations)) > UINT16_MAX) {
    return UnimplementedError("cuDNN has no ", conv.name(), " with this much padding or dilation");
  }
  return absl::OkStatus();
}

absl::StatusOr<DeviceArray> RunConv(const Conv& conv, DeviceArraySpan inputs, GpuStream& stream) {
  const auto [call, begins] = MakeConvMapping(conv, inputs[0].dtype);
  ABSL_RETURN_IF_ERROR(CheckPaddedSizes(call, conv));
  DeviceArray x = inputs[0].WithShape(conv.params().x);
  if (!call.backward) {
    ABSL_ASSIGN_OR_RETURN(x, PadToShape(stream, x, begins, call.x));
  }
  ABSL_ASSIGN_OR_RETURN(DeviceArray y, stream.Convolve(ExpandToTwoSpatialAxes(call), x, inputs[1]));
  y.shape = call.backward ? call.x : call.y;
  if (call.backward) {
    ABSL_ASSIGN_OR_RETURN(y, PadToShape(stream, y, begins, conv.shape()));
  }
  if (inputs.size() < 3 || !inputs[2].present()) return y;
  Shape bias_shape(y.shape.size(), 1);
  bias_shape[1] = y.shape[1];
  return ApplyOnDevice(stream, {ElementwiseFunction::kAdd}, {y, inputs[2].WithShape(bias_shape)},
                       y.dtype);
}

std::vector<MappingSample> MakeConvSamples(DType /*dtype*/) {
  std::vector<MappingSample> samples;
  for (const bool transposed : {false, true}) {
    const ConvParams params = {.x = {2, 8, 6, 5},
                               .w = {8, 4, 3, 2},
                               .windows = {{3, 2, 1, 1, 2}, {2, 1, 2, 1, 1}},
                               .groups = 2,
                               .transposed = transposed};
    samples.push_back({*Conv::Create(params), {params.x, params.w, {8}}});
  }
  return samples;
}

}  // namespace

GpuMapping MakeConvGpuMapping() {
  return MakeGpuMapping<Conv>(GpuLibrary::kCudnn, RunConv, MakeConvSamples, {PadKernel::kSource});
}

}  // namespace verifyop::core
