// Two passes, with f64 intermediates.

#include "engines/ops/normalize.h"

#include <memory>
#include <vector>

#include "absl/status/status_macros.h"
#include "engines/cudnn/mappings/elementwise.h"
#include "engines/cudnn/mappings/mapping.h"
#include "engines/cudnn/mappings/reduce.h"

namespace verifyop::core {
namespace {

absl::StatusOr<DeviceArray> RunNormalize(const Normalize& normalize, DeviceArraySpan inputs,
                                         GpuStream& stream) {
  using enum ElementwiseFunction;
  const NormalizeParams& params = normalize.params();
  const DType dtype = inputs[0].dtype;
  DeviceArray x = inputs[0].WithShape({normalize.rows().count, normalize.rows().length});
  if (params.centred) {
    ABSL_ASSIGN_OR_RETURN(const DeviceArray mean,
                          ReduceOnDevice(stream, Reduction::kMean, x, DType::kF64));
    ABSL_ASSIGN_OR_RETURN(x, ApplyOnDevice(stream, {kSub}, {x, mean}, DType::kF64));
  }
  ABSL_ASSIGN_OR_RETURN(DeviceArray y, ApplyOnDevice(stream, {kSquare}, {x}, DType::kF64));
  ABSL_ASSIGN_OR_RETURN(y, ReduceOnDevice(stream, Reduction::kMean, y, DType::kF64));
  if (params.factor_only) return ApplyOnDevice(stream, {kRsqrt, params.epsilon}, {y}, dtype);
  ABSL_ASSIGN_OR_RETURN(y, ApplyOnDevice(stream, {kRsqrt, params.epsilon}, {y}, DType::kF64));
  return ApplyOnDevice(stream, {kMul}, {x, y}, dtype);
}

std::vector<MappingSample> MakeNormalizeSamples(DType dtype) {
  std::vector<MappingSample> samples;
  for (const bool centred : {false, true}) {
    const NormalizeParams params = {.epsilon = 0.125, .centred = centred};
    samples.push_back({std::make_shared<Normalize>(RowSpec{3, 40, dtype}, params), {{3, 40}}});
  }
  return samples;
}

}  // namespace

GpuMapping MakeNormalizeGpuMapping() {
  return MakeGpuMapping<Normalize>(GpuLibrary::kCuda, RunNormalize, MakeNormalizeSamples);
}

}  // namespace verifyop::core
