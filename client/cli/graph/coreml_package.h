// Reads the program and the constants of a Core ML package.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_COREML_PACKAGE_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_COREML_PACKAGE_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "client/cli/graph/weight_files.h"
#include "coreml.pb.h"

namespace verifyop::cli {

// A state is declared as the tensor that it holds, and a 1-, 3- or 6-bit tensor as u8.
TensorInfo ReadCoreMlType(const coreml::ValueType& type);

class CoreMlPackage {
 public:
  // `directory` is the .mlpackage. Errors do not include it.
  static absl::StatusOr<CoreMlPackage> Open(const std::filesystem::path& directory);

  const coreml::Model& model() const { return model_; }

  // Reads a numeric constant, from `value` itself or from the package's weight file.
  absl::StatusOr<Tensor> ReadTensor(const coreml::Value& value);

 private:
  explicit CoreMlPackage(const std::filesystem::path& manifest_path) : files_(manifest_path) {}

  absl::StatusOr<files::SharedBytes> ReadBlob(const coreml::Value::BlobFileValue& blob);

  WeightFiles files_;
  std::filesystem::path model_location_;  // Relative to the package.
  coreml::Model model_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_COREML_PACKAGE_H_
