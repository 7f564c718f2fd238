// Makes a Case of a model that has one operator.

#ifndef VERIFYOP_CLIENT_CLI_CASES_SINGLE_NODE_CASE_H_
#define VERIFYOP_CLIENT_CLI_CASES_SINGLE_NODE_CASE_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "verifyop/case.h"

namespace verifyop::files {

// Returns an error unless the model has one operator, besides its constants, and the reader
// supports that operator and the graph's inputs and outputs.
absl::StatusOr<cli::Graph> ReadSingleNodeGraph(const std::filesystem::path& path);

// `graph` must come from ReadSingleNodeGraph(). `inputs` holds every graph input, and `outputs`
// holds every graph output, or is empty. An absent tensor skips an output.
absl::StatusOr<Case> MakeSingleNodeCase(const cli::Graph& graph, const std::vector<Tensor>& inputs,
                                        const std::vector<Tensor>& outputs);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_CASES_SINGLE_NODE_CASE_H_
