#include "engines/cudnn/module/cuda_device.h"

#include <condition_variable>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "engines/cudnn/module/cuda_stream.h"
#include "engines/cudnn/module/errors.h"
#include "engines/cudnn/module/kernel_library.h"

namespace verifyop::core {
namespace {

// Enough for copies to overlap with kernels, and for a small call not to wait for a large one.
constexpr int kStreamCount = 4;
// Freed device memory up to this size is kept for later calls.
constexpr uint64_t kMaxRetainedBytes = uint64_t{1} << 30;

// NVIDIA's libraries write 9.19.0 as 91900.
std::string FormatVersion(size_t version) {
  return absl::StrCat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

// Returns UNAVAILABLE if the CUDA error is sticky, and otherwise `failure`. A sticky error persists
// after being cleared, and fails all later CUDA calls in the process.
absl::Status ClassifyCudaError(const absl::Status& failure) {
  cudaDeviceSynchronize();
  cudaGetLastError();
  const absl::Status sticky_status = ToStatus(cudaDeviceSynchronize());
  return sticky_status.ok() ? failure : absl::UnavailableError(sticky_status.message());
}

class CudaDevice final : public GpuDevice {
 public:
  CudaDevice(std::string model, std::vector<std::unique_ptr<CudaStream>> streams)
      : model_(std::move(model)), idle_streams_(std::move(streams)) {}

  std::string GetDescription(GpuLibrary library) const override {
    const std::string name =
        library == GpuLibrary::kCudnn ? "cuDNN " + FormatVersion(cudnnGetVersion())
        : library == GpuLibrary::kCublas
            ? "cuBLAS " + FormatVersion(cublas_version_)
            : absl::StrCat("CUDA ", CUDART_VERSION / 1000, ".", CUDART_VERSION / 10 % 100);
    return absl::StrCat(name, " (", model_, ")");
  }

  absl::Status RunOnStream(absl::FunctionRef<absl::Status(GpuStream&)> work) override {
    std::unique_ptr<CudaStream> stream = AcquireStream();
    const absl::Cleanup release_stream = [&] {
      const std::scoped_lock lock(mutex_);
      idle_streams_.push_back(std::move(stream));
      stream_released_.notify_one();
    };
    const absl::Status status = work(*stream);
    return status.ok() ? status : ClassifyCudaError(status);
  }

 private:
  static int GetCublasVersion() {
    int version = 0;
    for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
      int number = 0;
      cublasGetProperty(part, &number);
      version = version * 100 + number;
    }
    return version;
  }

  // Takes the most recently released stream, which is the most likely to have a cached plan.
  std::unique_ptr<CudaStream> AcquireStream() {
    std::unique_lock lock(mutex_);
    stream_released_.wait(lock, [&] { return !idle_streams_.empty(); });
    std::unique_ptr<CudaStream> stream = std::move(idle_streams_.back());
    idle_streams_.pop_back();
    return stream;
  }

  const std::string model_;
  const int cublas_version_ = GetCublasVersion();
  std::mutex mutex_;
  std::condition_variable stream_released_;
  std::vector<std::unique_ptr<CudaStream>> idle_streams_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GpuDevice>> OpenCudaDevice() {
  cudaDeviceProp properties{};
  ABSL_RETURN_IF_ERROR(ToStatus(cudaGetDeviceProperties(&properties, 0)));
  // The CPU reference runs at the same time, and needs the core that a wait would spin on.
  ABSL_RETURN_IF_ERROR(ToStatus(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync)));
  cudaMemPool_t pool = nullptr;
  uint64_t retained_bytes = kMaxRetainedBytes;
  ABSL_RETURN_IF_ERROR(ToStatus(cudaDeviceGetDefaultMemPool(&pool, 0)));
  ABSL_RETURN_IF_ERROR(
      ToStatus(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &retained_bytes)));
  ABSL_ASSIGN_OR_RETURN(const KernelTable kernels,
                        LoadKernels(10 * properties.major + properties.minor));
  std::vector<std::unique_ptr<CudaStream>> streams(kStreamCount);
  for (std::unique_ptr<CudaStream>& stream : streams) {
    ABSL_ASSIGN_OR_RETURN(stream, CudaStream::Create(kernels));
  }
  return std::make_unique<CudaDevice>(properties.name, std::move(streams));
}

}  // namespace verifyop::core
