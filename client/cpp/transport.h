// One attempt of each call. A build has one implementation: grpc_transport.cc or http/transport.cc.

#ifndef VERIFYOP_CLIENT_CPP_TRANSPORT_H_
#define VERIFYOP_CLIENT_CPP_TRANSPORT_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "client/cpp/endpoint.h"
#include "client/cpp/request.h"
#include "verifyop/v1/sweep.pb.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::client {

struct CallStatus {
  enum class Code : uint8_t {
    kOk,
    kUnreachable,
    kBusy,
    kTimedOut,
    kUnauthenticated,
    kUnsupported,
    kRejected,  // Any other error, which a retry would repeat.
  };

  Code code = Code::kOk;
  std::string message = {};
};

// Thread-safe. A call reads none of the caller's buffers after it returns.
class Transport {
 public:
  using Clock = std::chrono::system_clock;

  static std::string_view GetDefaultServer();
  // `endpoint` must have no error, and must outlive the result.
  static std::unique_ptr<Transport> Open(const Endpoint& endpoint);

  virtual ~Transport() = default;

  virtual CallStatus Verify(const Request& request, Clock::time_point deadline,
                            v1::VerifyOpResponse& reply) const = 0;
  virtual CallStatus Sweep(const v1::SweepRequest& request, Clock::time_point deadline,
                           v1::SweepResponse& reply) const = 0;
  virtual CallStatus ListOps(const v1::ListOpsRequest& request, Clock::time_point deadline,
                             v1::ListOpsResponse& reply) const = 0;
};

}  // namespace verifyop::client

#endif  // VERIFYOP_CLIENT_CPP_TRANSPORT_H_
