// Passes the tensors inside the branches of ONNX's If out to the enclosing graph.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_ONNX_BRANCHES_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_ONNX_BRANCHES_H_

#include <set>
#include <string>

#include "onnx/onnx_pb.h"

namespace verifyop::cli {

// Makes each of `tensors` that ListBranchTensors() names an output of a top-level If, if its dtype
// can be inferred. That output is empty when the other branch runs.
void ExposeBranchTensors(const std::set<std::string>& tensors, onnx::ModelProto& model);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_ONNX_BRANCHES_H_
