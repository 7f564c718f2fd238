// The options and the result of a simulation. The protos document each field in detail.

#ifndef VERIFYOP_TENSOR_PREDICTION_H_
#define VERIFYOP_TENSOR_PREDICTION_H_

#include <cstdint>
#include <optional>
#include <vector>

namespace verifyop {

// How to predict the rounding error of a case without a device.
struct SimulationOptions {
  std::vector<uint32_t> f32_nodes = {};  // Indices in Stretch::nodes.
  // If set, the server also examines each node, and searches for more nodes to keep in f32.
  std::optional<double> error_goal = {};
};

// Errors are root mean squares, relative to that of the reference.
struct TensorPrediction {
  double relative_error = 0;
  double max_relative_error = 0;  // Of the worst simulated run.
  std::optional<double> device_relative_error = {};
};

struct NodePrediction {
  std::optional<double> accumulated_error = {};  // Of a float result, with all nodes simulated.
  double own_error = 0;                          // On exact inputs.
  double overflow_peak = 0;                      // 0 if no value overflows.
  double flush_error = 0;                        // 0 if flushing subnormal values hardly matters.
  std::optional<double> output_error = {};       // With only this node simulated.
};

struct MixedPrecision {
  std::vector<uint32_t> f32_nodes;
  double relative_error = 0;
  double operation_fraction = 0;
};

struct Prediction {
  std::vector<TensorPrediction> tensors;  // One for each of CheckOptions::expected.
  std::vector<NodePrediction> nodes;      // With an error goal, one for each node.
  std::optional<MixedPrecision> mixed_precision;
};

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_PREDICTION_H_
