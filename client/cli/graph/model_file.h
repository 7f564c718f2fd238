// Selects the reader or writer for a model file.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_MODEL_FILE_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_MODEL_FILE_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "client/cli/graph/submodel.h"

namespace verifyop::cli {

// Tests only the extension of `path`.
bool IsModelFile(const std::filesystem::path& path);

// Errors include `path`.
absl::StatusOr<Graph> ReadModelFile(const std::filesystem::path& path);

// Replaces each control-flow node of `graph` by the nodes that it runs. Conditions and trip counts
// come from `known_values`, or else from `evaluate`. A node for which that fails, or that expands
// to too many nodes, stays with the reason in `unsupported`.
absl::Status InlineControlFlow(TensorValueMap known_values, const TensorEvaluator& evaluate,
                               Graph& graph);

// Copies `model_path` to `output_path`, with `tensors` appended to the graph's outputs. Returns how
// many were appended: a tensor in a branch is left out if its dtype is unknown.
absl::StatusOr<size_t> WriteModelWithOutputs(const std::filesystem::path& model_path,
                                             const std::vector<std::string>& tensors,
                                             const std::filesystem::path& output_path);

// Returns a writer of submodels of `graph`, which ReadModelFile() returned for `model_path` and
// which must outlive the writer. Its control flow may have been inlined since. Returns
// UNIMPLEMENTED for a format that has no writer.
absl::StatusOr<SubmodelWriter> OpenSubmodelWriter(const std::filesystem::path& model_path,
                                                  const Graph& graph);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_MODEL_FILE_H_
