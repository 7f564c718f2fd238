// Wire-format parsing. The handlers parse messages themselves, to bound a message's memory before
// allocating it and to copy each chunk only once.

#ifndef VERIFYOP_SERVER_RPC_WIRE_H_
#define VERIFYOP_SERVER_RPC_WIRE_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "grpcpp/support/byte_buffer.h"

namespace verifyop::server {

// Returns an upper bound on the memory that `bytes` occupy once parsed, which can be 100 times
// their length. Rejects fields unknown to `type`, because a check that ignored part of its request
// could not be trusted.
absl::StatusOr<int64_t> ComputeParsedSizeBound(grpc::ByteBuffer& bytes,
                                               const google::protobuf::Descriptor& type);

// Parses `bytes` into `message`, and clears `bytes`.
absl::Status ParseMessage(grpc::ByteBuffer& bytes, google::protobuf::Message& message);

absl::StatusOr<grpc::ByteBuffer> SerializeMessage(const google::protobuf::Message& message);

// Copies the chunk of a serialized VerifyOpStreamRequest to the start of `destination`, and returns
// the chunk's size.
absl::StatusOr<size_t> ParseChunk(grpc::ByteBuffer& bytes, std::span<std::byte> destination);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_WIRE_H_
