#include "server/sweep/investigation.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/sweep/experiments.h"
#include "server/sweep/shrink.h"

namespace verifyop::core::sweep {
namespace {

// A size threshold below this may only be the size needed to observe a fault, not its trigger.
constexpr int64_t kMinSizeThreshold = 16;

bool HasPassed(const Experiment* experiment) {
  return experiment != nullptr && experiment->observation.outcome == RunOutcome::kPassed;
}

// `name` must exist: a generator still makes a choice when only that choice's value is changed.
const Choice& FindChoice(const Experiment& experiment, const std::string& name) {
  return *std::ranges::find(experiment.case_spec.choices, name, &Choice::name);
}

// Removes the triggers of each known cause from the case in turn, and returns the index of the
// cause whose removal stops the failure. If the reduced case still fails, it becomes `failing`.
std::optional<size_t> MatchKnownCause(ExperimentRunner& runner,
                                      std::span<const FailureCause> known_causes,
                                      const Experiment*& failing) {
  for (size_t index = 0; index < known_causes.size(); ++index) {
    const FailureCause& cause = known_causes[index];
    if (cause.IsIdentifiedBy(failing->observation)) return index;
    if (!cause.IsTriggeredBy(failing->case_spec.choices) || !cause.CanExplain(failing->observation))
      continue;
    const Experiment* without_triggers =
        runner.Run(cause.RemoveTriggers(failing->case_spec.choices));
    if (without_triggers == nullptr) continue;
    if (without_triggers == failing || !without_triggers->observation.failed()) return index;
    failing = without_triggers;
  }
  return std::nullopt;
}

// Returns the other sizes whose product with `size` triggers the failure: doubling one of them
// compensates for halving `size`.
std::vector<std::string> FindCofactors(ExperimentRunner& runner, const FailingRun& failing_run,
                                       const Choice& size) {
  std::vector<std::string> base_names;
  const Choices& choices = failing_run.experiment->case_spec.choices;
  ChoiceValues halved = GetChoiceValues(choices);
  halved[size.name] = (size.value + 1) / 2;
  if (!HasPassed(runner.Run(halved))) return base_names;
  for (const Choice& other : choices) {
    if (other.kind != Choice::Kind::kSize || other.value > 1 ||
        other.base_name() == size.base_name() ||
        std::ranges::contains(base_names, other.base_name()))
      continue;
    ChoiceValues choice_values = halved;
    choice_values[other.name] = 2;
    const Experiment* candidate_run = runner.Run(choice_values);
    if (candidate_run != nullptr && candidate_run->HasSymptom(failing_run.symptom))
      base_names.emplace_back(other.base_name());
  }
  return base_names;
}

const Experiment* RunWithChoiceValue(ExperimentRunner& runner, const FailingRun& failing_run,
                                     const Choice& choice, int64_t value) {
  ChoiceValues choice_values = GetChoiceValues(failing_run.experiment->case_spec.choices);
  choice_values[choice.name] = value;
  return runner.Run(choice_values);
}

std::vector<std::string> FindFailingOptions(ExperimentRunner& runner, const FailingRun& failing_run,
                                            const Choice& option) {
  std::vector<std::string> failing;
  for (int64_t value = option.min_value + 1; value <= option.max_value; ++value) {
    const Experiment* candidate_run = RunWithChoiceValue(runner, failing_run, option, value);
    if (candidate_run != nullptr && candidate_run->observation.failed())
      failing.push_back(FindChoice(*candidate_run, option.name).display_value);
  }
  return failing;
}

// Returns the passing run with the highest value of `choice`, or null if none was found. That value
// may be well below the smallest case's, which must be large enough to diagnose the fault.
const Experiment* FindHighestPassingRun(ExperimentRunner& runner, const FailingRun& failing_run,
                                        const Choice& choice) {
  const auto run_at = [&](int64_t value) {
    return RunWithChoiceValue(runner, failing_run, choice, value);
  };
  if (choice.kind == Choice::Kind::kOption)
    return HasPassed(run_at(choice.min_value)) ? run_at(choice.min_value) : nullptr;
  int64_t failing_value = choice.value;
  int64_t passing_value = failing_value - 1;
  for (int64_t step = 2; !HasPassed(run_at(passing_value)); step *= 2) {
    if (passing_value == choice.min_value) return nullptr;
    failing_value = std::exchange(passing_value, std::max(choice.min_value, passing_value - step));
  }
  while (passing_value + 1 < failing_value) {
    const int64_t middle = (passing_value + failing_value) / 2;
    (HasPassed(run_at(middle)) ? passing_value : failing_value) = middle;
  }
  return run_at(passing_value);
}

// Adds a trigger for `choice` to `cause`, unless the case also fails at its minimum value.
void AddTriggerIfRequired(ExperimentRunner& runner, const FailingRun& failing_run,
                          const Choice& choice, FailureCause& cause) {
  const Experiment* passing = FindHighestPassingRun(runner, failing_run, choice);
  const Experiment* baseline =
      passing != nullptr ? passing
                         : RunWithChoiceValue(runner, failing_run, choice, choice.min_value);
  if (baseline != nullptr && baseline->observation.failed()) return;

  const bool is_option = choice.kind == Choice::Kind::kOption;
  FailureTrigger& trigger = cause.triggers.emplace_back(
      FailureTrigger{choice.kind, {std::string(choice.base_name())}, choice.value});
  if (is_option) trigger.options = FindFailingOptions(runner, failing_run, choice);
  if (passing == nullptr) return;
  const Choice& lower = FindChoice(*passing, choice.name);
  trigger.value = lower.value + 1;
  if (choice.kind == Choice::Kind::kSize && trigger.value >= kMinSizeThreshold) {
    std::ranges::copy(FindCofactors(runner, failing_run, choice),
                      std::back_inserter(trigger.base_names));
    std::ranges::sort(trigger.base_names);
  }
  const std::string name =
      trigger.base_names.size() > 1 ? absl::StrJoin(trigger.base_names, " x ") : choice.name;
  cause.failure.needs.push_back(
      absl::StrCat(name, " = ", choice.display_value, " (", lower.display_value, " passes)"));
}

FailureCause DetermineCause(ExperimentRunner& runner, const FailingRun& failing_run) {
  const CaseSpec& case_spec = failing_run.experiment->case_spec;
  FailureCause cause =
      MakeCause(case_spec, failing_run.experiment->observation.outcome, failing_run.symptom);
  for (const Choice& choice : case_spec.choices) {
    if (choice.value > choice.min_value) AddTriggerIfRequired(runner, failing_run, choice, cause);
  }
  // Small sizes, the rank and the value distribution only make a fault observable.
  const auto is_incidental = [](const FailureTrigger& trigger) {
    return trigger.kind == Choice::Kind::kSize ? trigger.value < kMinSizeThreshold
                                               : trigger.base_names[0] == kRankChoice ||
                                                     trigger.base_names[0] == kDistributionChoice;
  };
  if (!std::ranges::all_of(cause.triggers, is_incidental))
    std::erase_if(cause.triggers, is_incidental);
  cause.failure.fully_shrunk = !runner.limit_reached();
  return cause;
}

}  // namespace

FailureCause MakeCause(const CaseSpec& case_spec, RunOutcome outcome, const std::string& symptom) {
  return {.failure = {.kind = symptom.substr(0, symptom.find(' ')),
                      .smallest_case = FormatCase(case_spec)},
          .observation = {outcome, {symptom}}};
}

InvestigationResult InvestigateFailure(const SweepTarget& target, int case_index,
                                       CaseSpec first_case, std::span<const RunObservation> history,
                                       std::span<const FailureCause> known_causes) {
  ExperimentRunner runner(target, case_index, std::move(first_case), history);
  const Experiment* failing = &runner.first();
  if (const std::optional<size_t> index = MatchKnownCause(runner, known_causes, failing);
      index && !runner.pending_case())
    return {.known_cause_index = index};

  const FailingRun failing_run = ShrinkFailure(runner, *failing);
  InvestigationResult result = {.smallest_run_index = failing_run.experiment->run_index,
                                .symptom = failing_run.symptom};
  const Experiment& smallest = *failing_run.experiment;
  const auto matching_cause = std::ranges::find_if(known_causes, [&](const FailureCause& cause) {
    return cause.IsIdentifiedBy(smallest.observation) ||
           cause.failure.smallest_case == FormatCase(smallest.case_spec) ||
           (cause.IsTriggeredBy(smallest.case_spec.choices) &&
            cause.CanExplain(smallest.observation));
  });
  if (matching_cause == known_causes.end()) result.new_cause = DetermineCause(runner, failing_run);
  if (runner.pending_case()) {
    result.new_cause.reset();
    result.pending_case = runner.pending_case();
  } else if (matching_cause != known_causes.end()) {
    result.known_cause_index = matching_cause - known_causes.begin();
  }
  return result;
}

}  // namespace verifyop::core::sweep
