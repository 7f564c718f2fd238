#include "server/sweep/experiments.h"

#include <algorithm>
#include <utility>

namespace verifyop::core::sweep {
namespace {

// Each hang costs the device's full timeout.
constexpr int kMaxHangs = 16;

}  // namespace

bool Experiment::HasSymptom(const std::string& symptom) const {
  return std::ranges::contains(observation.symptoms, symptom);
}

ExperimentRunner::ExperimentRunner(const SweepTarget& target, int case_index, CaseSpec first,
                                   std::span<const RunObservation> history)
    : target_(target),
      case_index_(case_index),
      history_(history),
      first_(&RecordExperiment(std::move(first))) {}

const Experiment* ExperimentRunner::Run(const ChoiceValues& choice_values) {
  if (pending_case_) return nullptr;
  if (const auto found = completed_.find(choice_values); found != completed_.end())
    return &found->second;
  std::optional<CaseSpec> case_spec = RebuildCase(target_, case_index_, choice_values);
  if (!case_spec) return nullptr;
  if (const auto found = completed_.find(GetChoiceValues(case_spec->choices));
      found != completed_.end())
    return &found->second;
  if (completed_.size() < history_.size()) return &RecordExperiment(*std::move(case_spec));
  if (std::ssize(completed_) < kMaxRunsPerFailure && hang_count_ < kMaxHangs) {
    pending_case_ = std::move(case_spec);
  } else {
    limit_reached_ = true;
  }
  return nullptr;
}

const Experiment& ExperimentRunner::RecordExperiment(CaseSpec case_spec) {
  const int run_index = static_cast<int>(completed_.size());
  hang_count_ += history_[run_index].outcome == RunOutcome::kHung ? 1 : 0;
  ChoiceValues key = GetChoiceValues(case_spec.choices);
  return completed_
      .emplace(std::move(key), Experiment{std::move(case_spec), history_[run_index], run_index})
      .first->second;
}

}  // namespace verifyop::core::sweep
