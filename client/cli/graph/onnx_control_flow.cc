#include "client/cli/graph/onnx_control_flow.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"

namespace verifyop::cli {
namespace {

using TensorNames = std::vector<std::string>;
// Maps the names in a body to those in the inlined graph. An unlisted name is unchanged.
using NameScope = std::map<std::string, std::string>;

constexpr int64_t kMaxInlinedNodeCount = 20'000;
// The opset of the nodes that slice and stack. Its Unsqueeze takes the axes as an attribute.
constexpr int kHelperOpset = 11;

std::string ResolveName(const NameScope& scope, const std::string& name) {
  const auto found = scope.find(name);
  return found == scope.end() ? name : found->second;
}

// Returns element `index` of the attribute `name`, or 0 if there is none.
int64_t GetListElement(const Op& op, const std::string& name, size_t index) {
  const auto attribute = op.attributes.find(name);
  if (attribute == op.attributes.end()) return 0;
  if (const auto* number = std::get_if<int64_t>(&attribute->second.value)) return *number;
  const auto* list = std::get_if<std::vector<int64_t>>(&attribute->second.value);
  return list != nullptr && index < list->size() ? (*list)[index] : 0;
}

// A control-flow node that is being inlined.
struct ControlFlowCall {
  absl::StatusOr<const Graph*> FindBody(const std::string& attribute) const {
    const auto body = source.bodies.find(attribute);
    if (body == source.bodies.end()) return InvalidArgumentError(attribute, " is missing");
    return body->second.get();
  }

  const GraphNode& source;
  Node node;         // With the names of the inlined graph.
  std::string path;  // The start of the names inside it.
  NameScope captured_names;
};

class ControlFlowInliner {
 public:
  ControlFlowInliner(TensorValueMap known_values, const TensorEvaluator& evaluate, Graph& graph)
      : known_values_(std::move(known_values)), evaluate_(evaluate), graph_(graph) {}

  // Appends `source`, or the nodes that it runs, to the graph.
  void AddSourceNode(const GraphNode& source, const std::string& prefix, const NameScope& scope) {
    GraphNode node = source;
    node.name.insert(0, prefix);
    for (TensorNames* names : {&node.inputs, &node.outputs, &node.captured_inputs}) {
      for (std::string& name : *names) name = ResolveName(scope, name);
    }
    if (IsControlFlow(source)) {
      ControlFlowCall call = {source, node, prefix + source.outputs.front()};
      for (const std::string& name : source.captured_inputs)
        call.captured_names[name] = ResolveName(scope, name);
      const size_t first_index = graph_.nodes.size();
      const absl::Status status = InlineCall(call);
      if (status.ok()) return;
      RemoveNodesFrom(first_index);
      node.unsupported = UnimplementedError(source.op.name, ": ", status.message());
    }
    AppendNode(std::move(node));
  }

 private:
  static bool IsControlFlow(const GraphNode& node) {
    return !node.bodies.empty() && !node.outputs.empty() &&
           (node.op.name == "If" || node.op.name == "Loop" || node.op.name == "Scan");
  }

  absl::Status InlineCall(const ControlFlowCall& call) {
    if (call.node.op.name == "If") return InlineIf(call);
    if (call.node.op.name == "Loop") return InlineLoop(call);
    return call.node.op.opset < 9 ? InlineBatchedScan(call) : InlineScan(call);
  }

  void AppendNode(GraphNode node) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) graph_.producers[name] = graph_.nodes.size();
    }
    graph_.nodes.push_back(std::move(node));
  }

  void RemoveNodesFrom(size_t first_index) {
    for (const GraphNode& node : std::span(graph_.nodes).subspan(first_index)) {
      for (const std::string& name : node.outputs) graph_.producers.erase(name);
    }
    graph_.nodes.resize(first_index);
  }

  // Returns `output`.
  std::string AddHelperNode(const std::string& op, TensorNames inputs, const std::string& output,
                            std::map<std::string, Attribute> attributes = {}) {
    --remaining_node_count_;
    AppendNode({{{graph_.dialect, op, std::move(attributes), kHelperOpset},
                 std::move(inputs),
                 {output},
                 output}});
    return output;
  }

  // Returns `name`.
  std::string AddWeight(const std::string& name, const absl::StatusOr<Tensor>& value) {
    graph_.weights[name] = known_values_[name] = value;
    return name;
  }

  std::string AddIndexWeight(const std::string& name, int64_t index) {
    return AddWeight(name, Tensor(std::vector{index}, {}));
  }

  void BindOutput(const std::string& value, const std::string& output) {
    if (!output.empty() && value != output) AddHelperNode("Identity", {value}, output);
  }

  const absl::StatusOr<Tensor>& EvaluateTensor(const std::string& name) {
    if (!known_values_.contains(name))
      known_values_.emplace(name, evaluate_(graph_, known_values_, name));
    return known_values_.at(name);
  }

  absl::StatusOr<double> EvaluateScalar(const std::string& name) {
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor, EvaluateTensor(name));
    if (ElementCount(tensor.shape) != 1)
      return InvalidArgumentError(QuoteName(name), " must have one element, but has shape ",
                                  ToString(tensor.shape));
    return ReadFirstElement(tensor);
  }

  absl::StatusOr<int64_t> EvaluateAxisSize(const std::string& name, int64_t axis) {
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor, EvaluateTensor(name));
    const int64_t rank = std::ssize(tensor.shape);
    if (axis < -rank || axis >= rank)
      return InvalidArgumentError(QuoteName(name), " has no axis ", axis);
    return tensor.shape[axis < 0 ? axis + rank : axis];
  }

  // Appends one run of `body` on `arguments`, and returns the names of its results. A result that
  // the body computes is named by `result_names`, if that lists it.
  absl::StatusOr<TensorNames> InlineBody(const ControlFlowCall& call, const Graph& body,
                                         const std::string& prefix, const TensorNames& arguments,
                                         const TensorNames& result_names = {}) {
    remaining_node_count_ -= 1 + std::ssize(body.nodes);
    if (remaining_node_count_ < 0)
      return UnimplementedError("the model's branches and iterations have more than ",
                                kMaxInlinedNodeCount, " nodes");
    if (arguments.size() != body.inputs.size())
      return InvalidArgumentError("a body has ", body.inputs.size(), " inputs, but gets ",
                                  arguments.size());
    NameScope scope = call.captured_names;
    for (size_t i = 0; i < arguments.size(); ++i) scope[body.inputs[i]] = arguments[i];
    // All runs share the weights, so that a request holds each of them once.
    const std::string& weight_prefix = weight_prefixes_.try_emplace(&body, prefix).first->second;
    for (const auto& [name, weight] : body.weights)
      scope[name] = AddWeight(weight_prefix + name, weight);
    for (size_t i = 0; i < std::min(result_names.size(), body.outputs.size()); ++i) {
      if (!result_names[i].empty() && body.producers.contains(body.outputs[i]))
        scope.try_emplace(body.outputs[i], result_names[i]);
    }
    for (const auto& [name, index] : body.producers) {
      const auto declared = body.declared.find(name);
      const std::string& inlined_name = scope.try_emplace(name, prefix + name).first->second;
      if (declared != body.declared.end()) graph_.declared.emplace(inlined_name, declared->second);
    }
    for (const GraphNode& node : body.nodes) {
      if (!node.is_weight) AddSourceNode(node, prefix, scope);
    }
    TensorNames results = body.outputs;
    for (std::string& name : results) name = ResolveName(scope, name);
    return results;
  }

  absl::Status InlineIf(const ControlFlowCall& call) {
    if (call.node.inputs.size() != 1) return InvalidArgumentError("it must have one input");
    ABSL_ASSIGN_OR_RETURN(const double condition, EvaluateScalar(call.node.inputs[0]));
    const std::string branch = condition != 0 ? "then_branch" : "else_branch";
    ABSL_ASSIGN_OR_RETURN(const Graph* body, call.FindBody(branch));
    ABSL_RETURN_IF_ERROR(CheckResultCount(call, *body, 0, 0));
    ABSL_ASSIGN_OR_RETURN(
        const TensorNames results,
        InlineBody(call, *body, MakeBodyPrefix(call.path, branch), {}, call.node.outputs));
    for (size_t i = 0; i < call.node.outputs.size(); ++i)
      BindOutput(results[i], call.node.outputs[i]);
    return absl::OkStatus();
  }

  // After its first `skipped_count` outputs, `body` must give each state and each output of `call`.
  static absl::Status CheckResultCount(const ControlFlowCall& call, const Graph& body,
                                       size_t skipped_count, size_t state_count) {
    const size_t count = skipped_count + std::max(state_count, call.node.outputs.size());
    if (body.outputs.size() >= count) return absl::OkStatus();
    return InvalidArgumentError("a body has ", body.outputs.size(), " outputs, but needs ", count);
  }

  // Stacks `slices` along a new `axis` as `output`. `declared` describes a slice, in case there is
  // none.
  void StackSlices(TensorNames slices, int64_t axis, const TensorInfo& declared,
                   const std::string& output) {
    if (output.empty()) return;
    if (slices.empty()) {
      Shape shape = declared.shape.value_or(Shape());
      std::ranges::replace(shape, TensorInfo::kDynamic, 0);
      const int64_t rank = std::ssize(shape);
      shape.insert(shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank + 1 : axis, 0, rank),
                   0);
      const Tensor empty(declared.dtype.value_or(DType::kF32), nullptr, 0, shape);
      return BindOutput(AddWeight(output + "/empty", empty), output);
    }
    for (size_t i = 0; i < slices.size(); ++i) {
      slices[i] = AddHelperNode("Unsqueeze", {slices[i]}, absl::StrCat(output, "/slice_", i),
                                {{"axes", std::vector{axis}}});
    }
    AddHelperNode("Concat", std::move(slices), output, {{"axis", axis}});
  }

  // Returns the tensor that `name` is a copy of, or else `name`.
  std::string FindCopySource(std::string name) const {
    for (size_t index = graph_.nodes.size();
         graph_.producers.contains(name) && graph_.producers.at(name) < index;) {
      index = graph_.producers.at(name);
      const GraphNode& node = graph_.nodes[index];
      if (node.op.name != "Identity" || node.inputs.size() != 1) break;
      name = node.inputs[0];
    }
    return name;
  }

  absl::Status InlineLoop(const ControlFlowCall& call) {
    TensorNames inputs = call.node.inputs;
    inputs.resize(std::max<size_t>(inputs.size(), 2));
    const size_t state_count = inputs.size() - 2;
    ABSL_ASSIGN_OR_RETURN(const Graph* body, call.FindBody("body"));
    ABSL_RETURN_IF_ERROR(CheckResultCount(call, *body, 1, state_count));
    ABSL_ASSIGN_OR_RETURN(const double trip_count, inputs[0].empty()
                                                       ? std::numeric_limits<double>::infinity()
                                                       : EvaluateScalar(inputs[0]));
    if (inputs[1].empty())
      inputs[1] = AddWeight(call.path + "/true", Tensor(std::vector{BoolByte(1.0)}, {}));
    std::vector<TensorNames> slices(call.node.outputs.size());
    for (int64_t iteration = 0; static_cast<double>(iteration) < trip_count; ++iteration) {
      ABSL_ASSIGN_OR_RETURN(const double condition, EvaluateScalar(inputs[1]));
      if (condition == 0) break;
      const std::string prefix = MakeBodyPrefix(call.path, absl::StrCat(iteration));
      inputs[0] = AddIndexWeight(prefix, iteration);
      ABSL_ASSIGN_OR_RETURN(const TensorNames results, InlineBody(call, *body, prefix, inputs));
      const std::string next_condition = FindCopySource(results[0]);
      const bool is_computed =
          next_condition != inputs[1] && graph_.producers.contains(next_condition);
      inputs[1] = next_condition;
      std::copy_n(results.begin() + 1, state_count, inputs.begin() + 2);
      for (size_t i = state_count; i < slices.size(); ++i) slices[i].push_back(results[i + 1]);
      // Cache the states, so that no condition recomputes the earlier iterations.
      for (size_t i = 2; i < inputs.size() && is_computed; ++i)
        EvaluateTensor(inputs[i]).IgnoreError();
    }
    for (size_t i = 0; i < slices.size(); ++i) {
      if (i < state_count) {
        BindOutput(inputs[i + 2], call.node.outputs[i]);
      } else {
        StackSlices(slices[i], 0, body->declared.at(body->outputs[i + 1]), call.node.outputs[i]);
      }
    }
    return absl::OkStatus();
  }

  // `length` defaults to that of the first scanned input.
  absl::Status InlineScan(const ControlFlowCall& call, std::optional<int64_t> length = {}) {
    const Op& op = call.node.op;
    const int64_t sequence_count = GetListElement(op, "num_scan_inputs", 0);
    if (sequence_count < 1 || sequence_count > std::ssize(call.node.inputs))
      return InvalidArgumentError("num_scan_inputs is ", sequence_count, ", but there are ",
                                  call.node.inputs.size(), " inputs");
    const size_t state_count = call.node.inputs.size() - sequence_count;
    ABSL_ASSIGN_OR_RETURN(const Graph* body, call.FindBody("body"));
    ABSL_RETURN_IF_ERROR(CheckResultCount(call, *body, 0, state_count));
    if (!length) {
      ABSL_ASSIGN_OR_RETURN(length, EvaluateAxisSize(call.node.inputs[state_count],
                                                     GetListElement(op, "scan_input_axes", 0)));
    }
    TensorNames arguments = call.node.inputs;
    std::vector<TensorNames> slices(call.node.outputs.size());
    for (int64_t iteration = 0; iteration < *length; ++iteration) {
      const std::string prefix = MakeBodyPrefix(call.path, absl::StrCat(iteration));
      for (size_t i = state_count; i < arguments.size(); ++i) {
        const bool is_reversed = GetListElement(op, "scan_input_directions", i - state_count) != 0;
        arguments[i] =
            SelectSlice(call.node.inputs[i], GetListElement(op, "scan_input_axes", i - state_count),
                        is_reversed ? -1 - iteration : iteration,
                        absl::StrCat(call.path, "/input_", i, "/", iteration));
      }
      ABSL_ASSIGN_OR_RETURN(const TensorNames results, InlineBody(call, *body, prefix, arguments));
      std::copy_n(results.begin(), state_count, arguments.begin());
      for (size_t i = state_count; i < slices.size(); ++i) slices[i].push_back(results[i]);
    }
    for (size_t i = 0; i < slices.size(); ++i) {
      if (i < state_count) {
        BindOutput(arguments[i], call.node.outputs[i]);
        continue;
      }
      if (GetListElement(op, "scan_output_directions", i - state_count) != 0)
        std::ranges::reverse(slices[i]);
      StackSlices(slices[i], GetListElement(op, "scan_output_axes", i - state_count),
                  body->declared.at(body->outputs[i]), call.node.outputs[i]);
    }
    return absl::OkStatus();
  }

  // Returns `output`, which holds `index` of `axis` of `tensor`.
  std::string SelectSlice(const std::string& tensor, int64_t axis, int64_t index,
                          const std::string& output) {
    return AddHelperNode("Gather", {tensor, AddIndexWeight(output + "/index", index)}, output,
                         {{"axis", axis}});
  }

  // Opset 8's Scan has a leading batch axis in every tensor, and sequence_lens as its first input.
  absl::Status InlineBatchedScan(const ControlFlowCall& call) {
    const Node& node = call.node;
    if (node.inputs.size() < 2 || !node.inputs[0].empty())
      return UnimplementedError("sequence_lens is not supported");
    ABSL_ASSIGN_OR_RETURN(const int64_t batch_size, EvaluateAxisSize(node.inputs.back(), 0));
    ABSL_ASSIGN_OR_RETURN(const int64_t length, EvaluateAxisSize(node.inputs.back(), 1));
    std::vector<TensorNames> slices(node.outputs.size());
    for (int64_t batch_index = 0; batch_index < batch_size; ++batch_index) {
      if (remaining_node_count_ < 0) return UnimplementedError("the batch is too large");
      ControlFlowCall entry = call;
      absl::StrAppend(&entry.path, "/batch_", batch_index);
      if (node.op.attributes.contains("directions"))
        entry.node.op.attributes["scan_input_directions"] = node.op.attributes.at("directions");
      entry.node.inputs.clear();
      for (size_t i = 1; i < node.inputs.size(); ++i) {
        entry.node.inputs.push_back(
            SelectSlice(node.inputs[i], 0, batch_index, absl::StrCat(entry.path, "/argument_", i)));
      }
      for (size_t i = 0; i < slices.size(); ++i)
        slices[i].push_back(entry.node.outputs[i] = absl::StrCat(entry.path, "/result_", i));
      ABSL_RETURN_IF_ERROR(InlineScan(entry, length));
    }
    for (size_t i = 0; i < slices.size(); ++i) StackSlices(slices[i], 0, {}, node.outputs[i]);
    return absl::OkStatus();
  }

  TensorValueMap known_values_;
  const TensorEvaluator& evaluate_;
  Graph& graph_;
  std::map<const Graph*, std::string> weight_prefixes_;
  int64_t remaining_node_count_ = kMaxInlinedNodeCount;
};

}  // namespace

absl::Status InlineOnnxControlFlow(TensorValueMap known_values, const TensorEvaluator& evaluate,
                                   Graph& graph) {
  const std::vector<GraphNode> source_nodes = std::exchange(graph.nodes, {});
  graph.producers.clear();
  ControlFlowInliner inliner(std::move(known_values), evaluate, graph);
  for (const GraphNode& node : source_nodes) inliner.AddSourceNode(node, "", {});
  return SortNodesTopologically(graph);
}

}  // namespace verifyop::cli
