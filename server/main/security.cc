#include "server/main/security.h"

#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/main/public_url.h"

namespace verifyop::server {
namespace {

// An empty file is an error: it would silently turn its protection off.
absl::StatusOr<std::string> ReadOptionalFile(const std::string& path) {
  std::ostringstream text;
  if (!path.empty() && !(text << std::ifstream(path).rdbuf())) {
    return InvalidArgumentError(path, " is empty or cannot be read");
  }
  return text.str();
}

absl::StatusOr<std::optional<BearerTokens>> ReadOptionalTokens(const std::string& path) {
  if (path.empty()) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadOptionalFile(path));
  const absl::StatusOr<BearerTokens> tokens = BearerTokens::Parse(text);
  if (!tokens.ok()) return InvalidArgumentError(path, ": ", tokens.status().message());
  return *tokens;
}

// `text`, the value of `flag`, is an address beyond loopback that receives tokens.
absl::Status ValidateTokenTransport(const ServerFlags& flags, std::string_view flag,
                                    std::string_view text) {
  if (!flags.tls_cert.empty() || flags.allow_plaintext_tokens) return absl::OkStatus();
  return InvalidArgumentError(
      flag, " ", text,
      " would have tokens cross the network unencrypted, so it needs --tls-cert and "
      "--tls-key, or --allow-plaintext-tokens");
}

// Also validates the other flags that a store depends on.
absl::StatusOr<std::optional<BearerTokens>> ReadStoreTokens(const ServerFlags& flags,
                                                            const ListenerConfig& config) {
  if (!config.http_address && flags.public_url.empty()) {
    return InvalidArgumentError(
        "--store-dir needs --http-listen, or the --public-url of a server that shares the "
        "directory");
  }
  if (flags.store_token_file.empty()) {
    if (config.tokens || !config.http_address) return config.tokens;
    return InvalidArgumentError(
        "--store-dir serves callers' tensors, so it needs --store-token-file or --token-file");
  }
  if (config.http_address && !config.http_address->IsLocal()) {
    ABSL_RETURN_IF_ERROR(ValidateTokenTransport(flags, "--http-listen", flags.http_listen));
  }
  return ReadOptionalTokens(flags.store_token_file);
}

// Parses `text`, the value of `flag`, as an address on which checks are served.
absl::StatusOr<ListenAddress> ParseServiceAddress(const ServerFlags& flags, std::string_view flag,
                                                  std::string_view text) {
  ABSL_ASSIGN_OR_RETURN(ListenAddress address, ListenAddress::Parse(text));
  if (address.IsLocal()) return address;
  if (flags.token_file.empty() && flags.tls_client_ca.empty() && !flags.allow_unauthenticated) {
    return InvalidArgumentError(
        flag, " ", text,
        " lets other machines in, so it needs --token-file, --tls-client-ca or "
        "--allow-unauthenticated");
  }
  if (!flags.token_file.empty()) {
    ABSL_RETURN_IF_ERROR(ValidateTokenTransport(flags, flag, text));
  }
  return address;
}

absl::StatusOr<ListenAddress> ParseMetricsAddress(const ServerFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(ListenAddress address, ListenAddress::Parse(flags.metrics_listen));
  if (!address.socket_path.empty())
    return InvalidArgumentError("--metrics-listen takes HOST:PORT or off");
  if (!address.IsLocal() && !flags.allow_remote_metrics) {
    return InvalidArgumentError(
        "--metrics-listen ", flags.metrics_listen,
        " shows device names to other machines, so it needs --allow-remote-metrics");
  }
  return address;
}

}  // namespace

absl::StatusOr<ListenerConfig> LoadListenerConfig(const ServerFlags& flags) {
  ListenerConfig config;
  ABSL_ASSIGN_OR_RETURN(config.rpc_address, ParseServiceAddress(flags, "--listen", flags.listen));
  if (flags.http_listen != "off") {
    ABSL_ASSIGN_OR_RETURN(config.http_address,
                          ParseServiceAddress(flags, "--http-listen", flags.http_listen));
    if (!config.http_address->socket_path.empty())
      return InvalidArgumentError("--http-listen takes HOST:PORT or off");
  }
  if (flags.metrics_listen != "off") {
    ABSL_ASSIGN_OR_RETURN(config.metrics_address, ParseMetricsAddress(flags));
  }
  ABSL_ASSIGN_OR_RETURN(config.tls.certificate, ReadOptionalFile(flags.tls_cert));
  ABSL_ASSIGN_OR_RETURN(config.tls.key, ReadOptionalFile(flags.tls_key));
  ABSL_ASSIGN_OR_RETURN(config.tls.client_ca, ReadOptionalFile(flags.tls_client_ca));
  ABSL_ASSIGN_OR_RETURN(config.tokens, ReadOptionalTokens(flags.token_file));
  if (!flags.store_directory.empty()) {
    ABSL_ASSIGN_OR_RETURN(config.store_tokens, ReadStoreTokens(flags, config));
  }
  config.http_host_names = flags.http_hosts;
  if (!flags.public_url.empty()) {
    ABSL_ASSIGN_OR_RETURN(config.http_host_names.emplace_back(),
                          ParsePublicUrlHost(flags.public_url));
  }
  return config;
}

}  // namespace verifyop::server
