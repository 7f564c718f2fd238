// Adapts one HTTP request to the handlers, in protobuf's JSON mapping.

#ifndef VERIFYOP_SERVER_HTTP_HTTP_CALL_H_
#define VERIFYOP_SERVER_HTTP_HTTP_CALL_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/rpc/call.h"

namespace verifyop::server {

// Each callback returns whether to continue.
using HttpBytesCallback = absl::FunctionRef<bool(std::string_view bytes)>;
using HttpPartCallback = absl::FunctionRef<bool(std::string_view name)>;

struct HttpRequest {
  std::string peer;
  std::optional<std::string> authorization;
  bool is_multipart = false;
  // Passes the body to the callbacks as it arrives. Returns whether it was whole and well-formed.
  std::function<bool(HttpPartCallback on_part, HttpBytesCallback on_bytes)> read_body;
  std::function<absl::Status()> check_peer_is_waiting;
};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpReply {
  int status_code = 200;
  std::string body;
  std::string content_type = "application/json";
  HttpHeaders headers;
};

int ToHttpStatusCode(absl::StatusCode code);

// Returns the reply {"code": ..., "message": ...} for an error.
HttpReply MakeHttpErrorReply(absl::StatusCode code, std::string_view message);

class HttpCall final : public Call {
 public:
  HttpCall(const ServiceContext& service_context, std::string_view method, HttpRequest request);

  // Each returns the JSON of the response. Call one of them, once.
  absl::StatusOr<std::string> ServeVerifyOp();
  absl::StatusOr<std::string> ServeSweep();
  absl::StatusOr<std::string> ServeListOps();

  // Checks the request's token against the store's, reserves a call slot, and returns the store.
  absl::StatusOr<FailureStore*> AdmitStoreReader() {
    return Call::AdmitStoreReader(request_.authorization);
  }

  // Logs and counts the call.
  HttpReply Finish(absl::StatusOr<std::string> json);

  // Passes `body` to `write` in pieces. Returns false if that fails, or the peer reads too slowly.
  bool SendBody(std::string_view body, HttpBytesCallback write);

 private:
  class MultipartUpload;

  absl::Status CheckPeerIsWaiting() const override { return request_.check_peer_is_waiting(); }

  template <typename Request, typename Response>
  absl::StatusOr<std::string> ServeJson(absl::Status (*handler)(Call&, Request&, Response&));
  // Reads the body. Stops at the first error of a callback, and returns it.
  absl::Status ReadBody(absl::FunctionRef<absl::Status(std::string_view name)> on_part,
                        absl::FunctionRef<absl::Status(std::string_view bytes)> on_bytes);
  absl::Status ParseJsonRequest(std::string json, google::protobuf::Message& message);

  HttpRequest request_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_HTTP_HTTP_CALL_H_
