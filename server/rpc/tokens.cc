#include "server/rpc/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"

namespace verifyop::server {
namespace {

constexpr size_t kMinTokenLength = 16;
constexpr std::string_view kScheme = "Bearer ";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

absl::StatusOr<BearerTokens> BearerTokens::Parse(std::string_view text) {
  BearerTokens tokens;
  int line_number = 0;
  for (const std::string_view line :
       absl::StrSplit(absl::StripPrefix(text, kByteOrderMark), '\n')) {
    ++line_number;
    const std::string_view token = absl::StripAsciiWhitespace(line);
    if (token.empty() || token.starts_with('#')) continue;
    if (token.size() < kMinTokenLength || !std::ranges::all_of(token, absl::ascii_isgraph)) {
      return InvalidArgumentError(
          "line ", line_number, " is not a token of ", kMinTokenLength,
          " or more ASCII characters without spaces; `openssl rand -hex 32` makes one");
    }
    tokens.digests_.push_back(ComputeDigest(token));
  }
  if (tokens.digests_.empty()) return InvalidArgumentError("the file has no token");
  return tokens;
}

bool BearerTokens::IsAuthorized(std::string_view authorization) const {
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return false;
  // Digests have a fixed length, so the comparison time does not reveal token lengths either.
  const Digest request_digest =
      ComputeDigest(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  return std::ranges::count_if(digests_, [&](const Digest& token_digest) {
           return CRYPTO_memcmp(token_digest.data(), request_digest.data(),
                                request_digest.size()) == 0;
         }) > 0;
}

BearerTokens::Digest BearerTokens::ComputeDigest(std::string_view token) {
  Digest digest{};
  SHA256(reinterpret_cast<const uint8_t*>(token.data()), token.size(), digest.data());
  return digest;
}

}  // namespace verifyop::server
