// Runs a fixed number of tasks concurrently, in FIFO order.

#ifndef VERIFYOP_SERVER_ADMISSION_WORKER_POOL_H_
#define VERIFYOP_SERVER_ADMISSION_WORKER_POOL_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace verifyop::server {

// Thread-safe. Every Run() must return before the pool is destroyed.
class WorkerPool {
 public:
  // May be called from any thread.
  using StopPredicate = std::function<bool()>;
  // Should return soon after `should_stop` returns true, and must not throw.
  using Task = std::function<void(const StopPredicate& should_stop)>;

  // Which thread runs a task when a slot is free. Waking a worker takes as long as a tiny task.
  enum class IdlePolicy : uint8_t { kRunOnWorker, kRunOnCaller };

  // Each thread calls `init_thread` before it runs tasks.
  explicit WorkerPool(
      int worker_count, IdlePolicy idle_policy = IdlePolicy::kRunOnWorker,
      std::function<void()> init_thread = [] {});
  ~WorkerPool();

  // Runs `task` and waits for it, polling `should_cancel` on the calling thread. Once that returns
  // true, a queued task is dropped and a running task is asked to stop. Returns false if the task
  // was cancelled.
  bool Run(const Task& task, const std::function<bool()>& should_cancel);

  // The number of tasks that no worker has started.
  int queued_count() const;

 private:
  struct QueuedTask;

  bool RunOnCaller(const Task& task, const std::function<bool()>& should_cancel) const;
  void RunWorkerLoop();

  const IdlePolicy idle_policy_;
  const std::function<void()> init_thread_;
  mutable std::mutex mutex_;
  std::condition_variable job_queued_;
  std::deque<QueuedTask*> queue_;
  int free_slots_;
  bool shutting_down_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_ADMISSION_WORKER_POOL_H_
