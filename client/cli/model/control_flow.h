// Selects the branches and iterations that the device ran.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_CONTROL_FLOW_H_
#define VERIFYOP_CLIENT_CLI_MODEL_CONTROL_FLOW_H_

#include "absl/status/status.h"
#include "client/cli/graph/graph.h"
#include "client/cli/model/dump_binding.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Calls ResolveComputedAttributes() and InlineControlFlow(). A value that they need comes from its
// dump, or else from the server's reference, if rounding at `precision` cannot change it.
absl::Status InlineExecutedNodes(const Client& client, const BoundDumps& bound_dumps,
                                 Precision precision, Graph& graph);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_CONTROL_FLOW_H_
