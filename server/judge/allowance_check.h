// Checks an output against its allowances, per element and over the whole tensor.

#ifndef VERIFYOP_SERVER_JUDGE_ALLOWANCE_CHECK_H_
#define VERIFYOP_SERVER_JUDGE_ALLOWANCE_CHECK_H_

#include <cstdint>
#include <string>
#include <vector>

#include "engines/tensor.h"
#include "server/judge/diff.h"
#include "server/judge/expectation.h"

namespace verifyop::core {

struct AllowanceCheckResult {
  TensorComparison comparison;
  // Every element is within its allowance, but the aggregate error exceeds what rounding can
  // produce, as with a small scale or bias error.
  bool has_systematic_error = false;
  bool rechecked_outliers = false;
  // An approximate reference passes an output only with a safety margin, and this output lacks it.
  // The caller must check again with a full reference.
  bool needs_full_reference = false;
  // Describes an element at which the recheck found the CPU library, not the device, to be wrong.
  std::string library_error;

  bool passed() const {
    return comparison.diff.outside_allowance == 0 && !has_systematic_error && !needs_full_reference;
  }
};

TensorComparison CompareWithExpected(const ExpectedOutput& expectation, const Tensor& actual);

// Compares `actual` with `expectation`. Rechecks outliers against exact bounds and stores those in
// `expectation`. Stops rechecking once enough failures are confirmed.
AllowanceCheckResult CheckAllowance(ExpectedOutput& expectation, const Tensor& actual,
                                    BoundKind bound_kind = BoundKind::kPerElement);

// Returns whether any element in `indices` fails against exact bounds. Used for early rejection.
bool HasConfirmedFailure(const ExpectedOutput& expectation, const Tensor& actual,
                         const std::vector<int64_t>& indices,
                         BoundKind bound_kind = BoundKind::kPerElement);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_ALLOWANCE_CHECK_H_
