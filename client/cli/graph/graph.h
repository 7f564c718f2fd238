// A model's graph, in a form that does not depend on its framework or file format.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_GRAPH_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tensor/op_role.h"
#include "verifyop/case.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// What a model declares about a tensor.
struct TensorInfo {
  static constexpr int64_t kDynamic = -1;

  bool IsCompatibleShape(const Shape& actual) const;
  // Returns `shape` with its dynamic size resolved, if `element_count` determines it uniquely.
  std::optional<Shape> InferShape(int64_t element_count) const;
  // Returns text such as "[1,?,384]".
  std::string FormatShape() const;

  std::optional<DType> dtype;
  std::optional<Shape> shape;  // Sizes may be kDynamic.
  // Set by formats that store quantization on tensors instead of in nodes. Requires `dtype`.
  std::optional<Quantization> quantization;
  absl::Status unsupported;
  bool is_overwritten = false;  // An input that the run updates, so its dump is not its value.
};

struct Graph;

struct GraphNode : Node {
  absl::Status unsupported;
  // The branches or the loop body of a control-flow node, by attribute name.
  std::map<std::string, std::shared_ptr<Graph>> bodies;
  std::vector<std::string> captured_inputs;  // The outer tensors that `bodies` read.
  bool is_weight = false;                    // A constant whose value is in Graph::weights.
  bool is_random = false;  // Its outputs have no reference, so it is `unsupported`.
  // The tensors of each argument, in a format that passes arguments by name. ApplyOpInfo() moves
  // them to `inputs`, to `op.attributes` or to `computed_attributes`.
  std::map<std::string, std::vector<std::string>> named_arguments;

  // Set by ApplyOpInfo().
  std::vector<int> shape_only_inputs;
  OpRole role = OpRole::kNone;
  // The tensor that gives each attribute whose value is known only when the model runs.
  std::map<std::string, std::string> computed_attributes;
};

using TensorMap = std::map<std::string, Tensor>;
// Maps a tensor name to its value, or to the reason that the value is unavailable.
using TensorValueMap = std::map<std::string, absl::StatusOr<Tensor>>;

// An unsupported feature, such as a string tensor or a sparse weight, does not fail a reader.
// The affected node, weight or declaration holds an UNIMPLEMENTED status instead.
struct Graph {
  std::string dialect;
  std::vector<GraphNode> nodes;  // In topological order.
  std::map<std::string, size_t> producers;
  TensorValueMap weights;
  std::map<std::string, TensorInfo> declared;   // Includes every input and output.
  std::vector<std::string> inputs;              // Required inputs.
  std::vector<std::string> overridable_inputs;  // Inputs that have a default in `weights`.
  std::vector<std::string> outputs;
  // The file's only operator besides constants, if that is control flow or a function call.
  std::string composite_op;
  // Whether the runtime's API passes f16 tensors as f32, and scalars with the shape [1].
  bool has_widened_io = false;
};

// Computes the tensor `name` of `graph` from `known_values`.
using TensorEvaluator = std::function<absl::StatusOr<Tensor>(
    const Graph& graph, const TensorValueMap& known_values, const std::string& name)>;

// Returns the prefix of the names in a branch or an iteration, `label`, once it is inlined.
// `first_output` is that of the control-flow node.
std::string MakeBodyPrefix(const std::string& first_output, const std::string& label);

// Returns the branches of `node`, each with the prefix of its names. A loop has none.
std::vector<std::pair<std::string, const Graph*>> ListBranches(const GraphNode& node);

// Returns the inlined names of the tensors that the branches in `graph` compute, at any depth.
std::set<std::string> ListBranchTensors(const Graph& graph);

// `tensor` must have values.
double ReadFirstElement(const Tensor& tensor);

// Sorts `graph.nodes` and fills `graph.producers`. Runtimes accept unsorted nodes, so edited models
// often have them.
absl::Status SortNodesTopologically(Graph& graph);

// Copies to each node the facts of its row in `ops`, which lists `graph.dialect` by name and opset.
// Sets `unsupported` on a node that has no row. Recurses into the nodes' bodies.
void ApplyOpInfo(std::span<const OpInfo> ops, Graph& graph);

// Returns a tensor or node `name` in quotes, without truncation.
std::string QuoteName(const std::string& name);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_GRAPH_H_
