// Elementwise functions on the GPU, for the mappings that end with one.

#ifndef VERIFYOP_ENGINES_CUDNN_MAPPINGS_ELEMENTWISE_H_
#define VERIFYOP_ENGINES_CUDNN_MAPPINGS_ELEMENTWISE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engines/cudnn/device.h"
#include "engines/ops/map.h"

namespace verifyop::core {

// Applies the function, alpha and beta of `params` to `operands`, which it broadcasts.
absl::StatusOr<DeviceArray> ApplyOnDevice(GpuStream& stream, const MapParams& params,
                                          const std::vector<DeviceArray>& operands, DType dtype);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MAPPINGS_ELEMENTWISE_H_
