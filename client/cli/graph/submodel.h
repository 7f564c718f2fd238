// A part of a model, as it is written to a model file for a device to run.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_SUBMODEL_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_SUBMODEL_H_

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/graph/graph.h"

namespace verifyop::cli {

// An input or an output of a submodel.
struct SubmodelPort {
  std::string tensor;  // Its name in the Graph.
  std::string name;    // Its name in the written model: "input_N" or "actual_N".
  DType dtype = DType::kF32;
  // Static. Unset only for an output that has no reference and no declared static shape.
  std::optional<Shape> shape;
};

// Each tensor that one of `nodes` reads is, in order of precedence, in `inputs`, in `constants`,
// in Graph::weights, or an output of one of `nodes`. No tensor is listed twice.
struct Submodel {
  // Ascending indices in Graph::nodes. None is `is_weight`.
  std::vector<size_t> nodes;
  std::vector<SubmodelPort> inputs;
  std::vector<SubmodelPort> outputs;  // Others of `nodes` may read these too.
  // Dense values that nodes outside the submodel compute from weights and shapes alone.
  TensorMap constants;
};

// Writes `submodel` to `output_path` in the format of the original model. Its nodes keep their
// names, attributes and versions, and its tensors their quantization. The ports are renamed, and so
// is any other tensor that has a port's name. Only the weights that it reads are written.
using SubmodelWriter =
    std::function<absl::Status(const Submodel& submodel, const std::filesystem::path& output_path)>;

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_SUBMODEL_H_
