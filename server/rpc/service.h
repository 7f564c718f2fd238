// Serves the handlers as the gRPC services of verifyop.v1.

#ifndef VERIFYOP_SERVER_RPC_SERVICE_H_
#define VERIFYOP_SERVER_RPC_SERVICE_H_

#include <memory>
#include <vector>

#include "grpcpp/impl/service_type.h"
#include "server/rpc/service_context.h"

namespace verifyop::server {

// `service_context` must outlive the result.
std::vector<std::unique_ptr<grpc::Service>> MakeServices(const ServiceContext& service_context);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_SERVICE_H_
