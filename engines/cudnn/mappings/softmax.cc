// cuDNN's direct call, which takes f64 and needs no plan, unlike its graph API.

#include "engines/ops/softmax.h"

#include <memory>
#include <vector>

#include "engines/cudnn/mappings/mapping.h"

namespace verifyop::core {
namespace {

absl::StatusOr<DeviceArray> RunSoftmax(const Softmax& softmax, DeviceArraySpan inputs,
                                       GpuStream& stream) {
  return stream.Softmax(softmax.logarithm(), inputs[0].WithShape(softmax.shape()));
}

std::vector<MappingSample> MakeSoftmaxSamples(DType dtype) {
  const RowSpec rows = {3, 40, dtype};
  return {{std::make_shared<Softmax>(rows, /*logarithm=*/false), {{3, 40}}},
          {std::make_shared<Softmax>(rows, /*logarithm=*/true), {{3, 40}}}};
}

}  // namespace

GpuMapping MakeSoftmaxGpuMapping() {
  return MakeGpuMapping<Softmax>(GpuLibrary::kCudnn, RunSoftmax, MakeSoftmaxSamples);
}

}  // namespace verifyop::core
