// Reads a Core ML package that holds an ML Program as a Graph.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_COREML_READER_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_COREML_READER_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"

namespace verifyop::cli {

// Reads the default function. Its states are required inputs, and its nodes have `named_arguments`.
// A node is named after its first output.
absl::StatusOr<Graph> ReadCoreMlGraph(const std::filesystem::path& path);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_COREML_READER_H_
