// Reductions on the GPU, for the mappings that need a row's statistics.

#ifndef VERIFYOP_ENGINES_CUDNN_MAPPINGS_REDUCE_H_
#define VERIFYOP_ENGINES_CUDNN_MAPPINGS_REDUCE_H_

#include "absl/status/statusor.h"
#include "engines/cudnn/device.h"
#include "engines/ops/reduce.h"

namespace verifyop::core {

// Reduces the matrix `x` to one column of `dtype`.
absl::StatusOr<DeviceArray> ReduceOnDevice(GpuStream& stream, Reduction reduction, DeviceArray x,
                                           DType dtype);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MAPPINGS_REDUCE_H_
