// The URL at which browsers reach the HTTP endpoint.

#ifndef VERIFYOP_SERVER_MAIN_PUBLIC_URL_H_
#define VERIFYOP_SERVER_MAIN_PUBLIC_URL_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/main/address.h"
#include "server/main/flags.h"

namespace verifyop::server {

// Validates `url`, the value of --public-url, and returns its host name.
absl::StatusOr<std::string> ParsePublicUrlHost(const std::string& url);

// Returns the URL of the list of stored failures, or "" if the flags and `http_address` give none.
std::string GetFailureListUrl(const ServerFlags& flags,
                              const std::optional<ListenAddress>& http_address);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_MAIN_PUBLIC_URL_H_
