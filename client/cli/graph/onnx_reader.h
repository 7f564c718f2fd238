// Reads an ONNX model as a Graph.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_ONNX_READER_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_ONNX_READER_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"

namespace verifyop::cli {

// External weight files must be inside the model's directory.
absl::StatusOr<Graph> ReadOnnxGraph(const std::filesystem::path& path);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_ONNX_READER_H_
