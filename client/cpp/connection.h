// Calls to one server, with deadlines and retries, over either transport.

#ifndef VERIFYOP_CLIENT_CPP_CONNECTION_H_
#define VERIFYOP_CLIENT_CPP_CONNECTION_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "client/cpp/endpoint.h"
#include "client/cpp/transport.h"
#include "verifyop/case.h"
#include "verifyop/client.h"
#include "verifyop/result.h"

namespace verifyop::client {

// Thread-safe.
class Connection {
 public:
  explicit Connection(ClientOptions options);

  // With the environment's values and the defaults filled in.
  const ClientOptions& options() const { return endpoint_.options; }

  // Requires that CaseProblem(test_case) is nullopt.
  Result Verify(const Case& test_case, const Device& device, const CheckOptions& options);

  // Runs one step of a sweep. Returns the error message, or "" on success.
  std::string Sweep(const v1::SweepRequest& request, v1::SweepResponse& reply);

  OpList ListOps(const std::string& dialect, const ListOpsOptions& options);

 private:
  using Attempt = std::function<CallStatus(Transport::Clock::time_point deadline)>;

  CallStatus CallWithRetries(int64_t tensor_bytes, const Attempt& attempt);
  // Returns "" for kOk.
  std::string FormatError(const CallStatus& status) const;

  const Endpoint endpoint_;
  const std::unique_ptr<Transport> transport_;  // Null if `endpoint_` has an error.
  // Set when a call exhausts its retries on an unreachable server. Later calls then fail without
  // retrying until the server responds again.
  std::atomic<bool> fail_fast_ = false;
};

}  // namespace verifyop::client

#endif  // VERIFYOP_CLIENT_CPP_CONNECTION_H_
