#include "server/predict/f32_selection.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <vector>

#include "absl/status/status_macros.h"

namespace verifyop::core {
namespace {

NodeSet RemoveRankedPrefix(const F32SelectionProblem& problem, size_t length) {
  NodeSet simulated_nodes = problem.simulated_nodes;
  for (const NodeContribution& entry : problem.ranking.first(length))
    simulated_nodes[entry.node] = false;
  return simulated_nodes;
}

// Bisects on a logarithmic scale, to within a tenth of the length.
absl::StatusOr<size_t> FindPrefixLength(const MixedPrecisionSimulator& simulator,
                                        const F32SelectionProblem& problem) {
  size_t low = 0;
  size_t high = problem.ranking.size();
  while (high > low + low / 10) {
    const auto middle = static_cast<size_t>(std::sqrt(static_cast<double>(low * high)));
    ABSL_ASSIGN_OR_RETURN(
        const double error,
        simulator.MeasureOutputError(RemoveRankedPrefix(problem, middle), problem.search_variants));
    if (error <= problem.error_goal) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

// Removes from `simulated_nodes` those that only move unrounded values to an f32 node. A converter
// would otherwise round the values there.
void RemoveConnectingCopies(const MixedPrecisionSimulator& simulator, NodeSet& simulated_nodes) {
  const std::vector<ProgramStep>& steps = simulator.steps();
  NodeSet depends_on_precision(simulator.node_count());
  std::vector<bool> is_unrounded(steps.size());
  for (const ProgramStep& step : steps) {
    const size_t node = simulator.GetNode(step);
    const bool rounds = simulator.DependsOnPrecision(step);
    if (rounds) depends_on_precision[node] = true;
    const auto is_unrounded_input = [&](int input) { return input >= 0 && is_unrounded[input]; };
    is_unrounded[step.result.step] =
        IsFloat(step.result.dtype) &&
        (rounds
             ? !simulated_nodes[node]
             : step.primitive == nullptr || std::ranges::any_of(step.inputs, is_unrounded_input));
  }
  std::vector<bool> feeds_f32_node(steps.size());
  for (const ProgramStep& step : steps | std::views::reverse) {
    if (step.primitive == nullptr) continue;
    const size_t node = simulator.GetNode(step);
    if (!depends_on_precision[node] && feeds_f32_node[step.result.step] &&
        is_unrounded[step.result.step])
      simulated_nodes[node] = false;
    for (const int input : step.inputs) {
      if (input >= 0 && !simulated_nodes[node]) feeds_f32_node[input] = true;
    }
  }
}

MixedPrecision DescribeSelection(const MixedPrecisionSimulator& simulator, NodeSet simulated_nodes,
                                 double relative_error) {
  RemoveConnectingCopies(simulator, simulated_nodes);
  MixedPrecision selection = {.relative_error = relative_error};
  for (uint32_t node = 0; node < simulated_nodes.size(); ++node) {
    if (!simulated_nodes[node]) selection.f32_nodes.push_back(node);
  }
  double total_work = 0;
  double f32_work = 0;
  for (const ProgramStep& step : simulator.steps()) {
    if (!simulator.DependsOnPrecision(step)) continue;
    total_work += step.primitive->work();
    if (!simulated_nodes[simulator.GetNode(step)]) f32_work += step.primitive->work();
  }
  selection.operation_fraction = total_work > 0 ? f32_work / total_work : 0;
  return selection;
}

}  // namespace

absl::StatusOr<MixedPrecision> SelectF32Nodes(const MixedPrecisionSimulator& simulator,
                                              const F32SelectionProblem& problem) {
  ABSL_ASSIGN_OR_RETURN(size_t length, FindPrefixLength(simulator, problem));
  // With the whole ranking in f32 the error is 0, so the loop ends.
  for (;; length = std::min(length + length / 4 + 1, problem.ranking.size())) {
    const NodeSet simulated_nodes = RemoveRankedPrefix(problem, length);
    ABSL_ASSIGN_OR_RETURN(const double error, simulator.MeasureOutputError(
                                                  simulated_nodes, problem.confirmation_variants));
    if (error <= problem.error_goal) return DescribeSelection(simulator, simulated_nodes, error);
  }
}

}  // namespace verifyop::core
