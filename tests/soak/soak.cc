// soak [SECONDS [CLIENTS [HOST:PORT]]]: clients send checks of mixed sizes with known verdicts at
// the maximum rate. Without an address, starts a server and monitors its memory. Fails on a wrong
// verdict, a failed check or memory above kMemoryMiB.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/support/test_server.h"
#include "verifyop/client.h"

namespace verifyop::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kMiB = 1 << 20;
constexpr int kMemoryMiB = 2048;

// A MatMul of small integers whose exact result has a closed form.
class Workload {
 public:
  Workload(int64_t m, int64_t k, int64_t n) : name_(absl::StrFormat("%dx%dx%d", m, k, n)) {
    const auto make_matrix = [](int64_t rows, int64_t columns, auto value_at) {
      std::vector<float> values(rows * columns);
      for (int64_t i = 0; i < rows * columns; ++i) values[i] = value_at(i / columns, i % columns);
      return Tensor(std::move(values), {rows, columns});
    };
    const auto product = [=](int64_t i, int64_t j) { return (1 + i % 7) * k * (1 + j % 5); };
    match_case_ = {{"onnx", "MatMul"},
                   {make_matrix(m, k, [](int64_t i, int64_t) { return 1 + i % 7; }),
                    make_matrix(k, n, [](int64_t, int64_t j) { return 1 + j % 5; })},
                   {make_matrix(m, n, product)}};
    mismatch_case_ = match_case_;
    mismatch_case_.actual = {
        make_matrix(m, n, [=](int64_t i, int64_t j) { return i < m / 2 ? product(i, j) : 0; })};
  }

  void SendCheck(const Client& client, bool send_mismatch) {
    const Clock::time_point start = Clock::now();
    const Result result =
        client.Check(send_mismatch ? mismatch_case_ : match_case_, {.purpose = Purpose::kDemo});
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    const std::scoped_lock lock(mutex_);
    if (result.verdict == (send_mismatch ? Verdict::kMismatch : Verdict::kMatch)) {
      latencies_ms_.push_back(time.count());
    } else if (result.error.contains("is still busy")) {
      ++busy_count_;
    } else if (++failed_count_ <= 3) {
      std::cerr << result << '\n';
    }
  }

  // Prints this workload's table row. Returns whether no check failed.
  bool PrintReport() {
    std::ranges::sort(latencies_ms_);
    const size_t count = latencies_ms_.size();
    const auto percentile = [&](size_t percent) {
      return count == 0 ? 0 : latencies_ms_[count * percent / 100];
    };
    absl::PrintF("%-14s %9d %9d %9d %10.1f %10.1f\n", name_, count, busy_count_, failed_count_,
                 percentile(50), percentile(99));
    return failed_count_ == 0;
  }

 private:
  std::string name_;
  Case match_case_;
  Case mismatch_case_;
  std::mutex mutex_;
  std::vector<double> latencies_ms_;
  int busy_count_ = 0;  // Checks still rejected as busy after client retries.
  int failed_count_ = 0;
};

constexpr std::array kMemoryGauges = {
    "process_resident_memory_bytes", "verifyop_memory_allocated_bytes",
    "verifyop_memory_cached_bytes", "verifyop_memory_reserved_bytes"};

// Samples the server's memory at least once, until `end`, and prints a row with the median MiB of
// each gauge. Returns the peak resident MiB.
double PrintMemoryRow(const TestServer& server, const std::string& title, Clock::time_point end) {
  std::array<std::vector<double>, kMemoryGauges.size()> samples;
  do {
    const std::string scrape = server.FetchMetrics();
    for (size_t i = 0; i < samples.size(); ++i)
      samples[i].push_back(SumMetric(scrape, kMemoryGauges[i]) / kMiB);
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  } while (Clock::now() < end);
  const double peak = std::ranges::max(samples[0]);
  absl::PrintF("%-20s %9.0f", title, peak);
  for (std::vector<double>& values : samples) {
    std::ranges::sort(values);
    absl::PrintF(" %9.0f", values[values.size() / 2]);
  }
  absl::PrintF("\n");
  std::fflush(stdout);
  return peak;
}

// Prints the memory in each tenth of the time until `end`. Returns the peak resident MiB.
double MonitorMemory(const TestServer& server, Clock::time_point end) {
  const Clock::time_point start = Clock::now();
  double peak = 0;
  for (int tenth = 1; tenth <= 10; ++tenth) {
    const Clock::duration elapsed = (end - start) * tenth / 10;
    const std::string title =
        absl::StrFormat("to %.0f s", std::chrono::duration<double>(elapsed).count());
    peak = std::max(peak, PrintMemoryRow(server, title, start + elapsed));
  }
  return peak;
}

void PrintIdleMemoryRow(const TestServer& server, const std::string& title) {
  std::this_thread::sleep_for(std::chrono::seconds(1));  // The allocator releases free pages.
  PrintMemoryRow(server, title, Clock::now());
}

bool RunSoakTest(std::chrono::seconds duration, int client_count, std::string address) {
  std::optional<TestServer> server;
  if (address.empty()) {
    server.emplace(std::vector<std::string>{"--max-memory", absl::StrFormat("%dMiB", kMemoryMiB),
                                            "--log-level", "error"});
    address = server->address();
    absl::PrintF("%-20s %9s %9s %9s %9s %9s\n", absl::StrFormat("MiB, of %d", kMemoryMiB), "peak",
                 "resident", "allocated", "cached", "reserved");
    PrintIdleMemoryRow(*server, "before clients");
  }
  std::deque<Workload> workloads;
  workloads.emplace_back(8, 8, 8);
  workloads.emplace_back(64, 256, 64);
  workloads.emplace_back(384, 768, 512);
  workloads.emplace_back(2304, 64, 2304);  // Streamed.

  const Clock::time_point end = Clock::now() + duration;
  std::deque<Client> clients;
  std::vector<std::thread> threads(client_count);
  for (int seed = 0; seed < client_count; ++seed) {
    const Client& client = clients.emplace_back(ClientOptions{.server = address});
    threads[seed] = std::thread([&, seed] {
      std::mt19937 random(seed);
      std::discrete_distribution size({800, 150, 45, 5});
      while (Clock::now() < end) workloads[size(random)].SendCheck(client, random() % 10 == 0);
    });
  }
  bool passed = !server || MonitorMemory(*server, end) < kMemoryMiB;
  for (std::thread& thread : threads) thread.join();
  if (server) {
    // The difference between these rows is the memory of the connections. What the second has
    // allocated beyond the first row of the table is a leak or a cache.
    PrintIdleMemoryRow(*server, "idle clients");
    clients.clear();
    PrintIdleMemoryRow(*server, "after clients");
  }

  absl::PrintF("%-14s %9s %9s %9s %10s %10s\n", "MatMul", "right", "busy", "failed", "median ms",
               "99% ms");
  for (Workload& workload : workloads) passed = workload.PrintReport() && passed;
  if (server) std::cerr << server->process().ReadStderr();
  return passed;
}

}  // namespace
}  // namespace verifyop::test

int main(int argc, char** argv) {
  const std::chrono::seconds duration(argc > 1 ? std::stoi(argv[1]) : 600);
  const int client_count = argc > 2 ? std::stoi(argv[2]) : 256;
  return verifyop::test::RunSoakTest(duration, client_count, argc > 3 ? argv[3] : "")
             ? EXIT_SUCCESS
             : EXIT_FAILURE;
}
