#include "client/cli/model/quantized.h"

#include <algorithm>

namespace verifyop::cli {

bool IsQuantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, ImpliesQuantization, &GraphNode::role) ||
         std::ranges::any_of(graph.declared, [](const auto& entry) {
           return entry.second.quantization.has_value();
         });
}

QuantizedGroups::QuantizedGroups(const Graph& graph) : graph_(graph) {
  if (!IsQuantized(graph)) return;
  for (const GraphNode& node : graph.nodes) {
    for (const std::string& name : node.inputs) consumers_[name].push_back(&node);
  }
}

std::string QuantizedGroups::GetDumpedTensorName(const std::string& name, DType dtype) const {
  // Integers that have their own quantization are not the result of a later quantizer.
  if (const auto declared = graph_.declared.find(name);
      declared != graph_.declared.end() && declared->second.quantization && !IsFloat(dtype))
    return name;
  const OpRole role = graph_.nodes[graph_.producers.at(name)].role;
  const std::string dumped_name = !IsFloat(dtype)             ? GetQuantizedName(name)
                                  : role == OpRole::kQuantize ? GetDequantizedName(name)
                                                              : "";
  return dumped_name.empty() ? name : dumped_name;
}

std::set<std::string> QuantizedGroups::ListInternalTensors() const {
  std::set<std::string> internal_tensors;
  for (const GraphNode& node : graph_.nodes) {
    for (const std::string& name : node.outputs) {
      if (node.role != OpRole::kDequantize && GetQuantizedName(name).empty()) continue;
      internal_tensors.insert(name);
      // An activation is fused into the preceding kernel.
      if (node.role == OpRole::kFusableActivation && !node.inputs.empty() &&
          GetConsumerOutput(node.inputs[0], node.role) == name) {
        internal_tensors.insert(node.inputs[0]);
      }
    }
  }
  return internal_tensors;
}

std::string QuantizedGroups::GetConsumerOutput(const std::string& tensor, OpRole role) const {
  const auto found = consumers_.find(tensor);
  const auto has_role = [&](const GraphNode* node) {
    return node->role == role && node->inputs[0] == tensor && !node->outputs.empty();
  };
  if (tensor.empty() || found == consumers_.end() || !std::ranges::all_of(found->second, has_role))
    return "";
  return found->second.front()->outputs[0];
}

}  // namespace verifyop::cli
