// Has the server simulate the rounding of a model from its inputs.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_SIMULATION_H_
#define VERIFYOP_CLIENT_CLI_MODEL_SIMULATION_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/model/graph_checker.h"
#include "tensor/prediction.h"

namespace verifyop::cli {

struct ModelSimulation {
  std::vector<std::string> tensors;  // For each tensor in `prediction`, its name.
  std::vector<size_t> nodes;  // For each node index in `prediction`, the index in Graph::nodes.
  Prediction prediction;
};

// Refers to its constructor's argument.
class ModelSimulator {
 public:
  struct Options {
    Precision precision = Precision::kF16;
    std::optional<double> error_goal;
    std::function<bool(const GraphNode&)> is_kept_in_f32;
  };

  // Starts from the weights, the inputs and the dumps of nodes that have no reference.
  explicit ModelSimulator(const GraphChecker& checker);

  // Returns why `tensor`, which must be a node's output, cannot be simulated, or OK.
  const absl::Status& GetTensorStatus(const std::string& tensor) const;

  // Predicts the error of each of `tensors`, which must be distinct and not empty, and measures
  // that of its dump. If a shape depends on the data, the integers and booleans that come from
  // floats are taken as given, and the errors of those floats are predicted too.
  absl::StatusOr<ModelSimulation> Run(const std::vector<std::string>& tensors,
                                      const Options& options) const;

 private:
  absl::StatusOr<ModelSimulation> RunFrom(const TensorValueMap& known_values,
                                          std::vector<std::string> tensors,
                                          const Options& options) const;

  const GraphChecker& checker_;
  TensorValueMap known_values_;
  std::vector<absl::Status> node_statuses_;
};

// The error of a dump against the reference that is computed from the model's inputs.
struct AccumulatedError {
  size_t node = 0;  // In Graph::nodes.
  double device_error = 0;
  double simulated_error = 0;
};

// Measures a sample of the dumps, which is spread evenly over the graph.
absl::StatusOr<std::vector<AccumulatedError>> MeasureAccumulatedErrors(const GraphChecker& checker,
                                                                       Precision precision);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_SIMULATION_H_
