// Lists the results of a model as the cases of a gate.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_MODEL_GATE_H_
#define VERIFYOP_CLIENT_CLI_MODEL_MODEL_GATE_H_

#include <vector>

#include "client/cli/model/summary.h"
#include "client/cli/reports/gate.h"

namespace verifyop::cli {

// Returns one case for each check and each unjudged node, named "FILE/NODE", and one for each other
// reason that the model does not match. Only the first two kinds can be accepted.
std::vector<GateCase> ListGateCases(const ModelSummary& summary, const Device& device);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_MODEL_GATE_H_
