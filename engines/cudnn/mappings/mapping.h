// How the GPU computes each kind of primitive. Nothing here needs CUDA.

#ifndef VERIFYOP_ENGINES_CUDNN_MAPPINGS_MAPPING_H_
#define VERIFYOP_ENGINES_CUDNN_MAPPINGS_MAPPING_H_

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/cudnn/device.h"
#include "engines/ops/primitive.h"

namespace verifyop::core {

using DeviceArraySpan = std::span<const DeviceArray>;

// A small primitive on which the engine tests a mapping at start-up.
struct MappingSample {
  PrimitivePtr primitive;
  std::vector<Shape> input_shapes;
  // The range of the random inputs.
  double low = -2;
  double high = 2;
};

struct GpuMapping {
  GpuLibrary library;
  // Whether the mapping is for this kind of primitive. `run` may still decline its shapes.
  std::function<bool(const Primitive&)> supports;
  // The inputs may have any shapes with the element counts that the primitive expects.
  std::function<absl::StatusOr<DeviceArray>(const Primitive&, DeviceArraySpan, GpuStream&)> run;
  // Only primitives that have the name of a sample ever run.
  std::vector<MappingSample> (*make_samples)(DType);
  std::vector<KernelSource> kernels;
};

template <typename Op>
GpuMapping MakeGpuMapping(
    GpuLibrary library, absl::StatusOr<DeviceArray> (*run)(const Op&, DeviceArraySpan, GpuStream&),
    std::vector<MappingSample> (*make_samples)(DType), std::vector<KernelSource> kernels = {},
    bool (*supports)(const Op&) = nullptr) {
  return {library,
          [supports](const Primitive& primitive) {
            const auto* op = dynamic_cast<const Op*>(&primitive);
            return op != nullptr && (supports == nullptr || supports(*op));
          },
          [run](const Primitive& primitive, DeviceArraySpan inputs, GpuStream& stream) {
            return run(static_cast<const Op&>(primitive), inputs, stream);
          },
          make_samples, std::move(kernels)};
}

// Each is defined in the file of its name, and listed in GetGpuMappings().
GpuMapping MakeConvGpuMapping();
GpuMapping MakeElementwiseGpuMapping();
GpuMapping MakeMatMulGpuMapping();
GpuMapping MakeNormalizeGpuMapping();
GpuMapping MakePoolGpuMapping();
GpuMapping MakeReduceGpuMapping();
GpuMapping MakeRunningSumGpuMapping();
GpuMapping MakeSoftmaxGpuMapping();

const std::vector<GpuMapping>& GetGpuMappings();
// Returns null if no mapping supports `primitive`.
const GpuMapping* FindGpuMapping(const Primitive& primitive);

// Returns UNIMPLEMENTED if `shape` is empty, or too large for 32-bit indices or for KernelAxes.
absl::Status CheckIndexable(const Shape& shape);
KernelAxes ToKernelAxes(const Shape& values);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MAPPINGS_MAPPING_H_
