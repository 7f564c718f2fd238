#include "server/admission/watchdog.h"

#include <utility>

#include "server/admission/admission.h"

namespace verifyop::server {

void TransferProgress::RecordBytes(int64_t bytes, Clock::time_point now) {
  const int64_t previous_bytes = std::exchange(bytes_, bytes_ + bytes);
  last_chunk_time_ = now;
  // Restarting the timeout on every chunk would let a very slow transfer continue indefinitely.
  if (bytes_ / kMaxMessageBytes > previous_bytes / kMaxMessageBytes) timeout_start_time_ = now;
}

// Clients retry a busy server for 60 s, which covers a slow upload followed by a slow download.
bool TransferProgress::IsSlow(Clock::time_point now) const {
  constexpr Seconds kMaxStallTime(5);
  constexpr Seconds kGracePeriod(20);
  constexpr double kMinBytesPerSecond = 8 * kMiB;
  const Seconds age = now - start_time_;
  return now - last_chunk_time_ >= kMaxStallTime ||
         (age >= kGracePeriod && static_cast<double>(bytes_) < kMinBytesPerSecond * age.count());
}

TransferWatchdog::ScopedWatch::ScopedWatch(
    TransferWatchdog& watchdog, std::function<bool(const ResourceBudget&)> holds_resource,
    std::function<void()> abort)
    : watchdog_(watchdog) {
  const std::scoped_lock lock(watchdog_.mutex_);
  entry_ = watchdog_.entries_.insert(
      watchdog_.entries_.end(),
      {TransferProgress(Clock::now()), std::move(holds_resource), std::move(abort)});
}

TransferWatchdog::ScopedWatch::~ScopedWatch() {
  const std::scoped_lock lock(watchdog_.mutex_);
  watchdog_.entries_.erase(entry_);
}

void TransferWatchdog::ScopedWatch::RecordBytes(int64_t bytes) {
  const std::scoped_lock lock(watchdog_.mutex_);
  entry_->progress.RecordBytes(bytes, Clock::now());
}

TransferWatchdog::TransferWatchdog(Seconds timeout)
    : thread_([this, timeout] {
        std::unique_lock lock(mutex_);
        while (!shutdown_signal_.wait_for(lock, timeout / 8, [&] { return shutting_down_; })) {
          AbortIfLocked([timeout, now = Clock::now()](const WatchEntry& entry) {
            return entry.progress.HasTimedOut(timeout, now);
          });
        }
      }) {}

TransferWatchdog::~TransferWatchdog() {
  {
    const std::scoped_lock lock(mutex_);
    shutting_down_ = true;
  }
  shutdown_signal_.notify_one();
  thread_.join();
}

void TransferWatchdog::AbortSlowTransfers(const ResourceBudget& resource, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  AbortIfLocked([&](const WatchEntry& entry) {
    return entry.progress.IsSlow(now) && entry.holds_resource(resource);
  });
}

// Calls `abort` under the lock, so that the watch and the objects it refers to stay alive.
void TransferWatchdog::AbortIfLocked(const std::function<bool(const WatchEntry&)>& predicate) {
  for (WatchEntry& entry : entries_) {
    if (entry.abort != nullptr && predicate(entry)) std::exchange(entry.abort, nullptr)();
  }
}

}  // namespace verifyop::server
