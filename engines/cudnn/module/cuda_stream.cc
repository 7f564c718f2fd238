#include "engines/cudnn/module/cuda_stream.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "absl/status/status_macros.h"
#include "engines/cudnn/module/errors.h"

namespace verifyop::core {
namespace {

constexpr size_t kMaxCachedPlans = 256;

template <typename Real, typename Gemm>
absl::Status LaunchGemm(Gemm gemm, cublasHandle_t handle, const GemmCall& call, const void* a,
                        const void* b, void* result) {
  const Real one = 1;
  const Real zero = 0;
  const int64_t c_stride = int64_t{call.m} * call.n;
  auto* c = static_cast<Real*>(result);
  for (const GemmCall::StridedBatch& batch : call.batches) {
    ABSL_RETURN_IF_ERROR(
        ToStatus(gemm(handle, call.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                      call.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N, call.m, call.n, call.k, &one,
                      static_cast<const Real*>(a) + batch.a_offset, call.lda, batch.a_stride,
                      static_cast<const Real*>(b) + batch.b_offset, call.ldb, batch.b_stride, &zero,
                      c, call.m, c_stride, batch.count)));
    c += batch.count * c_stride;
  }
  return absl::OkStatus();
}

template <typename Real>
absl::Status LaunchSoftmax(cudnnHandle_t handle, bool logarithm, const DeviceArray& x,
                           const DeviceArray& y) {
  cudnnTensorDescriptor_t rows = nullptr;
  ABSL_RETURN_IF_ERROR(ToStatus(cudnnCreateTensorDescriptor(&rows)));
  const std::shared_ptr<cudnnTensorStruct> owner(rows, cudnnDestroyTensorDescriptor);
  ABSL_RETURN_IF_ERROR(ToStatus(cudnnSetTensor4dDescriptor(
      rows, CUDNN_TENSOR_NCHW, sizeof(Real) == 8 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT,
      static_cast<int>(x.shape[0]), static_cast<int>(x.shape[1]), 1, 1)));
  const Real one = 1;
  const Real zero = 0;
  return ToStatus(cudnnSoftmaxForward(
      handle, logarithm ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_INSTANCE,
      &one, rows, x.memory.get(), &zero, rows, y.memory.get()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<CudaStream>> CudaStream::Create(const KernelTable& kernels) {
  std::unique_ptr<CudaStream> created(new CudaStream(kernels));
  cudaStream_t stream = nullptr;
  ABSL_RETURN_IF_ERROR(ToStatus(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)));
  created->stream_.reset(stream, cudaStreamDestroy);
  ABSL_ASSIGN_OR_RETURN(created->staging_, StagingBuffers::Create(stream));
  ABSL_RETURN_IF_ERROR(ToStatus(cudnnCreate(&created->cudnn_)));
  ABSL_RETURN_IF_ERROR(ToStatus(cudnnSetStream(created->cudnn_, stream)));
  ABSL_RETURN_IF_ERROR(ToStatus(cublasCreate(&created->cublas_)));
  ABSL_RETURN_IF_ERROR(ToStatus(cublasSetStream(created->cublas_, stream)));
  // No TF32 and no emulation, whatever the environment says.
  ABSL_RETURN_IF_ERROR(ToStatus(cublasSetMathMode(created->cublas_, CUBLAS_PEDANTIC_MATH)));
  return created;
}

CudaStream::~CudaStream() {
  plans_.clear();
  if (cublas_ != nullptr) cublasDestroy(cublas_);
  if (cudnn_ != nullptr) cudnnDestroy(cudnn_);
}

absl::StatusOr<std::shared_ptr<void>> CudaStream::AllocateBytes(int64_t byte_count) {
  if (byte_count == 0) return std::shared_ptr<void>();
  void* memory = nullptr;
  ABSL_RETURN_IF_ERROR(ToStatus(cudaMallocAsync(&memory, byte_count, stream_.get())));
  return std::shared_ptr<void>(
      memory, [stream = stream_](void* data) { cudaFreeAsync(data, stream.get()); });
}

absl::StatusOr<DeviceArray> CudaStream::Allocate(DType dtype, const Shape& shape) {
  const int64_t byte_count = ElementCount(shape) * SizeOf(dtype);
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<void> memory, AllocateBytes(byte_count));
  ABSL_RETURN_IF_ERROR(ToStatus(cudaMemsetAsync(memory.get(), 0, byte_count, stream_.get())));
  return DeviceArray{dtype, shape, std::move(memory)};
}

absl::StatusOr<DeviceArray> CudaStream::Upload(const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<void> memory, AllocateBytes(tensor.bytes()));
  ABSL_RETURN_IF_ERROR(staging_.Upload(tensor.data(), tensor.bytes(), memory.get()));
  return DeviceArray{tensor.dtype(), tensor.shape(), std::move(memory)};
}

absl::StatusOr<Tensor> CudaStream::Download(const DeviceArray& array) {
  Tensor tensor = Tensor::Allocate(array.dtype, array.shape);
  ABSL_RETURN_IF_ERROR(
      staging_.Download(array.memory.get(), tensor.bytes(), tensor.mutable_data()));
  return tensor;
}

absl::StatusOr<DeviceArray> CudaStream::Convolve(const ConvCall& call, const DeviceArray& data,
                                                 const DeviceArray& w) {
  ABSL_ASSIGN_OR_RETURN(const ConvPlan* plan, GetOrCreatePlan(call));
  ABSL_ASSIGN_OR_RETURN(DeviceArray result, Allocate(call.dtype, call.backward ? call.x : call.y));
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<void> workspace,
                        AllocateBytes(plan->workspace_bytes));
  ConvBuffers buffers = {data.memory.get(), w.memory.get(), result.memory.get(), workspace.get()};
  if (call.backward) std::swap(buffers.x, buffers.y);
  ABSL_RETURN_IF_ERROR(plan->launch(buffers));
  return result;
}

absl::StatusOr<DeviceArray> CudaStream::Multiply(const GemmCall& call, const DeviceArray& a,
                                                 const DeviceArray& b) {
  ABSL_ASSIGN_OR_RETURN(DeviceArray c, Allocate(a.dtype, call.result));
  ABSL_RETURN_IF_ERROR(a.dtype == DType::kF64
                           ? LaunchGemm<double>(cublasDgemmStridedBatched, cublas_, call,
                                                a.memory.get(), b.memory.get(), c.memory.get())
                           : LaunchGemm<float>(cublasSgemmStridedBatched, cublas_, call,
                                               a.memory.get(), b.memory.get(), c.memory.get()));
  return c;
}

absl::StatusOr<DeviceArray> CudaStream::Softmax(bool logarithm, const DeviceArray& x) {
  ABSL_ASSIGN_OR_RETURN(DeviceArray y, Allocate(x.dtype, x.shape));
  ABSL_RETURN_IF_ERROR(x.dtype == DType::kF64 ? LaunchSoftmax<double>(cudnn_, logarithm, x, y)
                                              : LaunchSoftmax<float>(cudnn_, logarithm, x, y));
  return y;
}

absl::Status CudaStream::LaunchKernel(std::string_view name, const void* kernel, int64_t count,
                                      absl::FunctionRef<void(int64_t)> /*run_on_host*/) {
  constexpr unsigned kThreadsPerBlock = 128;
  const auto block_count = static_cast<unsigned>((count + kThreadsPerBlock - 1) / kThreadsPerBlock);
  std::array<void*, 2> arguments = {const_cast<void*>(kernel), &count};
  return ToStatus(cudaLaunchKernel(kernels_.at(name), block_count, kThreadsPerBlock,
                                   arguments.data(), 0, stream_.get()));
}

absl::StatusOr<const ConvPlan*> CudaStream::GetOrCreatePlan(const ConvCall& call) {
  const auto cached =
      std::ranges::find_if(plans_, [&](auto& entry) { return entry.first == call; });
  if (cached != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, cached);
  } else {
    ABSL_ASSIGN_OR_RETURN(ConvPlan plan, PlanConv(cudnn_, call));
    plans_.emplace_front(call, std::move(plan));
    if (plans_.size() > kMaxCachedPlans) plans_.pop_back();
  }
  return &plans_.front().second;
}

}  // namespace verifyop::core
