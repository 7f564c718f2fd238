// The transport over gRPC: unary calls, and a stream for large tensors.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "client/cpp/borrowed_slices.h"
#include "client/cpp/endpoint.h"
#include "client/cpp/request.h"
#include "client/cpp/transport.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"
#include "proto/chunk.h"
#include "verifyop/v1/sweep.grpc.pb.h"
#include "verifyop/v1/verifier.grpc.pb.h"

namespace verifyop::client {
namespace {

using Stream = grpc::ClientReaderWriter<grpc::ByteBuffer, v1::VerifyOpStreamResponse>;

constexpr int64_t kMiB = 1 << 20;
// The server accepts larger unary requests, but above this size a stream's extra round trip costs
// less than copying whole tensors into newly allocated memory.
constexpr size_t kMaxUnaryRequestBytes = kMiB;
// Each chunk wakes several threads, so smaller chunks cost more; larger ones do not fit the
// server's CPU cache.
constexpr size_t kChunkBytes = kMiB;

// Writes `request.streamed_tensors` in chunks, then half-closes `stream`. Returns false if a write
// fails.
bool SendChunks(const Request& request, BorrowedSlices& slices, Stream& stream) {
  for (const Tensor& tensor : request.streamed_tensors) {
    std::span remaining(static_cast<const std::byte*>(tensor.data), tensor.bytes);
    while (!remaining.empty()) {
      const std::span chunk = remaining.first(std::min(kChunkBytes, remaining.size()));
      remaining = remaining.subspan(chunk.size());
      grpc::WriteOptions options;
      if (remaining.empty() && &tensor == &request.streamed_tensors.back())
        options.set_last_message();
      if (!stream.Write(SerializeChunk<v1::VerifyOpStreamRequest>(slices.MakeSlice(chunk)),
                        options))
        return false;
    }
  }
  return !request.streamed_tensors.empty() || stream.WritesDone();
}

bool ReceiveChunks(Stream& stream, v1::Tensor& tensor) {
  const uint64_t bytes = tensor.streamed_bytes();
  std::string& data = *tensor.mutable_data();
  data.reserve(std::min<uint64_t>(bytes, 1024 * kMiB));
  v1::VerifyOpStreamResponse message;
  while (data.size() < bytes && stream.Read(&message)) data += message.chunk();
  return data.size() == bytes;
}

// Sends the header, waits for admission, sends the tensors and reads `reply` with its streamed
// tensors. Returns false if the stream ends early.
bool ExchangeStreamMessages(const Request& request, BorrowedSlices& slices, Stream& stream,
                            v1::VerifyOpResponse& reply) {
  v1::VerifyOpStreamRequest header;
  *header.mutable_header() = request.header;
  v1::VerifyOpStreamResponse message;
  const grpc::Slice bytes(header.SerializeAsString());
  if (!stream.Write(grpc::ByteBuffer(&bytes, 1)) || !stream.Read(&message) ||
      !message.has_admitted())
    return false;
  if (!SendChunks(request, slices, stream) || !stream.Read(&message) || !message.has_response()) {
    return false;
  }
  reply = std::move(*message.mutable_response());
  for (v1::OutputResult& output : *reply.mutable_outputs()) {
    if (output.cpu().has_streamed_bytes() && !ReceiveChunks(stream, *output.mutable_cpu())) {
      return false;
    }
    if (output.gpu().has_streamed_bytes() && !ReceiveChunks(stream, *output.mutable_gpu())) {
      return false;
    }
  }
  return true;
}

size_t CountRequestBytes(const Request& request) {
  size_t byte_count = request.header.ByteSizeLong();
  for (const Tensor& tensor : request.streamed_tensors) byte_count += tensor.bytes;
  return byte_count;
}

// This client cancels nothing, so CANCELLED comes from a proxy or from a transfer that stalled.
bool IsTransient(const grpc::Status& status) {
  // gRPC reports a stream reset as INTERNAL when a proxy's replica dies during the call, and as
  // RESOURCE_EXHAUSTED when the server's transport buffers are full.
  const bool reset =
      (status.error_code() == grpc::INTERNAL || status.error_code() == grpc::RESOURCE_EXHAUSTED) &&
      status.error_message().find("RST_STREAM") != std::string::npos;
  return reset || status.error_code() == grpc::UNAVAILABLE ||
         status.error_code() == grpc::CANCELLED;
}

grpc::ChannelArguments MakeChannelArguments(bool is_local) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(64 << 20);
  arguments.SetLoadBalancingPolicyName("round_robin");
  // Wi-Fi networks drop idle connections silently, so pending calls send keepalive pings.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // gRPC's built-in retries buffer at most 256 KiB. Connection retries instead, which needs a short
  // reconnect backoff.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1'000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  if (is_local) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return arguments;
}

std::shared_ptr<grpc::Channel> CreateChannel(const Endpoint& endpoint) {
  const auto credentials = endpoint.tls
                               ? grpc::SslCredentials({.pem_root_certs = endpoint.ca_pem,
                                                       .pem_private_key = endpoint.key_pem,
                                                       .pem_cert_chain = endpoint.cert_pem})
                               : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel(endpoint.address, credentials,
                                   MakeChannelArguments(endpoint.is_local));
}

class GrpcTransport final : public Transport {
 public:
  explicit GrpcTransport(const Endpoint& endpoint)
      : endpoint_(endpoint),
        channel_(CreateChannel(endpoint)),
        stub_(v1::VerifierService::NewStub(channel_)),
        sweep_stub_(v1::SweepService::NewStub(channel_)) {}

  CallStatus Verify(const Request& request, Clock::time_point deadline,
                    v1::VerifyOpResponse& reply) const override {
    if (CountRequestBytes(request) <= kMaxUnaryRequestBytes) {
      const auto context = MakeContext(deadline);
      const grpc::Status status = stub_->VerifyOp(context.get(), MakeUnaryRequest(request), &reply);
      const bool needs_stream =
          status.error_code() == grpc::RESOURCE_EXHAUSTED &&
          context->GetServerTrailingMetadata().contains("verifyop-use-stream");
      if (!needs_stream) return ClassifyStatus(status);
    }
    return ClassifyStatus(VerifyByStream(request, deadline, reply));
  }

  CallStatus Sweep(const v1::SweepRequest& request, Clock::time_point deadline,
                   v1::SweepResponse& reply) const override {
    return ClassifyStatus(sweep_stub_->Sweep(MakeContext(deadline).get(), request, &reply));
  }

  CallStatus ListOps(const v1::ListOpsRequest& request, Clock::time_point deadline,
                     v1::ListOpsResponse& reply) const override {
    return ClassifyStatus(stub_->ListOps(MakeContext(deadline).get(), request, &reply));
  }

 private:
  std::unique_ptr<grpc::ClientContext> MakeContext(Clock::time_point deadline) const {
    auto context = std::make_unique<grpc::ClientContext>();
    context->set_deadline(deadline);
    const std::string& token = endpoint_.options.token;
    if (!token.empty()) context->AddMetadata("authorization", "Bearer " + token);
    return context;
  }

  grpc::Status VerifyByStream(const Request& request, Clock::time_point deadline,
                              v1::VerifyOpResponse& reply) const {
    BorrowedSlices slices;
    const auto context = MakeContext(deadline);
    context->set_initial_metadata_corked(true);  // Send the metadata with the header message.
    // Create the stream as the generated stub does, but with serialized requests.
    namespace rpc = grpc::internal;
    const std::unique_ptr<Stream> stream(
        rpc::ClientReaderWriterFactory<grpc::ByteBuffer, v1::VerifyOpStreamResponse>::Create(
            channel_.get(),
            {"/verifyop.v1.VerifierService/VerifyOpStream", rpc::RpcMethod::BIDI_STREAMING},
            context.get()));
    const bool complete = ExchangeStreamMessages(request, slices, *stream, reply);
    // Drain the stream: Finish() blocks while messages are unread.
    for (v1::VerifyOpStreamResponse unread; stream->Read(&unread);) {
    }
    grpc::Status status = stream->Finish();
    if (status.ok() && !complete) return {grpc::INTERNAL, "the server's reply was cut short"};
    return status;
  }

  CallStatus ClassifyStatus(const grpc::Status& status) const {
    using Code = CallStatus::Code;
    if (status.ok()) return {};
    std::string message = status.error_message();
    if (message.empty()) {
      message =
          endpoint_.options.server + " gave gRPC status " + std::to_string(status.error_code());
    }
    if (IsTransient(status)) {
      return {channel_->GetState(false) == GRPC_CHANNEL_READY ? Code::kBusy : Code::kUnreachable,
              message};
    }
    switch (status.error_code()) {
      case grpc::DEADLINE_EXCEEDED:
        return {Code::kTimedOut, message};
      case grpc::UNAUTHENTICATED:
        return {Code::kUnauthenticated, message};
      case grpc::UNIMPLEMENTED:
        return {Code::kUnsupported, message};
      default:
        return {Code::kRejected, message};
    }
  }

  const Endpoint& endpoint_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<v1::VerifierService::Stub> stub_;
  const std::unique_ptr<v1::SweepService::Stub> sweep_stub_;
};

}  // namespace

std::string_view Transport::GetDefaultServer() { return "127.0.0.1:50051"; }

std::unique_ptr<Transport> Transport::Open(const Endpoint& endpoint) {
  return std::make_unique<GrpcTransport>(endpoint);
}

}  // namespace verifyop::client
