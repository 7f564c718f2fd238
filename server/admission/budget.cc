#include "server/admission/budget.h"

namespace verifyop::server {

bool ResourceBudget::Allocation::Resize(int64_t amount, std::chrono::milliseconds timeout) {
  const int64_t delta = amount - amount_;
  if (delta == 0) return true;
  std::unique_lock lock(budget_.mutex_);
  const auto has_capacity = [&] { return delta <= budget_.capacity_ - budget_.used_; };
  if (!budget_.capacity_released_.wait_for(lock, timeout, has_capacity)) return false;
  budget_.used_ += delta;
  amount_ = amount;
  if (delta < 0) budget_.capacity_released_.notify_all();
  return true;
}

int64_t ResourceBudget::used() const {
  const std::scoped_lock lock(mutex_);
  return used_;
}

}  // namespace verifyop::server
