#include "server/http/origin_guard.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstddef>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace verifyop::server {
namespace {

std::string_view RemovePort(std::string_view host) {
  const size_t index = host.find_last_not_of("0123456789");
  return index != std::string_view::npos && host[index] == ':' ? host.substr(0, index) : host;
}

bool IsIpAddress(std::string_view name) {
  in6_addr address{};
  if (name.starts_with('[') && name.ends_with(']'))
    return inet_pton(AF_INET6, std::string(name.substr(1, name.size() - 2)).c_str(), &address) == 1;
  return inet_pton(AF_INET, std::string(name).c_str(), &address) == 1;
}

}  // namespace

absl::Status ValidateHostAndOrigin(std::string_view host, std::optional<std::string_view> origin,
                                   std::span<const std::string> host_names) {
  const std::string_view name = RemovePort(host);
  const auto equals_name = [&](std::string_view other) {
    return absl::EqualsIgnoreCase(name, other);
  };
  if (!IsIpAddress(name) && !equals_name("localhost") &&
      std::ranges::none_of(host_names, equals_name)) {
    return absl::PermissionDeniedError(
        "the Host header is not an IP address, localhost or a name given with --http-host");
  }
  // Either scheme, because a proxy may terminate TLS.
  if (origin && !absl::EqualsIgnoreCase(*origin, absl::StrCat("http://", host)) &&
      !absl::EqualsIgnoreCase(*origin, absl::StrCat("https://", host))) {
    return absl::PermissionDeniedError("the Origin header names another site");
  }
  return absl::OkStatus();
}

}  // namespace verifyop::server
