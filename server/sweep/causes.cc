#include "server/sweep/causes.h"

#include <algorithm>

#include "server/sweep/case_builder.h"

namespace verifyop::core::sweep {
namespace {

bool IsSizeTrigger(const FailureTrigger& trigger) { return trigger.kind == Choice::Kind::kSize; }

bool AppliesToChoice(const FailureTrigger& trigger, const Choice& choice) {
  return std::ranges::contains(trigger.base_names, choice.base_name());
}

bool IsSatisfiedByChoice(const FailureTrigger& trigger, const Choice& choice) {
  if (!AppliesToChoice(trigger, choice)) return false;
  return trigger.kind == Choice::Kind::kOption
             ? std::ranges::contains(trigger.options, choice.display_value)
             : choice.value >= trigger.value;
}

bool IsTriggerSatisfied(const FailureTrigger& trigger, const Choices& choices) {
  if (!IsSizeTrigger(trigger))
    return std::ranges::any_of(
        choices, [&](const Choice& candidate) { return IsSatisfiedByChoice(trigger, candidate); });
  double product = 1;
  for (const Choice& choice : choices)
    product *= AppliesToChoice(trigger, choice) ? static_cast<double>(choice.value) : 1;
  return product >= static_cast<double>(trigger.value);
}

void RemoveTrigger(const FailureTrigger& trigger, Choices& choices) {
  for (Choice& choice : choices) {
    if (!IsSizeTrigger(trigger) && IsSatisfiedByChoice(trigger, choice))
      choice.value = choice.min_value;
  }
  const auto size_factor = [&](const Choice& choice) {
    return AppliesToChoice(trigger, choice) ? choice.value : 0;
  };
  while (IsSizeTrigger(trigger) && IsTriggerSatisfied(trigger, choices)) {
    Choice& largest = *std::ranges::max_element(choices, {}, size_factor);
    if (size_factor(largest) <= 1) return;
    largest.value /= 2;
  }
}

}  // namespace

bool IsNonspecificSymptom(const std::string& symptom) {
  return MatchesAnyPattern(symptom, "UNEXPLAINED LOCAL");
}

bool FailureCause::IsIdentifiedBy(const RunObservation& observed) const {
  const std::string& symptom = observation.symptoms.front();
  return MatchesAnyPattern(symptom, "ATTRIBUTE* SHIFTED LAYOUT DTYPE OPERAND RANGE PRECISION*") &&
         std::ranges::contains(observed.symptoms, symptom);
}

bool FailureCause::IsTriggeredBy(const Choices& choices) const {
  return std::ranges::all_of(triggers, [&](const FailureTrigger& candidate) {
    return IsTriggerSatisfied(candidate, choices);
  });
}

bool FailureCause::CanExplain(const RunObservation& observed) const {
  if (observed.outcome != observation.outcome) return false;
  // Most cases meet some size trigger, so size triggers alone count only if the symptom is similar.
  const std::string& symptom = observation.symptoms.front();
  const bool has_similar_symptom = observed.symptoms.front() == symptom ||
                                   IsNonspecificSymptom(symptom) ||
                                   IsNonspecificSymptom(observed.symptoms.front());
  const bool is_only_rounding = symptom.starts_with("PRECISION");
  return has_similar_symptom ||
         (!is_only_rounding && (triggers.empty() || !std::ranges::all_of(triggers, IsSizeTrigger)));
}

ChoiceValues FailureCause::RemoveTriggers(const Choices& choices) const {
  Choices changed = choices;
  for (const FailureTrigger& trigger : triggers) RemoveTrigger(trigger, changed);
  return GetChoiceValues(changed);
}

bool FailureCause::Subsumes(const FailureCause& other) const {
  return CanExplain(other.observation) &&
         std::ranges::all_of(triggers, [&](const FailureTrigger& trigger) {
           return std::ranges::any_of(other.triggers, [&](const FailureTrigger& other_trigger) {
             return other_trigger.base_names == trigger.base_names &&
                    (trigger.kind == Choice::Kind::kOption
                         ? std::ranges::find_first_of(other_trigger.options, trigger.options) !=
                               other_trigger.options.end()
                         : other_trigger.value >= trigger.value);
           });
         });
}

}  // namespace verifyop::core::sweep
