// Compiles the mappings' kernels with NVRTC, once for all shapes.

#ifndef VERIFYOP_ENGINES_CUDNN_MODULE_KERNEL_LIBRARY_H_
#define VERIFYOP_ENGINES_CUDNN_MODULE_KERNEL_LIBRARY_H_

#include <cuda_runtime_api.h>

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace verifyop::core {

// By KernelSource::name. Each takes the kernel's struct and an int64_t count of indices.
using KernelTable = std::map<std::string_view, cudaKernel_t>;

// Returns the machine code for `architecture`, which is 90 for compute capability 9.0. Needs no
// GPU.
absl::StatusOr<std::string> CompileKernels(int architecture);

// The kernels stay loaded until the process ends.
absl::StatusOr<KernelTable> LoadKernels(int architecture);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MODULE_KERNEL_LIBRARY_H_
