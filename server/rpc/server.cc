#include "server/rpc/server.h"

#include <algorithm>

#include "base/errors.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/rpc/service.h"

namespace verifyop::server {
namespace {

constexpr int kMinPingIntervalMs = 5000;
// Idle threads that are kept for later calls. With gRPC's 2, a busy server
// starts a thread for almost every call.
constexpr int kMaxIdleThreads = 32;

std::shared_ptr<grpc::ServerCredentials> MakeServerCredentials(const TlsConfig& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.client_ca;
  options.pem_key_cert_pairs.push_back({tls.key, tls.certificate});
  return grpc::SslServerCredentials(options);
}

void ConfigureServerBuilder(const ListenOptions& options, const ServerLimits& limits,
                            grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Each connection keeps a read buffer of up to twice its largest recent burst, and only the quota
  // stops their total from growing. It must still hold several whole messages.
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(std::max(limits.max_memory_bytes / 4, 128 * kMiB)));
  // Admission counts the bytes received, and tensor data compresses poorly.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);  // Channelz statistics are unused.
  // A second server on the same port must fail, instead of silently receiving some of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kMinPingIntervalMs);
  if (options.max_connection_seconds > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               options.max_connection_seconds * 1000);
  }
}

}  // namespace

Server::Server() = default;
Server::~Server() = default;

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ListenOptions& options,
                                                      const ServiceContext& service_context) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  std::unique_ptr<Server> server(new Server);
  server->services_ = MakeServices(service_context);

  grpc::ServerBuilder builder;
  ConfigureServerBuilder(options, service_context.admission.limits(), builder);
  for (const auto& service : server->services_) builder.RegisterService(service.get());
  builder.AddListeningPort(options.address, MakeServerCredentials(options.tls), &server->port_);
  server->server_ = builder.BuildAndStart();
  if (server->server_ == nullptr) {
    return InvalidArgumentError(
        "cannot listen on ", options.address,
        ": the port is in use, the address is not this host's",
        options.tls.certificate.empty() ? "" : " or the TLS files are not valid", " (--listen)");
  }
  server->server_->GetHealthCheckService()->SetServingStatus("verifyop.v1.VerifierService", true);
  return server;
}

void Server::Drain(std::chrono::duration<double> grace_period) {
  using Clock = std::chrono::system_clock;
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(Clock::now() + std::chrono::duration_cast<Clock::duration>(grace_period));
}

}  // namespace verifyop::server
