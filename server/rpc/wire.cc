#include "server/rpc/wire.h"

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/impl/proto_utils.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "proto/chunk.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

// A tag is the field number followed by three bits of wire type.
enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr int64_t kMaxFields = 100'000;
constexpr int64_t kBytesPerField = 512;
// One varint byte becomes an int64, in an array that doubles its capacity and is then copied.
constexpr int64_t kBytesPerPackedByte = 24;

absl::Status MalformedMessageError(const Descriptor& type) {
  return InvalidArgumentError("the message is not a valid ", type.full_name());
}

class ParsedSizeScanner {
 public:
  explicit ParsedSizeScanner(CodedInputStream& input) : input_(input) {}

  int64_t bytes() const { return content_bytes_ + field_count_ * kBytesPerField; }

  absl::Status ScanMessage(const Descriptor& type, int length) {
    const CodedInputStream::Limit outer_limit = input_.PushLimit(length);
    while (input_.BytesUntilLimit() > 0) ABSL_RETURN_IF_ERROR(ScanField(type));
    input_.PopLimit(outer_limit);
    return absl::OkStatus();
  }

 private:
  absl::Status ScanField(const Descriptor& type) {
    if (++field_count_ > kMaxFields) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the request has more than ", kMaxFields, " fields"));
    }
    const uint32_t tag = input_.ReadTag();
    const int field_number = static_cast<int>(tag >> 3U);
    if (field_number == 0) return MalformedMessageError(type);
    const FieldDescriptor* field = type.FindFieldByNumber(field_number);
    if (field == nullptr) {
      return UnimplementedError("this server does not know field ", field_number, " of ",
                                type.full_name(), "; it may be older than the client");
    }
    const uint32_t wire_type = tag & 7U;
    if (wire_type == kDelimited) return ScanDelimitedField(type, *field);
    uint64_t ignored = 0;
    const bool is_valid = (wire_type == kVarint && input_.ReadVarint64(&ignored)) ||
                          (wire_type == kFixed64 && input_.Skip(8)) ||
                          (wire_type == kFixed32 && input_.Skip(4));
    return is_valid ? absl::OkStatus() : MalformedMessageError(type);
  }

  absl::Status ScanDelimitedField(const Descriptor& type, const FieldDescriptor& field) {
    int length = 0;
    if (!input_.ReadVarintSizeAsInt(&length) || length > input_.BytesUntilLimit()) {
      return MalformedMessageError(type);
    }
    if (field.message_type() != nullptr) return ScanMessage(*field.message_type(), length);
    const bool is_packed_varint =
        field.is_packable() && field.type() != FieldDescriptor::TYPE_DOUBLE;
    content_bytes_ += length * (is_packed_varint ? kBytesPerPackedByte : 1);
    return input_.Skip(length) ? absl::OkStatus() : MalformedMessageError(type);
  }

  CodedInputStream& input_;
  int64_t field_count_ = 0;
  int64_t content_bytes_ = 0;
};

}  // namespace

absl::StatusOr<int64_t> ComputeParsedSizeBound(grpc::ByteBuffer& bytes, const Descriptor& type) {
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  ParsedSizeScanner scanner(input);
  ABSL_RETURN_IF_ERROR(scanner.ScanMessage(type, static_cast<int>(bytes.Length())));
  return scanner.bytes();
}

absl::Status ParseMessage(grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  if (grpc::GenericDeserialize<grpc::ProtoBufferReader, google::protobuf::Message>(&bytes, &message)
          .ok()) {
    return absl::OkStatus();
  }
  return MalformedMessageError(*message.GetDescriptor());
}

absl::StatusOr<grpc::ByteBuffer> SerializeMessage(const google::protobuf::Message& message) {
  grpc::ByteBuffer bytes;
  bool owned = false;
  const grpc::Status status =
      grpc::GenericSerialize<grpc::ProtoBufferWriter, google::protobuf::Message>(message, &bytes,
                                                                                 &owned);
  if (!status.ok()) return absl::InternalError(status.error_message());
  return bytes;
}

absl::StatusOr<size_t> ParseChunk(grpc::ByteBuffer& bytes, std::span<std::byte> destination) {
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  uint32_t size = 0;
  if (input.ReadTag() != MakeDelimitedTag(v1::VerifyOpStreamRequest::kChunkFieldNumber) ||
      !input.ReadVarint32(&size) || bytes.Length() - input.CurrentPosition() != size) {
    return InvalidArgumentError("each message after the header must be a chunk");
  }
  if (size > destination.size()) {
    return InvalidArgumentError("a chunk has ", size, " bytes, but only ", destination.size(),
                                " remain");
  }
  if (!input.ReadRaw(destination.data(), static_cast<int>(size)))
    return InvalidArgumentError("a chunk of ", size, " bytes is truncated");
  return size;
}

}  // namespace verifyop::server
