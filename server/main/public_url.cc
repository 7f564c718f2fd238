#include "server/main/public_url.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "re2/re2.h"
#include "server/store/failure_pages.h"

namespace verifyop::server {

absl::StatusOr<std::string> ParsePublicUrlHost(const std::string& url) {
  std::string host;
  if (RE2::FullMatch(url, R"(https?://([\w.-]+|\[[[:xdigit:]:.]+\])(?::\d+)?(?:/[\w.~%-]+)*/?)",
                     &host))
    return host;
  return InvalidArgumentError("--public-url is ", url,
                              "; expected http:// or https://, then HOST[:PORT][/PATH]");
}

std::string GetFailureListUrl(const ServerFlags& flags,
                              const std::optional<ListenAddress>& http_address) {
  if (!flags.public_url.empty())
    return absl::StrCat(absl::StripSuffix(flags.public_url, "/"), kFailureListPath);
  if (!http_address) return "";
  std::string host = flags.http_hosts.empty() ? http_address->host : flags.http_hosts.front();
  if (host == "0.0.0.0" || host == "[::]") host = "localhost";
  return absl::StrCat(flags.tls_cert.empty() ? "http://" : "https://", host, ":",
                      http_address->port, kFailureListPath);
}

}  // namespace verifyop::server
