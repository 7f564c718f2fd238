// Runs the real verifyop-server on free loopback ports.

#ifndef VERIFYOP_TESTS_SUPPORT_TEST_SERVER_H_
#define VERIFYOP_TESTS_SUPPORT_TEST_SERVER_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/process.h"

namespace verifyop::test {

// Returns the response body. Throws if the request fails.
std::string HttpGet(const std::string& url);

// Returns the sum of the series in `scrape` that are called `name` and have all of `labels`.
double SumMetric(std::string_view scrape, std::string_view name,
                 const std::map<std::string, std::string>& labels = {});

// Returns the server command line: `flags`, --exit-with-stdin, and loopback addresses unless
// `flags` sets them.
std::vector<std::string> MakeServerCommand(const std::vector<std::string>& flags);

// The constructor returns once the server is listening.
class TestServer {
 public:
  explicit TestServer(const std::vector<std::string>& flags = {});

  const std::string& address() const { return address_; }
  Process& process() { return process_; }

  // Returns the response body of /metrics.
  std::string FetchMetrics() const;
  double GetMetric(std::string_view name,
                   const std::map<std::string, std::string>& labels = {}) const {
    return SumMetric(FetchMetrics(), name, labels);
  }

 private:
  Process process_;
  std::string address_;
  std::string metrics_address_;
};

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_SUPPORT_TEST_SERVER_H_
