#include "tests/end_to_end/server_fixture.h"

#include <cstring>
#include <future>
#include <utility>

#include "google/protobuf/text_format.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"

namespace verifyop::test {

v1::Tensor MakeF32Proto(const std::vector<int64_t>& shape, const std::vector<float>& values) {
  v1::Tensor tensor;
  tensor.set_dtype(v1::DATA_TYPE_F32);
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.mutable_data()->assign(reinterpret_cast<const char*>(values.data()), values.size() * 4);
  return tensor;
}

std::vector<float> DecodeFloats(const std::string& bytes) {
  std::vector<float> values(bytes.size() / 4);
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

v1::VerifyOpRequest MergeTextProto(v1::VerifyOpRequest request, const std::string& text) {
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(text, &request)) << text;
  return request;
}

v1::VerifyOpRequest MakeConvRequest(float first, int64_t input_size) {
  v1::VerifyOpRequest request = MergeTextProto({}, R"(op { dialect: "onnx" op: "Conv" })");
  std::vector<float> x(input_size, 2);
  std::vector<float> y(input_size - 1, 22);
  x[0] = first;
  y[0] = first + 20;
  *request.add_inputs() = MakeF32Proto({1, 1, input_size}, x);
  *request.add_inputs() = MakeF32Proto({1, 1, 2}, {1, 10});
  *request.add_actual() = MakeF32Proto({1, 1, input_size - 1}, y);
  return request;
}

StreamingCall::StreamingCall(v1::VerifierService::Stub& stub, TimePoint deadline) {
  context_.set_deadline(deadline);
  stream_ = stub.VerifyOpStream(&context_);
}

bool StreamingCall::SendHeader(v1::VerifyOpRequest request) {
  for (auto* tensors : {request.mutable_inputs(), request.mutable_actual()}) {
    for (v1::Tensor& tensor : *tensors) {
      if (!tensor.has_data()) continue;
      pending_data_.push_back(std::move(*tensor.mutable_data()));
      tensor.set_streamed_bytes(pending_data_.back().size());
    }
  }
  v1::VerifyOpStreamRequest message;
  *message.mutable_header() = std::move(request);
  stream_->Write(message);
  v1::VerifyOpStreamResponse reply;
  return stream_->Read(&reply) && reply.has_admitted();
}

void StreamingCall::SendChunk(const std::string& bytes) {
  v1::VerifyOpStreamRequest message;
  message.set_chunk(bytes);
  stream_->Write(message);
}

void StreamingCall::SendData() {
  constexpr size_t kUnalignedChunkBytes = 3'000'001;
  for (const std::string& data : pending_data_) {
    for (size_t offset = 0; offset < data.size(); offset += kUnalignedChunkBytes) {
      SendChunk(data.substr(offset, kUnalignedChunkBytes));
    }
  }
}

void StreamingCall::CloseWrites() { stream_->WritesDone(); }

RpcResult StreamingCall::Finish() {
  CloseWrites();
  RpcResult result;
  v1::VerifyOpStreamResponse message;
  if (stream_->Read(&message)) result.response = message.response();
  for (v1::OutputResult& output : *result.response.mutable_outputs()) {
    for (v1::Tensor* tensor : {output.mutable_cpu(), output.mutable_gpu()}) {
      const size_t size = tensor->streamed_bytes();
      while (tensor->data().size() < size && stream_->Read(&message)) {
        tensor->mutable_data()->append(message.chunk());
      }
    }
  }
  result.status = stream_->Finish();
  return result;
}

ServerFixture::ServerFixture(const std::vector<std::string>& flags) : server(flags) {
  Connect(grpc::InsecureChannelCredentials());
}

void ServerFixture::Connect(const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  channel = grpc::CreateCustomChannel(server.address(), credentials, arguments);
  stub = v1::VerifierService::NewStub(channel);
}

RpcResult ServerFixture::Verify(const v1::VerifyOpRequest& request) const {
  grpc::ClientContext context;
  return Verify(request, context);
}

RpcResult ServerFixture::Verify(const v1::VerifyOpRequest& request,
                                grpc::ClientContext& context) const {
  RpcResult result;
  result.status = stub->VerifyOp(&context, request, &result.response);
  for (const auto& [key, value] : context.GetServerTrailingMetadata()) {
    result.trailers[{key.begin(), key.end()}] = {value.begin(), value.end()};
  }
  return result;
}

RpcResult ServerFixture::VerifyStreamed(const v1::VerifyOpRequest& request) const {
  StreamingCall stream(*stub);
  if (stream.SendHeader(request)) stream.SendData();
  return stream.Finish();
}

grpc::Status ServerFixture::CallRaw(const std::string& method, const std::string& request,
                                    std::string* reply) const {
  const grpc::Slice slice(request);
  const grpc::ByteBuffer sent(&slice, 1);
  grpc::ByteBuffer received;
  grpc::ClientContext context;
  std::promise<grpc::Status> done;
  grpc::GenericStub(channel).UnaryCall(&context, method, {}, &sent, &received,
                                       [&](const grpc::Status& end) { done.set_value(end); });
  grpc::Status status = done.get_future().get();
  if (grpc::Slice reply_slice; reply != nullptr && received.DumpToSingleSlice(&reply_slice).ok()) {
    reply->assign(reply_slice.begin(), reply_slice.end());
  }
  return status;
}

bool ServerFixture::WaitForMetric(const std::string& metric, double value) const {
  return WaitUntil([&] { return server.GetMetric(metric) == value; });
}

std::vector<std::string> MakeFakeGpuFlags(std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--gpu-module", VERIFYOP_FAKE_GPU_PATH});
  return flags;
}

}  // namespace verifyop::test
