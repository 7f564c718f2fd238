#include "client/cli/cases/single_node_case.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/graph/model_file.h"
#include "client/cli/graph/subgraph.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::files {
namespace {

// A constant counts as the operator only if the graph has no other node.
absl::StatusOr<size_t> FindOnlyOperator(const cli::Graph& graph) {
  if (graph.nodes.size() == 1) return 0;
  const auto count = std::ranges::count(graph.nodes, false, &cli::GraphNode::is_weight);
  if (count != 1) {
    return UnimplementedError("the graph has ", count,
                              " operators; a case has one, and `verifyop model` checks more");
  }
  return std::ranges::find(graph.nodes, false, &cli::GraphNode::is_weight) - graph.nodes.begin();
}

absl::Status ValidateSingleNodeGraph(const cli::Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(const size_t node_index,
                        graph.composite_op.empty() ? FindOnlyOperator(graph) : 0);
  for (const auto& [name, weight] : graph.weights) ABSL_RETURN_IF_ERROR(weight.status());
  for (const auto* names : {&graph.inputs, &graph.outputs}) {
    for (const std::string& name : *names)
      ABSL_RETURN_IF_ERROR(graph.declared.at(name).unsupported);
  }
  return graph.composite_op.empty() ? graph.nodes[node_index].unsupported : absl::OkStatus();
}

absl::Status TensorCountError(std::string_view role, const std::vector<std::string>& names,
                              size_t actual_count) {
  const auto quote = [](std::string* text, const std::string& name) {
    *text += QuoteExcerpt(name);
  };
  return InvalidArgumentError("the model's ", role, " are [", absl::StrJoin(names, ", ", quote),
                              "], but ", actual_count, actual_count == 1 ? " was" : " were",
                              " given");
}

// Makes a stretch of the nodes that the control flow or the function call in `graph` runs.
absl::StatusOr<Case> MakeCompositeCase(cli::Graph graph, cli::TensorValueMap values,
                                       const std::vector<Tensor>& outputs) {
  const auto reject_computed_value = [](const cli::Graph& /*graph*/,
                                        const cli::TensorValueMap& /*known_values*/,
                                        const std::string& name) -> absl::StatusOr<Tensor> {
    return UnimplementedError(QuoteExcerpt(name),
                              " is computed, so only `verifyop model` can check it");
  };
  ABSL_RETURN_IF_ERROR(cli::InlineControlFlow(values, reject_computed_value, graph));
  values.insert(graph.weights.begin(), graph.weights.end());
  for (const cli::GraphNode& node : graph.nodes) {
    ABSL_RETURN_IF_ERROR(node.unsupported);
    if (!node.bodies.empty()) return UnimplementedError("verifyop does not know ", node.op.name);
  }
  // Only the last node of a stretch is judged, so one node passes on all the outputs.
  cli::GraphNode last = {{.op = {"tensorflow", "IdentityN"}, .inputs = graph.outputs}};
  cli::TensorMap actual;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    last.outputs.push_back(absl::StrCat(graph.outputs[i], "/output_", i));
    if (!outputs.empty()) actual[last.outputs.back()] = outputs[i];
  }
  graph.nodes.push_back(std::move(last));
  const cli::Subgraph subgraph = cli::ExtractSubgraph(graph, {values}, {graph.nodes.size() - 1});
  ABSL_RETURN_IF_ERROR(subgraph.status);
  Case test_case = cli::MakeSubgraphCase(graph, {values}, subgraph, actual);
  if (!test_case.stretch.nodes.empty()) test_case.op = {graph.dialect, graph.composite_op};
  return test_case;
}

}  // namespace

absl::StatusOr<cli::Graph> ReadSingleNodeGraph(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(cli::Graph graph, cli::ReadModelFile(path));
  ABSL_RETURN_IF_ERROR(AnnotateStatus(path.string(), ValidateSingleNodeGraph(graph)));
  return graph;
}

absl::StatusOr<Case> MakeSingleNodeCase(const cli::Graph& graph, const std::vector<Tensor>& inputs,
                                        const std::vector<Tensor>& outputs) {
  if (inputs.size() != graph.inputs.size())
    return TensorCountError("inputs", graph.inputs, inputs.size());
  if (!outputs.empty() && outputs.size() != graph.outputs.size())
    return TensorCountError("outputs", graph.outputs, outputs.size());
  cli::TensorValueMap values = graph.weights;
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  if (!graph.composite_op.empty()) return MakeCompositeCase(graph, std::move(values), outputs);
  ABSL_ASSIGN_OR_RETURN(const size_t node_index, FindOnlyOperator(graph));
  const cli::Subgraph subgraph = cli::ExtractSubgraph(graph, {values}, {node_index});
  ABSL_RETURN_IF_ERROR(subgraph.status);

  cli::TensorMap actual;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = graph.outputs[i];
    if (!std::ranges::contains(graph.nodes[node_index].outputs, name))
      return InvalidArgumentError("the node does not produce the graph output ",
                                  QuoteExcerpt(name));
    actual[name] = outputs[i];
  }
  return cli::MakeSubgraphCase(graph, {values}, subgraph, actual);
}

}  // namespace verifyop::files
