// A counted resource of fixed capacity, such as bytes or queue slots.

#ifndef VERIFYOP_SERVER_ADMISSION_BUDGET_H_
#define VERIFYOP_SERVER_ADMISSION_BUDGET_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace verifyop::server {

// Thread-safe. Must outlive its allocations.
class ResourceBudget {
 public:
  // A part of the budget, initially 0 and released on destruction. Not thread-safe.
  class Allocation {
   public:
    explicit Allocation(ResourceBudget& budget) : budget_(budget) {}
    Allocation(const Allocation&) = delete;
    Allocation& operator=(const Allocation&) = delete;
    ~Allocation() { Release(); }

    // Grows or shrinks to `amount`, waiting up to `timeout` for capacity. Returns false and keeps
    // the previous amount if the timeout expires.
    [[nodiscard]] bool Resize(int64_t amount, std::chrono::milliseconds timeout = {});
    void Release() { static_cast<void>(Resize(0)); }

    const ResourceBudget& budget() const { return budget_; }
    int64_t amount() const { return amount_; }

   private:
    ResourceBudget& budget_;
    int64_t amount_ = 0;
  };

  explicit ResourceBudget(int64_t capacity) : capacity_(capacity) {}

  int64_t capacity() const { return capacity_; }
  int64_t used() const;

 private:
  const int64_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable capacity_released_;
  int64_t used_ = 0;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_ADMISSION_BUDGET_H_
