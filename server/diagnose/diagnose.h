// Explains why an output does not match.

#ifndef VERIFYOP_SERVER_DIAGNOSE_DIAGNOSE_H_
#define VERIFYOP_SERVER_DIAGNOSE_DIAGNOSE_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/report/report.h"
#include "server/verify/verify.h"

namespace verifyop::core {

struct Diagnosis {
  std::vector<Finding> findings;  // The best explanation first.
  // Whether a fault predicts the output's values, as opposed to rounding or nothing at all.
  bool confirms_fault = false;
  // Set if the rounding of this precision predicts the output's values.
  std::optional<Precision> fitting_precision;
  // Whether a fault predicts the output's values, but a coarser precision can give them too.
  bool is_ambiguous = false;
};

// Returns whether output `output_index` fails, or is a MATCH whose error could hide a fault.
bool NeedsDiagnosis(const VerificationResult& verification, size_t output_index);

// Requires NeedsDiagnosis(). Returns no findings for a MATCH in which it finds no fault.
absl::StatusOr<Diagnosis> DiagnoseOutput(const Request& request,
                                         const VerificationResult& verification,
                                         size_t output_index, const CheckResources& resources);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_DIAGNOSE_H_
