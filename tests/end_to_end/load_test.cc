#include <chrono>
#include <csignal>
#include <cstdlib>
#include <future>
#include <list>

#include "tests/end_to_end/server_fixture.h"
#include "tests/support/fake_gpu.h"

namespace verifyop::test {
namespace {

constexpr int64_t kMediumInputSize = 1'000'000;

// Runs a server whose checks can be blocked inside the fake GPU.
class LoadTest : public testing::Test {
 protected:
  ServerFixture& StartServer(const std::vector<std::string>& flags) {
    setenv(kUnblockFileEnvVar, directory_.GetPath("gate").c_str(), 1);
    return fixture_.emplace(MakeFakeGpuFlags(flags));
  }

  // Sends a blocking check of `input_size` elements, and returns once it is running or queued.
  void StartBlockedCheck(int64_t input_size) {
    blocked_checks_.push_back(std::async(
        [=, this] { return fixture_->Verify(MakeConvRequest(kTriggerBlock, input_size)); }));
    ASSERT_TRUE(WaitUntil([&] {
      return fixture_->server.GetMetric("verifyop_stage_seconds_count", {{"stage", "queue"}}) +
                 fixture_->server.GetMetric("verifyop_checks_waiting") ==
             static_cast<double>(blocked_checks_.size());
    }));
  }

  void UnblockChecksAndExpectMatch() {
    directory_.WriteFile("gate", "");
    for (auto& result : blocked_checks_) EXPECT_THAT(result.get(), HasVerdict(v1::VERDICT_MATCH));
  }

  void TearDown() override { directory_.WriteFile("gate", ""); }

 private:
  TempDirectory directory_;
  std::optional<ServerFixture> fixture_;
  std::vector<std::future<RpcResult>> blocked_checks_;
};

TEST_F(LoadTest, FullQueueRejectsMediumChecksButAdmitsSmallChecks) {
  const ServerFixture& fixture = StartServer({"--max-queue", "2"});
  StartBlockedCheck(kMediumInputSize);
  StartBlockedCheck(kMediumInputSize);
  EXPECT_THAT(fixture.Verify(MakeConvRequest(1, kMediumInputSize)),
              HasError(StatusCode::UNAVAILABLE, HasSubstr("--max-queue")));
  EXPECT_THAT(fixture.Verify(MakeConvRequest()), HasVerdict(v1::VERDICT_MATCH));
  UnblockChecksAndExpectMatch();
  EXPECT_THAT(fixture.Verify(MakeConvRequest(1, kMediumInputSize)), HasVerdict(v1::VERDICT_MATCH));
}

TEST_F(LoadTest, EnforcesMaxCalls) {
  const ServerFixture& fixture = StartServer({"--max-calls", "1"});
  StartBlockedCheck(4);
  EXPECT_THAT(fixture.Verify(MakeConvRequest()),
              HasError(StatusCode::UNAVAILABLE, HasSubstr("--max-calls")));
  UnblockChecksAndExpectMatch();
}

TEST_F(LoadTest, UploadsCountAgainstMemory) {
  const ServerFixture& fixture = StartServer({"--max-memory", "256MiB"});
  std::list<StreamingCall> streams;
  while (streams.emplace_back(*fixture.stub).SendHeader(MakeConvRequest(1, kMediumInputSize))) {
    ASSERT_LT(streams.size(), 8);
  }
  EXPECT_THAT(streams.back().Finish(),
              HasError(StatusCode::UNAVAILABLE, HasSubstr("--max-memory")));
  EXPECT_THAT(fixture.Verify(MakeConvRequest()), HasVerdict(v1::VERDICT_MATCH));
  streams.front().SendData();
  EXPECT_THAT(streams.front().Finish(), HasVerdict(v1::VERDICT_MATCH));
}

TEST_F(LoadTest, BusyServerAbortsStreamsThatSentOnlyHeader) {
  const ServerFixture& fixture =
      StartServer({"--max-memory", "256MiB", "--max-transfer-seconds", "3600"});
  std::list<StreamingCall> streams;
  while (streams.emplace_back(*fixture.stub).SendHeader(MakeConvRequest(1, kMediumInputSize))) {
    ASSERT_LT(streams.size(), 8);
  }
  EXPECT_TRUE(WaitUntil([&] {
    return StreamingCall(*fixture.stub).SendHeader(MakeConvRequest(1, kMediumInputSize));
  }));
  EXPECT_EQ(streams.front().Finish().status.error_code(), StatusCode::CANCELLED);
}

TEST_F(LoadTest, SigtermDrainsInFlightChecks) {
  ServerFixture& fixture = StartServer({});
  StartBlockedCheck(4);
  fixture.server.process()->SendSignal(SIGTERM);
  EXPECT_TRUE(WaitUntil([&] { return !fixture.CallRaw("/grpc.health.v1.Health/Check", "").ok(); }));
  UnblockChecksAndExpectMatch();
  EXPECT_EQ(fixture.server.process()->Wait(), 0);
}

// Returns an f64 Conv of 10^11 operations. Only the float64 reference supports it, so it takes
// minutes.
v1::VerifyOpRequest MakeLongRunningRequest() {
  v1::VerifyOpRequest request =
      MergeTextProto({}, "op {dialect: 'onnx' op: 'Conv'} omit_references: true");
  for (const auto& [tensor, input_size] : {std::pair{request.add_inputs(), 3'000'000},
                                           {request.add_inputs(), 30'000},
                                           {request.add_actual(), 2'970'001}}) {
    *tensor = MakeF32Proto({1, 1, input_size}, std::vector<float>(2 * input_size, 1));
    tensor->set_dtype(v1::DATA_TYPE_F64);
  }
  return request;
}

TEST(CancellationTest, StopsComputation) {
  const ServerFixture fixture({"--no-gpu"});
  {
    StreamingCall stream(*fixture.stub);
    ASSERT_TRUE(stream.SendHeader(MakeLongRunningRequest()));
    stream.SendData();
    stream.CloseWrites();
    ASSERT_TRUE(WaitUntil([&] {
      return fixture.server.GetMetric("verifyop_stage_seconds_count", {{"stage", "queue"}}) == 1;
    }));
  }
  EXPECT_TRUE(fixture.WaitForMetric("verifyop_calls_in_progress", 0));
  EXPECT_EQ(fixture.server.GetMetric("verifyop_calls_total", {{"code", "CANCELLED"}}), 1);
}

TEST(CancellationTest, SigtermStopsLongLibraryCallAfterDrainPeriod) {
  ServerFixture fixture({"--no-gpu", "--drain-seconds", "0"});
  v1::VerifyOpRequest request = MergeTextProto({}, "op {dialect: 'onnx' op: 'Conv'}");
  for (const int input_size : {3'000'000, 60'000})
    *request.add_inputs() = MakeF32Proto({1, 1, input_size}, std::vector<float>(input_size, 1));
  auto result = std::async([&] { return fixture.VerifyStreamed(request); });
  ASSERT_TRUE(WaitUntil([&] {
    return fixture.server.GetMetric("verifyop_stage_seconds_count", {{"stage", "queue"}}) == 1;
  }));
  fixture.server.process()->SendSignal(SIGTERM);
  EXPECT_TRUE(WaitUntil(
      [&] { return fixture.server.process().ReadStderr().contains(R"("code":"CANCELLED")"); }));
  EXPECT_FALSE(result.get().status.ok());
  EXPECT_EQ(fixture.server.process()->Wait(), 0);
}

TEST(DeadlineTest, StopsComputation) {
  const ServerFixture fixture({"--no-gpu"});
  const v1::VerifyOpRequest request = MakeLongRunningRequest();
  StreamingCall stream(*fixture.stub, std::chrono::system_clock::now() + std::chrono::seconds(1));
  if (stream.SendHeader(request)) stream.SendData();
  EXPECT_EQ(stream.Finish().status.error_code(), StatusCode::DEADLINE_EXCEEDED);
  EXPECT_TRUE(fixture.WaitForMetric("verifyop_calls_in_progress", 0));
}

TEST(DeadlineTest, EnforcesServerMaxSeconds) {
  EXPECT_THAT(
      ServerFixture({"--no-gpu", "--max-seconds", "0.1"}).VerifyStreamed(MakeLongRunningRequest()),
      HasError(StatusCode::RESOURCE_EXHAUSTED, HasSubstr("--max-seconds")));
}

}  // namespace
}  // namespace verifyop::test
