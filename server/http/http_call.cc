#include "server/http/http_call.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/type_resolver_util.h"
#include "server/rpc/handlers.h"

namespace verifyop::server {

int ToHttpStatusCode(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kFailedPrecondition:
      return 409;
    case kResourceExhausted:
      return 413;
    case kUnimplemented:
      return 501;
    // Both may be retried. Some HTTP libraries resend a request by themselves after a 408.
    case kCancelled:
    case kUnavailable:
      return 503;
    default:
      return 500;
  }
}

namespace {

absl::StatusOr<std::string> SerializeToJson(const google::protobuf::Message& message) {
  std::string json;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(message, &json));
  return std::move(json) + "\n";
}

absl::Status AppendJsonBytes(std::string_view bytes, std::string& json) {
  if (json.size() + bytes.size() > kMaxMessageBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the request has more than ", kMaxMessageBytes,
                     " bytes of JSON; send large tensors as parts, with streamed_bytes"));
  }
  json += bytes;
  return absl::OkStatus();
}

}  // namespace

// Receives the part "request", admits the check, and then receives a part for each streamed tensor.
class HttpCall::MultipartUpload {
 public:
  explicit MultipartUpload(HttpCall& call) : call_(call) {}

  absl::Status BeginPart(std::string_view name) {
    if (part_count_++ == 0) {
      if (name != "request") return InvalidArgumentError("the first part must be named request");
      watch_.emplace(call_);
      return absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(EndPart());
    if (buffers_.size() == streamed_.size()) {
      return InvalidArgumentError("there are more parts than the ", streamed_.size(),
                                  " tensors that set streamed_bytes");
    }
    const auto size = static_cast<int64_t>(streamed_[buffers_.size()].bytes);
    buffers_.push_back(core::Tensor::Allocate(DType::kU8, {size}));
    received_bytes_ = 0;
    return absl::OkStatus();
  }

  absl::Status AppendBytes(std::string_view bytes) {
    if (bytes.empty()) return absl::OkStatus();
    watch_->watch.RecordBytes(std::ssize(bytes));
    if (buffers_.empty()) return AppendJsonBytes(bytes, json_);
    const StreamedTensor& tensor = streamed_[buffers_.size() - 1];
    if (bytes.size() > tensor.bytes - received_bytes_) {
      return InvalidArgumentError("the part for ", tensor.field, " has more than its ",
                                  tensor.bytes, " streamed_bytes");
    }
    std::memcpy(static_cast<char*>(buffers_.back().mutable_data()) + received_bytes_, bytes.data(),
                bytes.size());
    received_bytes_ += bytes.size();
    return absl::OkStatus();
  }

  // Call it after the last part.
  absl::Status RunCheck(v1::VerifyOpResponse& response) {
    if (part_count_ == 0) return InvalidArgumentError("the body has no part named request");
    ABSL_RETURN_IF_ERROR(EndPart());
    watch_.reset();
    if (buffers_.size() < streamed_.size())
      return InvalidArgumentError("there is no part for ", streamed_[buffers_.size()].field);
    call_.RecordUploadDuration();
    return RunStreamedCheck(call_, header_, buffers_, response);
  }

 private:
  // Lets an optional hold a watch, which cannot be moved.
  struct UploadWatch {
    explicit UploadWatch(HttpCall& call) : watch(call.WatchTransfer()) {}
    TransferWatchdog::ScopedWatch watch;
  };

  absl::Status EndPart() {
    if (buffers_.empty()) return AdmitHeader();
    const StreamedTensor& tensor = streamed_[buffers_.size() - 1];
    if (received_bytes_ == tensor.bytes) return absl::OkStatus();
    return InvalidArgumentError("the part for ", tensor.field, " has ", received_bytes_,
                                " bytes, but its streamed_bytes is ", tensor.bytes);
  }

  absl::Status AdmitHeader() {
    watch_.reset();  // A reservation must not change while it is watched.
    ABSL_RETURN_IF_ERROR(call_.ParseJsonRequest(std::move(json_), header_));
    ABSL_ASSIGN_OR_RETURN(streamed_,
                          AdmitStreamedCheck(call_, header_, ReferenceTransfer::kInMessage));
    watch_.emplace(call_);
    return absl::OkStatus();
  }

  HttpCall& call_;
  std::optional<UploadWatch> watch_;
  size_t part_count_ = 0;
  std::string json_;
  v1::VerifyOpRequest header_;
  std::vector<StreamedTensor> streamed_;
  std::vector<core::Tensor> buffers_;
  size_t received_bytes_ = 0;  // Of the last of `buffers_`.
};

HttpReply MakeHttpErrorReply(absl::StatusCode code, std::string_view message) {
  google::protobuf::Struct error;
  (*error.mutable_fields())["code"].set_string_value(absl::StatusCodeToString(code));
  (*error.mutable_fields())["message"].set_string_value(message);
  HttpReply reply = {ToHttpStatusCode(code), SerializeToJson(error).value_or("{}")};
  // Swift 6.0 on Linux crashes on a challenge that has no parameter.
  if (code == absl::StatusCode::kUnauthenticated)
    reply.headers.emplace_back("WWW-Authenticate", R"(Bearer realm="verifyop")");
  return reply;
}

HttpCall::HttpCall(const ServiceContext& service_context, std::string_view method,
                   HttpRequest request)
    : Call(service_context, method, request.peer), request_(std::move(request)) {}

template <typename Request, typename Response>
absl::StatusOr<std::string> HttpCall::ServeJson(UnaryHandler<Request, Response> handler) {
  ABSL_RETURN_IF_ERROR(Admit(request_.authorization));
  std::string json;
  {
    TransferWatchdog::ScopedWatch watch = WatchTransfer();
    ABSL_RETURN_IF_ERROR(ReadBody(
        [](std::string_view) { return InvalidArgumentError("the body must be JSON, not parts"); },
        [&](std::string_view bytes) {
          watch.RecordBytes(std::ssize(bytes));
          return AppendJsonBytes(bytes, json);
        }));
  }
  std::remove_const_t<Request> request;
  ABSL_RETURN_IF_ERROR(ParseJsonRequest(json.empty() ? "{}" : std::move(json), request));
  Response response;
  ABSL_RETURN_IF_ERROR(handler(*this, request, response));
  return SerializeToJson(response);
}

absl::StatusOr<std::string> HttpCall::ServeVerifyOp() {
  if (!request_.is_multipart) return ServeJson(HandleVerifyOp);
  ABSL_RETURN_IF_ERROR(Admit(request_.authorization));
  MultipartUpload upload(*this);
  ABSL_RETURN_IF_ERROR(ReadBody([&](std::string_view name) { return upload.BeginPart(name); },
                                [&](std::string_view bytes) { return upload.AppendBytes(bytes); }));
  v1::VerifyOpResponse response;
  ABSL_RETURN_IF_ERROR(upload.RunCheck(response));
  return SerializeToJson(response);
}

absl::StatusOr<std::string> HttpCall::ServeSweep() { return ServeJson(HandleSweep); }

absl::StatusOr<std::string> HttpCall::ServeListOps() { return ServeJson(HandleListOps); }

HttpReply HttpCall::Finish(absl::StatusOr<std::string> json) {
  const std::string message = RecordCompletion(json.status());
  if (!json.ok()) return MakeHttpErrorReply(json.status().code(), message);
  return {.body = *std::move(json)};
}

bool HttpCall::SendBody(std::string_view body, HttpBytesCallback write) {
  TransferWatchdog::ScopedWatch watch = WatchTransfer();
  while (!body.empty()) {
    const std::string_view piece = body.substr(0, kShortReplyBytes);
    if (!CheckCancelled().ok() || !write(piece)) return false;
    watch.RecordBytes(std::ssize(piece));
    body.remove_prefix(piece.size());
  }
  return true;
}

absl::Status HttpCall::ReadBody(absl::FunctionRef<absl::Status(std::string_view name)> on_part,
                                absl::FunctionRef<absl::Status(std::string_view bytes)> on_bytes) {
  absl::Status status;
  const auto run_callback = [&](auto callback, std::string_view argument) {
    status = CheckStalled();
    if (status.ok()) status = callback(argument);
    return status.ok();
  };
  const bool is_whole =
      request_.read_body([&](std::string_view name) { return run_callback(on_part, name); },
                         [&](std::string_view bytes) { return run_callback(on_bytes, bytes); });
  if (is_whole || !status.ok()) return status;
  ABSL_RETURN_IF_ERROR(CheckCancelled());
  return InvalidArgumentError("the body stalled, was cut short, or is not valid multipart data");
}

// The JSON is converted to the wire format first, whose parsed size can be bounded.
absl::Status HttpCall::ParseJsonRequest(std::string json, google::protobuf::Message& message) {
  static const std::unique_ptr<google::protobuf::util::TypeResolver> resolver(
      google::protobuf::util::NewTypeResolverForDescriptorPool(
          "", google::protobuf::DescriptorPool::generated_pool()));
  // The conversion copies a nested message into its parent, and "0," can become 10 bytes.
  ABSL_RETURN_IF_ERROR(
      ReserveMessageMemory(4 * std::ssize(json) + 32 * std::ranges::count(json, ',')));
  std::string wire_bytes;
  const absl::Status status = google::protobuf::json::JsonToBinaryString(
      resolver.get(), absl::StrCat("/", message.GetTypeName()), std::exchange(json, {}),
      &wire_bytes);
  if (!status.ok()) return InvalidArgumentError(status.message());
  const grpc::Slice slice(wire_bytes.data(), wire_bytes.size(), grpc::Slice::STATIC_SLICE);
  grpc::ByteBuffer bytes(&slice, 1);
  return ParseRequest(bytes, message);
}

}  // namespace verifyop::server
