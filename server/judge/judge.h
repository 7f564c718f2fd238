// The verdict on one output.

#ifndef VERIFYOP_SERVER_JUDGE_JUDGE_H_
#define VERIFYOP_SERVER_JUDGE_JUDGE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/judge/allowance_check.h"
#include "server/judge/expectation.h"
#include "tensor/verdict.h"

namespace verifyop::core {

// What explains an IMPRECISE output that has no fitting precision.
enum class ImpreciseCause : uint8_t {
  kUnknown,
  kClaimedRounding,  // A simulated kernel of the claimed precision has such an error too.
  kCoarserRounding,  // One of a coarser precision does, but so could a wrong function.
  kApproximation,    // See OutputJudgement::fitting_approximations.
};

struct OutputJudgement {
  ExpectedOutput expectation;  // At the claimed precision.
  AllowanceCheckResult check_result;
  Verdict verdict = Verdict::kMismatch;
  std::string reason;
  // For IMPRECISE, the precision that the output fits, if any does.
  std::optional<Precision> fitting_precision;
  // For IMPRECISE, the undeclared approximations that the output needs to pass.
  ApproximationSet fitting_approximations;
  ImpreciseCause imprecise_cause = ImpreciseCause::kUnknown;
  // An evenly spread error with a larger RMS, relative to the reference's, is not a MATCH.
  double detection_limit = 0;
  // Whether the output is too far from the reference on rounded operands to pass without a
  // simulation. If such an output is a MATCH, diagnosis still searches it for a fault.
  bool needed_simulation = false;
};

// `actual` must have values and the shape of `output`. The verdict is invalid if
// `check_result.needs_full_reference` is set.
absl::StatusOr<OutputJudgement> JudgeOutput(const ReferencePtr& reference, const Value& output,
                                            const Tensor& actual,
                                            const ComparisonCriteria& criteria);

// Returns the narrowest float format that represents a sample of `tensor`.
FloatFormat FindNarrowestFormat(const Tensor& tensor);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_JUDGE_H_
