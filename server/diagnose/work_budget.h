// Bounds the work of diagnosing one output.

#ifndef VERIFYOP_SERVER_DIAGNOSE_WORK_BUDGET_H_
#define VERIFYOP_SERVER_DIAGNOSE_WORK_BUDGET_H_

#include <algorithm>
#include <cstddef>

#include "server/verify/verify.h"

namespace verifyop::core {

// The cost of each element of a pass over the output.
inline constexpr double kPassCostPerElement = 6;

// Counts work in fixed units of about 1 ns instead of measuring time, so that results are
// deterministic.
class WorkBudget {
 public:
  explicit WorkBudget(double units, double detector_reserve = 0)
      : remaining_(units), detector_reserve_(detector_reserve) {}

  // Returns whether `units` remain. If not, the budget counts as exceeded.
  bool CheckRemaining(double units) {
    exceeded_ = exceeded_ || units > remaining_;
    return units <= remaining_;
  }
  // Returns false, and consumes nothing, if fewer than `units` remain.
  bool TryConsume(double units) {
    if (!CheckRemaining(units)) return false;
    remaining_ -= units;
    return true;
  }
  // Gives the next detector at least `detector_reserve` units, whatever the earlier ones consumed.
  void StartDetector() { remaining_ = std::max(remaining_, detector_reserve_); }
  bool exceeded() const { return exceeded_; }

 private:
  double remaining_;
  double detector_reserve_;
  bool exceeded_ = false;
};

// Returns the budget for one search on the output at `output_index`. It is smaller for a MATCH, and
// proportional to that output's size alone once the report has several findings.
WorkBudget MakeWorkBudget(const Request& request, const VerificationResult& verification,
                          size_t output_index);

// Returns whether the output at `output_index` ends several nodes that are judged by simulation.
bool IsDeepSubgraph(const VerificationResult& verification, size_t output_index);

// Returns the approximate cost of running `program` once, in WorkBudget units.
double EstimateRunCost(const Program& program);
// Returns the approximate cost of copying `request` and lowering it to `program`, in those units.
double EstimateLoweringCost(const Request& request, const Program& program);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_WORK_BUDGET_H_
