// Writes a part of an ONNX model as a model file.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_ONNX_SUBMODEL_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_ONNX_SUBMODEL_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "client/cli/graph/submodel.h"

namespace verifyop::cli {

// See OpenSubmodelWriter(). A submodel's weights beyond the first GiB go to the external file
// "`output_path`.data".
absl::StatusOr<SubmodelWriter> OpenOnnxSubmodelWriter(const std::filesystem::path& model_path,
                                                      const Graph& graph);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_ONNX_SUBMODEL_H_
