// Fetches the facts about a graph's operators from a server's tables.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_OP_INFO_H_
#define VERIFYOP_CLIENT_CLI_MODEL_OP_INFO_H_

#include "absl/status/status.h"
#include "client/cli/graph/graph.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Calls ApplyOpInfo() with the operators that the server of `client` lists.
absl::Status LoadOpInfo(const Client& client, Graph& graph);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_OP_INFO_H_
