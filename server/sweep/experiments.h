// The runs made to investigate one failure, as a resumable search.
//
// The server is stateless, so each call replays the search from its start against the recorded
// observations, and stops at the first case that has not been run.

#ifndef VERIFYOP_SERVER_SWEEP_EXPERIMENTS_H_
#define VERIFYOP_SERVER_SWEEP_EXPERIMENTS_H_

#include <map>
#include <optional>
#include <span>
#include <string>

#include "server/sweep/cases.h"
#include "server/sweep/observation.h"

namespace verifyop::core::sweep {

inline constexpr int kMaxRunsPerFailure = 300;

struct Experiment {
  bool HasSymptom(const std::string& symptom) const;

  CaseSpec case_spec;
  RunObservation observation;
  int run_index = 0;  // Index into the history.
};

class ExperimentRunner {
 public:
  // `history` starts with the failure of `first`, which is case `case_index` of `target`.
  ExperimentRunner(const SweepTarget& target, int case_index, CaseSpec first,
                   std::span<const RunObservation> history);

  const Experiment& first() const { return *first_; }
  // Returns null if the case is invalid, has not been run yet, or exceeds the run or hang limit.
  const Experiment* Run(const ChoiceValues& choice_values);

  // The case that the device must run next. Once it is set, the search's result is invalid.
  const std::optional<CaseSpec>& pending_case() const { return pending_case_; }
  bool limit_reached() const { return limit_reached_; }

 private:
  const Experiment& RecordExperiment(CaseSpec case_spec);

  const SweepTarget& target_;
  int case_index_;
  std::span<const RunObservation> history_;
  std::map<ChoiceValues, Experiment> completed_;
  int hang_count_ = 0;
  const Experiment* first_;
  std::optional<CaseSpec> pending_case_;
  bool limit_reached_ = false;
};

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_EXPERIMENTS_H_
