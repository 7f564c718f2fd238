#include "client/cli/search/graph_units.h"

#include <algorithm>
#include <utility>

#include "client/cli/graph/subgraph.h"
#include "client/cli/model/quantized.h"

namespace verifyop::cli {
namespace {

// Returns, for each node, whether a fused quantized kernel never materializes its outputs.
std::vector<bool> FindInternalNodes(const Graph& graph) {
  std::set<std::string> internal_tensors = QuantizedGroups(graph).ListInternalTensors();
  for (const std::string& name : graph.outputs) internal_tensors.erase(name);
  std::vector<bool> is_internal;
  is_internal.reserve(graph.nodes.size());
  for (const GraphNode& node : graph.nodes) {
    is_internal.push_back(node.unsupported.ok() &&
                          std::ranges::all_of(node.outputs, [&](const std::string& name) {
                            return internal_tensors.contains(name);
                          }));
  }
  return is_internal;
}

// Returns the node that computes `tensor` when the model runs, if there is one.
const size_t* FindRuntimeProducer(const Graph& graph, const std::string& tensor) {
  const auto producer = graph.producers.find(tensor);
  if (producer == graph.producers.end() || graph.nodes[producer->second].is_weight) return nullptr;
  return &producer->second;
}

}  // namespace

GraphUnits::GraphUnits(const Graph& graph, const TensorMap& inputs) : graph_(graph) {
  AddUnits();
  for (const auto& [index, unit] : units_) {
    all_.push_back(index);
    for (const std::string& name : unit.inputs) consumers_[name].push_back(index);
  }
  FindConstantTensors(inputs);
}

void GraphUnits::AddUnits() {
  const std::vector<bool> is_internal = FindInternalNodes(graph_);
  for (std::vector<std::string> pending_tensors = graph_.outputs; !pending_tensors.empty();) {
    const size_t* last = FindRuntimeProducer(graph_, pending_tensors.back());
    pending_tensors.pop_back();
    if (last == nullptr || units_.contains(*last)) continue;
    Unit& unit = units_[*last] = {.nodes = {*last}};
    std::set<std::string> visited_tensors = {""};
    for (size_t i = 0; i < unit.nodes.size(); ++i) {
      const GraphNode& node = graph_.nodes[unit.nodes[i]];
      for (const auto* names : {&node.inputs, &node.captured_inputs}) {
        for (const std::string& name : *names) {
          if (!visited_tensors.insert(name).second) continue;
          const size_t* producer = FindRuntimeProducer(graph_, name);
          if (producer != nullptr && is_internal[*producer]) {
            unit.nodes.push_back(*producer);
          } else {
            unit.inputs.push_back(name);
          }
        }
      }
    }
    std::ranges::sort(unit.nodes);
    pending_tensors.insert(pending_tensors.end(), unit.inputs.begin(), unit.inputs.end());
  }
}

void GraphUnits::FindConstantTensors(const TensorMap& inputs) {
  for (const auto& [name, weight] : graph_.weights) {
    if (!inputs.contains(name)) constant_tensors_.insert(name);
  }
  const auto is_constant = [&](const std::string& name) {
    return name.empty() || IsConstant(name);
  };
  for (const GraphNode& node : graph_.nodes) {
    if (!node.is_random && std::ranges::all_of(GetValueInputs(node), is_constant) &&
        std::ranges::all_of(node.captured_inputs, is_constant))
      constant_tensors_.insert(node.outputs.begin(), node.outputs.end());
  }
}

std::vector<size_t> GraphUnits::ListNodes(std::span<const size_t> units) const {
  std::set<size_t> nodes;
  for (const size_t unit : units)
    nodes.insert(units_.at(unit).nodes.begin(), units_.at(unit).nodes.end());
  return {nodes.begin(), nodes.end()};
}

std::vector<std::string> GraphUnits::ListInputs(std::span<const size_t> units) const {
  std::vector<std::string> names;
  std::set<std::string> listed_names;
  for (const size_t unit : units) {
    for (const std::string& name : units_.at(unit).inputs) {
      const size_t* producer = FindRuntimeProducer(graph_, name);
      if (producer != nullptr && std::ranges::binary_search(units, *producer)) continue;
      if (listed_names.insert(name).second) names.push_back(name);
    }
  }
  return names;
}

std::vector<std::string> GraphUnits::ListOutputs(const UnitSet& units, const UnitSet& cuts) const {
  const std::set<std::string> graph_outputs(graph_.outputs.begin(), graph_.outputs.end());
  std::vector<std::string> names;
  for (const size_t unit : units) {
    const auto next_cut = std::ranges::upper_bound(cuts, unit);
    const auto is_outside_segment = [&](size_t consumer) {
      return (next_cut != cuts.end() && consumer >= *next_cut) ||
             !std::ranges::binary_search(units, consumer);
    };
    for (const std::string& name : graph_.nodes[unit].outputs) {
      const auto consumers = consumers_.find(name);
      if (graph_outputs.contains(name) ||
          (consumers != consumers_.end() &&
           std::ranges::any_of(consumers->second, is_outside_segment)))
        names.push_back(name);
    }
  }
  return names;
}

UnitSet GraphUnits::FindAncestors(const std::string& tensor, const UnitSet& units,
                                  const std::set<std::string>& known_tensors) const {
  std::set<size_t> ancestors = {graph_.producers.at(tensor)};
  for (std::vector<size_t> pending(ancestors.begin(), ancestors.end()); !pending.empty();) {
    const Unit& unit = units_.at(pending.back());
    pending.pop_back();
    for (const std::string& name : unit.inputs) {
      const size_t* producer = FindRuntimeProducer(graph_, name);
      if (producer != nullptr && !known_tensors.contains(name) &&
          std::ranges::binary_search(units, *producer) && ancestors.insert(*producer).second)
        pending.push_back(*producer);
    }
  }
  return {ancestors.begin(), ancestors.end()};
}

const GraphNode& GraphUnits::GetMainNode(size_t unit) const {
  for (const size_t index : units_.at(unit).nodes) {
    const GraphNode& node = graph_.nodes[index];
    if (node.role != OpRole::kQuantize && node.role != OpRole::kDequantize) return node;
  }
  return graph_.nodes[unit];
}

}  // namespace verifyop::cli
