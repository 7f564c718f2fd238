// The transport over the server's HTTP endpoint, for builds without gRPC.

#include "client/cpp/transport.h"

#include <httplib.h>
#include <pthread.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <exception>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "client/cpp/endpoint.h"
#include "client/cpp/http/proto_json.h"
#include "client/cpp/request.h"

namespace verifyop::client {
namespace {

#ifdef CPPHTTPLIB_OPENSSL_SUPPORT
constexpr bool kHasTls = true;
#else
constexpr bool kHasTls = false;
#endif

constexpr std::chrono::seconds kConnectTimeout(5);
// The deadline ends a call. This only has to exceed it, and to fit the milliseconds of poll().
constexpr std::chrono::hours kSocketTimeout(24 * 24);
constexpr size_t kUploadChunkBytes = size_t{256} << 10;

// A write to a closed connection must not kill the test. Darwin sends SIGPIPE to the process,
// unless the socket has this option.
void ConfigureSocket([[maybe_unused]] socket_t socket) {
#ifdef SO_NOSIGPIPE
  httplib::set_socket_opt(socket, SOL_SOCKET, SO_NOSIGPIPE, 1);
#endif
}

// Linux sends SIGPIPE to the thread that writes, and discards it when that thread exits.
void BlockSigpipeInThread() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

// Returns a part that is read from the caller's buffer while it is sent.
httplib::FormDataProvider MakeTensorPart(const Tensor& tensor) {
  const auto write_tensor = [&tensor](size_t /*offset*/, httplib::DataSink& sink) {
    for (size_t start = 0; start < tensor.bytes; start += kUploadChunkBytes) {
      const size_t size = std::min(kUploadChunkBytes, tensor.bytes - start);
      if (!sink.write(static_cast<const char*>(tensor.data) + start, size)) return false;
    }
    sink.done();
    return true;
  };
  return {.name = "tensor", .provider = write_tensor};
}

httplib::Result PostRequest(httplib::Client& client, const std::string& path,
                            const std::string& json, std::span<const Tensor> streamed_tensors) {
  if (streamed_tensors.empty()) return client.Post(path, json, "application/json");
  httplib::FormDataProviderItems parts;
  parts.reserve(streamed_tensors.size());
  for (const Tensor& tensor : streamed_tensors) parts.push_back(MakeTensorPart(tensor));
  return client.Post(path, {}, {{.name = "request", .content = json}}, parts);
}

CallStatus::Code ClassifyHttpError(int status_code) {
  switch (status_code) {
    case httplib::Unauthorized_401:
      return CallStatus::Code::kUnauthenticated;
    case httplib::NotImplemented_501:
      return CallStatus::Code::kUnsupported;
    // A proxy gives 502 or 504 when a replica fails.
    case httplib::BadGateway_502:
    case httplib::ServiceUnavailable_503:
    case httplib::GatewayTimeout_504:
      return CallStatus::Code::kBusy;
    default:
      return CallStatus::Code::kRejected;
  }
}

// Each call has its own connection, so calls share no state.
class HttpTransport final : public Transport {
 public:
  explicit HttpTransport(const Endpoint& endpoint)
      : endpoint_(endpoint),
        authority_(endpoint.address.substr(0, endpoint.address.find('/'))),
        path_prefix_(endpoint.address.substr(authority_.size())) {}

  CallStatus Verify(const Request& request, Clock::time_point deadline,
                    v1::VerifyOpResponse& reply) const override {
    return Call("/v1/verify", request.header, request.streamed_tensors, deadline, reply);
  }

  CallStatus Sweep(const v1::SweepRequest& request, Clock::time_point deadline,
                   v1::SweepResponse& reply) const override {
    return Call("/v1/sweep", request, {}, deadline, reply);
  }

  CallStatus ListOps(const v1::ListOpsRequest& request, Clock::time_point deadline,
                     v1::ListOpsResponse& reply) const override {
    return Call("/v1/ops", request, {}, deadline, reply);
  }

 private:
  using Code = CallStatus::Code;

  template <typename Message, typename Reply>
  CallStatus Call(const std::string& route, const Message& message,
                  std::span<const Tensor> streamed_tensors, Clock::time_point deadline,
                  Reply& reply) const {
    const std::string json = plain::EncodeJson(message).dump(
        /*indent=*/-1, ' ', /*ensure_ascii=*/false, plain::Json::error_handler_t::replace);
    httplib::Response response;
    CallStatus status = Exchange(route, json, streamed_tensors, deadline, response);
    if (status.code != Code::kOk) return status;
    try {
      plain::Json body = plain::Json::parse(response.body);
      if (response.status != httplib::OK_200) {
        return {ClassifyHttpError(response.status), body.at("message").get<std::string>()};
      }
      plain::DecodeJson(body, reply = {});
      return {};
    } catch (const std::exception&) {
      return {ClassifyHttpError(response.status), endpoint_.options.server + " gave HTTP status " +
                                                      std::to_string(response.status) +
                                                      ", and no reply of a verifyop server"};
    }
  }

  // Returns kOk if there is a `response`, whatever its status.
  CallStatus Exchange(const std::string& route, const std::string& json,
                      std::span<const Tensor> streamed_tensors, Clock::time_point deadline,
                      httplib::Response& response) const {
    if (endpoint_.tls && !kHasTls) {
      return {Code::kRejected, "the connection to " + endpoint_.options.server +
                                   " needs TLS, but this client was built without OpenSSL"};
    }
    httplib::Client client((endpoint_.tls ? "https://" : "http://") + authority_,
                           endpoint_.options.cert_file, endpoint_.options.key_file);
    if (endpoint_.address.starts_with("unix:") || !client.is_valid()) {
      return {Code::kRejected, "the address " + endpoint_.options.server +
                                   " is not HOST:PORT, or the client certificate is not valid"};
    }
    ConfigureClient(client, deadline);

    // The library's timeouts apply to each read and write, so another thread enforces the deadline.
    std::future<httplib::Result> future = std::async(std::launch::async, [&] {
      BlockSigpipeInThread();
      return PostRequest(client, path_prefix_ + route, json, streamed_tensors);
    });
    if (future.wait_until(deadline) == std::future_status::timeout) {
      // stop() has no effect before the request has started.
      do {
        client.stop();
      } while (future.wait_for(std::chrono::milliseconds(10)) == std::future_status::timeout);
      return {Code::kTimedOut};
    }
    httplib::Result result = future.get();
    if (!result) return {Code::kUnreachable, httplib::to_string(result.error()) + " (HTTP)"};
    response = std::move(*result);
    return {};
  }

  void ConfigureClient(httplib::Client& client, Clock::time_point deadline) const {
    const Clock::duration remaining = std::max(deadline - Clock::now(), Clock::duration::zero());
    client.set_connection_timeout(std::min<Clock::duration>(remaining, kConnectTimeout));
    client.set_read_timeout(kSocketTimeout);
    client.set_write_timeout(kSocketTimeout);
    client.set_tcp_nodelay(true);
    client.set_socket_options(ConfigureSocket);
    client.set_bearer_token_auth(endpoint_.options.token);
#ifdef CPPHTTPLIB_OPENSSL_SUPPORT
    client.set_ca_cert_path(endpoint_.options.ca_file);
#endif
  }

  const Endpoint& endpoint_;
  const std::string authority_;
  const std::string path_prefix_;
};

}  // namespace

std::string_view Transport::GetDefaultServer() { return "127.0.0.1:50080"; }

std::unique_ptr<Transport> Transport::Open(const Endpoint& endpoint) {
  return std::make_unique<HttpTransport>(endpoint);
}

}  // namespace verifyop::client
