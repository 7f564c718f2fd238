#include "client/cli/predict/prediction_summary.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/model/names.h"
#include "client/cli/model/simulation.h"

namespace verifyop::cli {
namespace {

constexpr size_t kMaxContributorCount = 8;

absl::Status CheckPatternsMatch(const Graph& graph, const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const Node& node) { return MatchesNodePattern(pattern, node); };
    if (std::ranges::none_of(graph.nodes, matches))
      return InvalidArgumentError("--keep-f32 ", QuoteName(pattern),
                                  " matches no operator or node");
  }
  return absl::OkStatus();
}

// Returns the outputs that nodes compute, and adds those that cannot be simulated to `summary`.
std::vector<std::string> SelectOutputs(const Graph& graph, const ModelSimulator& simulator,
                                       PredictionSummary& summary) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const std::string& name : graph.outputs) {
    if (!graph.producers.contains(name) || graph.weights.contains(name) ||
        !seen.insert(name).second)
      continue;
    const GraphNode& producer = graph.nodes[graph.producers.at(name)];
    const absl::Status& status =
        producer.unsupported.ok() ? simulator.GetTensorStatus(name) : producer.unsupported;
    if (status.ok()) {
      names.push_back(name);
    } else {
      summary.unpredicted_outputs.push_back({name, std::string(status.message())});
    }
  }
  return names;
}

void AddPredictedNodes(const Graph& graph, const ModelSimulation& simulation,
                       PredictionSummary& summary) {
  const std::vector<int> depths = ComputeNodeDepths(graph);
  for (size_t i = 0; i < simulation.nodes.size(); ++i) {
    const size_t index = simulation.nodes[i];
    const PredictedNode& node = summary.nodes.emplace_back(
        PredictedNode{simulation.prediction.nodes[i], &graph.nodes[index], depths[index]});
    if (node.overflow_peak > 0) summary.overflows.push_back(node);
    if (node.flush_error > 0) summary.flushes.push_back(node);
    if (node.output_error > 0.0) summary.contributors.push_back(node);
  }
  std::ranges::stable_sort(summary.contributors, std::greater(), &PredictedNode::output_error);
  summary.contributors.resize(std::min(summary.contributors.size(), kMaxContributorCount));
}

}  // namespace

absl::StatusOr<PredictionSummary> PredictModel(const GraphChecker& checker) {
  const Graph& graph = checker.graph();
  const SimulateFlags& flags = checker.flags().simulate;
  ABSL_RETURN_IF_ERROR(CheckPatternsMatch(graph, flags.f32_patterns));
  PredictionSummary summary = {.model = checker.flags().model,
                               .precision = flags.precision.value_or(Precision::kF16),
                               .error_goal = flags.error_goal};
  const ModelSimulator simulator(checker);
  const std::vector<std::string> names = SelectOutputs(graph, simulator, summary);
  if (names.empty()) {
    return InvalidArgumentError("no output can be simulated: ",
                                summary.unpredicted_outputs.empty()
                                    ? "no node computes one"
                                    : summary.unpredicted_outputs.front().reason);
  }
  const auto is_kept_in_f32 = [&](const GraphNode& node) {
    return std::ranges::any_of(flags.f32_patterns, [&](const std::string& pattern) {
      return MatchesNodePattern(pattern, node);
    });
  };
  ABSL_ASSIGN_OR_RETURN(
      const ModelSimulation simulation,
      simulator.Run(names, {summary.precision, flags.error_goal, is_kept_in_f32}));
  for (size_t i = 0; i < simulation.tensors.size(); ++i) {
    summary.outputs.push_back({simulation.prediction.tensors[i], simulation.tensors[i]});
    summary.relative_error = std::max(summary.relative_error, summary.outputs[i].relative_error);
  }
  AddPredictedNodes(graph, simulation, summary);
  summary.mixed_precision = simulation.prediction.mixed_precision;
  return summary;
}

}  // namespace verifyop::cli
