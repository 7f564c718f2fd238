// Admission control: accepts or rejects each call before its memory is allocated.

#ifndef VERIFYOP_SERVER_ADMISSION_ADMISSION_H_
#define VERIFYOP_SERVER_ADMISSION_ADMISSION_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "server/admission/budget.h"
#include "server/admission/watchdog.h"

namespace verifyop::server {

inline constexpr int64_t kMiB = int64_t{1} << 20;

// The maximum size of a request message: 16 MiB of tensor data plus metadata.
inline constexpr int64_t kMaxMessageBytes = 17 * kMiB;

// Each limit is set by a flag, which the error message of a rejected call names.
struct ServerLimits {
  int64_t max_memory_bytes = 4096 * kMiB;
  double max_operations = 1e13;
  double max_check_seconds = 600;
  double max_transfer_seconds = 60;
  int max_calls = 1024;
  int max_queue_size = 128;
};

// The size class of a check. Each lane has its own workers, so that no check waits for a much
// larger one.
enum class Lane : uint8_t { kSmall, kMedium, kLarge };

// Thread-safe. Rejects a request with RESOURCE_EXHAUSTED if it exceeds a limit, and with
// UNAVAILABLE if the server is only busy.
class AdmissionController {
 public:
  // The resources reserved for one call. Call the methods in declaration order.
  class Reservation {
   public:
    explicit Reservation(AdmissionController& admission);

    // Before the first message is read: reserves a call slot and `kMaxMessageBytes` of memory.
    absl::Status ReserveCallSlot();
    // Before the first message is parsed: resizes the memory reservation to `bytes`.
    absl::Status ReserveMessageMemory(int64_t bytes);
    // Before the chunks are read: resizes the reservation to the check's peak memory, `bytes`, and
    // selects a lane. A medium or large check also reserves a queue slot.
    absl::Status ReserveCheckResources(double bytes, double operations);

    Lane lane() const { return lane_; }

    // Calls `abort` if, while the returned watch is alive, the transfer times out, or it is slow
    // and another call needs its resources. The reservation must not change in that time.
    TransferWatchdog::ScopedWatch WatchTransfer(std::function<void()> abort) const;

   private:
    // Resizes `allocation`. If its budget is full, aborts slow transfers and waits briefly.
    bool Reserve(ResourceBudget::Allocation& allocation, int64_t amount);
    absl::Status ReserveMemory(ResourceBudget::Allocation& allocation, double bytes);

    AdmissionController& admission_;
    ResourceBudget::Allocation call_slot_;
    ResourceBudget::Allocation receive_memory_;
    ResourceBudget::Allocation check_memory_;
    std::optional<ResourceBudget::Allocation> queue_slot_;
    Lane lane_ = Lane::kSmall;
  };

  explicit AdmissionController(const ServerLimits& limits);

  const ServerLimits& limits() const { return limits_; }
  int64_t call_count() const { return call_slots_.used(); }
  int64_t reserved_bytes() const { return receive_memory_.used() + check_memory_.used(); }

 private:
  const ServerLimits limits_;
  ResourceBudget call_slots_;
  ResourceBudget receive_memory_;  // Bytes for messages being received, and for small checks.
  ResourceBudget check_memory_;    // Bytes for all other checks.
  ResourceBudget medium_queue_slots_;
  ResourceBudget large_queue_slots_;
  TransferWatchdog watchdog_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_ADMISSION_ADMISSION_H_
