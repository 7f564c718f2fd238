#include "server/sweep/shrink.h"

#include <algorithm>
#include <functional>
#include <set>
#include <span>
#include <utility>

#include "server/sweep/causes.h"

namespace verifyop::core::sweep {
namespace {

bool IsSizeChoice(const Choice& choice) { return choice.kind == Choice::Kind::kSize; }

// Each step lowers some choices, and is accepted if the case still fails with the same symptom.
class CaseShrinker {
 public:
  CaseShrinker(ExperimentRunner& runner, const Experiment& failing)
      : runner_(runner), best_{&failing, failing.observation.symptoms.front()} {}

  FailingRun Run() && {
    constexpr int kMaxRounds = 8;
    const Experiment* previous_best = nullptr;
    for (int round = 0; round < kMaxRounds && previous_best != best_.experiment; ++round) {
      previous_best = best_.experiment;
      DropAxes();
      // Reset attributes first, while the case is still large enough to be valid without them.
      ResetChoices(GetChoicesAboveMin(std::not_fn(IsSizeChoice)));
      ResetChoices(GetChoicesAboveMin(IsSizeChoice));
      MergeSizes();
      for (const Choice& choice : GetChoicesAboveMin()) MinimizeChoice(choice);
    }
    return std::move(best_);
  }

 private:
  ChoiceValues GetCurrentValues() const {
    return GetChoiceValues(best_.experiment->case_spec.choices);
  }

  Choices GetChoicesAboveMin(const std::function<bool(const Choice&)>& filter = nullptr) const {
    Choices above_min = best_.experiment->case_spec.choices;
    std::erase_if(above_min, [&](const Choice& choice) {
      return choice.value == choice.min_value || (filter && !filter(choice));
    });
    return above_min;
  }

  bool TryCandidate(const ChoiceValues& choice_values) {
    const Experiment* candidate_run = runner_.Run(choice_values);
    if (candidate_run == nullptr ||
        candidate_run->observation.outcome != best_.experiment->observation.outcome)
      return false;
    // The client saves only the latest evidence, so an earlier run cannot become the best.
    if (candidate_run->run_index < best_.experiment->run_index) return false;
    // A simpler case often yields a more specific symptom.
    const std::string& name = candidate_run->observation.symptoms.front();
    if (IsNonspecificSymptom(best_.symptom) && !name.starts_with("PRECISION")) best_.symptom = name;
    if (!candidate_run->HasSymptom(best_.symptom)) return false;
    best_.experiment = candidate_run;
    return true;
  }

  bool TryChoiceValue(const std::string& name, int64_t value) {
    ChoiceValues choice_values = GetCurrentValues();
    choice_values[name] = value;
    return TryCandidate(choice_values);
  }

  // The choices of the axes after `dropped_axis` move down by one index.
  bool TryWithoutAxis(int64_t dropped_axis, int64_t axis_count) {
    const ChoiceValues current = GetCurrentValues();
    ChoiceValues choice_values = current;
    choice_values[std::string(kRankChoice)] = axis_count - 1;
    for (const Choice& choice : best_.experiment->case_spec.choices) {
      for (int64_t axis = dropped_axis; axis < axis_count; ++axis) {
        if (choice.name != MakeAxisName(choice.base_name(), axis)) continue;
        const auto next = current.find(MakeAxisName(choice.base_name(), axis + 1));
        choice_values[choice.name] = next == current.end() ? choice.min_value : next->second;
      }
    }
    return TryCandidate(choice_values);
  }

  void DropAxes() {
    const Choices above_min = GetChoicesAboveMin();
    const auto rank = std::ranges::find(above_min, kRankChoice, &Choice::name);
    if (rank == above_min.end()) return;
    int64_t axis_count = rank->value;
    for (int64_t axis = axis_count - 1; axis >= 0 && axis_count > rank->min_value; --axis)
      axis_count -= TryWithoutAxis(axis, axis_count) ? 1 : 0;
  }

  // Resets `choices` to their minimum. Most are irrelevant to a fault, so this tries them all at
  // once, and bisects on failure.
  void ResetChoices(std::span<const Choice> choices) {
    ChoiceValues choice_values = GetCurrentValues();
    for (const Choice& choice : choices) choice_values[choice.name] = choice.min_value;
    if (TryCandidate(choice_values) || choices.size() < 2) return;
    ResetChoices(choices.first(choices.size() / 2));
    ResetChoices(choices.subspan(choices.size() / 2));
  }

  // Multiplies sizes into one choice, which makes a threshold on their product easier to see.
  void MergeSizes() {
    const Choices sizes = GetChoicesAboveMin(IsSizeChoice);
    for (const Choice& destination : sizes) {
      for (const Choice& source : sizes) {
        ChoiceValues choice_values = GetCurrentValues();
        if (&source == &destination || choice_values[source.name] <= 1 ||
            choice_values[destination.name] <= 1)
          continue;
        choice_values[destination.name] *= std::exchange(choice_values[source.name], 1);
        TryCandidate(choice_values);
      }
    }
  }

  void MinimizeChoice(const Choice& choice) {
    if (!IsSizeChoice(choice)) {
      for (int64_t value = choice.min_value;
           value < choice.value && !TryChoiceValue(choice.name, value);)
        ++value;
      return;
    }
    // Faults often start at or just above a power of two, or depend on the remainder modulo one.
    std::set<int64_t> candidates;
    for (int64_t power = 1; power < choice.value; power *= 2)
      candidates.insert({power, power + 1, std::max<int64_t>(choice.value % (2 * power), 1)});
    int64_t failing_value = choice.value;
    int64_t passing_value = 0;
    for (const int64_t value : candidates) {
      if (value < failing_value)
        (TryChoiceValue(choice.name, value) ? failing_value : passing_value) = value;
    }
    if (passing_value + 1 < failing_value)
      (TryChoiceValue(choice.name, failing_value - 1) ? failing_value : passing_value) =
          failing_value - 1;
    while (passing_value + 1 < failing_value) {
      const int64_t middle = (passing_value + failing_value) / 2;
      (TryChoiceValue(choice.name, middle) ? failing_value : passing_value) = middle;
    }
  }

  ExperimentRunner& runner_;
  FailingRun best_;
};

}  // namespace

FailingRun ShrinkFailure(ExperimentRunner& runner, const Experiment& failing) {
  return CaseShrinker(runner, failing).Run();
}

}  // namespace verifyop::core::sweep
