// Partitions a graph into units, the smallest parts that a search runs. A unit is one node, with
// the dequantizers before it and the quantizer after it, which a device runs as one kernel.

#ifndef VERIFYOP_CLIENT_CLI_SEARCH_GRAPH_UNITS_H_
#define VERIFYOP_CLIENT_CLI_SEARCH_GRAPH_UNITS_H_

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "client/cli/graph/graph.h"

namespace verifyop::cli {

// Ascending units, each identified by the index of its last node.
using UnitSet = std::vector<size_t>;

class GraphUnits {
 public:
  // `graph` must outlive this object. `inputs` are the tensors that the user supplies.
  GraphUnits(const Graph& graph, const TensorMap& inputs);

  const Graph& graph() const { return graph_; }
  // The units that an output of the graph depends on.
  const UnitSet& all() const { return all_; }

  // Returns the ascending indices of the nodes of `units`. Units can share a dequantizer.
  std::vector<size_t> ListNodes(std::span<const size_t> units) const;

  // Returns the tensors that `units` read and do not compute, weights included.
  std::vector<std::string> ListInputs(std::span<const size_t> units) const;

  // Divides `units` into segments, each starting at one of the ascending units `cuts`. Returns the
  // tensors that are outputs of the graph, or are read outside their own segment.
  std::vector<std::string> ListOutputs(const UnitSet& units, const UnitSet& cuts) const;

  // Returns the unit that computes `tensor`, and its ancestors among `units` up to `known_tensors`.
  UnitSet FindAncestors(const std::string& tensor, const UnitSet& units,
                        const std::set<std::string>& known_tensors) const;

  // Whether the value of `tensor` is determined by the weights and the shapes of the inputs.
  bool IsConstant(const std::string& tensor) const { return constant_tensors_.contains(tensor); }

  // Returns the first node of `unit` that is not a quantizer or dequantizer, else its last node.
  const GraphNode& GetMainNode(size_t unit) const;

 private:
  struct Unit {
    std::vector<size_t> nodes;
    std::vector<std::string> inputs;
  };

  void AddUnits();
  void FindConstantTensors(const TensorMap& inputs);

  const Graph& graph_;
  UnitSet all_;
  std::map<size_t, Unit> units_;
  std::map<std::string, UnitSet> consumers_;
  std::set<std::string> constant_tensors_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SEARCH_GRAPH_UNITS_H_
