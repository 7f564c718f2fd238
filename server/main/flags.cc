#include "server/main/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "server/main/host.h"

namespace verifyop::server {
namespace {

// With less memory, the receive budget holds too few messages to be useful.
constexpr int64_t kMinMemoryBytes = 256 * kMiB;
constexpr double kMaxFlagSeconds = 1e6;

void AddSecurityFlags(CLI::App& app, ServerFlags& flags) {
  app.option_defaults()->group("Security");
  const auto add_file_option = [&](const char* name, std::string& path, const char* help) {
    return app.add_option(name, path, help)->check(CLI::ExistingFile);
  };
  CLI::Option* cert =
      add_file_option("--tls-cert", flags.tls_cert, "Serve TLS with this PEM chain");
  CLI::Option* key =
      add_file_option("--tls-key", flags.tls_key, "The certificate's PEM private key");
  cert->needs(key);
  key->needs(cert);
  add_file_option("--tls-client-ca", flags.tls_client_ca,
                  "Admit only clients that this PEM CA signed")
      ->needs(cert);
  add_file_option("--token-file", flags.token_file, "Admit only these bearer tokens, one a line");
  app.add_option("--http-host", flags.http_hosts, "A host name under which HTTP clients reach us")
      ->type_name("NAME");
  app.add_flag("--allow-unauthenticated", flags.allow_unauthenticated,
               "Listen beyond loopback with neither tokens nor client certificates");
  app.add_flag("--allow-plaintext-tokens", flags.allow_plaintext_tokens,
               "Take tokens beyond loopback without TLS, as behind a proxy that ends it");
  app.add_flag("--allow-remote-metrics", flags.allow_remote_metrics,
               "Serve metrics, which name devices and need no token, beyond loopback");
}

void AddStoreFlags(CLI::App& app, ServerFlags& flags) {
  app.option_defaults()->group("Failure store");
  CLI::Option* directory =
      app.add_option("--store-dir", flags.store_directory,
                     "Keep failing cases, with their tensors, in this directory")
          ->type_name("DIRECTORY");
  app.add_option("--store-max-size", flags.store_max_bytes, "Evict old cases beyond this size")
      ->check(CLI::Range(kMiB, INT64_MAX).description(""))
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE")
      ->default_str(std::to_string(flags.store_max_bytes / kMiB) + "MiB")
      ->needs(directory);
  app.add_option("--store-token-file", flags.store_token_file,
                 "The tokens that may read the store; by default those of --token-file")
      ->check(CLI::ExistingFile)
      ->needs(directory);
  app.add_option("--public-url", flags.public_url,
                 "Where browsers reach the HTTP endpoint; links to stored cases start with it")
      ->type_name("URL");
}

void AddLimitFlags(CLI::App& app, ServerFlags& flags) {
  app.option_defaults()->group("Limits");
  const auto add_positive_option = [&](const char* name, auto& value, const char* help) {
    return app.add_option(name, value, help)->check(CLI::PositiveNumber.description(""));
  };
  const CLI::Validator seconds_validator = CLI::Range(0.01, kMaxFlagSeconds).description("");
  ServerLimits& limits = flags.limits;
  app.add_option("--max-memory", limits.max_memory_bytes,
                 "Such as 8GiB; by default 3/4 of the host's")
      ->check(CLI::Range(kMinMemoryBytes, INT64_MAX).description(""))
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE")
      ->default_str(std::to_string(limits.max_memory_bytes / kMiB) + "MiB");
  add_positive_option("--max-operations", limits.max_operations, "Multiply-adds in one check");
  app.add_option("--max-seconds", limits.max_check_seconds, "Running time of one check")
      ->check(seconds_validator);
  app.add_option("--max-transfer-seconds", limits.max_transfer_seconds,
                 "Time to send or receive each 17 MiB")
      ->check(seconds_validator);
  add_positive_option("--max-calls", limits.max_calls, "Calls in progress");
  add_positive_option("--max-queue", limits.max_queue_size,
                      "Medium checks in progress, and as many large ones");
  add_positive_option("--threads", flags.threads, "Cores to compute on");
  add_positive_option("--max-label-values", flags.label_limits.max_values,
                      "Values of each device label");
  add_positive_option("--max-label-sets", flags.label_limits.max_sets,
                      "Combinations of labels with a failure, and as many without");
  app.add_option("--max-scrape-size", flags.label_limits.max_scrape_bytes, "Size of /metrics")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE")
      ->default_str(std::to_string(flags.label_limits.max_scrape_bytes / 1'000'000) + "MB");
  app.add_option("--max-connection-seconds", flags.max_connection_seconds,
                 "Make clients reconnect this often, so that they find new replicas; 0 is never")
      ->check(CLI::Range(0, static_cast<int>(kMaxFlagSeconds)).description(""));
}

void AddGpuFlags(CLI::App& app, ServerFlags& flags) {
  app.option_defaults()->group("GPU");
  CLI::Option* no_gpu_option = app.add_flag("--no-gpu", flags.no_gpu, "Use the CPU alone");
  app.add_flag("--require-gpu", flags.require_gpu, "Exit if there is no GPU, or when it is lost")
      ->envname("VERIFYOP_REQUIRE_GPU")
      ->excludes(no_gpu_option);
  app.add_option("--gpu-module", flags.gpu_module, "Load this in place of the cuDNN module")
      ->check(CLI::ExistingFile)
      ->excludes(no_gpu_option);
}

void AddProcessFlags(CLI::App& app, ServerFlags& flags) {
  app.option_defaults()->group("Process");
  const std::map<std::string, LogLevel> levels = {
      {"info", LogLevel::kInfo}, {"warning", LogLevel::kWarning}, {"error", LogLevel::kError}};
  app.add_option_function<std::string>(
         "--log-level", [&flags, levels](const auto& name) { flags.log_level = levels.at(name); },
         "info logs every call; warning, those that fail")
      ->check(CLI::IsMember(levels))
      ->default_str("info");
  const CLI::Validator seconds_validator = CLI::Range(0.0, kMaxFlagSeconds).description("");
  app.add_option("--drain-seconds", flags.drain_seconds,
                 "After SIGTERM, how long calls in progress may go on")
      ->check(seconds_validator);
  app.add_option("--linger-seconds", flags.linger_seconds,
                 "After draining, how long metrics stay up for a last scrape")
      ->check(seconds_validator);
  app.add_flag("--exit-with-stdin", flags.exit_with_stdin, "Exit as soon as stdin is closed");
}

}  // namespace

std::variant<ServerFlags, int> ParseFlags(int argc, char** argv) {
  ServerFlags flags;
  flags.limits.max_memory_bytes = std::max(GetUsableMemoryBytes() / 4 * 3, kMinMemoryBytes);
  flags.threads = GetUsableCoreCount();

  CLI::App app("Tells whether a device computed a neural-network operator correctly.",
               "verifyop-server");
  app.set_version_flag("--version", VERIFYOP_VERSION);
  app.option_defaults()->always_capture_default();
  const CLI::Option* listen =
      app.add_option("--listen", flags.listen, "HOST:PORT or unix:PATH for gRPC");
  const CLI::Option* http_listen =
      app.add_option("--http-listen", flags.http_listen,
                     "HOST:PORT for HTTP, or off; off if only --listen is given");
  app.add_option("--metrics-listen", flags.metrics_listen, "HOST:PORT for /metrics, or off");
  AddSecurityFlags(app, flags);
  AddStoreFlags(app, flags);
  AddLimitFlags(app, flags);
  AddGpuFlags(app, flags);
  AddProcessFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageExitCode;
  }
  // A server that has an address of its own must not compete for the default port.
  if (!listen->empty() && http_listen->empty()) flags.http_listen = "off";
  return flags;
}

}  // namespace verifyop::server
