// Identifies a known failure in later cases, by its symptom and its trigger conditions.

#ifndef VERIFYOP_SERVER_SWEEP_CAUSES_H_
#define VERIFYOP_SERVER_SWEEP_CAUSES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "server/sweep/choices.h"
#include "server/sweep/observation.h"

namespace verifyop::core::sweep {

// One condition that a failure requires, on any axis: a choice is one of `options`, or a count or a
// product of sizes is at least `value`.
struct FailureTrigger {
  Choice::Kind kind = Choice::Kind::kCount;
  std::vector<std::string> base_names;
  int64_t value = 0;
  std::vector<std::string> options;
};

// See v1::SweepFailure for the fields.
struct FailureSummary {
  int id = 0;
  std::string kind;
  std::string smallest_case;
  std::vector<std::string> needs;
  int first_case = 0;
  int cases = 1;
  bool fully_shrunk = true;
};

struct FailureCause {
  // Whether a symptom in `observed` alone identifies this cause, as a misread attribute does.
  bool IsIdentifiedBy(const RunObservation& observed) const;
  // Whether `choices` satisfy all of `triggers`.
  bool IsTriggeredBy(const Choices& choices) const;
  // Whether this cause can explain `observed`, in a case that triggers it.
  bool CanExplain(const RunObservation& observed) const;
  // Returns the values of `choices`, lowered so that they no longer satisfy `triggers`.
  ChoiceValues RemoveTriggers(const Choices& choices) const;
  // Whether `other` is the same cause with additional, unnecessary triggers.
  bool Subsumes(const FailureCause& other) const;

  FailureSummary failure;
  RunObservation observation;  // With one symptom.
  std::vector<FailureTrigger> triggers;
};

// Whether `symptom` only locates the incorrect elements, without identifying the fault.
bool IsNonspecificSymptom(const std::string& symptom);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_CAUSES_H_
