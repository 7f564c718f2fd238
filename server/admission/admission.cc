#include "server/admission/admission.h"

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"

namespace verifyop::server {
namespace {

// How long a call waits for a slot or memory: absorbs a burst, but still rejects promptly.
constexpr std::chrono::milliseconds kAdmissionTimeout{100};

// A small check takes a few milliseconds on one core, a medium one about a second.
Lane SelectLane(double bytes, double operations) {
  if (bytes <= 4 * kMiB && operations <= 1e7) return Lane::kSmall;
  return bytes <= 512 * kMiB && operations <= 1e10 ? Lane::kMedium : Lane::kLarge;
}

std::string FormatMebibytes(double bytes) { return absl::StrFormat("%.0f MiB", bytes / kMiB); }

absl::Status BusyError(std::string_view reason, std::string_view flag) {
  return absl::UnavailableError(
      absl::StrFormat("the server is busy: %s (%s); try again shortly", reason, flag));
}

}  // namespace

// The remaining quarter of `max_memory_bytes` is for the executable, gRPC's buffers and the
// allocator's free lists.
AdmissionController::AdmissionController(const ServerLimits& limits)
    : limits_(limits),
      call_slots_(limits.max_calls),
      receive_memory_(limits.max_memory_bytes / 4),
      check_memory_(limits.max_memory_bytes / 2),
      medium_queue_slots_(limits.max_queue_size),
      large_queue_slots_(limits.max_queue_size),
      watchdog_(TransferWatchdog::Seconds(limits.max_transfer_seconds)) {}

AdmissionController::Reservation::Reservation(AdmissionController& admission)
    : admission_(admission),
      call_slot_(admission.call_slots_),
      receive_memory_(admission.receive_memory_),
      check_memory_(admission.check_memory_) {}

absl::Status AdmissionController::Reservation::ReserveCallSlot() {
  if (!Reserve(call_slot_, 1)) return BusyError("it has too many calls", "--max-calls");
  return ReserveMessageMemory(kMaxMessageBytes);
}

absl::Status AdmissionController::Reservation::ReserveMessageMemory(int64_t bytes) {
  return ReserveMemory(receive_memory_, static_cast<double>(bytes));
}

absl::Status AdmissionController::Reservation::ReserveCheckResources(double bytes,
                                                                     double operations) {
  const ServerLimits& limits = admission_.limits_;
  if (!(operations <= limits.max_operations)) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the request needs %.3g operations; the limit is %.3g, the server's --max-operations",
        operations, limits.max_operations));
  }
  lane_ = SelectLane(bytes, operations);
  if (lane_ == Lane::kSmall) return ReserveMemory(receive_memory_, bytes);

  ABSL_RETURN_IF_ERROR(ReserveMemory(check_memory_, bytes));
  receive_memory_.Release();
  queue_slot_.emplace(lane_ == Lane::kMedium ? admission_.medium_queue_slots_
                                             : admission_.large_queue_slots_);
  return Reserve(*queue_slot_, 1) ? absl::OkStatus()
                                  : BusyError("its queue is full", "--max-queue");
}

TransferWatchdog::ScopedWatch AdmissionController::Reservation::WatchTransfer(
    std::function<void()> abort) const {
  const auto holds_resource = [this](const ResourceBudget& resource) {
    const auto is_part = [&](const ResourceBudget::Allocation& allocation) {
      return &allocation.budget() == &resource && allocation.amount() > 0;
    };
    return is_part(call_slot_) || is_part(receive_memory_) || is_part(check_memory_) ||
           (queue_slot_ && is_part(*queue_slot_));
  };
  return {admission_.watchdog_, holds_resource, std::move(abort)};
}

bool AdmissionController::Reservation::Reserve(ResourceBudget::Allocation& allocation,
                                               int64_t amount) {
  if (allocation.Resize(amount)) return true;
  admission_.watchdog_.AbortSlowTransfers(allocation.budget());
  return allocation.Resize(amount, kAdmissionTimeout);
}

absl::Status AdmissionController::Reservation::ReserveMemory(ResourceBudget::Allocation& allocation,
                                                             double bytes) {
  const auto capacity = static_cast<double>(allocation.budget().capacity());
  if (!(bytes <= capacity)) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the request needs %s of memory; the limit is %s, its share of the server's "
        "--max-memory of %s",
        FormatMebibytes(bytes), FormatMebibytes(capacity),
        FormatMebibytes(static_cast<double>(admission_.limits_.max_memory_bytes))));
  }
  if (Reserve(allocation, static_cast<int64_t>(bytes))) return absl::OkStatus();
  return BusyError("its memory is in use", "--max-memory");
}

}  // namespace verifyop::server
