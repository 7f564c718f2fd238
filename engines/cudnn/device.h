// The operations that run on the GPU, in the forms that cuDNN and cuBLAS support most widely.

#ifndef VERIFYOP_ENGINES_CUDNN_DEVICE_H_
#define VERIFYOP_ENGINES_CUDNN_DEVICE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engines/cudnn/kernel.h"
#include "engines/tensor.h"

namespace verifyop::core {

// cuDNN's convolution of x into y, over two or three spatial axes with equal
// pads. The shapes imply the groups. Backward, it takes y and gives x.
struct ConvCall {
  DType dtype = DType::kF32;
  bool backward = false;
  Shape x;
  Shape w;
  Shape y;
  Shape pads;
  Shape strides;
  Shape dilations;

  bool operator==(const ConvCall&) const = default;
};

// cuBLAS's column-major C = op(A) op(B), for each matrix of a batch. C is dense.
struct GemmCall {
  // `count` matrices, evenly spaced in both operands. The batches' results are consecutive in C.
  struct StridedBatch {
    int64_t a_offset = 0;
    int64_t b_offset = 0;
    int64_t a_stride = 0;
    int64_t b_stride = 0;
    int count = 1;
  };

  Shape result;
  bool transpose_a = false;
  bool transpose_b = false;
  int m = 0;
  int n = 0;
  int k = 0;
  int lda = 0;
  int ldb = 0;
  std::vector<StridedBatch> batches;
};

// A dense f32 or f64 tensor in the GPU's memory. Copies share it.
struct DeviceArray {
  DType dtype = DType::kF32;
  Shape shape;
  std::shared_ptr<void> memory;  // Null for an omitted input.

  bool present() const { return memory != nullptr; }
  int64_t size() const { return ElementCount(shape); }
  KernelArray view() const { return {memory.get(), dtype == DType::kF64}; }
  DeviceArray WithShape(Shape new_shape) const { return {dtype, std::move(new_shape), memory}; }
};

// A queue of work on the GPU. Not thread-safe. Errors are as for Engine::Run().
class GpuStream {
 public:
  virtual ~GpuStream() = default;

  // Fills the array with zeros, so that it cannot hold an earlier request's data.
  virtual absl::StatusOr<DeviceArray> Allocate(DType dtype, const Shape& shape) = 0;
  virtual absl::StatusOr<DeviceArray> Upload(const Tensor& tensor) = 0;
  // Waits for all queued work. Other streams may then read `array`.
  virtual absl::StatusOr<Tensor> Download(const DeviceArray& array) = 0;

  virtual absl::StatusOr<DeviceArray> Convolve(const ConvCall& call, const DeviceArray& data,
                                               const DeviceArray& w) = 0;
  virtual absl::StatusOr<DeviceArray> Multiply(const GemmCall& call, const DeviceArray& a,
                                               const DeviceArray& b) = 0;
  // Computes softmax, or log-softmax if `logarithm`, along each row of the matrix `x`.
  virtual absl::StatusOr<DeviceArray> Softmax(bool logarithm, const DeviceArray& x) = 0;

  // Queues `kernel(index)` for each index below `count`.
  template <typename Kernel>
  absl::Status Launch(const Kernel& kernel, int64_t count) {
    return LaunchKernel(Kernel::kSource.name, &kernel, count, kernel);
  }

 private:
  // A GPU copies the bytes of `kernel`; an emulation calls `run_on_host`.
  virtual absl::Status LaunchKernel(std::string_view name, const void* kernel, int64_t count,
                                    absl::FunctionRef<void(int64_t)> run_on_host) = 0;
};

enum class GpuLibrary : uint8_t { kCudnn, kCublas, kCuda };

// Thread-safe.
class GpuDevice {
 public:
  virtual ~GpuDevice() = default;

  // Returns the version of `library` and the GPU model: "cuDNN 9.19.0 (NVIDIA H100)".
  virtual std::string GetDescription(GpuLibrary library) const = 0;

  // Calls `work` with a stream that no other thread uses meanwhile.
  virtual absl::Status RunOnStream(absl::FunctionRef<absl::Status(GpuStream&)> work) = 0;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_DEVICE_H_
