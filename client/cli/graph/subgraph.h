// Partitions a graph into the subgraphs between tensors with known values.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_SUBGRAPH_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_SUBGRAPH_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "verifyop/case.h"

namespace verifyop::cli {

// The tensors that a subgraph reads instead of computing: those of `values` not in `excluded`.
struct KnownValues {
  // Returns null if the tensor `name` is not known.
  const absl::StatusOr<Tensor>* Find(const std::string& name) const;

  const TensorValueMap& values;
  std::vector<std::string> excluded;
};

// The nodes that compute node `last` from tensors with known values.
struct Subgraph {
  size_t last = 0;
  std::vector<size_t> nodes;         // In topological order.
  std::vector<size_t> judged_nodes;  // Excludes nodes that supply only a shape or dtype.
  absl::Status status;               // Not OK if the subgraph cannot be computed.
};

// Returns the inputs whose values `node` reads, as opposed to only their shape or dtype.
std::vector<std::string> GetValueInputs(const GraphNode& node);

// Returns the subgraph that computes each of `end_nodes`, which must be ascending and not empty.
Subgraph ExtractSubgraph(const Graph& graph, const KnownValues& known_values,
                         const std::vector<size_t>& end_nodes);

// Returns, for each node, an error if its subgraph cannot be computed. Takes linear time.
std::vector<absl::Status> CheckNodesComputable(const Graph& graph, const KnownValues& known_values);

// Dump files hold no quantization, so integers take the one that `graph` declares for `name`.
Tensor WithDeclaredQuantization(const Graph& graph, const std::string& name, Tensor tensor);

// Returns the tensor of each input of MakeSubgraphCase(), or "" for an omitted one.
std::vector<std::string> ListCaseInputs(const Graph& graph, const KnownValues& known_values,
                                        const Subgraph& subgraph);

// Requires `subgraph.status.ok()`. The last node's outputs are looked up in `actual`.
Case MakeSubgraphCase(const Graph& graph, const KnownValues& known_values, const Subgraph& subgraph,
                      const TensorMap& actual);

// Returns an Op named after the first few distinct operators of `stretch`, as in "Conv+Relu".
// `stretch.nodes` must not be empty.
Op MakeSubgraphLabel(const Stretch& stretch);

// Returns the judged nodes of `subgraph`, excluding quantizers and nodes that read only weights.
// Returns `subgraph.last` if none remains.
std::vector<size_t> GetComputeNodes(const Graph& graph, const Subgraph& subgraph);

// Returns, for each node, whether the values of `tensors` depend on its output values.
std::vector<bool> FindLiveNodes(const Graph& graph, std::vector<std::string> tensors);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_SUBGRAPH_H_
