// Scrapes the metrics of a large lab.

#include "server/metrics/metrics.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "tests/support/test_server.h"

namespace verifyop::server {
namespace {

class LabMetricsTest : public testing::Test {
 protected:
  void RecordCheck(const Labels& device, int op, Verdict verdict, double used_fraction = 0.1) {
    core::Report report = {.verdict = verdict, .outputs = {{}}};
    report.resolved.spec = {"onnx", absl::StrCat("ConvTranspose", op)};
    report.outputs[0].device_vs_reference.emplace().max_error_over_allowance = used_fraction;
    if (verdict != Verdict::kMatch) report.findings = {{core::FindingKind::kUnwritten}};
    metrics_.RecordCheck({device, "test"}, report);
  }

  std::string Scrape() {
    const int port = metrics_.StartHttpServer("127.0.0.1:0").value();
    return test::HttpGet(absl::StrCat("http://127.0.0.1:", port, "/metrics"));
  }

 private:
  ServerMetrics metrics_{"01234567", {}};
};

std::string GetLabelValue(std::string_view line, std::string_view name) {
  const std::string prefix = absl::StrCat(",", name, "=\"");
  line.remove_prefix(line.find(prefix) + prefix.size());
  return std::string(line.substr(0, line.find('"')));
}

TEST_F(LabMetricsTest, KeepsEveryFailureOf500DevicesAnd200OperatorsUnder10MB) {
  constexpr int kDeviceCount = 500;
  constexpr int kOpCount = 200;
  std::map<std::string, int> expected_failures;
  for (int index = 0; index < kDeviceCount; ++index) {
    const Labels device = {{"device", absl::StrCat("Samsung SM-S9", index, "B")},
                           {"os_version", absl::StrCat("Android ", 10 + index % 7)},
                           {"runtime", "onnxruntime"},
                           {"runtime_version", "1.23.2"},
                           {"backend", "qnn-htp"}};
    for (int op = 0; op < kOpCount; ++op) {
      const bool fails = (index + op) % 10 == 0;
      RecordCheck(device, op, fails ? Verdict::kMismatch : Verdict::kMatch);
      if (fails) expected_failures[absl::StrCat(device.at("device"), " ConvTranspose", op)] = 2;
    }
  }

  const std::string scrape = Scrape();
  EXPECT_LT(scrape.size(), 10'000'000);
  std::map<std::string, int> failures;  // Each has a line for its verdict and one for its finding.
  std::map<std::string, int> check_counts;
  std::map<std::string, int> histogram_counts;
  for (const std::string_view line : absl::StrSplit(scrape, '\n')) {
    if (!line.contains(",device=")) continue;
    const std::string device = GetLabelValue(line, "device");
    const auto count = static_cast<int>(std::stod(std::string(line.substr(line.rfind(' ')))));
    if (line.contains("MISMATCH")) failures[device + " " + GetLabelValue(line, "op")] += count;
    if (line.starts_with("verifyop_verifications_total")) check_counts[device] += count;
    if (line.starts_with("verifyop_allowance_used_ratio_count")) histogram_counts[device] += count;
  }
  EXPECT_TRUE(failures == expected_failures);
  EXPECT_EQ(check_counts.size(), kDeviceCount);
  for (const auto& [device, count] : check_counts) {
    EXPECT_EQ(count, kOpCount) << device;
    EXPECT_EQ(histogram_counts[device], kOpCount * 9 / 10) << device;
  }
}

TEST_F(LabMetricsTest, LongEscapedLabelsStayUnder10MB) {
  for (int index = 0; index < 20'000; ++index) {
    Labels device;
    for (const char* name : {"device", "os_version", "runtime", "runtime_version", "backend"})
      device[name] = absl::StrCat(index % 997, std::string(100, '"'));
    RecordCheck(device, index % 200, index % 2 == 0 ? Verdict::kMismatch : Verdict::kMatch,
                index % 4 == 1 ? 0.1 : 0.9);
  }
  EXPECT_LT(Scrape().size(), 10'000'000);
}

}  // namespace
}  // namespace verifyop::server
