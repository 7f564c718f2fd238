#include "client/cpp/endpoint.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace verifyop::client {
namespace {

std::string GetEnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

std::string ReadSecretFile(const std::string& path, std::string& error) {
  if (path.empty()) return "";
  errno = 0;
  const std::ifstream file(path, std::ios::binary);
  std::ostringstream text;
  if (!(text << file.rdbuf())) {
    const std::string cause = errno != 0 ? std::generic_category().message(errno) : "it is empty";
    error = "cannot read " + path + ": " + cause;
  }
  return text.str();
}

// Returns the first token of `text`, which has the format of the server's --token-file, or "".
std::string FindFirstToken(const std::string& text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr std::string_view kWhitespace = " \t\r\v\f";
  std::istringstream lines(
      text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(kWhitespace) + 1)
        .erase(0, line.find_first_not_of(kWhitespace));
    if (!line.empty() && !line.starts_with('#')) return line;
  }
  return "";
}

std::string ReadTokenFromEnvironment(std::string& error) {
  std::string token = FindFirstToken(GetEnvironmentVariable("VERIFYOP_TOKEN"));
  const std::string path = GetEnvironmentVariable("VERIFYOP_TOKEN_FILE");
  if (!token.empty() || path.empty()) return token;
  token = FindFirstToken(ReadSecretFile(path, error));
  if (token.empty() && error.empty()) error = "VERIFYOP_TOKEN_FILE: " + path + " has no token";
  return token;
}

void ApplyEnvironment(ClientOptions& options, std::string& error) {
  for (const auto& [field, name] : {std::pair{&options.server, "VERIFYOP_SERVER"},
                                    {&options.ca_file, "VERIFYOP_CA"},
                                    {&options.cert_file, "VERIFYOP_CERT"},
                                    {&options.key_file, "VERIFYOP_KEY"},
                                    {&options.save_dir, "VERIFYOP_SAVE_DIR"}}) {
    if (field->empty()) *field = GetEnvironmentVariable(name);
  }
  if (options.token.empty()) options.token = ReadTokenFromEnvironment(error);

  const std::string timeout = GetEnvironmentVariable("VERIFYOP_TIMEOUT");
  if (options.timeout_seconds > 0 || timeout.empty()) return;
  std::istringstream stream(timeout);
  stream.imbue(std::locale::classic());
  if (!(stream >> options.timeout_seconds) || !stream.eof() || options.timeout_seconds <= 0) {
    error = "VERIFYOP_TIMEOUT is \"" + timeout + "\", not a positive number of seconds";
  }
}

bool IsLocalAddress(std::string_view address) {
  const std::string_view host = address.substr(0, address.rfind(':'));
  return address.starts_with("unix:") || host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

}  // namespace

Endpoint ResolveEndpoint(ClientOptions options, std::string_view default_server) {
  std::string error;
  if (options.use_environment) ApplyEnvironment(options, error);
  if (options.server.empty()) options.server = default_server;
  options.token.erase(options.token.find_last_not_of(" \t\r\n") + 1);
  if (!std::all_of(options.token.begin(), options.token.end(),
                   [](char c) { return c >= ' ' && c <= '~'; })) {
    error = "the token must be one line of printable ASCII";
  }
  if (options.cert_file.empty() != options.key_file.empty()) {
    error = "mutual TLS needs both a certificate and its key";
  }

  const bool https = options.server.starts_with("https://");
  const bool http = options.server.starts_with("http://");
  std::string address = options.server.substr(https || http ? options.server.find("//") + 2 : 0);
  if (address.ends_with('/')) address.pop_back();
  const bool is_local = IsLocalAddress(address);
  const bool tls = https || (!http && (!options.ca_file.empty() || !options.cert_file.empty() ||
                                       (!options.token.empty() && !is_local)));

  Endpoint endpoint = {std::move(options), std::move(address), is_local, tls};
  if (tls) {
    endpoint.ca_pem = ReadSecretFile(endpoint.options.ca_file, error);
    endpoint.key_pem = ReadSecretFile(endpoint.options.key_file, error);
    endpoint.cert_pem = ReadSecretFile(endpoint.options.cert_file, error);
  }
  endpoint.error = std::move(error);
  return endpoint;
}

}  // namespace verifyop::client
