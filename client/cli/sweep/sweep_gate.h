// Lists the results of a sweep as the cases of a gate.

#ifndef VERIFYOP_CLIENT_CLI_SWEEP_SWEEP_GATE_H_
#define VERIFYOP_CLIENT_CLI_SWEEP_SWEEP_GATE_H_

#include <string_view>
#include <vector>

#include "client/cli/reports/gate.h"
#include "verifyop/sweep.h"

namespace verifyop::cli {

// Describes an operator that has failed cases, and no failure of its own.
inline constexpr std::string_view kRepeatedPrecisionNote =
    "Its rounding is as coarse as reported above.";

// Returns one case for each failure of `op`, named "DIALECT/OP/SMALLEST_CASE", and one named
// "DIALECT/OP" for its other cases.
std::vector<GateCase> ListGateCases(const SweptOp& op, const SweepOptions& options);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SWEEP_SWEEP_GATE_H_
