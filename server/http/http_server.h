// The HTTP endpoint, for clients that have no gRPC.

#ifndef VERIFYOP_SERVER_HTTP_HTTP_SERVER_H_
#define VERIFYOP_SERVER_HTTP_HTTP_SERVER_H_

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/server.h"
#include "server/rpc/service_context.h"

namespace httplib {
class Server;
struct Request;
struct Response;
}  // namespace httplib

namespace verifyop::server {

struct HttpRequest;

struct HttpOptions {
  std::string host;  // An IPv6 address has brackets.
  int port = 0;
  TlsConfig tls;
  std::vector<std::string> host_names;  // Accepted in the Host header, besides addresses.
};

class HttpServer {
 public:
  using Clock = std::chrono::steady_clock;

  // `service_context` must outlive the result.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(HttpOptions options,
                                                           const ServiceContext& service_context);
  // Cancels the calls in progress, and waits until every connection has closed.
  ~HttpServer();

  // The bound port, which the OS assigns if the options have port 0.
  int port() const { return options_.port; }

  // Stops accepting connections, and cancels the calls that last until `deadline`.
  void BeginDrain(Clock::time_point deadline);
  // Returns whether every connection closed by shortly after that deadline.
  bool WaitUntilDrained() const;

 private:
  HttpServer(HttpOptions options, const ServiceContext& service_context);

  void ConfigureConnections();
  void AddRoutes();
  // The result refers to `request`, and cannot read its body.
  HttpRequest AdaptRequest(const httplib::Request& request) const;
  void ServeStoreRead(const httplib::Request& request, httplib::Response& response) const;

  HttpOptions options_;
  const ServiceContext& service_context_;
  std::unique_ptr<httplib::Server> server_;
  std::atomic<Clock::time_point> drain_deadline_ = Clock::time_point::max();
  std::future<bool> accept_loop_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_HTTP_HTTP_SERVER_H_
