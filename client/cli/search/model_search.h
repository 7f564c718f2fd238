// Searches a whole model for faults, until each of its units is cleared, declined or found wrong.

#ifndef VERIFYOP_CLIENT_CLI_SEARCH_MODEL_SEARCH_H_
#define VERIFYOP_CLIENT_CLI_SEARCH_MODEL_SEARCH_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/graph/graph.h"
#include "client/cli/graph/submodel.h"
#include "client/cli/model/graph_checker.h"
#include "client/cli/search/graph_units.h"
#include "verifyop/client.h"

namespace verifyop::cli {

struct SearchResult {
  // They give each node its verdict or the reason that it has none, and are in graph order.
  std::vector<SubgraphCheck> checks;
  // The device's first value of each output of the model, and of each node that has no reference.
  TensorMap device_tensors;
  int run_count = 0;
  std::optional<std::string> stop_reason;  // Set if the search could not continue.
};

// Searches the units in `scope`. Saves each fault as soon as it is isolated.
SearchResult SearchModel(const GraphChecker& checker, const GraphUnits& units, const UnitSet& scope,
                         SubmodelWriter write_submodel, const Client& client);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SEARCH_MODEL_SEARCH_H_
