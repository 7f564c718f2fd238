#include "client/cli/model/summary.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace verifyop::cli {
namespace {

// Returns the worse of `a` and `b`, skipping one that is NOT_JUDGED or ERROR.
Verdict MergeJudgedVerdicts(Verdict a, Verdict b) {
  if (!IsJudged(b)) return IsJudged(a) ? a : Verdict::kNotJudged;
  return IsJudged(a) ? GetWorseVerdict(a, b) : b;
}

std::vector<NodeOutcome> InitNodeOutcomes(const Graph& graph) {
  std::vector<NodeOutcome> outcomes;
  outcomes.reserve(graph.nodes.size());
  const std::vector<int> depths = ComputeNodeDepths(graph);
  for (const GraphNode& node : graph.nodes) {
    outcomes.push_back({.node = &node,
                        .depth = depths[outcomes.size()],
                        .unsupported = !node.unsupported.ok(),
                        .reason = std::string(node.unsupported.message())});
  }
  return outcomes;
}

// Assigns the verdict of `check` to its judged nodes. A check that ends at a node takes precedence,
// then any matching check that contains the node, then the worst verdict.
void AssignVerdicts(const SubgraphCheck& check, std::vector<NodeOutcome>& outcomes) {
  for (const size_t index : check.subgraph.judged_nodes) {
    NodeOutcome& outcome = outcomes[index];
    const bool last = index == check.subgraph.last;
    if (!last && outcome.has_unchecked_dump) continue;
    if (!last && outcome.check != nullptr &&
        (outcome.ends_check || outcome.verdict == Verdict::kMatch ||
         (!check.result.matches() &&
          GetWorseVerdict(outcome.verdict, check.result.verdict) == outcome.verdict))) {
      continue;
    }
    outcome.verdict = check.result.verdict;
    outcome.check = &check;
    outcome.ends_check = last;
    outcome.reason.clear();
  }
}

bool HasMismatchedInput(const SubgraphCheck& check, const Graph& graph,
                        const std::vector<NodeOutcome>& outcomes) {
  for (const size_t index : check.subgraph.nodes) {
    for (const std::string& name : graph.nodes[index].inputs) {
      const auto producer = graph.producers.find(name);
      if (producer != graph.producers.end() &&
          outcomes[producer->second].verdict == Verdict::kMismatch)
        return true;
    }
  }
  return false;
}

// If `check` ended in an error, records it as the reason on its nodes that have no verdict.
void AssignErrorReasons(const SubgraphCheck& check, const Graph& graph,
                        std::vector<NodeOutcome>& outcomes) {
  const Result& result = check.result;
  if (result.verdict != Verdict::kError) return;
  // A wrong shape upstream makes the request invalid, and is already reported as a mismatch.
  const bool failed = !result.unsupported && !HasMismatchedInput(check, graph, outcomes);
  for (const size_t index : check.subgraph.judged_nodes) {
    NodeOutcome& outcome = outcomes[index];
    if (outcome.check != nullptr || outcome.unsupported) continue;
    if (index == check.subgraph.last) outcome.has_unchecked_dump = check.has_dumped_values;
    outcome.reason = result.error;
    outcome.verdict = failed ? Verdict::kError : Verdict::kNotJudged;
    outcome.unsupported =
        result.unsupported && check.subgraph.status.ok() && check.subgraph.nodes.size() == 1;
  }
}

std::vector<NodeOutcome> ComputeNodeOutcomes(const GraphChecker& checker,
                                             const std::vector<SubgraphCheck>& checks) {
  const Graph& graph = checker.graph();
  std::vector<NodeOutcome> outcomes = InitNodeOutcomes(graph);
  for (const SubgraphCheck& check : checks) {
    check.judged() ? AssignVerdicts(check, outcomes) : AssignErrorReasons(check, graph, outcomes);
  }
  std::vector<std::string> results = graph.outputs;
  for (const auto& [name, dump] : checker.dumps()) results.push_back(name);
  const std::vector<bool> is_live = FindLiveNodes(graph, std::move(results));
  std::vector<NodeOutcome> listed;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    NodeOutcome& outcome = outcomes[i];
    if (outcome.check == nullptr && (!is_live[i] || outcome.node->is_weight)) continue;
    const auto has_dump = [&](const std::string& name) {
      return checker.dumps().contains(name) && HasValues(checker.dumps().at(name));
    };
    outcome.is_given =
        outcome.node->is_random && std::ranges::all_of(outcome.node->outputs, has_dump);
    if (outcome.is_given) outcome.reason = "it is random, so it has no reference";
    if (outcome.check == nullptr && outcome.reason.empty())
      outcome.reason = "no values were dumped after it";
    listed.push_back(std::move(outcome));
  }
  return listed;
}

Verdict ComputeRuntimeVerdict(const ModelSummary& summary) {
  Verdict verdict = Verdict::kNotJudged;
  bool is_fully_checked = summary.missing_outputs.empty() && summary.problems.empty();
  for (const NodeOutcome& node : summary.nodes) {
    verdict = MergeJudgedVerdicts(verdict, node.verdict);
    is_fully_checked = is_fully_checked && (node.check != nullptr || node.is_given);
  }
  if (!is_fully_checked && verdict != Verdict::kNotJudged)
    verdict = GetWorseVerdict(verdict, Verdict::kInconclusive);
  const bool diverges =
      std::ranges::any_of(summary.comparisons, &TensorComparison::device_diverges);
  return verdict == Verdict::kInconclusive && diverges ? Verdict::kMismatch : verdict;
}

}  // namespace

int ModelSummary::GetExitStatus() const {
  const bool failed =
      !problems.empty() || std::ranges::contains(nodes, Verdict::kError, &NodeOutcome::verdict) ||
      std::ranges::contains(comparisons, Verdict::kError, &TensorComparison::verdict);
  return failed ? 2 : verdict == Verdict::kMatch ? 0 : 1;
}

ModelSummary SummarizeModel(const GraphChecker& checker, const std::vector<SubgraphCheck>& checks,
                            const BoundDumps& bound_dumps) {
  ModelSummary summary = {.model = checker.flags().model,
                          .graph = &checker.graph(),
                          .nodes = ComputeNodeOutcomes(checker, checks),
                          .comparisons = CheckConversion(checker, checks),
                          .unused = bound_dumps.unused,
                          .problems = bound_dumps.problems};
  for (const Verdict verdict : {Verdict::kMismatch, Verdict::kImprecise, Verdict::kInconclusive}) {
    for (const SubgraphCheck& check : checks) {
      if (check.result.verdict == verdict) summary.failures.push_back(&check);
    }
    if (verdict != Verdict::kInconclusive && !summary.failures.empty())
      summary.first_wrong = summary.failures.front();
  }
  for (const std::string& name : checker.graph().outputs) {
    const auto dump = checker.dumps().find(name);
    if (checker.graph().producers.contains(name) &&
        (dump == checker.dumps().end() || !HasValues(dump->second)))
      summary.missing_outputs.push_back(name);
  }
  for (const std::string& origin : bound_dumps.uncompared) {
    summary.comparisons.push_back(
        {{Verdict::kInconclusive,
          origin + " matches no tensor of the graph, so it was not compared."},
         origin});
  }
  for (const TensorComparison& comparison : summary.comparisons) {
    const bool failed = comparison.verdict == Verdict::kError;
    summary.conversion = MergeJudgedVerdicts(summary.conversion,
                                             failed ? Verdict::kInconclusive : comparison.verdict);
  }
  summary.only_shapes_match =
      !checker.dumps().empty() && std::ranges::all_of(checks, [](const SubgraphCheck& check) {
        return check.result.verdict == Verdict::kNotJudged;
      });
  summary.runtime = ComputeRuntimeVerdict(summary);
  summary.verdict = MergeJudgedVerdicts(summary.runtime, summary.conversion);
  // A correct conversion is not an overall MATCH if the runtime was not judged.
  if (summary.runtime == Verdict::kNotJudged && summary.verdict == Verdict::kMatch)
    summary.verdict = Verdict::kNotJudged;
  return summary;
}

std::vector<int> ComputeNodeDepths(const Graph& graph) {
  std::vector<int> depths;
  depths.reserve(graph.nodes.size());
  for (const GraphNode& node : graph.nodes) {
    int depth = node.is_weight ? 0 : 1;
    for (const std::string& name : node.inputs) {
      if (const auto producer = graph.producers.find(name); producer != graph.producers.end())
        depth = std::max(depth, depths[producer->second] + 1);
    }
    depths.push_back(depth);
  }
  return depths;
}

double GetMaxMetric(const Result& result, double Diff::* metric) {
  double worst = 0;
  for (const Output& output : result.outputs) {
    const bool wrong_shape = !output.diff && output.verdict == Verdict::kMismatch;
    const double value = output.diff ? (*output.diff).*metric : wrong_shape ? HUGE_VAL : 0;
    worst = std::isnan(value) ? HUGE_VAL : std::max(worst, value);
  }
  return worst;
}

}  // namespace verifyop::cli
