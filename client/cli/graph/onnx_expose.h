// Makes a model's intermediate tensors its outputs, so that any runtime can dump them.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_ONNX_EXPOSE_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_ONNX_EXPOSE_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace verifyop::cli {

// Implements WriteModelWithOutputs(). The copy has its local functions inlined.
absl::StatusOr<size_t> WriteOnnxModelWithOutputs(const std::filesystem::path& model_path,
                                                 const std::vector<std::string>& tensors,
                                                 const std::filesystem::path& output_path);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_ONNX_EXPOSE_H_
