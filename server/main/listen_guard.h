// Keeps a server from taking over the address of another. gRPC replaces any existing socket file,
// and starts even if it could bind only some of a host's addresses.

#ifndef VERIFYOP_SERVER_MAIN_LISTEN_GUARD_H_
#define VERIFYOP_SERVER_MAIN_LISTEN_GUARD_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/main/address.h"
#include "server/rpc/server.h"

namespace verifyop::server {

// Calls Server::Start(), unless another process listens on `address`. A socket file that no
// process listens on is replaced.
absl::StatusOr<std::unique_ptr<Server>> StartServerIfAddressIsFree(
    const ListenAddress& address, const ListenOptions& options,
    const ServiceContext& service_context);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_MAIN_LISTEN_GUARD_H_
