// Replaces ONNX's If, Loop and Scan by the nodes that they run for given inputs.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_ONNX_CONTROL_FLOW_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_ONNX_CONTROL_FLOW_H_

#include "absl/status/status.h"
#include "client/cli/graph/graph.h"

namespace verifyop::cli {

// Implements InlineControlFlow().
absl::Status InlineOnnxControlFlow(TensorValueMap known_values, const TensorEvaluator& evaluate,
                                   Graph& graph);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_ONNX_CONTROL_FLOW_H_
