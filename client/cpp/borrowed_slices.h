// Zero-copy gRPC slices over the caller's buffers.

#ifndef VERIFYOP_CLIENT_CPP_BORROWED_SLICES_H_
#define VERIFYOP_CLIENT_CPP_BORROWED_SLICES_H_

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <span>

#include "grpcpp/support/slice.h"

namespace verifyop::client {

// Counts the slices that gRPC still references. gRPC keeps the unsent slices of a failed call until
// its ClientContext is destroyed, and may release them on another thread. This object must
// therefore outlive the context, and its destructor blocks until every slice is released.
class BorrowedSlices {
 public:
  BorrowedSlices() = default;
  BorrowedSlices(const BorrowedSlices&) = delete;
  BorrowedSlices& operator=(const BorrowedSlices&) = delete;
  ~BorrowedSlices() {
    std::unique_lock lock(mutex_);
    all_released_.wait(lock, [this] { return slice_count_ == 0; });
  }

  grpc::Slice MakeSlice(std::span<const std::byte> bytes) {
    const std::scoped_lock lock(mutex_);
    ++slice_count_;
    return {const_cast<std::byte*>(bytes.data()), bytes.size(), ReleaseSlice, this};
  }

 private:
  static void ReleaseSlice(void* user_data) {
    BorrowedSlices& self = *static_cast<BorrowedSlices*>(user_data);
    const std::scoped_lock lock(self.mutex_);
    if (--self.slice_count_ == 0) self.all_released_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable all_released_;
  int slice_count_ = 0;
};

}  // namespace verifyop::client

#endif  // VERIFYOP_CLIENT_CPP_BORROWED_SLICES_H_
