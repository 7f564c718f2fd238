#include "client/cli/session.h"

#include <memory>
#include <utility>

#include "absl/status/status_macros.h"

namespace verifyop::cli {

absl::StatusOr<Session> OpenSession(ClientOptions options) {
  options.detect_device = false;  // The command's tensors may come from any device.
  if (!options.server.empty()) return Session{nullptr, Client(std::move(options))};
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<PrivateServer> server, PrivateServer::Start());
  // Ignore the environment's credentials, which are for remote servers. Do not retry an unreachable
  // server: a child process that has exited is not restarted.
  Client client({.server = server->address(),
                 .timeout_seconds = options.timeout_seconds > 0 ? options.timeout_seconds : 3600,
                 .use_environment = false,
                 .unreachable_seconds = 0,
                 .busy_seconds = 3600,
                 .detect_device = false});
  return Session{std::move(server), std::move(client)};
}

}  // namespace verifyop::cli
