// Evaluates one device run of a test case into an outcome and symptoms.

#ifndef VERIFYOP_SERVER_SWEEP_OBSERVATION_H_
#define VERIFYOP_SERVER_SWEEP_OBSERVATION_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/report/report.h"
#include "server/sweep/cases.h"

namespace verifyop::core::sweep {

enum class RunOutcome : uint8_t {
  kPassed,
  kDeclined,
  kInconclusive,
  kWrongOutput,
  kCrashed,
  kHung
};

struct RunObservation {
  bool failed() const { return outcome >= RunOutcome::kWrongOutput; }

  RunOutcome outcome = RunOutcome::kPassed;
  // One for each finding, best first: "UNWRITTEN", "ATTRIBUTE strides", "CRASH".
  std::vector<std::string> symptoms;
};

struct RunEvaluation {
  RunObservation observation;
  Report report;
  bool exact = false;  // Whether the output had to be bit-exact.
};

// Checks a request. The returned report must include the materialized CPU references.
using CheckFunction = std::function<absl::StatusOr<Report>(const Request&)>;

// Checks `request`, which holds the device's outputs for `case_spec`.
absl::StatusOr<RunEvaluation> EvaluateRun(const CaseSpec& case_spec, Request request,
                                          const CheckFunction& check);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_OBSERVATION_H_
