// Computes a request's program on the CPU and the GPU, and decides which values to trust.

#ifndef VERIFYOP_SERVER_VERIFY_REFERENCES_H_
#define VERIFYOP_SERVER_VERIFY_REFERENCES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/judge/reference.h"
#include "server/report/report.h"
#include "server/verify/lower_request.h"
#include "server/verify/resources.h"

namespace verifyop::core {

// The result of running the program on one engine.
struct EngineRun {
  EngineReport report;
  std::vector<Tensor> values;      // By step; empty if it gave no result.
  std::vector<Tensor> term_norms;  // As in ExecutionTrace.
  Timings::Seconds time{};
};

struct ReferenceRuns {
  EngineRun cpu;
  EngineRun gpu;
  // The float64 values if the program is small or the CPU failed its audit; otherwise the CPU's.
  ReferencePtr trusted;
  // False if the CPU result is wrong and the program is too large to evaluate in float64.
  bool reconciled = true;
};

// Returns the CPU options for `lowered`: f32, unless its precision or tensors require f64.
RunOptions MakeCpuRunOptions(const LoweredRequest& lowered, const CheckResources& resources);

absl::StatusOr<ReferenceRuns> ComputeReferences(const LoweredRequest& lowered,
                                                const CheckResources& resources);

// Records `reason` as a CPU disagreement and replaces `references.trusted` with float64 values.
// For a large program they come from the GPU; without one, it clears `references.reconciled`.
absl::Status FallBackToFloat64(ReferenceRuns& references, std::string reason);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_REFERENCES_H_
