// The server's command line. `verifyop-server --help` describes each flag.

#ifndef VERIFYOP_SERVER_MAIN_FLAGS_H_
#define VERIFYOP_SERVER_MAIN_FLAGS_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "server/admission/admission.h"
#include "server/log/log.h"
#include "server/metrics/labels.h"

namespace verifyop::server {

inline constexpr int kUsageExitCode = 2;

struct ServerFlags {
  std::string listen = "127.0.0.1:50051";
  std::string http_listen = "127.0.0.1:50080";
  std::string metrics_listen = "127.0.0.1:9464";

  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  std::vector<std::string> http_hosts;
  bool allow_unauthenticated = false;
  bool allow_plaintext_tokens = false;
  bool allow_remote_metrics = false;

  std::string store_directory;
  int64_t store_max_bytes = 1024 * kMiB;
  std::string store_token_file;
  std::string public_url;

  ServerLimits limits;
  LabelLimits label_limits;
  int threads = 1;
  int max_connection_seconds = 0;

  bool no_gpu = false;
  bool require_gpu = false;
  std::string gpu_module;

  LogLevel log_level = LogLevel::kInfo;
  double drain_seconds = 25;
  double linger_seconds = 0;
  bool exit_with_stdin = false;
};

// Returns the flags or, after printing help or an error, the process exit code.
std::variant<ServerFlags, int> ParseFlags(int argc, char** argv);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_MAIN_FLAGS_H_
