// Reads a TFLite model as a Graph.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_READER_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_READER_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"

namespace verifyop::cli {

// Reads the first subgraph, with each STABLEHLO_COMPOSITE replaced by its decomposition. A node is
// named after its first output.
absl::StatusOr<Graph> ReadTfliteGraph(const std::filesystem::path& path);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_READER_H_
