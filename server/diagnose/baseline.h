// The correct result that hypotheses modify. A 16-bit kernel rounds its operands, and that error is
// known, so it need not hide a small fault.

#ifndef VERIFYOP_SERVER_DIAGNOSE_BASELINE_H_
#define VERIFYOP_SERVER_DIAGNOSE_BASELINE_H_

#include <optional>
#include <vector>

#include "server/diagnose/work_budget.h"
#include "server/judge/expectation.h"
#include "server/verify/lower_request.h"

namespace verifyop::core {

// A request whose float data inputs are rounded, and its results.
struct RoundedBaseline {
  Request request;
  Program program;             // Has the steps of the expectation's program.
  std::vector<Tensor> values;  // For each step.
};

// Rounds the inputs of `request` to each 16-bit format of `formats`, and returns the result that is
// closest to `actual`. Returns nullopt if the values of `expectation` are closer still.
std::optional<RoundedBaseline> FindRoundedBaseline(
    const Request& request, const LoweredRequest& lowered, const ExpectedOutput& expectation,
    const Tensor& actual, const std::vector<FloatFormat>& formats, WorkBudget& budget);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_BASELINE_H_
