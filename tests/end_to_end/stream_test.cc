#include "tests/end_to_end/server_fixture.h"

namespace verifyop::test {
namespace {

TEST(StreamTest, Transfers256MiBInBothDirections) {
  constexpr int64_t kInputSize = (int64_t{64} << 20) + 1;
  const v1::VerifyOpRequest request = MakeConvRequest(1, kInputSize);
  const RpcResult result = ServerFixture({"--no-gpu"}).VerifyStreamed(request);
  ASSERT_TRUE(result.status.ok()) << result.status.error_message();
  EXPECT_EQ(result.response.verdict(), v1::VERDICT_MATCH);
  EXPECT_TRUE(result.response.outputs(0).cpu().data() == request.actual(0).data());
}

TEST(StreamTest, LargeResponseRequiresStreaming) {
  const ServerFixture fixture;
  v1::VerifyOpRequest request = MergeTextProto({}, R"(op { dialect: "onnx" op: "MatMul" })");
  *request.add_inputs() = MakeF32Proto({2100, 1}, std::vector<float>(2100, 2));
  *request.add_inputs() = MakeF32Proto({1, 2100}, std::vector<float>(2100, 3));
  const RpcResult unary = fixture.Verify(request);
  EXPECT_THAT(unary, HasError(StatusCode::RESOURCE_EXHAUSTED, HasSubstr("VerifyOpStream")));
  EXPECT_TRUE(unary.trailers.contains("verifyop-use-stream"));
  EXPECT_EQ(fixture.server.GetMetric("verifyop_stage_seconds_count", {{"stage", "queue"}}), 0);

  const RpcResult streamed = fixture.VerifyStreamed(request);
  ASSERT_TRUE(streamed.status.ok()) << streamed.status.error_message();
  EXPECT_TRUE(DecodeFloats(streamed.response.outputs(0).cpu().data()) ==
              std::vector<float>(2100 * 2100, 6));
}

TEST(StreamTest, RejectsChunksInconsistentWithHeader) {
  const ServerFixture fixture;
  const auto send_chunks = [&](const std::vector<size_t>& chunks) {
    StreamingCall stream(*fixture.stub);
    EXPECT_TRUE(stream.SendHeader(MakeConvRequest()));
    for (const size_t size : chunks) stream.SendChunk(std::string(size, '\0'));
    return stream.Finish();
  };
  constexpr StatusCode kInvalid = StatusCode::INVALID_ARGUMENT;
  EXPECT_THAT(send_chunks({16, 5}),
              HasError(kInvalid, AllOf(HasSubstr("3 of"), HasSubstr("inputs[1]"))));
  EXPECT_THAT(send_chunks({17}),
              HasError(kInvalid, AllOf(HasSubstr("inputs[0]"), HasSubstr("17"))));
  EXPECT_THAT(send_chunks({16, 8, 12, 1}), HasError(kInvalid, HasSubstr("goes on")));
  EXPECT_THAT(send_chunks({7, 0, 9, 8, 12}), HasVerdict(v1::VERDICT_MATCH));
  EXPECT_TRUE(fixture.WaitForMetric("verifyop_memory_reserved_bytes", 0));
}

TEST(StreamTest, StalledUploadReleasesReservedMemory) {
  ServerFixture fixture({"--max-transfer-seconds", "0.5"});
  StreamingCall stream(*fixture.stub);
  ASSERT_TRUE(stream.SendHeader(MakeConvRequest()));
  EXPECT_TRUE(fixture.WaitForMetric("verifyop_memory_reserved_bytes", 0));
  EXPECT_EQ(stream.Finish().status.error_code(), StatusCode::CANCELLED);
  EXPECT_THAT(fixture.server.process().ReadStderr(), HasSubstr("--max-transfer-seconds"));
}

}  // namespace
}  // namespace verifyop::test
