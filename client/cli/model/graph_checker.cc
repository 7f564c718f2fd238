#include "client/cli/model/graph_checker.h"

#include <algorithm>
#include <exception>
#include <set>
#include <utility>

#include "base/errors.h"
#include "client/cli/in_order.h"
#include "client/cli/reports/terminal.h"

namespace verifyop::cli {

Tensor AddDumpUncertainty(Tensor dump, Precision claimed_precision) {
  if (!IsFloat(dump.dtype)) return dump;
  if (dump.dtype == DType::kBF16 || claimed_precision == Precision::kBF16) {
    dump.uncertainty.relative += 0x1p-8;
  } else if (dump.dtype == DType::kF16 || claimed_precision >= Precision::kF16Acc32) {
    dump.uncertainty.relative += 0x1p-11;
    dump.uncertainty.absolute += 0x1p-25;
  }
  return dump;
}

Result MakeErrorResult(const absl::Status& status) {
  return {.error = std::string(status.message()), .unsupported = absl::IsUnimplemented(status)};
}

GraphChecker::GraphChecker(const Graph& graph, const ModelFlags& flags, const Client& client,
                           BoundDumps& bound_dumps)
    : graph_(graph),
      flags_(flags),
      client_(client),
      groups_(graph),
      initial_values_(graph.weights) {
  for (const auto& [name, input] : bound_dumps.inputs) initial_values_[name] = input;
  known_values_ = initial_values_;
  dumps_ = ResolveDumps(bound_dumps.dumps, /*from_device=*/true, bound_dumps);
  expected_ = ResolveDumps(bound_dumps.expected, /*from_device=*/false, bound_dumps);
}

TensorMap GraphChecker::ResolveDumps(std::map<std::string, Dump>& dumps, bool from_device,
                                     BoundDumps& bound_dumps) {
  TensorMap tensors;
  TensorValueMap source_values = from_device ? TensorValueMap() : known_values_;
  TensorValueMap& query_inputs = from_device ? known_values_ : source_values;
  for (size_t node = 0; node < graph_.nodes.size(); ++node) {
    const std::vector<Output> outputs = ResolveOutputDumps(node, query_inputs, dumps, from_device);
    for (size_t i = 0; i < graph_.nodes[node].outputs.size(); ++i) {
      const std::string& name = graph_.nodes[node].outputs[i];
      const auto found = dumps.find(name);
      if (found == dumps.end()) continue;
      const absl::StatusOr<Tensor>& tensor = found->second.tensor;
      if (!tensor.ok()) {
        bound_dumps.problems.emplace_back(tensor.status().message());
        continue;
      }
      const std::string dumped_name =
          HasValues(*tensor) ? groups_.GetDumpedTensorName(name, tensor->dtype) : name;
      if (from_device && dumps.emplace(dumped_name, found->second).second) continue;
      tensors[name] = *tensor;
      if (!HasValues(*tensor)) continue;
      if (!from_device) {
        // Later shape queries start here, instead of recomputing the graph from its inputs.
        if (i < outputs.size() && outputs[i].shape == tensor->shape)
          source_values.emplace(name, *tensor);
        continue;
      }
      known_values_[name] = AddDumpUncertainty(*tensor, flags_.precision);
      if (tensor->flat)
        known_values_[name] = UnimplementedError("the dump of ", QuoteName(name), " has no shape");
    }
  }
  return tensors;
}

// Takes the dtypes and shapes from the server's reference for `node`, else from the declarations.
// Returns that reference's outputs, if it was needed and could be computed.
std::vector<Output> GraphChecker::ResolveOutputDumps(size_t node,
                                                     const TensorValueMap& known_values,
                                                     std::map<std::string, Dump>& dumps,
                                                     bool from_device) const {
  const std::vector<std::string>& names = graph_.nodes[node].outputs;
  const auto is_unresolved = [&](const std::string& name) {
    return dumps.contains(name) && !dumps.at(name).is_resolved();
  };
  if (std::ranges::none_of(names, is_unresolved)) return {};
  SubgraphCheck shape_query = PrepareCheck({known_values}, {node}, {});
  SendCheck(shape_query, {.want_references = flags_.channels_last, .purpose = Purpose::kReplay});
  for (size_t i = 0; i < names.size(); ++i) {
    if (!is_unresolved(names[i])) continue;
    Dump& dump = dumps.at(names[i]);
    const Precision claimed_precision = from_device ? flags_.precision : Precision::kOfTensors;
    const auto declared = graph_.declared.find(names[i]);
    if (i < shape_query.result.outputs.size()) {
      dump.ResolveDTypeAndShape(shape_query.result.outputs[i].dtype,
                                shape_query.result.outputs[i].shape, claimed_precision);
      dump.ResolveAxisOrder({.shape = shape_query.result.outputs[i].shape},
                            shape_query.result.outputs[i].cpu);
    } else if (declared == graph_.declared.end()) {
      dump.ResolveDTypeAndShape(std::nullopt, std::nullopt, claimed_precision);
    } else if (dump.ResolveDTypeAndShape(declared->second.dtype, std::nullopt, claimed_precision);
               dump.tensor.ok()) {
      dump.ResolveDTypeAndShape(std::nullopt,
                                declared->second.InferShape(ElementCount(dump.tensor->shape)),
                                claimed_precision);
    }
    dump.ResolveAxisOrder(declared == graph_.declared.end() ? TensorInfo() : declared->second);
  }
  return std::move(shape_query.result.outputs);
}

SubgraphCheck GraphChecker::PrepareCheck(const KnownValues& known_values,
                                         const std::vector<size_t>& end_nodes,
                                         const TensorMap& outputs) const {
  SubgraphCheck check = {.subgraph = ExtractSubgraph(graph_, known_values, end_nodes)};
  check.has_dumped_values =
      std::ranges::any_of(graph_.nodes[check.subgraph.last].outputs, [&](const std::string& name) {
        return outputs.contains(name) && HasValues(outputs.at(name));
      });
  if (!check.subgraph.status.ok()) return check;
  check.test_case = MakeSubgraphCase(graph_, known_values, check.subgraph, outputs);
  check.test_case.precision = flags_.precision;
  check.test_case.approximations = flags_.approximations;
  check.test_case.tolerance = flags_.tolerance();
  check.test_case.device = flags_.device;
  return check;
}

void GraphChecker::SendCheck(SubgraphCheck& check, const CheckOptions& options) const {
  if (!check.subgraph.status.ok()) {
    check.result = MakeErrorResult(check.subgraph.status);
    return;
  }
  // An exception such as std::bad_alloc must fail only this subgraph's check.
  try {
    check.result = client_.Check(check.test_case, options);
  } catch (const std::exception& exception) {
    check.result = {.error = exception.what()};
  }
}

SubgraphCheck GraphChecker::CheckNode(size_t node) const {
  SubgraphCheck check = PrepareCheck({known_values_}, {node}, dumps_);
  if (MayBeQuantizedGroup(graph_.nodes[node])) {
    // Only one of the two interpretations is reported, so only that one may count toward alerts.
    SendCheck(check, {.purpose = Purpose::kReplay});
    if (check.judged() && !check.result.matches()) {
      std::optional<SubgraphCheck> group = CheckAsQuantizedGroup(graph_.nodes[node]);
      if (group && group->result.matches()) check = *std::move(group);
    }
    if (flags_.purpose == Purpose::kReplay) return check;
  }
  SendCheck(check, {.purpose = flags_.purpose});
  return check;
}

bool GraphChecker::MayBeQuantizedGroup(const GraphNode& node) const {
  if (node.outputs.empty() || !dumps_.contains(node.outputs[0])) return false;
  return IsQuantizerOfDump(node) ||
         !groups_.GetDequantizedName(groups_.GetQuantizedName(node.outputs[0])).empty();
}

bool GraphChecker::IsQuantizerOfDump(const GraphNode& node) const {
  return node.role == OpRole::kQuantize && !node.inputs.empty() && dumps_.contains(node.inputs[0]);
}

SubgraphCheck GraphChecker::CheckWithoutDumps(const std::vector<std::string>& ignored_dumps,
                                              const std::string& tensor, const Tensor& dump) const {
  SubgraphCheck check =
      PrepareCheck({known_values_, ignored_dumps}, {graph_.producers.at(tensor)}, {{tensor, dump}});
  SendCheck(check, {.purpose = Purpose::kReplay});
  return check;
}

// Rechecks `node` as part of a fused quantized group. A fixed-point kernel has no float tensor
// between the operator and the requantization, even if one was dumped.
std::optional<SubgraphCheck> GraphChecker::CheckAsQuantizedGroup(const GraphNode& node) const {
  const std::string& name = node.outputs[0];
  const Tensor& dump = dumps_.at(name);
  if (IsQuantizerOfDump(node)) return CheckWithoutDumps({node.inputs[0]}, name, dump);
  // A float dump that is unchanged by quantizing and dequantizing was already quantized.
  const std::string quantized_name = groups_.GetQuantizedName(name);
  const std::string dequantized_name = groups_.GetDequantizedName(quantized_name);
  if (!CheckWithoutDumps({quantized_name, dequantized_name}, dequantized_name, dump)
           .result.matches())
    return std::nullopt;
  return CheckWithoutDumps({name, quantized_name, dequantized_name}, dequantized_name, dump);
}

std::vector<SubgraphCheck> GraphChecker::Run() const {
  std::set<size_t> end_nodes;
  for (const auto& [name, dump] : dumps_) end_nodes.insert(graph_.producers.at(name));
  for (const std::string& name : graph_.outputs) {
    const auto producer = graph_.producers.find(name);
    if (producer != graph_.producers.end() && graph_.declared.at(name).shape)
      end_nodes.insert(producer->second);
  }
  const std::vector<size_t> nodes(end_nodes.begin(), end_nodes.end());
  std::vector<SubgraphCheck> checks;
  checks.reserve(nodes.size());
  ProgressBar progress(nodes.size());
  RunInOrder(
      nodes.size(), flags_.jobs, [&](size_t index) { return CheckNode(nodes[index]); },
      [&](SubgraphCheck check) {
        checks.push_back(std::move(check));
        progress.Advance();
      });
  progress.Clear();
  return checks;
}

}  // namespace verifyop::cli
