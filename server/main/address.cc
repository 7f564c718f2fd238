#include "server/main/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/errors.h"

namespace verifyop::server {

absl::StatusOr<ListenAddress> ListenAddress::Parse(std::string_view text) {
  if (std::string_view path = text; absl::ConsumePrefix(&path, "unix:") && !path.empty()) {
    return ListenAddress{.socket_path = std::string(path)};
  }
  const size_t colon = text.rfind(':');
  ListenAddress address{.host = std::string(text.substr(0, colon))};
  if (colon == std::string_view::npos || address.host.empty() ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > UINT16_MAX) {
    return InvalidArgumentError("\"", text,
                                "\" is not an address such as 127.0.0.1:50051 or [::1]:50051");
  }
  return address;
}

bool ListenAddress::IsLocal() const {
  if (!socket_path.empty() || host == "localhost" || host == "[::1]") return true;
  in_addr ipv4_address{};
  return inet_pton(AF_INET, host.c_str(), &ipv4_address) == 1 &&
         ntohl(ipv4_address.s_addr) >> 24U == IN_LOOPBACKNET;
}

std::string ListenAddress::ToString() const {
  return socket_path.empty() ? absl::StrCat(host, ":", port) : "unix:" + socket_path;
}

}  // namespace verifyop::server
