#include "client/cpp/connection.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>

#include "client/cpp/reply.h"
#include "client/cpp/request.h"

namespace verifyop::client {
namespace {

using Clock = Transport::Clock;
using Code = CallStatus::Code;
using Seconds = std::chrono::duration<double>;

Clock::time_point GetTimeFromNow(Seconds delay) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(delay);
}

Seconds ComputeTimeout(const ClientOptions& options, int64_t tensor_bytes) {
  if (options.timeout_seconds > 0) return Seconds(std::min(options.timeout_seconds, 1e7));
  return Seconds(120 + (2.0 * static_cast<double>(tensor_bytes) / (1 << 20)));
}

// Exponential backoff from 50 ms to 2 s, with jitter so that clients do not retry simultaneously.
Seconds ComputeBackoff(int attempt) {
  thread_local std::minstd_rand random(std::random_device{}());
  const double nominal = std::min(0.05 * (1 << std::min(attempt, 6)), 2.0);
  return Seconds(nominal * std::uniform_real_distribution(0.7, 1.3)(random));
}

}  // namespace

Connection::Connection(ClientOptions options)
    : endpoint_(ResolveEndpoint(std::move(options), Transport::GetDefaultServer())),
      transport_(endpoint_.error.empty() ? Transport::Open(endpoint_) : nullptr) {}

Result Connection::Verify(const Case& test_case, const Device& device,
                          const CheckOptions& options) {
  const Request request = MakeRequest(test_case, device, options);
  const auto reply = std::make_shared<v1::VerifyOpResponse>();
  const CallStatus status = CallWithRetries(request.tensor_bytes, [&](Clock::time_point deadline) {
    return transport_->Verify(request, deadline, *reply);
  });
  if (status.code == Code::kOk) return Decode(reply);
  return {.error = FormatError(status), .unsupported = status.code == Code::kUnsupported};
}

std::string Connection::Sweep(const v1::SweepRequest& request, v1::SweepResponse& reply) {
  int64_t tensor_bytes = 0;
  for (const v1::Tensor& output : request.actual()) tensor_bytes += std::ssize(output.data());
  return FormatError(CallWithRetries(tensor_bytes, [&](Clock::time_point deadline) {
    return transport_->Sweep(request, deadline, reply);
  }));
}

OpList Connection::ListOps(const std::string& dialect, const ListOpsOptions& options) {
  v1::ListOpsRequest request;
  request.set_dialect(dialect);
  request.set_omit_engines(options.omit_engines);
  v1::ListOpsResponse reply;
  const CallStatus status = CallWithRetries(
      0, [&](Clock::time_point deadline) { return transport_->ListOps(request, deadline, reply); });
  return status.code == Code::kOk ? Decode(reply) : OpList{.error = FormatError(status)};
}

CallStatus Connection::CallWithRetries(int64_t tensor_bytes, const Attempt& attempt) {
  if (!transport_) return {Code::kRejected, endpoint_.error};
  const Clock::time_point deadline = GetTimeFromNow(ComputeTimeout(options(), tensor_bytes));
  std::optional<Clock::time_point> first_failure;
  for (int retry_count = 0;; ++retry_count) {
    CallStatus status = attempt(deadline);
    const bool unreachable = status.code == Code::kUnreachable;
    if (!unreachable) fail_fast_ = false;
    if ((!unreachable && status.code != Code::kBusy) || fail_fast_) return status;

    if (!first_failure) first_failure = Clock::now();
    const Seconds retry_timeout(unreachable ? options().unreachable_seconds
                                            : options().busy_seconds);
    const Seconds backoff = ComputeBackoff(retry_count);
    if (GetTimeFromNow(backoff) - *first_failure > retry_timeout ||
        GetTimeFromNow(backoff) > deadline) {
      fail_fast_ = unreachable;
      return status;
    }
    std::this_thread::sleep_for(backoff);
  }
}

std::string Connection::FormatError(const CallStatus& status) const {
  const std::string server = "the verifyop server at " + options().server;
  switch (status.code) {
    case Code::kUnreachable:
      return "cannot reach " + server + (endpoint_.tls ? " over TLS: " : ": ") + status.message;
    case Code::kBusy:
      return server + " is still busy after several tries: " + status.message;
    case Code::kTimedOut:
      return server + " did not answer in time; VERIFYOP_TIMEOUT sets the limit, in seconds";
    case Code::kUnauthenticated:
      return server + " refused the call: " + status.message + " (VERIFYOP_TOKEN sets the token)";
    case Code::kOk:
      return "";
    default:
      return status.message;
  }
}

}  // namespace verifyop::client
