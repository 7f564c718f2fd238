// Memory for tensors. Thread-safe.

#ifndef VERIFYOP_ENGINES_BUFFERS_H_
#define VERIFYOP_ENGINES_BUFFERS_H_

#include <cstddef>
#include <memory>

namespace verifyop::core {

// Buffers of at least this size use mmap instead of the heap. There, small allocations would
// fragment freed buffers, and peak memory would grow by whole tensors.
inline constexpr size_t kLargeBufferBytes = size_t{16} << 20;

// Returns `bytes` of uninitialised memory, aligned to a cache line. Throws std::bad_alloc.
std::shared_ptr<void> AllocateBuffer(size_t bytes);

// Caches up to `bytes` of freed large buffers for reuse; the default is 0. Cached plus used bytes
// never exceed the peak of used bytes since this call.
void SetBufferCacheLimit(size_t bytes);
size_t GetCachedBufferBytes();

// Return the bytes of large buffers in use, and their peak since SetBufferCacheLimit().
size_t GetUsedBufferBytes();
size_t GetPeakBufferBytes();

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_BUFFERS_H_
