// The gRPC server: the service, health and reflection on one address.

#ifndef VERIFYOP_SERVER_RPC_SERVER_H_
#define VERIFYOP_SERVER_RPC_SERVER_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/service_context.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace verifyop::server {

// The contents of PEM files. No certificate means no TLS.
struct TlsConfig {
  std::string certificate;
  std::string key;
  std::string client_ca;  // If set, clients need a certificate signed by this CA.
};

struct ListenOptions {
  std::string address;  // HOST:PORT or unix:PATH
  TlsConfig tls;
  // Maximum connection age, which makes clients reconnect and find new replicas. 0 is unlimited.
  int max_connection_seconds = 0;
};

class Server {
 public:
  // `service_context` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ListenOptions& options,
                                                       const ServiceContext& service_context);
  ~Server();

  // The bound port, which the OS assigns if the address has port 0.
  int port() const { return port_; }

  // Rejects new calls and waits for those in progress, cancelling them after `grace_period`.
  void Drain(std::chrono::duration<double> grace_period);

 private:
  Server();

  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_SERVER_H_
