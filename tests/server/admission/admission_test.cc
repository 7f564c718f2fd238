#include "server/admission/admission.h"

#include <atomic>
#include <cmath>
#include <functional>
#include <future>
#include <latch>
#include <list>
#include <random>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/admission/worker_pool.h"

namespace verifyop::server {
namespace {

using ::testing::HasSubstr;
using IdlePolicy = WorkerPool::IdlePolicy;
using Reservation = AdmissionController::Reservation;

bool IsNeverCancelled() { return false; }

TEST(AdmissionTest, DistinguishesResourceExhaustedFromUnavailable) {
  AdmissionController admission({.max_memory_bytes = 1000 * kMiB, .max_operations = 1e12});
  Reservation first(admission);
  EXPECT_TRUE(absl::IsResourceExhausted(first.ReserveCheckResources(501 * kMiB, 1)));
  EXPECT_TRUE(absl::IsResourceExhausted(first.ReserveCheckResources(1e300, 1)));
  EXPECT_TRUE(absl::IsResourceExhausted(first.ReserveCheckResources(NAN, 1)));
  EXPECT_THAT(first.ReserveCheckResources(1, 2e12).message(), HasSubstr("--max-operations"));
  EXPECT_TRUE(first.ReserveCheckResources(500 * kMiB, 1).ok());
  EXPECT_TRUE(absl::IsUnavailable(Reservation(admission).ReserveCheckResources(5 * kMiB, 1)));

  Reservation small(admission);
  EXPECT_TRUE(small.ReserveCallSlot().ok());
  EXPECT_TRUE(small.ReserveCheckResources(1000, 1000).ok());
  EXPECT_EQ(small.lane(), Lane::kSmall);
  EXPECT_EQ(admission.reserved_bytes(), 500 * kMiB + 1000);
}

TEST(AdmissionTest, CountsInFlightMessages) {
  AdmissionController admission({.max_memory_bytes = 8 * kMaxMessageBytes});
  std::list<Reservation> reservations;
  EXPECT_TRUE(reservations.emplace_back(admission).ReserveCallSlot().ok());
  EXPECT_TRUE(reservations.emplace_back(admission).ReserveCallSlot().ok());
  EXPECT_TRUE(absl::IsUnavailable(Reservation(admission).ReserveCallSlot()));
  reservations.pop_front();
  EXPECT_TRUE(Reservation(admission).ReserveCallSlot().ok());
}

TEST(AdmissionTest, ConcurrentCallersStayWithinLimitAndReleaseMemory) {
  constexpr int64_t kMemory = 1024 * kMiB;
  AdmissionController admission({.max_memory_bytes = kMemory});
  WorkerPool pool(3, IdlePolicy::kRunOnCaller);
  std::atomic<int> running = 0;
  std::atomic<int64_t> in_use = 0;
  std::atomic<int> run_count = 0;
  const auto call = [&](std::mt19937& random) {
    const auto bytes = static_cast<int64_t>(random() % (100 * kMiB));
    const bool is_cancelled = random() % 4 == 0;
    Reservation reservation(admission);
    if (!reservation.ReserveCallSlot().ok()) return;
    reservation.WatchTransfer([] {}).RecordBytes(bytes);
    if (!reservation.ReserveCheckResources(static_cast<double>(bytes), 1).ok()) return;
    EXPECT_LE(in_use += bytes, kMemory * 3 / 4);
    const auto task = [&](const auto& /*stopped*/) {
      EXPECT_LE(++running, 3);
      ++run_count;
      std::this_thread::yield();
      --running;
    };
    pool.Run(task, [&] { return is_cancelled; });
    in_use -= bytes;
  };
  std::vector<std::thread> callers(24);
  for (size_t seed = 0; seed < callers.size(); ++seed) {
    callers[seed] = std::thread([&, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 100; ++i) call(random);
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_GT(run_count, 100);
  EXPECT_EQ(admission.reserved_bytes(), 0);
  EXPECT_EQ(admission.call_count(), 0);
}

class WorkerPoolTest : public testing::TestWithParam<IdlePolicy> {};
INSTANTIATE_TEST_SUITE_P(, WorkerPoolTest,
                         testing::Values(IdlePolicy::kRunOnWorker, IdlePolicy::kRunOnCaller));

TEST_P(WorkerPoolTest, CancelsQueuedAndRunningTasks) {
  WorkerPool pool(1, GetParam());
  std::latch started(1);
  std::atomic<bool> cancel_requested = false;
  const WorkerPool::Task blocking_task = [&](const WorkerPool::StopPredicate& stopped) {
    started.count_down();
    while (!stopped()) std::this_thread::yield();
  };
  auto running =
      std::async([&] { return pool.Run(blocking_task, [&] { return cancel_requested.load(); }); });
  started.wait();

  int run_count = 0;
  const WorkerPool::Task counting_task = [&](const auto& /*stopped*/) { ++run_count; };
  EXPECT_FALSE(pool.Run(counting_task, [] { return true; }));
  EXPECT_EQ(pool.queued_count(), 0);
  cancel_requested = true;
  EXPECT_FALSE(running.get());
  EXPECT_TRUE(pool.Run(counting_task, IsNeverCancelled));
  EXPECT_EQ(run_count, 1);
}

TEST(WatchdogTest, AbortsAfterTimeout) {
  TransferWatchdog watchdog(std::chrono::milliseconds(10));
  std::promise<void> aborted;
  const TransferWatchdog::ScopedWatch watch(watchdog, nullptr, [&] { aborted.set_value(); });
  EXPECT_EQ(aborted.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
}

TEST(WatchdogTest, AbortsEachSlowHolderOfContendedResourceOnce) {
  TransferWatchdog watchdog(std::chrono::hours(1));
  const ResourceBudget contended(1);
  std::vector<int> aborted;
  std::list<TransferWatchdog::ScopedWatch> watches;
  for (const int index : {0, 1, 2}) {
    watches.emplace_back(
        watchdog, [=](const ResourceBudget& /*resource*/) { return index != 1; },
        [&, index] { aborted.push_back(index); });
  }
  const auto now = TransferWatchdog::Clock::now();
  watchdog.AbortSlowTransfers(contended, now - std::chrono::minutes(1));
  EXPECT_THAT(aborted, testing::IsEmpty());
  for (int i = 0; i < 2; ++i) watchdog.AbortSlowTransfers(contended, now + std::chrono::minutes(1));
  EXPECT_THAT(aborted, testing::ElementsAre(0, 2));
}

// Returns the second at which a transfer that sends `bytes` every `period_seconds` first meets
// `condition`, or -1 if it does not within an hour.
int FindFirstSecond(int64_t bytes, int period_seconds,
                    const std::function<bool(const TransferProgress&,
                                             TransferProgress::Clock::time_point)>& condition) {
  TransferProgress progress({});
  for (int second = 1; second <= 3600; ++second) {
    const TransferProgress::Clock::time_point now(std::chrono::seconds{second});
    if (second % period_seconds == 0) progress.RecordBytes(bytes, now);
    if (condition(progress, now)) return second;
  }
  return -1;
}

TEST(TransferProgressTest, StalledOrTricklingTransferIsSlowBeforeClientsStopRetrying) {
  EXPECT_EQ(FindFirstSecond(kMaxMessageBytes, 59, &TransferProgress::IsSlow), 5);
  EXPECT_EQ(FindFirstSecond(0, 1, &TransferProgress::IsSlow), 20);
  EXPECT_EQ(FindFirstSecond(kMaxMessageBytes, 4, &TransferProgress::IsSlow), 20);
  EXPECT_EQ(FindFirstSecond(10 * kMiB, 1, &TransferProgress::IsSlow), -1);
}

TEST(TransferProgressTest, TimeoutRestartsOnlyAfterEachFullMessage) {
  const auto has_timed_out = [](const TransferProgress& progress, auto now) {
    return progress.HasTimedOut(std::chrono::minutes(1), now);
  };
  EXPECT_EQ(FindFirstSecond(1000, 1, has_timed_out), 60);
  EXPECT_EQ(FindFirstSecond(kMiB, 3, has_timed_out), -1);
}

}  // namespace
}  // namespace verifyop::server
