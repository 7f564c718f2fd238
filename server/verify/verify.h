// Lowers a request, computes it and passes the device's outputs to server/judge.

#ifndef VERIFYOP_SERVER_VERIFY_VERIFY_H_
#define VERIFYOP_SERVER_VERIFY_VERIFY_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/judge/judge.h"
#include "server/report/report.h"
#include "server/verify/lower_request.h"
#include "server/verify/resources.h"

namespace verifyop::core {

// A report without findings or an overall verdict, and the intermediate results that diagnosis
// needs.
struct VerificationResult {
  Report report;
  LoweredRequest lowered;
  ReferencePtr reference;
  bool references_reconciled = true;  // See ReferenceRuns::reconciled.
  // For each output, if the device sent values in the right shape.
  std::vector<std::optional<OutputJudgement>> judgements;
  // The CPU engine's result for each of `lowered.expected_values`.
  std::vector<Tensor> expected_references;
  // For an ambiguous spec, the index of the interpretation that `report` describes.
  int interpretation = 0;
};

// A caller that has already lowered the first interpretation may pass it as `lowered`, unless that
// is provisional.
absl::StatusOr<VerificationResult> RunVerification(
    const Request& request, const CheckResources& resources,
    std::optional<LoweredRequest> lowered = std::nullopt);

ResolvedOp MakeResolvedOp(const LoweredRequest& lowered);
// Returns the report of the output at `output_index`, without a verdict or values.
OutputReport DescribeOutput(const LoweredRequest& lowered, size_t output_index);

// Returns the criteria for the device output at `output_index`.
ComparisonCriteria GetComparisonCriteria(const LoweredRequest& lowered, size_t output_index);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_VERIFY_H_
