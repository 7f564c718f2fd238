#include "tests/end_to_end/server_fixture.h"

namespace verifyop::test {
namespace {

constexpr const char* kVerifyOpMethod = "/verifyop.v1.VerifierService/VerifyOp";

// Returns a valid Conv request with inputs[0] replaced by the text-format Tensor `text`.
v1::VerifyOpRequest MakeRequestWithInput(const std::string& text) {
  v1::VerifyOpRequest request = MakeConvRequest();
  *request.mutable_inputs(0) = MergeTextProto({}, "inputs {" + text + "}").inputs(0);
  return request;
}

TEST(BadInputTest, ErrorNamesFieldAndValues) {
  struct InvalidRequestCase {
    v1::VerifyOpRequest request;
    std::vector<std::string> expected_substrings;
  };
  const std::string four_floats = R"( dtype: DATA_TYPE_F32 data: "0123456789abcdef")";
  const std::vector<InvalidRequestCase> test_cases = {
      {{}, {"op.dialect"}},
      {MakeRequestWithInput("shape: [1, 1, 5]" + four_floats),
       {"inputs[0]", "[1,1,5]", "20 bytes", "16"}},
      {MakeRequestWithInput("shape: [1, 1, -4]" + four_floats), {"inputs[0]", "[1,1,-4]"}},
      {MakeRequestWithInput("shape: [4294967296, 4294967296, 4]" + four_floats),
       {"inputs[0]", "4294967296"}},
      {MakeRequestWithInput("shape: [1, 1, 4] strides: [4, 4, 0]" + four_floats),
       {"inputs[0]", "[4,4,0]"}},
      {MakeRequestWithInput("shape: [1, 1, 4] strides: [4, 4, 2]" + four_floats),
       {"inputs[0]", "at least 28"}},
      {MakeRequestWithInput("shape: [1, 2, 2]" + four_floats), {"2 channels"}},
      {MakeRequestWithInput("shape: [1, 1, 4] dtype: DATA_TYPE_F32"), {"inputs[0]", "has 0"}},
      {MakeRequestWithInput("shape: [1, 1, 4] data: '0123456789abcdef'"), {"inputs[0].dtype"}},
      {MakeRequestWithInput("shape: [1, 1, 4] dtype: 99"), {"inputs[0].dtype", "99"}},
      {MakeRequestWithInput("shape: [1, 1, 4] dtype: DATA_TYPE_F32 streamed_bytes: 16"),
       {"VerifyOpStream"}},
      {MakeRequestWithInput("shape: [1, 1, 4] uncertainty { absolute: -1 }" + four_floats),
       {"uncertainty", "-1"}},
      {MergeTextProto(MakeConvRequest(), "precision: 17"), {"precision", "17"}},
      {MergeTextProto(MakeConvRequest(), "tolerance { rtol: nan }"), {"tolerance", "nan"}},
      {MergeTextProto(MakeConvRequest(),
                      "op { attributes { key: 'strides' value { ints { values: 0 } } } }"),
       {"stride", "0"}},
      {MergeTextProto(MakeConvRequest(),
                      "op { attributes { key: 'colour' value { int_value: 1 } } }"),
       {"colour"}},
      {MergeTextProto(MakeConvRequest(), "op { op: 'Convolve' }"), {"Convolve"}},
      {MergeTextProto(MakeConvRequest(), "op { dialect: 'caffe' }"), {"caffe"}},
      {MergeTextProto(MakeConvRequest(), "op { op: '" + std::string(100'000, 'x') + "' }"),
       {"xxx"}},
  };
  const ServerFixture fixture;
  for (const auto& [request, expected_substrings] : test_cases) {
    const grpc::Status status = fixture.Verify(request).status;
    EXPECT_THAT(status.error_code(),
                testing::AnyOf(StatusCode::INVALID_ARGUMENT, StatusCode::UNIMPLEMENTED));
    for (const std::string& substring : expected_substrings)
      EXPECT_THAT(status.error_message(), HasSubstr(substring));
  }
  EXPECT_THAT(fixture.Verify(MakeConvRequest()), HasVerdict(v1::VERDICT_MATCH));
  EXPECT_EQ(fixture.server.GetMetric("verifyop_verifications_total"), 1);
}

TEST(BadInputTest, RejectsMalformedMessages) {
  const ServerFixture fixture;
  const std::string valid = MakeConvRequest().SerializeAsString();
  EXPECT_EQ(fixture.CallRaw(kVerifyOpMethod, valid.substr(0, valid.size() - 1)).error_code(),
            StatusCode::INVALID_ARGUMENT);
  EXPECT_THAT(fixture.CallRaw(kVerifyOpMethod, valid + "\xc0\x3e\x01").error_message(),
              HasSubstr("field 1000"));

  // Each two-byte empty field would allocate a Tensor message when parsed.
  std::string empty_inputs;
  for (int i = 0; i < 1'000'000; ++i) empty_inputs.append("\x12\x00", 2);
  EXPECT_EQ(fixture.CallRaw(kVerifyOpMethod, empty_inputs).error_code(),
            StatusCode::RESOURCE_EXHAUSTED);
  EXPECT_TRUE(fixture.CallRaw(kVerifyOpMethod, valid).ok());
}

TEST(LimitsTest, RejectsSmallRequestWithTerabyteOutput) {
  v1::VerifyOpRequest request = MergeTextProto(MakeConvRequest(), R"(
      op { op: "ConvTranspose"
           attributes { key: "strides" value { ints { values: [500000, 500000] } } } })");
  *request.mutable_inputs(0) = MakeF32Proto({1, 1, 2, 2}, {1, 2, 3, 4});
  *request.mutable_inputs(1) = MakeF32Proto({1, 1, 1, 1}, {1});
  request.clear_actual();
  const RpcResult result = ServerFixture().Verify(request);
  EXPECT_THAT(result, HasError(StatusCode::RESOURCE_EXHAUSTED, HasSubstr("--max-memory")));
  EXPECT_FALSE(result.trailers.contains("verifyop-use-stream"));
}

TEST(LimitsTest, RejectsExcessiveOperationCountBeforeUpload) {
  const std::string matrix =
      "inputs { dtype: DATA_TYPE_F32 shape: [100000, 100000] streamed_bytes: 40000000000 }";
  EXPECT_THAT(ServerFixture().VerifyStreamed(
                  MergeTextProto({}, "op {dialect: 'onnx' op: 'MatMul'}" + matrix + matrix)),
              HasError(StatusCode::RESOURCE_EXHAUSTED, HasSubstr("--max-operations")));
}

}  // namespace
}  // namespace verifyop::test
