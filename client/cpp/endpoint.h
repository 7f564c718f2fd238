// Resolves ClientOptions and the environment to an address and credentials.

#ifndef VERIFYOP_CLIENT_CPP_ENDPOINT_H_
#define VERIFYOP_CLIENT_CPP_ENDPOINT_H_

#include <string>
#include <string_view>

#include "verifyop/client.h"

namespace verifyop::client {

struct Endpoint {
  ClientOptions options;  // With the environment's values and the defaults filled in.
  std::string address;    // `options.server`, without a scheme or a trailing slash.
  bool is_local = false;
  bool tls = false;
  // With `tls`, the contents of the files that `options` names.
  std::string ca_pem = {};
  std::string cert_pem = {};
  std::string key_pem = {};
  std::string error = {};  // Set if the options are invalid.
};

Endpoint ResolveEndpoint(ClientOptions options, std::string_view default_server);

}  // namespace verifyop::client

#endif  // VERIFYOP_CLIENT_CPP_ENDPOINT_H_
