// Refuses requests that a web page of another site made. A page can reach loopback, either from
// its own origin or under its own host name, which it resolves to 127.0.0.1 (DNS rebinding).

#ifndef VERIFYOP_SERVER_HTTP_ORIGIN_GUARD_H_
#define VERIFYOP_SERVER_HTTP_ORIGIN_GUARD_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace verifyop::server {

// `host` and `origin` are the values of those headers. Returns PERMISSION_DENIED unless `host`
// names an IP address, localhost or one of `host_names`, and `origin` is absent or that same host.
absl::Status ValidateHostAndOrigin(std::string_view host, std::optional<std::string_view> origin,
                                   std::span<const std::string> host_names);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_HTTP_ORIGIN_GUARD_H_
