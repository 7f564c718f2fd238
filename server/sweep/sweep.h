// Advances a sweep by one step. All state between steps is in SweepState.

#ifndef VERIFYOP_SERVER_SWEEP_SWEEP_H_
#define VERIFYOP_SERVER_SWEEP_SWEEP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/sweep/causes.h"
#include "server/sweep/sweep_target.h"

namespace verifyop::core::sweep {

// sweep.proto documents the fields of these four structs.
struct CaseCounts {
  int passed = 0;
  int failed = 0;
  int declined = 0;
  int inconclusive = 0;
  int skipped = 0;
  int exact = 0;
  int extra_runs = 0;
  int reduced = 0;
  int measured = 0;
  double log_error_sum = 0;
  int judged_templates = 0;
};

struct OpSweepResult {
  std::string op;
  CaseCounts counts;
  std::vector<FailureSummary> failures;
  int omitted_cases = 0;
};

struct FailureEvidence {
  int failure_id = 0;
  std::optional<Report> report;
  bool exact = false;
};

struct SweepCase {
  CaseSpec case_spec;
  std::vector<Tensor> inputs;
  Precision precision = Precision::kF32;
  std::string onnx_model;
};

struct SweepState {
  int op_index = 0;
  int case_index = 0;                // Within the current operator.
  std::optional<uint32_t> checksum;  // Of the case that the device is running.
  CaseCounts counts;
  std::vector<RunObservation> history;  // If that case failed: its run and later ones.
  // Unless `history` is empty, the last one is provisional: it describes the smallest failing case
  // so far, which the client reports if the sweep stops.
  std::vector<FailureCause> causes;
  // Precision symptoms already reported. A back end that computes in lower precision than it claims
  // does so in every operator.
  std::vector<std::string> reported_precisions;
  int next_unjudged_template = 0;  // Neither it nor a later one is in `counts.judged_templates`.
};

// Numbered as in the proto.
enum class RunStatus : uint8_t { kNone, kDone, kDeclined, kCrashed, kHung };

struct DeviceRun {
  RunStatus status = RunStatus::kNone;
  std::vector<RequestTensor> actual;
};

struct StepResult {
  std::optional<FailureEvidence> evidence;
  std::optional<OpSweepResult> finished;
  std::optional<SweepCase> next;
  SweepState state;
  bool done = false;
};

// `run` is the result of the previous step's `next` case, if it had one.
absl::StatusOr<StepResult> AdvanceSweep(const SweepPlan& plan, SweepState state,
                                        const DeviceRun& run, const CheckFunction& check);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_SWEEP_H_
