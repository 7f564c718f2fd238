// Checks each subgraph of a model, using the device's dumps as the subgraph's inputs.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_GRAPH_CHECKER_H_
#define VERIFYOP_CLIENT_CLI_MODEL_GRAPH_CHECKER_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/graph/graph.h"
#include "client/cli/graph/subgraph.h"
#include "client/cli/model/dump_binding.h"
#include "client/cli/model/model.h"
#include "client/cli/model/quantized.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Returns whether the server judged the device's values or found a shape mismatch.
constexpr bool IsJudged(Verdict verdict) {
  return verdict != Verdict::kError && verdict != Verdict::kNotJudged;
}

struct SubgraphCheck {
  bool judged() const { return IsJudged(result.verdict); }

  Subgraph subgraph;
  Case test_case;
  Result result;
  bool has_dumped_values = false;    // For an output of the last node.
  bool fails_only_together = false;  // Set by a search: no smaller submodel of these nodes fails.
};

// Returns the result of a check that failed with `status`.
Result MakeErrorResult(const absl::Status& status);

// Adds 16-bit rounding error to the uncertainty of `dump`. A runtime may pass the next node more
// precision than the 16 bits that it dumps.
Tensor AddDumpUncertainty(Tensor dump, Precision claimed_precision);

class GraphChecker {
 public:
  // Reads the headerless dumps, and appends read errors to `bound_dumps.problems`.
  GraphChecker(const Graph& graph, const ModelFlags& flags, const Client& client,
               BoundDumps& bound_dumps);

  // Returns one check per node with a dump or a graph output of declared shape, in graph order.
  std::vector<SubgraphCheck> Run() const;

  const Graph& graph() const { return graph_; }
  const ModelFlags& flags() const { return flags_; }
  // The weights and the inputs.
  const TensorValueMap& initial_values() const { return initial_values_; }
  const TensorMap& dumps() const { return dumps_; }
  const TensorMap& expected() const { return expected_; }

  // Builds, without sending, the check of the subgraph from `known_values` to `end_nodes`. The last
  // node's actual outputs are looked up in `outputs`.
  SubgraphCheck PrepareCheck(const KnownValues& known_values, const std::vector<size_t>& end_nodes,
                             const TensorMap& outputs) const;
  void SendCheck(SubgraphCheck& check, const CheckOptions& options) const;

 private:
  // Returns the readable `dumps`. If `from_device`, also adds them to `known_values_`.
  TensorMap ResolveDumps(std::map<std::string, Dump>& dumps, bool from_device,
                         BoundDumps& bound_dumps);
  std::vector<Output> ResolveOutputDumps(size_t node, const TensorValueMap& known_values,
                                         std::map<std::string, Dump>& dumps,
                                         bool from_device) const;
  SubgraphCheck CheckNode(size_t node) const;
  bool MayBeQuantizedGroup(const GraphNode& node) const;
  bool IsQuantizerOfDump(const GraphNode& node) const;
  // Checks `dump` as the value of `tensor`, recomputing the tensors in `ignored_dumps`.
  SubgraphCheck CheckWithoutDumps(const std::vector<std::string>& ignored_dumps,
                                  const std::string& tensor, const Tensor& dump) const;
  // Requires MayBeQuantizedGroup(node).
  std::optional<SubgraphCheck> CheckAsQuantizedGroup(const GraphNode& node) const;

  const Graph& graph_;
  const ModelFlags& flags_;
  const Client& client_;
  QuantizedGroups groups_;
  TensorValueMap initial_values_;
  TensorValueMap known_values_;  // `initial_values_` and the device's dumps.
  TensorMap dumps_;
  TensorMap expected_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_GRAPH_CHECKER_H_
