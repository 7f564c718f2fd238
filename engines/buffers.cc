#include "engines/buffers.h"

#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <new>
#include <span>

#include "absl/base/no_destructor.h"

namespace verifyop::core {
namespace {

// Faulting in new memory by small pages costs more than a pass over the data.
void AdviseHugePages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  if (std::align(kHugePageBytes, kHugePageBytes, data, bytes) != nullptr)
    madvise(data, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
#endif
}

class LargeBufferPool {
 public:
  using Buffer = std::span<std::byte>;

  static LargeBufferPool& GetInstance() {
    static absl::NoDestructor<LargeBufferPool> pool;
    return *pool;
  }

  Buffer Acquire(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto fits = [=](Buffer candidate) {
      return candidate.size() >= bytes && candidate.size() <= bytes + bytes / 8;
    };
    Buffer buffer;
    if (const auto found = std::ranges::find_if(cached_, fits); found != cached_.end()) {
      buffer = *found;
      cached_.erase(found);
      cached_bytes_ -= buffer.size();
    } else {
      EvictDownTo(peak_used_bytes_ - std::min(peak_used_bytes_, used_bytes_ + bytes));
      void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (data == MAP_FAILED) throw std::bad_alloc();
      AdviseHugePages(data, bytes);
      buffer = {static_cast<std::byte*>(data), bytes};
    }
    used_bytes_ += buffer.size();
    peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
    return buffer;
  }

  void Release(Buffer buffer) {
    const std::scoped_lock lock(mutex_);
    used_bytes_ -= buffer.size();
    cached_.push_back(buffer);
    cached_bytes_ += buffer.size();
    EvictDownTo(cache_limit_bytes_);
  }

  void SetLimit(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    cache_limit_bytes_ = bytes;
    peak_used_bytes_ = used_bytes_;
    EvictDownTo(cache_limit_bytes_);
  }

  size_t cached_bytes() { return ReadLocked(cached_bytes_); }
  size_t used_bytes() { return ReadLocked(used_bytes_); }
  size_t peak_used_bytes() { return ReadLocked(peak_used_bytes_); }

 private:
  size_t ReadLocked(const size_t& member) {
    const std::scoped_lock lock(mutex_);
    return member;
  }

  void EvictDownTo(size_t bytes) {
    for (; cached_bytes_ > bytes; cached_.pop_front()) {
      munmap(cached_.front().data(), cached_.front().size());
      cached_bytes_ -= cached_.front().size();
    }
  }

  std::mutex mutex_;
  std::deque<Buffer> cached_;  // The oldest first.
  size_t cached_bytes_ = 0;
  size_t cache_limit_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t peak_used_bytes_ = 0;
};

}  // namespace

std::shared_ptr<void> AllocateBuffer(size_t bytes) {
  if (bytes >= kLargeBufferBytes) {
    const LargeBufferPool::Buffer buffer = LargeBufferPool::GetInstance().Acquire(bytes);
    return {buffer.data(),
            [buffer](void* /*data*/) { LargeBufferPool::GetInstance().Release(buffer); }};
  }
  // Vector loads that cross cache lines are slower. Align manually: an aligned allocation would
  // leave a free chunk too small for the next allocation of the same size.
  constexpr size_t kCacheLineBytes = 64;
  size_t capacity = bytes + kCacheLineBytes - 1;
  void* data = ::operator new(capacity);
  const std::shared_ptr<void> owner(data, [](void* allocation) { ::operator delete(allocation); });
  std::align(kCacheLineBytes, bytes, data, capacity);
  AdviseHugePages(data, bytes);
  return {owner, data};
}

void SetBufferCacheLimit(size_t bytes) { LargeBufferPool::GetInstance().SetLimit(bytes); }

size_t GetCachedBufferBytes() { return LargeBufferPool::GetInstance().cached_bytes(); }

size_t GetUsedBufferBytes() { return LargeBufferPool::GetInstance().used_bytes(); }

size_t GetPeakBufferBytes() { return LargeBufferPool::GetInstance().peak_used_bytes(); }

}  // namespace verifyop::core
