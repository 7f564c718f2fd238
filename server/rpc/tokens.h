// The bearer tokens that may call the server.

#ifndef VERIFYOP_SERVER_RPC_TOKENS_H_
#define VERIFYOP_SERVER_RPC_TOKENS_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace verifyop::server {

// Immutable, so thread-safe.
class BearerTokens {
 public:
  // Parses one token per line. Skips blank lines and lines that start with #.
  static absl::StatusOr<BearerTokens> Parse(std::string_view text);

  // Whether the header value `authorization` is "Bearer " followed by a valid token. Compares in
  // constant time.
  bool IsAuthorized(std::string_view authorization) const;

 private:
  using Digest = std::array<uint8_t, 32>;

  static Digest ComputeDigest(std::string_view token);

  std::vector<Digest> digests_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_TOKENS_H_
