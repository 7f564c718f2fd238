// Attributes a failing case to a known cause, or to a new cause with its smallest case.

#ifndef VERIFYOP_SERVER_SWEEP_INVESTIGATION_H_
#define VERIFYOP_SERVER_SWEEP_INVESTIGATION_H_

#include <optional>
#include <span>
#include <string>

#include "server/sweep/causes.h"

namespace verifyop::core::sweep {

// Exactly one of `pending_case`, `known_cause_index` and `new_cause` is set.
struct InvestigationResult {
  std::optional<CaseSpec> pending_case;  // Must be run before the search can continue.
  std::optional<size_t> known_cause_index;
  std::optional<FailureCause> new_cause;

  int smallest_run_index = 0;  // History index of the smallest failing run so far.
  std::string symptom;         // The symptom that shrinking preserves.
};

// Returns a cause with no triggers, whose smallest case is `case_spec`.
FailureCause MakeCause(const CaseSpec& case_spec, RunOutcome outcome, const std::string& symptom);

// `history` starts with the failure of `first_case`, which is case `case_index` of `target`.
InvestigationResult InvestigateFailure(const SweepTarget& target, int case_index,
                                       CaseSpec first_case, std::span<const RunObservation> history,
                                       std::span<const FailureCause> known_causes);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_INVESTIGATION_H_
