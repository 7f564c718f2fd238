// Cooperative cancellation. A lazy tensor's reads cannot return a status, so a cancelled
// computation unwinds by an exception, which RunCancellably() converts to CANCELLED.

#ifndef VERIFYOP_ENGINES_CANCELLATION_H_
#define VERIFYOP_ENGINES_CANCELLATION_H_

#include <cstdint>
#include <exception>
#include <functional>

#include "absl/status/status.h"

namespace verifyop::core {

// The work between two polls of one thread, in tensor elements read.
inline constexpr int64_t kWorkPerPoll = int64_t{1} << 16;

struct CancelledException : std::exception {
  const char* what() const noexcept override { return "the check was cancelled"; }
};

// The predicate of a RunCancellably() call, and those of the calls that enclose it.
struct CancellationContext {
  const std::function<bool()>& cancelled;
  const CancellationContext* parent;
};

namespace internal {
inline constinit thread_local const CancellationContext* cancellation_context = nullptr;
inline constinit thread_local int64_t work_count = 0;
inline constinit thread_local int64_t next_poll_work_count = 0;
}  // namespace internal

// Makes `context` the current thread's until destruction. A thread that does part of another
// thread's work installs that thread's context.
class ScopedCancellationContext {
 public:
  explicit ScopedCancellationContext(const CancellationContext* context) : previous_(GetCurrent()) {
    internal::cancellation_context = context;
  }
  ScopedCancellationContext(const ScopedCancellationContext&) = delete;
  ScopedCancellationContext& operator=(const ScopedCancellationContext&) = delete;
  ~ScopedCancellationContext() { internal::cancellation_context = previous_; }

  // Returns null outside RunCancellably().
  static const CancellationContext* GetCurrent() { return internal::cancellation_context; }

 private:
  const CancellationContext* previous_;
};

// Throws CancelledException if a predicate of the current context returns true. An exception must
// not leave an `omp simd` loop, so ForEachLane()'s callback must not poll or call Tensor::Read().
void PollCancellation();

// Adds `element_count` to the current thread's work, and polls after each kWorkPerPoll of it.
// Tensor::Read() and ForEachBlock() call this, so only a long loop that uses neither needs to.
inline void CountWork(int64_t element_count) {
  internal::work_count += element_count;
  if (internal::work_count >= internal::next_poll_work_count) PollCancellation();
}

// Returns the total that the current thread has passed to CountWork().
inline int64_t GetThreadWorkCount() { return internal::work_count; }

// Returns the Status or StatusOr of `compute()`, or CANCELLED once a poll finds `cancelled` true.
// `cancelled` may be called from any thread.
template <typename Compute>
auto RunCancellably(const std::function<bool()>& cancelled, const Compute& compute)
    -> decltype(compute()) {
  const CancellationContext context = {cancelled, ScopedCancellationContext::GetCurrent()};
  const ScopedCancellationContext scope(&context);
  try {
    PollCancellation();
    return compute();
  } catch (const CancelledException& exception) {
    return absl::CancelledError(exception.what());
  }
}

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CANCELLATION_H_
