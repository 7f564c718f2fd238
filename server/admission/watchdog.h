// Aborts stalled transfers, so that a dead or slow peer cannot hold reserved memory.

#ifndef VERIFYOP_SERVER_ADMISSION_WATCHDOG_H_
#define VERIFYOP_SERVER_ADMISSION_WATCHDOG_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "server/admission/budget.h"

namespace verifyop::server {

// The progress of one upload or download.
class TransferProgress {
 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  explicit TransferProgress(Clock::time_point start_time)
      : start_time_(start_time), last_chunk_time_(start_time), timeout_start_time_(start_time) {}

  void RecordBytes(int64_t bytes, Clock::time_point now);

  // Returns whether `timeout` has passed without the transfer of another `kMaxMessageBytes`.
  bool HasTimedOut(Seconds timeout, Clock::time_point now) const {
    return now - timeout_start_time_ >= timeout;
  }
  // Returns whether the transfer is too slow to keep a resource that another call needs.
  bool IsSlow(Clock::time_point now) const;

 private:
  Clock::time_point start_time_;
  Clock::time_point last_chunk_time_;
  Clock::time_point timeout_start_time_;
  int64_t bytes_ = 0;
};

// Thread-safe. Must outlive its watches.
class TransferWatchdog {
  struct WatchEntry {
    TransferProgress progress;
    std::function<bool(const ResourceBudget&)> holds_resource;
    std::function<void()> abort;  // Null once called.
  };

 public:
  using Clock = TransferProgress::Clock;
  using Seconds = TransferProgress::Seconds;

  // Calls `abort` on another thread, at most once, if the transfer times out or must release its
  // resources. `holds_resource` is also called on other threads.
  class ScopedWatch {
   public:
    ScopedWatch(TransferWatchdog& watchdog,
                std::function<bool(const ResourceBudget&)> holds_resource,
                std::function<void()> abort);
    ScopedWatch(const ScopedWatch&) = delete;
    ScopedWatch& operator=(const ScopedWatch&) = delete;
    ~ScopedWatch();

    void RecordBytes(int64_t bytes);

   private:
    TransferWatchdog& watchdog_;
    std::list<WatchEntry>::iterator entry_;
  };

  explicit TransferWatchdog(Seconds timeout);
  ~TransferWatchdog();

  // Aborts every transfer that holds part of `resource` and is slow at the time `now`.
  void AbortSlowTransfers(const ResourceBudget& resource, Clock::time_point now = Clock::now());

 private:
  void AbortIfLocked(const std::function<bool(const WatchEntry&)>& predicate);

  std::mutex mutex_;
  std::condition_variable shutdown_signal_;
  bool shutting_down_ = false;
  std::list<WatchEntry> entries_;
  std::thread thread_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_ADMISSION_WATCHDOG_H_
