// End-to-end fixture: a server process and a client that uses only the generated gRPC stub.

#ifndef VERIFYOP_TESTS_END_TO_END_SERVER_FIXTURE_H_
#define VERIFYOP_TESTS_END_TO_END_SERVER_FIXTURE_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "grpcpp/channel.h"
#include "gtest/gtest.h"
#include "tests/support/test_server.h"
#include "verifyop/v1/verifier.grpc.pb.h"

namespace verifyop::test {

using grpc::StatusCode;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

v1::Tensor MakeF32Proto(const std::vector<int64_t>& shape, const std::vector<float>& values);
std::vector<float> DecodeFloats(const std::string& bytes);

// Applies text-format fields on top of `request`.
v1::VerifyOpRequest MergeTextProto(v1::VerifyOpRequest request, const std::string& text);

// Returns an ONNX Conv request with kernel {1, 10} and the correct output. The input has
// `input_size` elements: `first`, then 2s.
v1::VerifyOpRequest MakeConvRequest(float first = 1, int64_t input_size = 4);

struct RpcResult {
  grpc::Status status;
  v1::VerifyOpResponse response;
  std::map<std::string, std::string> trailers;
};

MATCHER_P(HasVerdict, verdict, "") {
  *result_listener << arg.status.error_message() << arg.response.DebugString().substr(0, 2000);
  return arg.status.ok() && arg.response.verdict() == verdict;
}

MATCHER_P2(HasError, code, message, "") {
  *result_listener << "code " << arg.status.error_code() << ": " << arg.status.error_message();
  return arg.status.error_code() == code && ::testing::Matches(message)(arg.status.error_message());
}

// A VerifyOpStream call whose messages the test sends individually.
class StreamingCall {
 public:
  using TimePoint = std::chrono::system_clock::time_point;

  explicit StreamingCall(v1::VerifierService::Stub& stub, TimePoint deadline = TimePoint::max());
  ~StreamingCall() { context_.TryCancel(); }

  // Sends `request` without its tensor data, which is kept for SendData(). Returns whether the
  // server admitted the request.
  bool SendHeader(v1::VerifyOpRequest request);
  void SendChunk(const std::string& bytes);
  void SendData();
  void CloseWrites();
  // Half-closes the stream and reads the response, reassembling the streamed reference tensors.
  RpcResult Finish();

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::VerifyOpStreamRequest, v1::VerifyOpStreamResponse>>
      stream_;
  std::vector<std::string> pending_data_;
};

class ServerFixture {
 public:
  explicit ServerFixture(const std::vector<std::string>& flags = {});

  // Replaces `channel` and `stub` with ones that use `credentials`.
  void Connect(const std::shared_ptr<grpc::ChannelCredentials>& credentials);

  RpcResult Verify(const v1::VerifyOpRequest& request) const;
  RpcResult Verify(const v1::VerifyOpRequest& request, grpc::ClientContext& context) const;
  RpcResult VerifyStreamed(const v1::VerifyOpRequest& request) const;
  // Calls the unary RPC `method` with the raw bytes `request`.
  grpc::Status CallRaw(const std::string& method, const std::string& request,
                       std::string* reply = nullptr) const;

  [[nodiscard]] bool WaitForMetric(const std::string& metric, double value) const;

  TestServer server;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::VerifierService::Stub> stub;
};

// Returns `flags` plus the flags that load the fake GPU module.
std::vector<std::string> MakeFakeGpuFlags(std::vector<std::string> flags = {});

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_END_TO_END_SERVER_FIXTURE_H_
