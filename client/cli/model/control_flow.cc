#include "client/cli/model/control_flow.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/model_file.h"
#include "client/cli/graph/named_arguments.h"
#include "client/cli/graph/subgraph.h"

namespace verifyop::cli {
namespace {

// Returns the tensor `name` from its raw or text dump, or else from the server's reference.
absl::StatusOr<Tensor> ComputeTensor(const Client& client, const BoundDumps& bound_dumps,
                                     Precision precision, const Graph& graph,
                                     const TensorValueMap& known_values, const std::string& name) {
  const auto producer = graph.producers.find(name);
  if (producer == graph.producers.end())
    return InvalidArgumentError("nothing in the graph gives ", QuoteName(name));
  const Subgraph subgraph = ExtractSubgraph(graph, {known_values}, {producer->second});
  ABSL_RETURN_IF_ERROR(subgraph.status);
  Case test_case = MakeSubgraphCase(graph, {known_values}, subgraph, {});
  test_case.precision = precision;
  const Result result =
      client.Check(test_case, {.want_references = true, .purpose = Purpose::kReplay});
  const std::vector<std::string>& names = graph.nodes[producer->second].outputs;
  const auto index = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
  if (index >= result.outputs.size() || !HasValues(result.outputs[index].cpu))
    return UnimplementedError(QuoteName(name), " cannot be computed: ", result.error);
  const Output& reference = result.outputs[index];
  if (bound_dumps.dumps.contains(name)) {
    Dump dump = bound_dumps.dumps.at(name);
    dump.ResolveDTypeAndShape(reference.dtype, reference.shape, precision);
    if (dump.tensor.ok() && HasValues(*dump.tensor)) return dump.tensor;
  }
  if (reference.dtype == DType::kBool && ElementCount(reference.shape) == 1) {
    const BoolByte opposite(1 - ReadFirstElement(reference.cpu));
    test_case.actual[index] = Tensor(std::vector{opposite}, reference.shape);
    if (client.Check(test_case, {.purpose = Purpose::kReplay}).verdict != Verdict::kMismatch)
      return UnimplementedError("rounding could change the condition ", QuoteName(name),
                                ", and it has no dump");
  }
  return reference.cpu;
}

}  // namespace

absl::Status InlineExecutedNodes(const Client& client, const BoundDumps& bound_dumps,
                                 Precision precision, Graph& graph) {
  const auto is_static = [](const GraphNode& node) {
    return node.bodies.empty() && node.computed_attributes.empty();
  };
  if (std::ranges::all_of(graph.nodes, is_static)) return absl::OkStatus();
  TensorValueMap known_values = graph.weights;
  for (const auto& [name, input] : bound_dumps.inputs) known_values[name] = input;
  for (const auto& [name, dump] : bound_dumps.dumps) {
    if (dump.is_resolved() && dump.tensor.ok() && HasValues(*dump.tensor))
      known_values[name] = dump.tensor;
  }
  const TensorEvaluator evaluate =
      std::bind_front(ComputeTensor, std::cref(client), std::cref(bound_dumps), precision);
  ResolveComputedAttributes(known_values, evaluate, graph);
  return InlineControlFlow(std::move(known_values), evaluate, graph);
}

}  // namespace verifyop::cli
