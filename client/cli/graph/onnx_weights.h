// Reads an ONNX model file and its external weight files.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_ONNX_WEIGHTS_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_ONNX_WEIGHTS_H_

#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"
#include "client/cli/graph/weight_files.h"
#include "onnx/onnx_pb.h"
#include "verifyop/tensor.h"

namespace verifyop::cli {

absl::StatusOr<onnx::ModelProto> ReadModelProto(const std::filesystem::path& path);

// Reads inline and external weights.
class WeightReader {
 public:
  explicit WeightReader(std::filesystem::path model_path) : files_(std::move(model_path)) {}

  // Moves inline data out of `proto`; memory-maps external data.
  absl::StatusOr<Tensor> Read(onnx::TensorProto proto);

 private:
  WeightFiles files_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_ONNX_WEIGHTS_H_
