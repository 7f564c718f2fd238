// An NVIDIA GPU, in strict f32 and f64.

#ifndef VERIFYOP_ENGINES_CUDNN_MODULE_CUDA_DEVICE_H_
#define VERIFYOP_ENGINES_CUDNN_MODULE_CUDA_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engines/cudnn/device.h"

namespace verifyop::core {

// The first GPU that CUDA_VISIBLE_DEVICES shows.
absl::StatusOr<std::unique_ptr<GpuDevice>> OpenCudaDevice();

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MODULE_CUDA_DEVICE_H_
