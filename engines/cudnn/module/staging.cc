#include "engines/cudnn/module/staging.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "absl/status/status_macros.h"
#include "engines/cudnn/module/errors.h"

namespace verifyop::core {
namespace {

constexpr int64_t kChunkBytes = int64_t{4} << 20;

}  // namespace

absl::StatusOr<StagingBuffers> StagingBuffers::Create(cudaStream_t stream) {
  StagingBuffers staging;
  staging.stream_ = stream;
  for (Buffer& buffer : staging.buffers_) {
    void* memory = nullptr;
    ABSL_RETURN_IF_ERROR(ToStatus(cudaMallocHost(&memory, kChunkBytes)));
    buffer.memory.reset(memory, cudaFreeHost);
    cudaEvent_t event = nullptr;
    ABSL_RETURN_IF_ERROR(
        ToStatus(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming)));
    buffer.copied.reset(event, cudaEventDestroy);
  }
  return staging;
}

absl::Status StagingBuffers::QueueCopy(void* destination, const void* source, int64_t byte_count,
                                       const Buffer& buffer) {
  ABSL_RETURN_IF_ERROR(
      ToStatus(cudaMemcpyAsync(destination, source, byte_count, cudaMemcpyDefault, stream_)));
  return ToStatus(cudaEventRecord(buffer.copied.get(), stream_));
}

absl::Status StagingBuffers::Upload(const void* host, int64_t byte_count, void* device) {
  for (int64_t offset = 0; offset < byte_count; offset += kChunkBytes) {
    const Buffer& buffer = buffers_[upload_count_++ % 2];
    const int64_t size = std::min(kChunkBytes, byte_count - offset);
    ABSL_RETURN_IF_ERROR(ToStatus(cudaEventSynchronize(buffer.copied.get())));
    std::memcpy(buffer.memory.get(), static_cast<const std::byte*>(host) + offset, size);
    ABSL_RETURN_IF_ERROR(
        QueueCopy(static_cast<std::byte*>(device) + offset, buffer.memory.get(), size, buffer));
  }
  return absl::OkStatus();
}

absl::Status StagingBuffers::Download(const void* device, int64_t byte_count, void* host) {
  const auto get_buffer = [&](int64_t offset) -> const Buffer& {
    return buffers_[offset / kChunkBytes % 2];
  };
  const auto get_size = [&](int64_t offset) { return std::min(kChunkBytes, byte_count - offset); };
  const auto queue_chunk = [&](int64_t offset) {
    if (offset >= byte_count) return absl::OkStatus();
    const Buffer& buffer = get_buffer(offset);
    return QueueCopy(buffer.memory.get(), static_cast<const std::byte*>(device) + offset,
                     get_size(offset), buffer);
  };
  ABSL_RETURN_IF_ERROR(queue_chunk(0));
  for (int64_t offset = 0; offset < byte_count; offset += kChunkBytes) {
    ABSL_RETURN_IF_ERROR(queue_chunk(offset + kChunkBytes));
    const Buffer& buffer = get_buffer(offset);
    ABSL_RETURN_IF_ERROR(ToStatus(cudaEventSynchronize(buffer.copied.get())));
    std::memcpy(static_cast<std::byte*>(host) + offset, buffer.memory.get(), get_size(offset));
  }
  return absl::OkStatus();
}

}  // namespace verifyop::core
