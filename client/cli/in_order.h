#ifndef VERIFYOP_CLIENT_CLI_IN_ORDER_H_
#define VERIFYOP_CLIENT_CLI_IN_ORDER_H_

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <mutex>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

namespace verifyop::cli {

// Calls `produce(0)` to `produce(count - 1)` on up to `thread_count` threads, and passes the
// results to `consume` serially, in index order.
template <typename Produce, typename Consume>
void RunInOrder(size_t count, size_t thread_count, const Produce& produce, const Consume& consume) {
  const size_t window = 4 * thread_count;  // Bounds `pending_results`.
  std::mutex mutex;
  std::condition_variable advanced;
  std::map<size_t, std::invoke_result_t<Produce, size_t>> pending_results;
  size_t started_count = 0;
  size_t consumed_count = 0;

  const auto run_worker = [&] {
    std::unique_lock lock(mutex);
    while (started_count < count) {
      const size_t index = started_count++;
      advanced.wait(lock, [&] { return index < consumed_count + window; });
      lock.unlock();
      auto result = produce(index);
      lock.lock();
      pending_results.emplace(index, std::move(result));
      for (; pending_results.contains(consumed_count); ++consumed_count) {
        consume(std::move(pending_results.extract(consumed_count).mapped()));
      }
      advanced.notify_all();
    }
  };
  std::vector<std::jthread> workers;
  for (size_t i = 1; i < std::min(thread_count, count); ++i) workers.emplace_back(run_worker);
  run_worker();
}

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_IN_ORDER_H_
