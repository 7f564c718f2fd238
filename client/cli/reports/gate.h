// Decides whether a run of `model` or `sweep` passes, given --known and --baseline.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_GATE_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_GATE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/reports/baseline.h"
#include "client/cli/reports/known.h"
#include "client/cli/run_flags.h"
#include "client/report/outcome.h"

namespace verifyop::cli {

// How a case differs from the baseline.
enum class BaselineChange : uint8_t {
  kNone,
  kNewFailure,
  kChangedFailure,
  kLessAccurate,
  kNoLongerJudged,
  kFixed
};

struct GateCase {
  CaseOutcome outcome;
  std::string baseline_key;
  std::optional<double> relative_error;  // Of a case that matches.
  int64_t node_count = 0;                // As in BaselineEntry.
  double min_baseline_error = 0;         // The baseline's error counts as at least this.
  bool is_optional = false;           // Whether it may be unjudged, unless the baseline judged it.
  bool has_failing_siblings = false;  // Whether other cases hold the failures of its key.

  BaselineChange change = BaselineChange::kNone;  // Set by Gate::Apply().
};

class Gate {
 public:
  static absl::StatusOr<Gate> Read(const GateFlags& flags, BaselineKind kind);

  // Whether there is a list of known failures or a baseline.
  bool has_expectations() const { return known_failures_ || baseline_; }

  // Sets each case's `change`, and its outcome's `known` and `note`. A case that has become much
  // less accurate turns into a failure.
  void Apply(std::vector<GateCase>& cases) const;
  // Writes the JUnit report, if the flags name one. Returns the exit status.
  absl::StatusOr<int> Finish(std::span<const GateCase> cases) const;

 private:
  // Whether there is no baseline, or it has the key of one of `cases`.
  bool IsComparable(std::span<const GateCase> cases) const;

  std::string junit_path_;
  std::optional<KnownFailureList> known_failures_;
  std::optional<Baseline> baseline_;
};

// Returns a result that no check produced, with one output that has no error metrics.
Result MakeSyntheticResult(Verdict verdict, const std::string& description, const Device& device);

// Returns a NOT_JUDGED case, which --known can list by a substring of `reason`.
GateCase MakeUnjudgedCase(std::string name, const std::string& reason, const Device& device);

// These describe the cases that have a note.
std::vector<std::string> FormatGateLines(std::span<const GateCase> cases);
std::string FormatGateJson(std::span<const GateCase> cases);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_GATE_H_
