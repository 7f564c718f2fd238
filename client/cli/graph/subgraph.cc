#include "client/cli/graph/subgraph.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"

namespace verifyop::cli {
namespace {

std::string DescribeUnsupported(const GraphNode& node) {
  return (node.is_random ? "a random " : "an unsupported ") + node.op.name;
}

// Returns an error if tensor `name` is neither in `known_values` nor computable.
absl::Status CheckTensorAvailable(const Graph& graph, const KnownValues& known_values,
                                  const std::string& name) {
  if (const absl::StatusOr<Tensor>* value = known_values.Find(name)) return value->status();
  const auto producer = graph.producers.find(name);
  if (producer == graph.producers.end()) {
    const auto declared = graph.declared.find(name);
    if (declared != graph.declared.end() && !declared->second.unsupported.ok())
      return declared->second.unsupported;
    return InvalidArgumentError("nothing in the graph gives ", QuoteName(name));
  }
  const GraphNode& node = graph.nodes[producer->second];
  if (node.unsupported.ok()) return absl::OkStatus();
  return UnimplementedError(QuoteName(name), " comes from ", DescribeUnsupported(node),
                            ", and has no dump");
}

absl::Status CheckEndNodeSupported(const GraphNode& node) {
  if (node.unsupported.ok()) return absl::OkStatus();
  return UnimplementedError("the next dump is that of ", DescribeUnsupported(node));
}

// Returns `end_nodes` and their ancestors up to `known_values`, in topological order. If
// `by_value`, follows only value inputs. Records the first unavailable tensor in `status`.
std::vector<size_t> FindAncestors(const Graph& graph, const KnownValues& known_values,
                                  const std::vector<size_t>& end_nodes, bool by_value,
                                  absl::Status& status) {
  std::set<size_t> found(end_nodes.begin(), end_nodes.end());
  for (std::vector<size_t> pending(found.begin(), found.end()); !pending.empty();) {
    const GraphNode& node = graph.nodes[pending.back()];
    pending.pop_back();
    for (const std::string& name : by_value ? GetValueInputs(node) : node.inputs) {
      if (name.empty()) continue;
      const absl::Status availability = CheckTensorAvailable(graph, known_values, name);
      status.Update(availability);
      if (!availability.ok() || known_values.Find(name) != nullptr) continue;
      const size_t producer = graph.producers.at(name);
      if (found.insert(producer).second) pending.push_back(producer);
    }
  }
  return {found.begin(), found.end()};
}

// Protobuf strings must be UTF-8, but a model's names may contain any bytes.
std::string EscapeName(const std::string& name) { return absl::CHexEscape(name); }

// Returns the declaration of the tensor `name` if it has quantization, else null.
const TensorInfo* FindQuantizedInfo(const Graph& graph, const std::string& name) {
  const auto entry = graph.declared.find(name);
  return entry != graph.declared.end() && entry->second.quantization ? &entry->second : nullptr;
}

// Returns `name` as a request lists it among the outputs of a node other than the last.
std::string AddIntermediate(const Graph& graph, const std::string& name, Stretch& stretch) {
  if (const TensorInfo* info = FindQuantizedInfo(graph, name))
    stretch.intermediates.push_back({EscapeName(name), *info->dtype, info->quantization});
  return EscapeName(name);
}

}  // namespace

const absl::StatusOr<Tensor>* KnownValues::Find(const std::string& name) const {
  const auto entry = values.find(name);
  return entry == values.end() || std::ranges::contains(excluded, name) ? nullptr : &entry->second;
}

std::vector<std::string> GetValueInputs(const GraphNode& node) {
  std::vector<std::string> names;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!std::ranges::contains(node.shape_only_inputs, static_cast<int>(i)))
      names.push_back(node.inputs[i]);
  }
  return names;
}

Subgraph ExtractSubgraph(const Graph& graph, const KnownValues& known_values,
                         const std::vector<size_t>& end_nodes) {
  Subgraph subgraph = {.last = end_nodes.back()};
  for (const size_t index : end_nodes)
    subgraph.status.Update(CheckEndNodeSupported(graph.nodes[index]));
  subgraph.nodes =
      FindAncestors(graph, known_values, end_nodes, /*by_value=*/false, subgraph.status);
  subgraph.judged_nodes =
      FindAncestors(graph, known_values, end_nodes, /*by_value=*/true, subgraph.status);
  return subgraph;
}

std::vector<absl::Status> CheckNodesComputable(const Graph& graph,
                                               const KnownValues& known_values) {
  std::vector<absl::Status> statuses;
  statuses.reserve(graph.nodes.size());
  for (const GraphNode& node : graph.nodes) {
    absl::Status status = CheckEndNodeSupported(node);
    for (const std::string& name : node.inputs) {
      if (name.empty()) continue;
      status.Update(CheckTensorAvailable(graph, known_values, name));
      if (status.ok() && known_values.Find(name) == nullptr)
        status = statuses[graph.producers.at(name)];
    }
    statuses.push_back(std::move(status));
  }
  return statuses;
}

Tensor WithDeclaredQuantization(const Graph& graph, const std::string& name, Tensor tensor) {
  const TensorInfo* info = FindQuantizedInfo(graph, name);
  if (info != nullptr && !tensor.quantization && !(HasValues(tensor) && IsFloat(tensor.dtype)))
    tensor.quantization = info->quantization;
  return tensor;
}

std::vector<std::string> ListCaseInputs(const Graph& graph, const KnownValues& known_values,
                                        const Subgraph& subgraph) {
  if (subgraph.nodes.size() == 1) return graph.nodes[subgraph.last].inputs;
  std::vector<std::string> names;
  std::set<std::string> listed_names = {""};
  for (const size_t index : subgraph.nodes) {
    for (const std::string& name : graph.nodes[index].inputs) {
      if (known_values.Find(name) != nullptr && listed_names.insert(name).second)
        names.push_back(name);
    }
  }
  return names;
}

Case MakeSubgraphCase(const Graph& graph, const KnownValues& known_values, const Subgraph& subgraph,
                      const TensorMap& actual) {
  const GraphNode& last = graph.nodes[subgraph.last];
  Case test_case = {.op = last.op};
  for (const std::string& name : last.outputs)
    test_case.actual.push_back(
        actual.contains(name) ? WithDeclaredQuantization(graph, name, actual.at(name)) : Tensor());
  const std::vector<std::string> input_names = ListCaseInputs(graph, known_values, subgraph);
  for (const std::string& name : input_names) {
    test_case.inputs.push_back(
        name.empty() ? Tensor() : WithDeclaredQuantization(graph, name, **known_values.Find(name)));
  }
  if (subgraph.nodes.size() == 1) {
    test_case.node_name = EscapeName(last.name);
    return test_case;
  }
  std::ranges::transform(input_names, std::back_inserter(test_case.stretch.input_names),
                         EscapeName);
  for (const size_t index : subgraph.nodes) {
    Node node = static_cast<const Node&>(graph.nodes[index]);
    for (std::string& name : node.inputs) name = EscapeName(name);
    for (std::string& name : node.outputs) {
      if (index == subgraph.last) {
        name = EscapeName(name);
      } else if (known_values.Find(name) != nullptr) {
        name.clear();  // Consumers read the dump instead.
      } else {
        name = AddIntermediate(graph, name, test_case.stretch);
      }
    }
    node.name = EscapeName(node.name);
    test_case.stretch.nodes.push_back(std::move(node));
  }
  test_case.op = MakeSubgraphLabel(test_case.stretch);
  return test_case;
}

Op MakeSubgraphLabel(const Stretch& stretch) {
  constexpr size_t kMaxNamedOps = 4;
  std::vector<std::string> op_names;
  for (const Node& node : stretch.nodes) {
    if (std::ranges::contains(op_names, node.op.name)) continue;
    op_names.push_back(op_names.size() < kMaxNamedOps ? node.op.name : "...");
    if (op_names.size() > kMaxNamedOps) break;
  }
  return {stretch.nodes.back().op.dialect, absl::StrJoin(op_names, "+")};
}

std::vector<size_t> GetComputeNodes(const Graph& graph, const Subgraph& subgraph) {
  std::vector<size_t> compute_nodes = subgraph.judged_nodes;
  std::erase_if(compute_nodes, [&](size_t index) {
    const GraphNode& node = graph.nodes[index];
    const auto is_weight = [&](const std::string& name) { return graph.weights.contains(name); };
    return node.role == OpRole::kQuantize || node.role == OpRole::kDequantize ||
           std::ranges::all_of(node.inputs, is_weight);
  });
  return compute_nodes.empty() ? std::vector{subgraph.last} : compute_nodes;
}

std::vector<bool> FindLiveNodes(const Graph& graph, std::vector<std::string> tensors) {
  std::vector<bool> is_live(graph.nodes.size());
  while (!tensors.empty()) {
    const auto producer = graph.producers.find(tensors.back());
    tensors.pop_back();
    if (producer == graph.producers.end() || is_live[producer->second]) continue;
    is_live[producer->second] = true;
    const GraphNode& node = graph.nodes[producer->second];
    std::ranges::copy(GetValueInputs(node), std::back_inserter(tensors));
    tensors.insert(tensors.end(), node.captured_inputs.begin(), node.captured_inputs.end());
  }
  return is_live;
}

}  // namespace verifyop::cli
