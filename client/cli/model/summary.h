// Aggregates a GraphChecker's results into verdicts for each node and for the model.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_SUMMARY_H_
#define VERIFYOP_CLIENT_CLI_MODEL_SUMMARY_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/graph/graph.h"
#include "client/cli/model/dump_binding.h"
#include "client/cli/model/graph_checker.h"
#include "client/cli/model/source_comparison.h"
#include "client/cli/reports/gate.h"

namespace verifyop::cli {

struct NodeOutcome {
  // The verdict's name, "GIVEN" or "UNSUPPORTED".
  std::string_view status() const {
    return is_given ? "GIVEN" : unsupported ? "UNSUPPORTED" : Name(verdict);
  }

  const GraphNode* node = nullptr;
  int depth = 0;  // The length of the longest path from an input.
  Verdict verdict = Verdict::kNotJudged;
  bool unsupported = false;
  bool is_given = false;                 // A random node whose dump is accepted without a check.
  const SubgraphCheck* check = nullptr;  // The check that judged this node.
  bool ends_check = false;
  // The check of its own dump failed. A later check that reads another output cannot replace that.
  bool has_unchecked_dump = false;
  std::string reason;  // Set if `check` is null.
};

// Holds pointers into the graph and the checks, which must outlive it.
struct ModelSummary {
  // 0 for a MATCH, 2 if something could not be read or checked, else 1.
  int GetExitStatus() const;

  std::string model;
  const Graph* graph = nullptr;
  std::optional<int> run_count;  // Set by a search: the number of runs of the back end.
  Verdict verdict = Verdict::kNotJudged;
  Verdict runtime = Verdict::kNotJudged;
  Verdict conversion = Verdict::kNotJudged;
  bool only_shapes_match = false;  // There are dumps, and each is only a shape, which matches.
  // Excludes unjudged nodes that are weights or that no output or dump depends on.
  std::vector<NodeOutcome> nodes;
  // The MISMATCH, then IMPRECISE, then INCONCLUSIVE checks, each group in graph order.
  std::vector<const SubgraphCheck*> failures;
  const SubgraphCheck* first_wrong = nullptr;
  std::vector<TensorComparison> comparisons;
  std::vector<std::string> missing_outputs;
  std::vector<std::string> unused;
  std::vector<std::string> problems;
  std::optional<std::vector<GateCase>> gate_cases;  // Set with --known or --baseline.
};

ModelSummary SummarizeModel(const GraphChecker& checker, const std::vector<SubgraphCheck>& checks,
                            const BoundDumps& bound_dumps);

// Returns, for each node, the length of the longest path to it from an input.
std::vector<int> ComputeNodeDepths(const Graph& graph);

// Returns the maximum of `metric` over `result.outputs`. A wrong shape or NaN counts as infinity.
double GetMaxMetric(const Result& result, double Diff::* metric);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_SUMMARY_H_
