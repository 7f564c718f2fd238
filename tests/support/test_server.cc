#include "tests/support/test_server.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace verifyop::test {
namespace {

size_t AppendResponseBody(const char* bytes, size_t /*size*/, size_t count, void* text) {
  static_cast<std::string*>(text)->append(bytes, count);
  return count;
}

std::string ReadAddress(Process& server, std::string_view prefix) {
  const std::string line = server->ReadLine().value_or("");
  if (!line.starts_with(prefix))
    throw std::runtime_error("verifyop-server did not print its address; stderr: " +
                             server.ReadStderr());
  return line.substr(prefix.size());
}

}  // namespace

std::string HttpGet(const std::string& url) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  std::string body;
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_NOPROXY, "*");
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, AppendResponseBody);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &body);
  if (curl_easy_perform(curl.get()) != CURLE_OK)
    throw std::runtime_error("HTTP GET failed: " + url);
  return body;
}

std::vector<std::string> MakeServerCommand(const std::vector<std::string>& flags) {
  std::vector<std::string> command = {VERIFYOP_SERVER_PATH, "--exit-with-stdin"};
  command.insert(command.end(), flags.begin(), flags.end());
  for (const char* flag : {"--listen", "--metrics-listen"}) {
    if (!std::ranges::contains(flags, flag)) command.insert(command.end(), {flag, "127.0.0.1:0"});
  }
  return command;
}

TestServer::TestServer(const std::vector<std::string>& flags)
    : process_(MakeServerCommand(flags)), address_(ReadAddress(process_, "listening on ")) {
  if (!std::ranges::contains(flags, "off")) {
    metrics_address_ = ReadAddress(process_, "metrics on ");
  }
}

std::string TestServer::FetchMetrics() const {
  return HttpGet("http://" + metrics_address_ + "/metrics");
}

double SumMetric(std::string_view scrape, std::string_view name,
                 const std::map<std::string, std::string>& labels) {
  double sum = 0;
  for (const std::string_view line : absl::StrSplit(scrape, '\n')) {
    const auto has_label = [&](const auto& label) {
      const std::string pair = absl::StrCat(label.first, "=\"", label.second, "\"");
      return line.contains("," + pair) || line.contains("{" + pair);
    };
    if (line.substr(0, line.find_first_of("{ ")) == name &&
        std::ranges::all_of(labels, has_label)) {
      sum += std::stod(std::string(line.substr(line.rfind(' '))));
    }
  }
  return sum;
}

}  // namespace verifyop::test
