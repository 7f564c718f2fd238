// Diagnoses and saves a fault that a search has isolated.

#ifndef VERIFYOP_CLIENT_CLI_SEARCH_FAULT_REPORT_H_
#define VERIFYOP_CLIENT_CLI_SEARCH_FAULT_REPORT_H_

#include "client/cli/model/graph_checker.h"
#include "client/cli/search/fault_isolation.h"
#include "client/cli/search/submodel_judge.h"
#include "client/cli/search/submodel_runner.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Returns the failing check of all the nodes of `fault`. Its result has `saved_to` or `save_error`.
SubgraphCheck ReportFault(IsolatedFault fault, const GraphChecker& checker,
                          const SubmodelRunner& runner, const SubmodelJudge& judge,
                          const Client& client);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SEARCH_FAULT_REPORT_H_
