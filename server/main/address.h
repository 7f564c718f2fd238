// An address to listen on.

#ifndef VERIFYOP_SERVER_MAIN_ADDRESS_H_
#define VERIFYOP_SERVER_MAIN_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace verifyop::server {

struct ListenAddress {
  // Parses HOST:PORT, [IPV6]:PORT or unix:PATH.
  static absl::StatusOr<ListenAddress> Parse(std::string_view text);

  // Whether this is a loopback address or a Unix socket.
  bool IsLocal() const;
  std::string ToString() const;

  std::string socket_path;  // If set, `host` and `port` are unused.
  std::string host;
  int port = 0;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_MAIN_ADDRESS_H_
