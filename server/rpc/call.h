// The state of one call on any transport: authentication, admission, metrics and logging.

#ifndef VERIFYOP_SERVER_RPC_CALL_H_
#define VERIFYOP_SERVER_RPC_CALL_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "grpcpp/support/byte_buffer.h"
#include "server/log/log.h"
#include "server/rpc/service_context.h"

namespace verifyop::v1 {
class VerifyOpResponse;
}

namespace verifyop::server {

// A reply up to this size is sent after the call's reservation is released.
inline constexpr size_t kShortReplyBytes = size_t{64} * 1024;

// Not thread-safe. A subclass moves the bytes, and watches each transfer.
class Call {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  const std::string& id() const { return id_; }
  int engine_count() const { return service_context_.executor.engine_count(); }

  // Whether StoreFailure() stores `request` if it fails. Its check should then draw pictures.
  bool StoresFailureOf(const core::Request& request) const;

  // Reserves the memory of the first message, `bytes` more, and a slot in a lane.
  absl::Status ReserveResources(double bytes, double operations);

  absl::StatusOr<core::Report> RunCheck(const core::Request& request,
                                        std::optional<core::LoweredRequest> lowered = std::nullopt);

  // Records `report` in the metrics and in this call's log entry.
  void RecordCheck(const CheckOrigin& origin, const core::Report& report);

  // Stores the case if `report` is a failure, and adds its URL or the error to `response`, which
  // encodes `report`. Removes the pictures that only the store needs. Never fails the call.
  void StoreFailure(const CheckOrigin& origin, const core::Request& request,
                    const core::Report& report, v1::VerifyOpResponse& response);

  // Logs and counts the call. Returns the message of `status`, at a length that clients accept.
  std::string RecordCompletion(const absl::Status& status);

  // Returns RESOURCE_EXHAUSTED if a reply of `bytes` exceeds the limit for one message.
  absl::Status CheckReplySize(double bytes);

 protected:
  using Clock = std::chrono::steady_clock;

  Call(const ServiceContext& service_context, std::string_view method, std::string peer);

  // Checks the value of the caller's `authorization` header, and reserves a call slot.
  absl::Status Admit(std::optional<std::string_view> authorization);
  // The same, for a call that reads the failure store. Returns the store.
  absl::StatusOr<FailureStore*> AdmitStoreReader(std::optional<std::string_view> authorization);
  // Resizes the memory that is reserved for the first message.
  absl::Status ReserveMessageMemory(int64_t bytes);
  // Parses the first message from its wire format, and clears `bytes`.
  absl::Status ParseRequest(grpc::ByteBuffer& bytes, google::protobuf::Message& message);

  TransferWatchdog::ScopedWatch WatchTransfer();
  void RecordUploadDuration() const;
  // Returns an error if the watchdog has aborted a transfer.
  absl::Status CheckStalled() const;
  // Returns that error, or one if the caller no longer waits for the reply.
  absl::Status CheckCancelled() const;
  bool is_reply_too_large() const { return is_reply_too_large_; }

 private:
  virtual absl::Status CheckPeerIsWaiting() const = 0;
  // Unblocks a read or a write. Called on another thread.
  virtual void AbortTransfer() {}

  const ServiceContext& service_context_;
  const Clock::time_point start_time_ = Clock::now();
  const std::string id_;
  AdmissionController::Reservation reservation_;
  int64_t message_bytes_ = 0;
  bool is_reply_too_large_ = false;
  std::atomic<bool> stalled_ = false;
  LogFields log_fields_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_CALL_H_
