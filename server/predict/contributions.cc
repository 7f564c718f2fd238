#include "server/predict/contributions.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "absl/status/status_macros.h"

namespace verifyop::core {
namespace {

struct NodeGroup {
  std::span<NodeContribution> nodes;
  double output_error = 0;
};

// The prior for a node's share of the squared error.
double GetPriorWeight(const NodeContribution& node) {
  return std::pow(std::clamp(node.own_error, 1e-20, 1.0), 2);
}

double SumPriorWeights(std::span<const NodeContribution> nodes) {
  double total = 0;
  for (const NodeContribution& node : nodes) total += GetPriorWeight(node);
  return total;
}

// Returns the size of the first part, which has about half the weight. Each part gets at least a
// quarter of the nodes, because the outputs may amplify a small error.
size_t FindSplitIndex(std::span<const NodeContribution> nodes) {
  const size_t min_size = (nodes.size() + 3) / 4;
  double remaining_weight = SumPriorWeights(nodes) / 2;
  size_t index = 0;
  while (remaining_weight > 0 && index < nodes.size())
    remaining_weight -= GetPriorWeight(nodes[index++]);
  return std::clamp(index, min_size, nodes.size() - min_size);
}

}  // namespace

absl::StatusOr<std::vector<NodeContribution>> RankContributions(std::vector<NodeContribution> nodes,
                                                                GroupErrorFunction measure) {
  std::vector<NodeGroup> groups = {{nodes, HUGE_VAL}};
  const auto get_priority = [](const NodeGroup& group) {
    return group.nodes.size() > 1 ? group.output_error : 0;
  };
  for (int split_count = 0; split_count < kMaxGroupSplitCount; ++split_count) {
    const auto largest = std::ranges::max_element(groups, {}, get_priority);
    if (get_priority(*largest) == 0) break;
    const std::span<NodeContribution> members = largest->nodes;
    groups.erase(largest);
    const size_t index = FindSplitIndex(members);
    for (const std::span<NodeContribution> part : {members.first(index), members.subspan(index)}) {
      ABSL_ASSIGN_OR_RETURN(const double error, measure(part));
      groups.push_back({part, error});
    }
  }
  for (const NodeGroup& group : groups) {
    const double total_weight = SumPriorWeights(group.nodes);
    for (NodeContribution& node : group.nodes) {
      node.output_error = group.output_error * std::sqrt(GetPriorWeight(node) / total_weight);
      node.is_measured = group.nodes.size() == 1 && nodes.size() > 1;
    }
  }

  std::ranges::stable_sort(nodes, std::greater(), &NodeContribution::output_error);
  for (NodeContribution& node : nodes | std::views::take(kMeasuredNodeCount)) {
    if (node.is_measured) continue;
    ABSL_ASSIGN_OR_RETURN(node.output_error, measure({&node, 1}));
    node.is_measured = true;
  }
  std::ranges::stable_sort(nodes, std::greater(), &NodeContribution::output_error);
  return nodes;
}

}  // namespace verifyop::core
