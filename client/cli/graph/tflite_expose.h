// Copies a TFLite model with more outputs.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_EXPOSE_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_EXPOSE_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace verifyop::cli {

// See WriteModelWithOutputs(). Overwrites only an earlier copy of the same model.
absl::StatusOr<size_t> WriteTfliteModelWithOutputs(const std::filesystem::path& model_path,
                                                   const std::vector<std::string>& tensors,
                                                   const std::filesystem::path& output_path);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_EXPOSE_H_
