#include "server/http/http_server.h"

#include <httplib.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <limits>
#include <mutex>
#include <optional>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/strip.h"
#include "base/errors.h"
#include "server/http/failure_routes.h"
#include "server/http/http_call.h"
#include "server/http/origin_guard.h"

namespace verifyop::server {
namespace {

// The watchdog cannot interrupt a blocked read or write here, so this bounds how long a silent
// peer holds its reservation.
constexpr double kMaxSilenceSeconds = 10;
// Connections beyond --max-calls, which are idle or are being told that the server is busy.
constexpr int kSpareConnectionCount = 256;

struct HttpRoute {
  std::string_view path;
  std::string_view method;
  absl::StatusOr<std::string> (HttpCall::*serve)();
};

constexpr std::array<HttpRoute, 3> kHttpRoutes = {{
    {"/v1/verify", "VerifyOp", &HttpCall::ServeVerifyOp},
    {"/v1/sweep", "Sweep", &HttpCall::ServeSweep},
    {"/v1/ops", "ListOps", &HttpCall::ServeListOps},
}};

// Gives each connection a thread. In a pool, a small check would wait behind a long one.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(int max_count) : max_count_(max_count) {}

  bool enqueue(std::function<void()> serve_connection) override {
    const std::scoped_lock lock(mutex_);
    if (count_ == max_count_) return false;
    try {
      std::thread([this, serve_connection = std::move(serve_connection)] {
        serve_connection();
        const std::scoped_lock exit_lock(mutex_);
        --count_;
        thread_exited_.notify_all();
      }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    ++count_;
    return true;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    thread_exited_.wait(lock, [&] { return count_ == 0; });
  }

 private:
  const int max_count_;
  std::mutex mutex_;
  std::condition_variable thread_exited_;
  int count_ = 0;
};

std::unique_ptr<httplib::Server> MakeHttplibServer(const TlsConfig& tls) {
  if (tls.certificate.empty()) return std::make_unique<httplib::Server>();
  return std::make_unique<httplib::SSLServer>(httplib::SSLServer::PemMemory{
      tls.certificate.data(), tls.certificate.size(), tls.key.data(), tls.key.size(),
      tls.client_ca.empty() ? nullptr : tls.client_ca.data(), tls.client_ca.size(), nullptr});
}

std::optional<std::string> FindHeader(const httplib::Request& request, const std::string& name) {
  return request.has_header(name) ? std::optional(request.get_header_value(name)) : std::nullopt;
}

// Valid once the body has been read.
bool HasPeerClosed(const httplib::Request& request) {
  if (request.ssl == nullptr) return request.is_connection_closed();
  // The library takes TLS's closing alert for data. No client sends any before its reply.
  pollfd socket = {.fd = SSL_get_fd(static_cast<const SSL*>(request.ssl)), .events = POLLIN};
  return poll(&socket, 1, 0) > 0;
}

bool ReadHttpBody(const httplib::Request& request, const httplib::ContentReader& reader,
                  HttpPartCallback on_part, HttpBytesCallback on_bytes) {
  const auto receive = [&](const char* bytes, size_t size) { return on_bytes({bytes, size}); };
  if (!request.is_multipart_form_data()) return reader(receive);
  return reader([&](const httplib::FormData& part) { return on_part(part.name); }, receive);
}

void SetHttpReply(HttpReply reply, httplib::Response& response) {
  response.status = reply.status_code;
  response.headers.insert(reply.headers.begin(), reply.headers.end());
  response.set_content(std::move(reply.body), reply.content_type);
}

void SetCallReply(const std::shared_ptr<HttpCall>& call, HttpReply reply,
                  httplib::Response& response) {
  reply.headers.emplace_back("verifyop-request-id", call->id());
  const size_t size = reply.body.size();
  if (size <= kShortReplyBytes) return SetHttpReply(std::move(reply), response);
  response.headers.insert(reply.headers.begin(), reply.headers.end());
  // The provider keeps the call, and so its reservation, until the reply is sent.
  response.set_content_provider(
      size, reply.content_type,
      [call, body = std::move(reply.body)](size_t offset, size_t length, httplib::DataSink& sink) {
        return call->SendBody(
            std::string_view(body).substr(offset, length),
            [&](std::string_view bytes) { return sink.write(bytes.data(), bytes.size()); });
      });
}

void ServeHttpCall(const HttpRoute& route, const std::shared_ptr<HttpCall>& call,
                   httplib::Response& response) {
  absl::StatusOr<std::string> json;
  const absl::Status status = CatchExceptions([&] {
    json = std::invoke(route.serve, *call);
    return json.status();
  });
  SetCallReply(call, call->Finish(status.ok() ? std::move(json) : status), response);
}

bool IsStoreRead(const httplib::Request& request) {
  return (request.method == "GET" || request.method == "HEAD") && IsFailureRoute(request.path);
}

// Runs before the library reads a body, which it would hold whole for a route that we lack.
absl::Status ValidateHttpRequest(const httplib::Request& request, const HttpOptions& options) {
  absl::Status status = ValidateHostAndOrigin(request.get_header_value("Host"),
                                              FindHeader(request, "Origin"), options.host_names);
  const bool is_rpc = request.method == "POST" &&
                      std::ranges::contains(kHttpRoutes, request.path, &HttpRoute::path);
  if (status.ok() && !is_rpc && !IsStoreRead(request)) {
    return absl::NotFoundError(
        "the routes are POST /v1/verify, POST /v1/sweep, POST /v1/ops and GET /failures");
  }
  return status;
}

}  // namespace

HttpServer::HttpServer(HttpOptions options, const ServiceContext& service_context)
    : options_(std::move(options)),
      service_context_(service_context),
      server_(MakeHttplibServer(options_.tls)) {}

HttpServer::~HttpServer() { BeginDrain(Clock::now()); }

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    HttpOptions options, const ServiceContext& service_context) {
  std::unique_ptr<HttpServer> http(new HttpServer(std::move(options), service_context));
  httplib::Server& server = *http->server_;
  if (!server.is_valid()) return InvalidArgumentError("the TLS files are not valid (--tls-cert)");
  http->ConfigureConnections();
  http->AddRoutes();

  const std::string host(absl::StripSuffix(absl::StripPrefix(http->options_.host, "["), "]"));
  const int port = http->options_.port;
  if (port == 0) http->options_.port = server.bind_to_any_port(host);
  if (port == 0 ? http->port() < 0 : !server.bind_to_port(host, port)) {
    return InvalidArgumentError("cannot listen on ", http->options_.host, ":", port,
                                ": the port is in use, or the address is not this host's "
                                "(--http-listen)");
  }
  http->accept_loop_ = std::async(std::launch::async, &httplib::Server::listen_after_bind, &server);
  server.wait_until_ready();
  return http;
}

void HttpServer::BeginDrain(Clock::time_point deadline) {
  if (drain_deadline_.exchange(deadline) == Clock::time_point::max()) server_->stop();
}

bool HttpServer::WaitUntilDrained() const {
  return accept_loop_.wait_until(drain_deadline_.load() + std::chrono::seconds(1)) ==
         std::future_status::ready;
}

void HttpServer::ConfigureConnections() {
  const ServerLimits& limits = service_context_.admission.limits();
  server_->new_task_queue = [max_count = limits.max_calls + kSpareConnectionCount] {
    return new ConnectionThreads(max_count);
  };
  // The default, SO_REUSEPORT, would let a second server silently receive some of the calls.
  server_->set_socket_options(
      [](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  server_->set_tcp_nodelay(true);
  server_->set_keep_alive_max_count(10'000);
  server_->set_payload_max_length(std::numeric_limits<size_t>::max());  // Admission limits it.
  const std::chrono::duration<double> timeout(
      std::min(limits.max_transfer_seconds, kMaxSilenceSeconds));
  server_->set_read_timeout(std::chrono::duration_cast<std::chrono::milliseconds>(timeout));
  server_->set_write_timeout(std::chrono::duration_cast<std::chrono::milliseconds>(timeout));
}

HttpRequest HttpServer::AdaptRequest(const httplib::Request& request) const {
  return {.peer = absl::StrCat("http:", request.remote_addr, ":", request.remote_port),
          .authorization = FindHeader(request, "Authorization"),
          .is_multipart = request.is_multipart_form_data(),
          .check_peer_is_waiting = [this, &request] {
            if (Clock::now() >= drain_deadline_.load())
              return absl::UnavailableError("the server is shutting down");
            return HasPeerClosed(request) ? absl::CancelledError("the connection was closed")
                                          : absl::OkStatus();
          }};
}

void HttpServer::ServeStoreRead(const httplib::Request& request,
                                httplib::Response& response) const {
  HttpRequest adapted = AdaptRequest(request);
  adapted.authorization = ConvertBasicToBearer(std::move(adapted.authorization));
  const auto call = std::make_shared<HttpCall>(service_context_, "ReadStore", std::move(adapted));
  SetCallReply(call, ServeFailureRoute(*call, request.path, request.params), response);
}

void HttpServer::AddRoutes() {
  server_->set_pre_routing_handler(
      [this](const httplib::Request& request, httplib::Response& response) {
        if (const absl::Status status = ValidateHttpRequest(request, options_); !status.ok()) {
          SetHttpReply(MakeHttpErrorReply(status.code(), status.message()), response);
        } else if (IsStoreRead(request)) {
          // For a route of its own, the library would first read any body whole.
          ServeStoreRead(request, response);
        } else {
          return httplib::Server::HandlerResponse::Unhandled;
        }
        return httplib::Server::HandlerResponse::Handled;
      });
  for (const HttpRoute& route : kHttpRoutes) {
    const auto serve = [this, &route](const httplib::Request& request, httplib::Response& response,
                                      const httplib::ContentReader& reader) {
      HttpRequest adapted = AdaptRequest(request);
      adapted.read_body = std::bind_front(ReadHttpBody, std::cref(request), std::cref(reader));
      ServeHttpCall(route,
                    std::make_shared<HttpCall>(service_context_, route.method, std::move(adapted)),
                    response);
    };
    server_->Post(std::string(route.path), serve);
  }
}

}  // namespace verifyop::server
