// One thread pools each window.

#include "engines/ops/pool.h"

#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/cudnn/mappings/mapping.h"

namespace verifyop::core {
namespace {

// clang-format off
VERIFYOP_GPU_STRUCT(PoolKernel,
  static constexpr int kAxisCount = 3;
  // At output position p, tap j reads p * stride + j * dilation - begin. A kernel of 0 is adaptive.
  struct Axis {
    int64_t input_size = 1;
    int64_t output_size = 1;
    int64_t kernel = 0;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t begin = 0;
    // A mean divides by the number of taps in this range.
    int64_t first_counted = 0;
    int64_t end_counted = 1;
  };

  KernelArray x;
  KernelArray y;
  bool is_maximum;
  Axis axes[kAxisCount];

  void operator()(int64_t index) const {
    int64_t starts[kAxisCount];
    int64_t counts[kAxisCount];
    int64_t plane = index;
    for (int i = kAxisCount - 1; i >= 0; plane /= axes[i--].output_size) {
      const Axis& axis = axes[i];
      const int64_t position = plane % axis.output_size;
      starts[i] = axis.kernel > 0 ? position * axis.stride - axis.begin
                                  : position * axis.input_size / axis.output_size;
      counts[i] = axis.kernel > 0 ? axis.kernel
          : ((position + 1) * axis.input_size - 1) / axis.output_size + 1 - starts[i];
    }
    double total = is_maximum ? log(0.0) : 0;
    double divisor = 0;
    for (int64_t tap = 0; tap < counts[0] * counts[1] * counts[2]; ++tap) {
      int64_t source = plane;
      int64_t remaining = tap;
      bool is_inside = true;
      bool is_counted = true;
      for (int i = 0; i < kAxisCount; remaining /= counts[i++]) {
        const int64_t coordinate = starts[i] + remaining % counts[i] * axes[i].dilation;
        is_inside = is_inside && coordinate >= 0 && coordinate < axes[i].input_size;
        is_counted = is_counted && coordinate >= axes[i].first_counted && coordinate < axes[i].end_counted;
        source = is_inside ? source * axes[i].input_size + coordinate : 0;
      }
      if (is_inside) total = is_maximum ? fmax(total, x.Load(source)) : total + x.Load(source);
      if (is_counted) ++divisor;
    }
    y.Store(index, is_maximum ? total : total / divisor);
  }
);
// clang-format on

bool IsPoolOfValues(const Pool& pool) {
  return pool.params().pooling != PoolKind::kMaxIndex &&
         std::ssize(pool.params().output_sizes) <= PoolKernel::kAxisCount;
}

PoolKernel::Axis MakePoolAxis(const PoolParams& params, size_t index) {
  const int64_t size = params.x[params.x.size() - params.output_sizes.size() + index];
  PoolKernel::Axis axis = {
      .input_size = size, .output_size = params.output_sizes[index], .end_counted = size};
  if (params.windows.empty()) return axis;
  const Window& window = params.windows[index];
  axis.kernel = window.kernel;
  axis.stride = window.stride;
  axis.dilation = window.dilation;
  axis.begin = window.begin;
  if (params.pooling != PoolKind::kMeanExcludePadding) axis.first_counted = -window.begin;
  if (params.pooling == PoolKind::kMeanIncludePadding) axis.end_counted = size + window.end;
  if (params.pooling == PoolKind::kMeanFullKernel) axis.end_counted = INT64_MAX;
  return axis;
}

absl::StatusOr<DeviceArray> RunPool(const Pool& pool, DeviceArraySpan inputs, GpuStream& stream) {
  // A kernel cannot be cancelled, and it visits the taps on the padding too.
  constexpr int64_t kMaxTapCount = int64_t{1} << 18;
  const PoolParams& params = pool.params();
  double tap_count = params.windows.empty() ? static_cast<double>(pool.fan_in()) : 1;
  for (const Window& window : params.windows) tap_count *= static_cast<double>(window.kernel);
  if (tap_count > kMaxTapCount || tap_count > 64 * static_cast<double>(pool.fan_in()))
    return UnimplementedError("the GPU has no ", pool.name(), " with ", tap_count, " taps");
  ABSL_ASSIGN_OR_RETURN(DeviceArray y, stream.Allocate(inputs[0].dtype, pool.shape()));
  PoolKernel kernel = {inputs[0].view(), y.view(), params.pooling == PoolKind::kMax};
  const size_t axis_count = params.output_sizes.size();
  for (size_t index = 0; index < axis_count; ++index)
    kernel.axes[PoolKernel::kAxisCount - axis_count + index] = MakePoolAxis(params, index);
  ABSL_RETURN_IF_ERROR(stream.Launch(kernel, y.size()));
  return y;
}

std::vector<MappingSample> MakePoolSamples(DType dtype) {
  std::vector<MappingSample> samples;
  for (const PoolKind pooling : {PoolKind::kMax, PoolKind::kMeanIncludePadding}) {
    const PoolParams params = {
        {2, 6, 5}, dtype, pooling, {3, 4}, {{3, 2, 1, 1, 1}, {2, 1, 2, 0, 1}}};
    samples.push_back({*Pool::Create(params), {params.x}});
  }
  return samples;
}

}  // namespace

GpuMapping MakePoolGpuMapping() {
  return MakeGpuMapping<Pool>(GpuLibrary::kCuda, RunPool, MakePoolSamples, {PoolKernel::kSource},
                              IsPoolOfValues);
}

}  // namespace verifyop::core
