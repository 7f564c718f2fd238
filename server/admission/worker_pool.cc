#include "server/admission/worker_pool.h"

#include <atomic>
#include <chrono>
#include <utility>

namespace verifyop::server {
namespace {

constexpr std::chrono::milliseconds kPollInterval{25};

}  // namespace

// Allocated on the stack of the thread that called Run().
struct WorkerPool::QueuedTask {
  const Task& task;
  std::atomic<bool> stop = false;
  bool done = false;
  std::condition_variable finished;
};

WorkerPool::WorkerPool(int worker_count, IdlePolicy idle_policy, std::function<void()> init_thread)
    : idle_policy_(idle_policy), init_thread_(std::move(init_thread)), free_slots_(worker_count) {
  for (int i = 0; i < worker_count; ++i) {
    workers_.emplace_back([this] {
      init_thread_();
      RunWorkerLoop();
    });
  }
}

WorkerPool::~WorkerPool() {
  {
    const std::scoped_lock lock(mutex_);
    shutting_down_ = true;
  }
  job_queued_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

bool WorkerPool::Run(const Task& task, const std::function<bool()>& should_cancel) {
  std::unique_lock lock(mutex_);
  if (idle_policy_ == IdlePolicy::kRunOnCaller && queue_.empty() && free_slots_ > 0) {
    --free_slots_;
    lock.unlock();
    const bool finished = RunOnCaller(task, should_cancel);
    lock.lock();
    ++free_slots_;
    if (!queue_.empty()) job_queued_.notify_one();
    return finished;
  }
  QueuedTask job{.task = task};
  const auto done = [&] { return job.done; };
  queue_.push_back(&job);
  job_queued_.notify_one();
  while (!job.finished.wait_for(lock, kPollInterval, done)) {
    lock.unlock();
    job.stop = should_cancel();
    lock.lock();
    if (!job.stop) continue;
    if (std::erase(queue_, &job) == 0) job.finished.wait(lock, done);
    return false;
  }
  return true;
}

// There is no waiting thread to poll `should_cancel`, so the task's stop predicate polls it.
bool WorkerPool::RunOnCaller(const Task& task, const std::function<bool()>& should_cancel) const {
  using Clock = std::chrono::steady_clock;
  Clock::time_point next_poll = Clock::now() + kPollInterval;
  std::atomic<bool> stop = false;
  init_thread_();
  task([&, caller = std::this_thread::get_id()] {
    if (!stop && std::this_thread::get_id() == caller && Clock::now() >= next_poll) {
      stop = should_cancel();
      next_poll = Clock::now() + kPollInterval;
    }
    return stop.load();
  });
  return !stop;
}

int WorkerPool::queued_count() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(queue_.size());
}

void WorkerPool::RunWorkerLoop() {
  std::unique_lock lock(mutex_);
  while (true) {
    job_queued_.wait(lock, [&] { return shutting_down_ || (!queue_.empty() && free_slots_ > 0); });
    if (shutting_down_) return;
    QueuedTask& job = *queue_.front();
    queue_.pop_front();
    --free_slots_;
    lock.unlock();
    job.task([&] { return job.stop.load(); });
    lock.lock();
    ++free_slots_;
    job.done = true;
    job.finished.notify_one();
  }
}

}  // namespace verifyop::server
