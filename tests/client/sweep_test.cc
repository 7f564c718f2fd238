// Sweeps from C++, against the real server.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/cli/cases/case_directory.h"
#include "client/cli/cases/case_search.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/test_server.h"
#include "verifyop/client.h"

namespace verifyop {
namespace {

class SweepTest : public ::testing::Test {
 protected:
  ~SweepTest() override { std::filesystem::remove_all(options_.save_dir); }

  test::TestServer server_;
  Client client_{{.server = server_.address(), .use_environment = false}};
  SweepOptions options_ = {.dialect = "onnx",
                           .ops = {"Abs"},
                           .cases = 20,
                           .save_dir = ::testing::TempDir() + "swept-" + std::to_string(getpid())};
};

Ran RunAbs(Trial& trial) {
  const Tensor& x = trial.item.inputs[0];
  const auto* first = static_cast<const float*>(x.data);
  std::transform(first, first + ElementCount(x.shape), static_cast<float*>(trial.buffers[0]),
                 [](float value) { return std::abs(value); });
  return Ran::Done();
}

TEST_F(SweepTest, CorrectBackendPassesAndSavesNoCases) {
  const SweepReport report = client_.Sweep(options_, RunAbs);
  EXPECT_TRUE(report.passed()) << report;
  EXPECT_EQ(report.counts.passed, 20);
  EXPECT_FALSE(std::filesystem::exists(options_.save_dir));
}

TEST_F(SweepTest, SavedCaseIsUnaffectedByBufferReuse) {
  std::vector<float> reused_buffer;
  const SweepReport report = client_.Sweep(options_, [&](Trial& trial) {
    const Tensor& x = trial.item.inputs[0];
    reused_buffer.assign(ElementCount(x.shape), 0);
    trial.item.actual[0] = Tensor(reused_buffer, x.shape);
    trial.buffers[0] = reused_buffer.data();
    RunAbs(trial);
    if (reused_buffer.size() > 100) std::fill(reused_buffer.begin() + 90, reused_buffer.end(), 0);
    return Ran::Done();
  });
  ASSERT_EQ(report.ops.at(0).failures.size(), 1) << report;
  const SweepFailure& failure = report.ops[0].failures[0];
  EXPECT_THAT(failure.needs, ::testing::ElementsAre("size[0] = 101 (100 passes)"));
  const Result replayed = client_.Check(files::LoadCases(failure.result.saved_to).value().at(0));
  EXPECT_EQ(replayed.findings.at(0).summary, failure.result.findings.at(0).summary);
}

TEST_F(SweepTest, ReportsExceptionAsCrash) {
  const SweepReport report = client_.Sweep(options_, [](Trial& trial) {
    if (trial.item.inputs[0].shape.size() > 3) throw std::runtime_error("no such kernel");
    return RunAbs(trial);
  });
  EXPECT_THAT(Describe(report),
              ::testing::HasSubstr(
                  "CRASH  The back end threw: no such kernel\n    Smallest: Abs(f32[1,1,1,1])"));
}

TEST_F(SweepTest, FailsWhenNoCaseIsChecked) {
  const SweepReport declined =
      client_.Sweep(options_, [](Trial&) { return Ran::Declined("never"); });
  EXPECT_FALSE(declined.passed());
  EXPECT_EQ(declined.counts.declined, 20);
  EXPECT_EQ(client_.Sweep(options_, [](Trial&) { return Ran::Stopped("unplugged"); }).error,
            "unplugged");
  EXPECT_THAT(client_.Sweep({"onnx", {"Abs", "Convv"}}, RunAbs).error,
              ::testing::HasSubstr("Conv"));
}

TEST_F(SweepTest, FailsWhenNamedOperatorIsNeverJudged) {
  options_.ops = {"Conv", "Abs", "Range"};
  options_.cases = 2;
  const SweepReport report = client_.Sweep(options_, [](Trial& trial) {
    return trial.item.op.name == "Abs" ? RunAbs(trial) : Ran::Declined();
  });
  EXPECT_FALSE(report.passed());
  EXPECT_EQ(report.error, "the sweep judged no case of Conv, Range");
}

TEST_F(SweepTest, StopAtAnyRunKeepsReplayableFailure) {
  options_.cases = 3;
  for (int run_limit = 1;; ++run_limit) {
    std::filesystem::remove_all(options_.save_dir);
    int run_count = 0;
    const SweepReport report = client_.Sweep(options_, [&](Trial&) {
      // The failure is on disk whenever the back end could crash this process.
      EXPECT_EQ(std::filesystem::exists(options_.save_dir), run_count > 0);
      return ++run_count > run_limit ? Ran::Stopped("unplugged") : Ran::Done();
    });
    ASSERT_FALSE(report.ops.at(0).failures.empty()) << run_limit;
    std::vector<std::string> reported_paths;
    for (const SweepFailure& failure : report.ops[0].failures) {
      const Case saved = files::LoadCases(failure.result.saved_to).value().at(0);
      EXPECT_EQ(client_.Check(saved).verdict, Verdict::kMismatch);
      EXPECT_EQ(failure.kind, "UNWRITTEN");
      EXPECT_EQ(failure.smallest_case, "Abs(f32" + ToString(saved.inputs.at(0).shape) + ")");
      reported_paths.push_back(failure.result.saved_to);
    }
    EXPECT_EQ(files::FindCases(options_.save_dir), reported_paths);
    if (report.error.empty()) break;
    EXPECT_EQ(report.error, "unplugged");
  }
}

}  // namespace
}  // namespace verifyop
