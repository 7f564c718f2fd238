#include "absl/strings/str_cat.h"
#include "tests/end_to_end/server_fixture.h"

namespace verifyop::test {
namespace {

TEST(VerifyOpTest, MatchesCorrectOutputAndReturnsReference) {
  const RpcResult result = ServerFixture({"--no-gpu"}).Verify(MakeConvRequest());
  ASSERT_THAT(result, HasVerdict(v1::VERDICT_MATCH));
  const v1::OutputResult& output = result.response.outputs(0);
  EXPECT_THAT(output.shape(), ElementsAre(1, 1, 3));
  EXPECT_THAT(DecodeFloats(output.cpu().data()), ElementsAre(21, 22, 22));
  EXPECT_EQ(output.device_vs_reference().elements(), 3);
  EXPECT_FALSE(output.has_gpu());
  EXPECT_EQ(result.response.gpu().status(), v1::ENGINE_STATUS_UNAVAILABLE);
  EXPECT_THAT(result.response.gpu().detail(), HasSubstr("--no-gpu"));
  EXPECT_EQ(result.response.precision(), v1::PRECISION_F32);
}

TEST(VerifyOpTest, MismatchIsCountedInMetrics) {
  const ServerFixture fixture;
  v1::VerifyOpRequest request = MergeTextProto(MakeConvRequest(), R"(
      device { model: "Galaxy S24" os_version: "Android 15" runtime: "onnxruntime"
               runtime_version: "1.24.2" backend: "qnn-gpu" })");
  *request.mutable_actual(0) = MakeF32Proto({1, 1, 3}, {42, 44, 44});
  const RpcResult result = fixture.Verify(request);
  ASSERT_THAT(result, HasVerdict(v1::VERDICT_MISMATCH));
  EXPECT_EQ(result.response.outputs(0).device_vs_reference().max_abs_error(), 22);

  EXPECT_EQ(fixture.server.GetMetric("verifyop_verifications_total", {{"verdict", "MISMATCH"},
                                                                      {"dialect", "onnx"},
                                                                      {"op", "Conv"},
                                                                      {"device", "Galaxy S24"},
                                                                      {"os_version", "Android 15"},
                                                                      {"runtime", "onnxruntime"},
                                                                      {"runtime_version", "1.24.2"},
                                                                      {"backend", "qnn-gpu"},
                                                                      {"precision", "f32"},
                                                                      {"purpose", "test"}}),
            1);
  EXPECT_EQ(fixture.server.GetMetric("verifyop_verifications_total"), 1);
  EXPECT_EQ(fixture.server.GetMetric("verifyop_findings_total", {{"device", "Galaxy S24"}}), 1);
  EXPECT_EQ(fixture.server.GetMetric("verifyop_stage_seconds_count", {{"stage", "judge"}}), 1);
}

TEST(VerifyOpTest, HandlesShapeOnlyAndMissingOutputs) {
  const ServerFixture fixture;
  v1::VerifyOpRequest request = MergeTextProto(MakeConvRequest(), "omit_references: true");
  request.clear_actual();
  const RpcResult without_actual = fixture.Verify(request);
  ASSERT_THAT(without_actual, HasVerdict(v1::VERDICT_NOT_JUDGED));
  EXPECT_FALSE(without_actual.response.outputs(0).has_cpu());
  EXPECT_THAT(fixture.Verify(MergeTextProto(request, "actual {}")),
              HasVerdict(v1::VERDICT_NOT_JUDGED));
  EXPECT_THAT(fixture.Verify(MergeTextProto(request, "actual { shape: [1, 1, 3] }")),
              HasVerdict(v1::VERDICT_NOT_JUDGED));
  EXPECT_THAT(fixture.Verify(MergeTextProto(request, "actual { shape: [1, 1, 4] }")),
              HasVerdict(v1::VERDICT_MISMATCH));
}

TEST(VerifyOpTest, ReadsStridedTensorsInUnaryAndStreamingCalls) {
  const ServerFixture fixture;
  v1::VerifyOpRequest request = MakeConvRequest();
  *request.mutable_inputs(0) = MakeF32Proto({1, 1, 4}, {1, 99, 2, 99, 2, 99, 2});
  for (const int stride : {8, 8, 2}) request.mutable_inputs(0)->add_strides(stride);
  EXPECT_THAT(fixture.Verify(request), HasVerdict(v1::VERDICT_MATCH));
  EXPECT_THAT(fixture.VerifyStreamed(request), HasVerdict(v1::VERDICT_MATCH));
}

TEST(VerifyOpTest, UsesRequestedTolerance) {
  v1::VerifyOpRequest request = MergeTextProto(MakeConvRequest(), "tolerance { atol: 0.5 }");
  *request.mutable_actual(0) = MakeF32Proto({1, 1, 3}, {21.4, 22, 22});
  const RpcResult result = ServerFixture().Verify(request);
  ASSERT_THAT(result, HasVerdict(v1::VERDICT_MATCH));
  EXPECT_EQ(result.response.outputs(0).rule(), v1::RULE_TOLERANCE);
}

TEST(MetricsTest, LimitsClientLabelCardinality) {
  const ServerFixture fixture({"--max-label-values", "2"});
  v1::VerifyOpRequest request = MakeConvRequest();
  for (const char* model : {"say \"hi\"\n", "b", "c", "d", "b"}) {
    request.mutable_device()->set_model(model);
    ASSERT_THAT(fixture.Verify(request), HasVerdict(v1::VERDICT_MATCH));
  }
  const auto get_count = [&](const std::string& device) {
    return fixture.server.GetMetric("verifyop_verifications_total", {{"device", device}});
  };
  EXPECT_EQ(get_count(R"(say \"hi\"\n)"), 1);
  EXPECT_EQ(get_count("b"), 2);
  EXPECT_EQ(get_count("(other)"), 2);
}

TEST(LogTest, WritesOneLinePerCallWithIdAndNoTensorValues) {
  ServerFixture fixture;
  v1::VerifyOpRequest request =
      MergeTextProto(MakeConvRequest(31337), R"(device { model: "a\nb" })");
  *request.mutable_actual(0) = MakeF32Proto({1, 1, 3}, {27182, 0, 0});
  RpcResult result = fixture.Verify(request);
  const std::string id = result.response.request_id();
  EXPECT_EQ(result.trailers["verifyop-request-id"], id);
  const std::string log = fixture.server.process().ReadStderr();
  const std::string line = log.substr(log.find(absl::StrCat(R"("id":")", id, "\"")));
  EXPECT_THAT(line, AllOf(HasSubstr(R"("verdict":"MISMATCH")"), HasSubstr(R"("device":"a\nb")")));
  EXPECT_EQ(line.find('\n'), line.size() - 1);
  EXPECT_THAT(line, Not(testing::AnyOf(HasSubstr("31337"), HasSubstr("27182"))));
}

TEST(ListOpsTest, ListsDialectOpsWithAttributes) {
  v1::ListOpsRequest request;
  request.set_dialect("onnx");
  v1::ListOpsResponse response;
  grpc::ClientContext context;
  ASSERT_TRUE(ServerFixture().stub->ListOps(&context, request, &response).ok());
  const auto conv = std::ranges::find(response.ops(), "Conv", &v1::OpInfo::op);
  ASSERT_NE(conv, response.ops().end());
  EXPECT_EQ(std::ranges::count(conv->attributes(), "strides", &v1::AttributeInfo::name), 1);
  EXPECT_EQ(std::ranges::count(response.ops(), "onnx", &v1::OpInfo::dialect), response.ops_size());
}

TEST(ServerTest, ServesHealthAndReflection) {
  const ServerFixture fixture;
  std::string reply;
  ASSERT_TRUE(fixture.CallRaw("/grpc.health.v1.Health/Check", "", &reply).ok());
  EXPECT_EQ(reply, "\x08\x01");  // status: SERVING
  ASSERT_TRUE(fixture
                  .CallRaw("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                           "\x3a\x01*",  // list_services
                           &reply)
                  .ok());
  EXPECT_THAT(reply, HasSubstr("verifyop.v1.VerifierService"));
}

TEST(ServerTest, ServesUnixSocketUntilStdinCloses) {
  const TempDirectory directory;
  const std::string socket = directory.GetPath("socket");
  ServerFixture fixture(
      {"--listen", "unix:" + socket, "--metrics-listen", "off", "--log-level", "error"});
  EXPECT_THAT(fixture.Verify(MakeConvRequest()), HasVerdict(v1::VERDICT_MATCH));
  fixture.server.process()->CloseStdin();
  EXPECT_EQ(fixture.server.process()->Wait(), 0);
  EXPECT_FALSE(std::filesystem::exists(socket));
  EXPECT_EQ(fixture.server.process().ReadStderr(), "");
}

}  // namespace
}  // namespace verifyop::test
