// Reads and writes the messages of one gRPC call.

#ifndef VERIFYOP_SERVER_RPC_GRPC_CALL_H_
#define VERIFYOP_SERVER_RPC_GRPC_CALL_H_

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/sync_stream.h"
#include "server/rpc/call.h"
#include "server/rpc/from_proto.h"

namespace verifyop::server {

using RawStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// No transfer blocks for longer than --max-transfer-seconds.
class GrpcCall final : public Call {
 public:
  GrpcCall(const ServiceContext& service_context, grpc::ServerContext& context, RawStream& stream,
           std::string_view method);

  // Admits the call, and reads its first message into `message`.
  absl::Status ReceiveRequest(google::protobuf::Message& message);
  // Reads the rest of the stream, into a buffer for each tensor.
  absl::StatusOr<std::vector<core::Tensor>> ReceiveChunks(std::span<const StreamedTensor> tensors);

  absl::Status SendMessage(const google::protobuf::Message& message);
  absl::Status SendChunks(std::span<const core::Tensor> tensors);
  // Sends the last message of the call. A short one is sent together with the status.
  absl::Status SendFinalMessage(const google::protobuf::Message& message);

  // Logs and counts the call.
  grpc::Status Finish(const absl::Status& status);

 private:
  absl::Status CheckPeerIsWaiting() const override;
  void AbortTransfer() override { context_.TryCancel(); }

  absl::Status WriteBytes(const grpc::ByteBuffer& bytes);
  // Returns the error for a failed read. `expected` describes the missing message.
  absl::Status MissingMessageError(std::string_view expected) const;

  grpc::ServerContext& context_;
  RawStream& stream_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_GRPC_CALL_H_
