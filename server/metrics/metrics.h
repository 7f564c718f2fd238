// The server's Prometheus metrics. docs/monitoring.md lists the series.

#ifndef VERIFYOP_SERVER_METRICS_METRICS_H_
#define VERIFYOP_SERVER_METRICS_METRICS_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/metrics/labels.h"
#include "server/report/report.h"

namespace verifyop::server {

// The device and purpose labels of a check.
struct CheckOrigin {
  Labels device;  // Client-supplied strings.
  std::string purpose;
};

// Thread-safe.
class ServerMetrics {
 public:
  using Seconds = std::chrono::duration<double>;

  // `process_id` is the "boot" label, which distinguishes the counters of different processes.
  ServerMetrics(std::string process_id, LabelLimits limits);
  ~ServerMetrics();

  void RecordCheck(const CheckOrigin& origin, const core::Report& report);
  void RecordCall(absl::StatusCode code);
  void RecordStageDuration(std::string_view stage, Seconds time);

  // Adds a gauge that calls `read` on each scrape. Must be called before StartHttpServer().
  void AddGauge(std::string name, std::string help, std::function<double()> read);
  // Adds a gauge whose value is 1, and whose labels describe the server.
  void AddInfo(const std::string& name, const std::string& help, const Labels& labels);

  // Serves /metrics at HOST:PORT until destroyed, and returns the port.
  absl::StatusOr<int> StartHttpServer(const std::string& address);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_METRICS_METRICS_H_
