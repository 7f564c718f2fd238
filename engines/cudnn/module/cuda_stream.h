// One stream on the GPU, with its own handles, plans and staging memory.

#ifndef VERIFYOP_ENGINES_CUDNN_MODULE_CUDA_STREAM_H_
#define VERIFYOP_ENGINES_CUDNN_MODULE_CUDA_STREAM_H_

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <cstdint>
#include <list>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "engines/cudnn/device.h"
#include "engines/cudnn/module/conv_plan.h"
#include "engines/cudnn/module/kernel_library.h"
#include "engines/cudnn/module/staging.h"

namespace verifyop::core {

class CudaStream final : public GpuStream {
 public:
  static absl::StatusOr<std::unique_ptr<CudaStream>> Create(const KernelTable& kernels);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  absl::StatusOr<DeviceArray> Allocate(DType dtype, const Shape& shape) override;
  absl::StatusOr<DeviceArray> Upload(const Tensor& tensor) override;
  absl::StatusOr<Tensor> Download(const DeviceArray& array) override;
  absl::StatusOr<DeviceArray> Convolve(const ConvCall& call, const DeviceArray& data,
                                       const DeviceArray& w) override;
  absl::StatusOr<DeviceArray> Multiply(const GemmCall& call, const DeviceArray& a,
                                       const DeviceArray& b) override;
  absl::StatusOr<DeviceArray> Softmax(bool logarithm, const DeviceArray& x) override;

 private:
  explicit CudaStream(KernelTable kernels) : kernels_(std::move(kernels)) {}

  absl::Status LaunchKernel(std::string_view name, const void* kernel, int64_t count,
                            absl::FunctionRef<void(int64_t)> run_on_host) override;
  // The memory is freed after the work that is queued when its last owner releases it.
  absl::StatusOr<std::shared_ptr<void>> AllocateBytes(int64_t byte_count);
  absl::StatusOr<const ConvPlan*> GetOrCreatePlan(const ConvCall& call);

  KernelTable kernels_;
  std::shared_ptr<CUstream_st> stream_;  // Shared with the arrays, which may outlive this object.
  StagingBuffers staging_;
  cudnnHandle_t cudnn_ = nullptr;
  cublasHandle_t cublas_ = nullptr;
  std::list<std::pair<ConvCall, ConvPlan>> plans_;  // Most recently used first.
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MODULE_CUDA_STREAM_H_
