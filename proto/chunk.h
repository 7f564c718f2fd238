// Serializes stream chunks directly in wire format, which avoids copying each into a message.

#ifndef VERIFYOP_PROTO_CHUNK_H_
#define VERIFYOP_PROTO_CHUNK_H_

#include <array>
#include <cstdint>

#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/support/byte_buffer.h"

namespace verifyop {

// Returns the wire-format tag of the length-delimited field `field_number`.
constexpr uint32_t MakeDelimitedTag(uint32_t field_number) { return field_number << 3U | 2U; }

// Returns a serialized `Message` whose `chunk` field shares the bytes of `chunk`.
template <typename Message>
grpc::ByteBuffer SerializeChunk(const grpc::Slice& chunk) {
  using google::protobuf::io::CodedOutputStream;
  std::array<uint8_t, 10> prefix{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(MakeDelimitedTag(Message::kChunkFieldNumber),
                                                    prefix.data());
  end = CodedOutputStream::WriteVarint32ToArray(static_cast<uint32_t>(chunk.size()), end);
  const std::array slices = {grpc::Slice(prefix.data(), end - prefix.data()), chunk};
  return {slices.data(), slices.size()};
}

}  // namespace verifyop

#endif  // VERIFYOP_PROTO_CHUNK_H_
