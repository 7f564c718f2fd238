#include "tests/server/resources/allocations.h"

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "engines/buffers.h"

namespace {

// Each allocation starts with its size.
struct alignas(std::max_align_t) AllocationHeader {
  int64_t bytes;
};

std::atomic<int64_t> total_allocation_count = 0;
std::atomic<int64_t> heap_bytes = 0;
std::atomic<int64_t> peak_heap_bytes = 0;

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  auto* header = static_cast<AllocationHeader*>(std::malloc(sizeof(AllocationHeader) + bytes));
  if (header == nullptr) return nullptr;
  header->bytes = static_cast<int64_t>(bytes);
  ++total_allocation_count;
  if (const int64_t total = heap_bytes += header->bytes; total > peak_heap_bytes)
    peak_heap_bytes = total;
  return header + 1;
}

void* operator new(size_t bytes) {
  void* data = operator new(bytes, std::nothrow);
  if (data == nullptr) throw std::bad_alloc();
  return data;
}

void operator delete(void* data) noexcept {
  if (data == nullptr) return;
  AllocationHeader* header = static_cast<AllocationHeader*>(data) - 1;
  heap_bytes -= header->bytes;
  std::free(header);
}

void operator delete(void* data, size_t /*bytes*/) noexcept { operator delete(data); }

namespace verifyop::core {

AllocationMeter::AllocationMeter()
    : initial_count_(total_allocation_count),
      initial_bytes_(heap_bytes + static_cast<int64_t>(GetUsedBufferBytes())) {
  peak_heap_bytes = heap_bytes.load();
  SetBufferCacheLimit(0);  // Resets the peak.
}

int64_t AllocationMeter::GetAllocationCount() const {
  return total_allocation_count - initial_count_;
}

int64_t AllocationMeter::GetPeakBytes() const {
  return peak_heap_bytes + static_cast<int64_t>(GetPeakBufferBytes()) - initial_bytes_;
}

}  // namespace verifyop::core
