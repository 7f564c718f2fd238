// A client connected to the --server address or, without one, to a private server process.

#ifndef VERIFYOP_CLIENT_CLI_SESSION_H_
#define VERIFYOP_CLIENT_CLI_SESSION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "client/cli/private_server.h"
#include "verifyop/client.h"

namespace verifyop::cli {

struct Session {
  std::unique_ptr<PrivateServer> server;
  Client client;
};

absl::StatusOr<Session> OpenSession(ClientOptions options);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SESSION_H_
