// Validates the listen addresses and loads the credentials named by the flags.

#ifndef VERIFYOP_SERVER_MAIN_SECURITY_H_
#define VERIFYOP_SERVER_MAIN_SECURITY_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/main/address.h"
#include "server/main/flags.h"
#include "server/rpc/server.h"
#include "server/rpc/tokens.h"

namespace verifyop::server {

struct ListenerConfig {
  ListenAddress rpc_address;
  std::optional<ListenAddress> http_address;
  std::optional<ListenAddress> metrics_address;
  TlsConfig tls;
  std::optional<BearerTokens> tokens;
  std::optional<BearerTokens> store_tokens;
  std::vector<std::string> http_host_names;
};

// Reads the credential files. Returns an error for a non-local address that lacks authentication,
// TLS or the matching --allow-* flag.
absl::StatusOr<ListenerConfig> LoadListenerConfig(const ServerFlags& flags);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_MAIN_SECURITY_H_
