// verifyop-server: constructs the components, serves until a stop signal, and drains.

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/errors.h"
#include "engines/onednn/engine.h"
#include "server/http/http_server.h"
#include "server/main/flags.h"
#include "server/main/host.h"
#include "server/main/listen_guard.h"
#include "server/main/public_url.h"
#include "server/main/security.h"
#include "server/store/failure_store.h"

namespace verifyop::server {
namespace {

// Threads inherit the signal mask, so SIGTERM and SIGINT are delivered only to sigwait().
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A write beyond `ulimit -f` then only fails.
  return signals;
}

// Set while the server listens. At other times, the socket file may be another server's.
std::atomic<bool> is_listening = false;

// Exits without draining, because EOF on stdin means that the parent process has exited.
void ExitWhenStdinCloses(const std::string& socket_path) {
  std::thread([socket_path] {
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0;) {
    }
    if (is_listening) unlink(socket_path.c_str());
    std::_Exit(EXIT_SUCCESS);
  }).detach();
}

GuardedGpuEngine MakeGpuFromFlags(const ServerFlags& flags) {
  const auto on_lost = [&flags](const absl::Status& reason) {
    Log(LogLevel::kError, "gpu_lost", {{"error", std::string(reason.message())}});
    if (flags.require_gpu) kill(getpid(), SIGTERM);
  };
  if (flags.no_gpu) return {absl::UnavailableError("the server runs with --no-gpu"), on_lost};
  return {LoadGpuEngine(flags.gpu_module), on_lost};
}

absl::Status CheckRequiredGpu(const ServerFlags& flags, const GuardedGpuEngine& gpu) {
  if (!flags.require_gpu || gpu.status().ok()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("--require-gpu: ", gpu.status().message()));
}

void AddGauges(const ServiceContext& service_context, const GuardedGpuEngine& gpu) {
  ServerMetrics& metrics = service_context.metrics;
  const AdmissionController& admission = service_context.admission;
  metrics.AddGauge("verifyop_gpu_up", "Whether the GPU is in use.",
                   [&] { return gpu.status().ok(); });
  metrics.AddGauge("verifyop_gpu_lost", "Whether the GPU was found and has failed.",
                   [&] { return gpu.is_lost(); });
  metrics.AddGauge("verifyop_calls_in_progress", "Calls being received, run or answered.",
                   [&] { return admission.call_count(); });
  metrics.AddGauge("verifyop_checks_waiting", "Admitted checks that no worker has started.",
                   [&checker = service_context.executor] { return checker.queued_count(); });
  metrics.AddGauge("verifyop_memory_reserved_bytes", "Memory set aside for calls in progress.",
                   [&] { return admission.reserved_bytes(); });
  metrics.AddGauge("verifyop_memory_limit_bytes", "The value of --max-memory.",
                   [&] { return admission.limits().max_memory_bytes; });
  metrics.AddGauge("verifyop_memory_allocated_bytes", "Memory allocated and not yet freed.",
                   GetAllocatedMemoryBytes);
  metrics.AddGauge("verifyop_memory_cached_bytes", "Freed memory that is kept for reuse.",
                   GetCachedMemoryBytes);
  metrics.AddGauge("process_resident_memory_bytes", "Memory in RAM; 0 except on Linux.",
                   GetResidentMemoryBytes);
}

// Returns null without --store-dir.
absl::StatusOr<std::unique_ptr<FailureStore>> OpenStore(const ServerFlags& flags,
                                                        const ListenerConfig& listener_config) {
  if (flags.store_directory.empty()) return nullptr;
  auto store = std::make_unique<FailureStore>(flags.store_directory, flags.store_max_bytes);
  if (const absl::Status status = store->directory().Prepare(); !status.ok())
    return InvalidArgumentError("--store-dir: ", status.message());
  store->SetListUrl(GetFailureListUrl(flags, listener_config.http_address));
  return store;
}

// Gives the URL of the stored failures to the store, and to the dashboard and the alerts.
void PublishFailureListUrl(const std::string& url, const ServiceContext& service_context) {
  if (url.empty()) return;
  FailureStore* const store = service_context.store;
  if (store != nullptr) store->SetListUrl(url);
  service_context.metrics.AddInfo("verifyop_store_info", "The URL of the stored failures.",
                                  {{"url", url}, {"enabled", store != nullptr ? "true" : "false"}});
}

// Scripts parse these stdout lines to detect readiness and to learn the bound addresses.
void AnnounceReady(const ListenerConfig& listener_config, const GuardedGpuEngine& gpu) {
  std::cout << "listening on " << listener_config.rpc_address.ToString() << '\n';
  if (listener_config.metrics_address)
    std::cout << "metrics on " << listener_config.metrics_address->ToString() << '\n';
  if (listener_config.http_address)
    std::cout << "http on " << listener_config.http_address->ToString() << '\n';
  std::cout.flush();
  Log(LogLevel::kInfo, "serving",
      {{"address", listener_config.rpc_address.ToString()},
       {"version", VERIFYOP_VERSION},
       {"gpu", gpu.status().ok() ? "in use" : std::string(gpu.status().message())}});
}

// Logs an error, if any, and returns the exit status.
int LogExit(const absl::Status& status) {
  if (status.ok()) return EXIT_SUCCESS;
  Log(LogLevel::kError, "exit", {{"error", std::string(status.message())}});
  return absl::IsInvalidArgument(status) ? kUsageExitCode : EXIT_FAILURE;
}

absl::Status RunServer(const ServerFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(ListenerConfig listener_config, LoadListenerConfig(flags));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<FailureStore> store,
                        OpenStore(flags, listener_config));
  const sigset_t stop_signals = BlockStopSignals();
  TuneProcess(flags.limits.max_memory_bytes);
  if (flags.exit_with_stdin) ExitWhenStdinCloses(listener_config.rpc_address.socket_path);

  const std::unique_ptr<core::Engine> cpu = core::MakeOneDnnEngine();
  GuardedGpuEngine gpu = MakeGpuFromFlags(flags);
  CheckExecutor checker(*cpu, gpu, flags.threads);
  // Warm up before the ports open, so that a reachable server is also ready.
  ABSL_RETURN_IF_ERROR(checker.WarmUp());
  ABSL_RETURN_IF_ERROR(CheckRequiredGpu(flags, gpu));

  const std::string process_id = absl::StrFormat("%08x", std::random_device()());
  AdmissionController admission(flags.limits);
  ServerMetrics metrics(process_id, flags.label_limits);
  const ServiceContext service_context{admission,
                                       checker,
                                       metrics,
                                       listener_config.tokens,
                                       process_id,
                                       store.get(),
                                       listener_config.store_tokens};
  AddGauges(service_context, gpu);
  if (listener_config.metrics_address) {
    ABSL_ASSIGN_OR_RETURN(listener_config.metrics_address->port,
                          metrics.StartHttpServer(listener_config.metrics_address->ToString()));
  }
  const ListenOptions options{listener_config.rpc_address.ToString(), listener_config.tls,
                              flags.max_connection_seconds};
  ABSL_ASSIGN_OR_RETURN(
      const std::unique_ptr<Server> server,
      StartServerIfAddressIsFree(listener_config.rpc_address, options, service_context));
  is_listening = true;
  std::unique_ptr<HttpServer> http_server;
  if (std::optional<ListenAddress>& address = listener_config.http_address) {
    ABSL_ASSIGN_OR_RETURN(http_server,
                          HttpServer::Start({address->host, address->port, listener_config.tls,
                                             listener_config.http_host_names},
                                            service_context));
    address->port = http_server->port();
  }
  listener_config.rpc_address.port = server->port();
  // Only now is the HTTP port known, if the OS assigned it.
  PublishFailureListUrl(GetFailureListUrl(flags, listener_config.http_address), service_context);
  AnnounceReady(listener_config, gpu);

  int signal = 0;
  sigwait(&stop_signals, &signal);
  // A second signal ends the process at once.
  pthread_sigmask(SIG_UNBLOCK, &stop_signals, nullptr);
  Log(LogLevel::kInfo, "draining");
  is_listening = false;
  const auto grace_period = std::chrono::duration_cast<HttpServer::Clock::duration>(
      std::chrono::duration<double>(flags.drain_seconds));
  if (http_server) http_server->BeginDrain(HttpServer::Clock::now() + grace_period);
  server->Drain(grace_period);
  const bool is_drained = !http_server || http_server->WaitUntilDrained();
  std::this_thread::sleep_for(std::chrono::duration<double>(flags.linger_seconds));
  // A thread that reads from a slow HTTP client cannot be stopped.
  if (!is_drained) std::_Exit(LogExit(CheckRequiredGpu(flags, gpu)));
  return CheckRequiredGpu(flags, gpu);
}

}  // namespace
}  // namespace verifyop::server

int main(int argc, char** argv) {
  namespace server = verifyop::server;
  const auto parsed = server::ParseFlags(argc, argv);
  const auto* flags = std::get_if<server::ServerFlags>(&parsed);
  if (flags == nullptr) return *std::get_if<int>(&parsed);
  server::InitLogging(flags->log_level);
  return server::LogExit(server::RunServer(*flags));
}
