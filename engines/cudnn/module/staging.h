// Copies between the host and the GPU through pinned memory.

#ifndef VERIFYOP_ENGINES_CUDNN_MODULE_STAGING_H_
#define VERIFYOP_ENGINES_CUDNN_MODULE_STAGING_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace verifyop::core {

// The host fills or drains one buffer while the GPU copies the other. Not thread-safe.
class StagingBuffers {
 public:
  static absl::StatusOr<StagingBuffers> Create(cudaStream_t stream);

  // Returns once `host` has been read, which may be before the GPU has the bytes.
  absl::Status Upload(const void* host, int64_t byte_count, void* device);
  // Returns once `host` has the bytes.
  absl::Status Download(const void* device, int64_t byte_count, void* host);

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    std::shared_ptr<CUevent_st> copied;  // Recorded after the last copy to or from `memory`.
  };

  absl::Status QueueCopy(void* destination, const void* source, int64_t byte_count,
                         const Buffer& buffer);

  cudaStream_t stream_ = nullptr;
  std::array<Buffer, 2> buffers_;
  int64_t upload_count_ = 0;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MODULE_STAGING_H_
