// Converts tensors and nodes of a Graph back to ONNX protos.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_ONNX_NODE_WRITER_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_ONNX_NODE_WRITER_H_

#include <cstdint>

#include "onnx/onnx_pb.h"
#include "verifyop/case.h"

namespace verifyop::cli {

// Replaces the type, shape and data of `proto` by those of `tensor`.
void SetTensorProto(const Tensor& tensor, onnx::TensorProto& proto);

// Appends a supported `node` to `graph`, whose model imports ai.onnx at `opset`.
void AppendNodeProto(const Node& node, int64_t opset, onnx::GraphProto& graph);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_ONNX_NODE_WRITER_H_
