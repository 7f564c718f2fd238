// Writes a part of a TFLite model as a model of its own.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_SUBMODEL_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_SUBMODEL_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "client/cli/graph/submodel.h"

namespace verifyop::cli {

// See OpenSubmodelWriter(). The writer returns UNIMPLEMENTED for a node that calls a subgraph, is
// in a composite or has an unknown option, and for a submodel of 2 GiB or more.
absl::StatusOr<SubmodelWriter> OpenTfliteSubmodelWriter(const std::filesystem::path& model_path,
                                                        const Graph& graph);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_SUBMODEL_H_
