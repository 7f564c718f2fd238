// Checks the model conversion: compares the graph's results with its declared shapes and with the
// source framework's tensors.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_SOURCE_COMPARISON_H_
#define VERIFYOP_CLIENT_CLI_MODEL_SOURCE_COMPARISON_H_

#include <string>
#include <vector>

#include "client/cli/model/graph_checker.h"

namespace verifyop::cli {

// The comparison result for one tensor.
struct TensorComparison : SourceComparison {
  std::string tensor;
};

// Returns the first computed shape that conflicts with its declaration, if any, followed by one
// comparison per expected tensor.
std::vector<TensorComparison> CheckConversion(const GraphChecker& checker,
                                              const std::vector<SubgraphCheck>& checks);

// Returns the name and position of the tensor `name`, which a node of `subgraph` computes.
ExpectedTensor LocateTensor(const Graph& graph, const Subgraph& subgraph, const std::string& name);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_SOURCE_COMPARISON_H_
