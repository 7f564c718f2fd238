#include "engines/cancellation.h"

namespace verifyop::core {

void PollCancellation() {
  internal::next_poll_work_count = internal::work_count + kWorkPerPoll;
  for (const CancellationContext* context = internal::cancellation_context; context != nullptr;
       context = context->parent) {
    if (context->cancelled()) throw CancelledException();
  }
}

}  // namespace verifyop::core
