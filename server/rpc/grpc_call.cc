#include "server/rpc/grpc_call.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "proto/chunk.h"
#include "server/rpc/wire.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::server {
namespace {

constexpr size_t kChunkBytes = kMiB;

std::optional<std::string_view> FindAuthorization(const grpc::ServerContext& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return std::nullopt;
  return std::string_view(header->second.data(), header->second.size());
}

}  // namespace

GrpcCall::GrpcCall(const ServiceContext& service_context, grpc::ServerContext& context,
                   RawStream& stream, std::string_view method)
    : Call(service_context, method, context.peer()), context_(context), stream_(stream) {}

absl::Status GrpcCall::ReceiveRequest(google::protobuf::Message& message) {
  ABSL_RETURN_IF_ERROR(Admit(FindAuthorization(context_)));
  grpc::ByteBuffer bytes;
  if (const TransferWatchdog::ScopedWatch watch = WatchTransfer(); !stream_.Read(&bytes)) {
    return MissingMessageError("its request");
  }
  return ParseRequest(bytes, message);
}

absl::StatusOr<std::vector<core::Tensor>> GrpcCall::ReceiveChunks(
    std::span<const StreamedTensor> tensors) {
  TransferWatchdog::ScopedWatch watch = WatchTransfer();
  std::vector<core::Tensor> buffers;
  grpc::ByteBuffer bytes;
  for (const StreamedTensor& tensor : tensors) {
    buffers.push_back(core::Tensor::Allocate(DType::kU8, {static_cast<int64_t>(tensor.bytes)}));
    std::span remaining_buffer(static_cast<std::byte*>(buffers.back().mutable_data()),
                               tensor.bytes);
    while (!remaining_buffer.empty()) {
      if (!stream_.Read(&bytes)) {
        return MissingMessageError(absl::StrCat(remaining_buffer.size(), " of the ", tensor.bytes,
                                                " streamed_bytes of ", tensor.field));
      }
      const absl::StatusOr<size_t> size = ParseChunk(bytes, remaining_buffer);
      if (!size.ok()) return InvalidArgumentError(tensor.field, ": ", size.status().message());
      remaining_buffer = remaining_buffer.subspan(*size);
      watch.RecordBytes(static_cast<int64_t>(*size));
    }
  }
  if (stream_.Read(&bytes))
    return InvalidArgumentError("the stream goes on after the last of streamed_bytes");
  ABSL_RETURN_IF_ERROR(CheckCancelled());
  RecordUploadDuration();
  return buffers;
}

absl::Status GrpcCall::SendMessage(const google::protobuf::Message& message) {
  ABSL_ASSIGN_OR_RETURN(const grpc::ByteBuffer bytes, SerializeMessage(message));
  const TransferWatchdog::ScopedWatch watch = WatchTransfer();
  return WriteBytes(bytes);
}

absl::Status GrpcCall::SendChunks(std::span<const core::Tensor> tensors) {
  TransferWatchdog::ScopedWatch watch = WatchTransfer();
  for (const core::Tensor& tensor : tensors) {
    std::span remaining_bytes(static_cast<const std::byte*>(tensor.data()), tensor.bytes());
    while (!remaining_bytes.empty()) {
      const size_t size = std::min(remaining_bytes.size(), kChunkBytes);
      ABSL_RETURN_IF_ERROR(
          WriteBytes(SerializeChunk<v1::VerifyOpStreamResponse>({remaining_bytes.data(), size})));
      remaining_bytes = remaining_bytes.subspan(size);
      watch.RecordBytes(static_cast<int64_t>(size));
    }
  }
  return absl::OkStatus();
}

absl::Status GrpcCall::SendFinalMessage(const google::protobuf::Message& message) {
  if (message.ByteSizeLong() > kShortReplyBytes) return SendMessage(message);
  ABSL_ASSIGN_OR_RETURN(const grpc::ByteBuffer bytes, SerializeMessage(message));
  stream_.WriteLast(bytes, {});
  return absl::OkStatus();
}

grpc::Status GrpcCall::Finish(const absl::Status& status) {
  if (is_reply_too_large()) context_.AddTrailingMetadata("verifyop-use-stream", "1");
  context_.AddTrailingMetadata("verifyop-request-id", id());
  return {static_cast<grpc::StatusCode>(status.code()), RecordCompletion(status)};
}

absl::Status GrpcCall::CheckPeerIsWaiting() const {
  if (std::chrono::system_clock::now() >= context_.deadline()) {
    return absl::DeadlineExceededError("the caller's deadline passed");
  }
  return context_.IsCancelled() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
}

absl::Status GrpcCall::WriteBytes(const grpc::ByteBuffer& bytes) {
  if (stream_.Write(bytes)) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckCancelled());
  return absl::CancelledError("cannot write the reply: the client closed the stream");
}

absl::Status GrpcCall::MissingMessageError(std::string_view expected) const {
  ABSL_RETURN_IF_ERROR(CheckCancelled());
  return InvalidArgumentError("the stream ended without ", expected);
}

}  // namespace verifyop::server
