// Connects the nodes of a request by the names of their tensors, and lowers each.

#ifndef VERIFYOP_SERVER_VERIFY_LOWER_NODES_H_
#define VERIFYOP_SERVER_VERIFY_LOWER_NODES_H_

#include "absl/status/status.h"
#include "server/verify/lower_request.h"

namespace verifyop::core {

// Fills the program, nodes, step_nodes, ambiguity and is_provisional of `lowered`.
absl::Status LowerNodes(const Request& request, int interpretation, bool defers_data,
                        LoweredRequest& lowered);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_LOWER_NODES_H_
