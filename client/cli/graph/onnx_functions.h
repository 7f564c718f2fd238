// Replaces the calls of a model's local functions by their bodies.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_ONNX_FUNCTIONS_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_ONNX_FUNCTIONS_H_

#include "absl/status/status.h"
#include "onnx/onnx_pb.h"

namespace verifyop::cli {

// A body's nodes and tensors are named "CALL/NAME", after the calling node. Fails if the functions
// are recursive, or if the result would be too large.
absl::Status InlineLocalFunctions(onnx::ModelProto& model);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_ONNX_FUNCTIONS_H_
