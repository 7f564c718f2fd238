#include "client/cli/graph/graph.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <queue>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/graph/named_arguments.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::cli {
namespace {

absl::Status FindProducers(Graph& graph) {
  graph.producers.clear();
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty() && !graph.producers.emplace(name, i).second)
        return InvalidArgumentError("two nodes produce the tensor ", files::QuoteExcerpt(name));
    }
  }
  return absl::OkStatus();
}

using OpRowsByName = std::map<std::string_view, std::vector<const OpInfo*>>;

void ApplyOpRows(const OpRowsByName& rows_by_name, Graph& graph) {
  for (GraphNode& node : graph.nodes) {
    for (const auto& [attribute, body] : node.bodies) ApplyOpRows(rows_by_name, *body);
    const auto rows = rows_by_name.find(node.op.name);
    if (rows == rows_by_name.end()) {
      node.unsupported.Update(UnimplementedError("verifyop does not know ", node.op.name));
      continue;
    }
    const OpInfo* row = rows->second.front();
    if (row->since_opset > node.op.opset) {
      node.unsupported.Update(
          UnimplementedError("verifyop knows ", node.op.name, " from opset ", row->since_opset));
    }
    for (const OpInfo* newer_row : rows->second) {
      if (newer_row->since_opset <= node.op.opset) row = newer_row;
    }
    node.shape_only_inputs = row->shape_only_inputs;
    node.role = row->role;
    BindNamedArguments(*row, graph.weights, node);
  }
}

}  // namespace

bool TensorInfo::IsCompatibleShape(const Shape& actual) const {
  return !shape || std::ranges::equal(*shape, actual, [](int64_t declared_size, int64_t size) {
    return declared_size == kDynamic || declared_size == size;
  });
}

std::optional<Shape> TensorInfo::InferShape(int64_t element_count) const {
  if (!shape) return std::nullopt;
  Shape inferred_shape = *shape;
  if (const auto dynamic_dim = std::ranges::find(inferred_shape, kDynamic);
      dynamic_dim != inferred_shape.end()) {
    *dynamic_dim = 1;
    if (!IsValidShape(inferred_shape) || ElementCount(inferred_shape) == 0) return std::nullopt;
    *dynamic_dim = element_count / ElementCount(inferred_shape);
  }
  if (!IsValidShape(inferred_shape) || ElementCount(inferred_shape) != element_count)
    return std::nullopt;
  return inferred_shape;
}

std::string TensorInfo::FormatShape() const {
  const auto write = [](std::string* text, int64_t size) {
    *text += size == kDynamic ? "?" : std::to_string(size);
  };
  return shape ? absl::StrCat("[", absl::StrJoin(*shape, ",", write), "]") : "no shape";
}

absl::Status SortNodesTopologically(Graph& graph) {
  ABSL_RETURN_IF_ERROR(FindProducers(graph));
  std::vector<std::vector<size_t>> consumers(graph.nodes.size());
  std::vector<int> pending_input_count(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const auto* names : {&graph.nodes[i].inputs, &graph.nodes[i].captured_inputs}) {
      for (const std::string& name : *names) {
        const auto producer = graph.producers.find(name);
        if (producer == graph.producers.end()) continue;
        consumers[producer->second].push_back(i);
        ++pending_input_count[i];
      }
    }
    if (pending_input_count[i] == 0) ready.push(i);
  }
  std::vector<GraphNode> sorted;
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[next]));
    for (const size_t consumer : consumers[next]) {
      if (--pending_input_count[consumer] == 0) ready.push(consumer);
    }
  }
  if (sorted.size() < graph.nodes.size())
    return InvalidArgumentError("the graph's nodes form a cycle");
  graph.nodes = std::move(sorted);
  return FindProducers(graph);
}

std::string MakeBodyPrefix(const std::string& first_output, const std::string& label) {
  return absl::StrCat(first_output, "/", label, "/");
}

std::vector<std::pair<std::string, const Graph*>> ListBranches(const GraphNode& node) {
  std::vector<std::pair<std::string, const Graph*>> branches;
  for (const auto& [attribute, body] : node.bodies) {
    if (body->inputs.empty() && !node.outputs.empty())
      branches.emplace_back(MakeBodyPrefix(node.outputs.front(), attribute), body.get());
  }
  return branches;
}

std::set<std::string> ListBranchTensors(const Graph& graph) {
  std::set<std::string> names;
  for (const GraphNode& node : graph.nodes) {
    for (const auto& [prefix, branch] : ListBranches(node)) {
      for (const auto& [name, producer] : branch->producers) names.insert(prefix + name);
      for (const std::string& name : ListBranchTensors(*branch)) names.insert(prefix + name);
    }
  }
  return names;
}

double ReadFirstElement(const Tensor& tensor) {
  return VisitDType(tensor.dtype, [&]<typename T>(T element) {
    std::memcpy(static_cast<void*>(&element), tensor.data, sizeof(T));
    return static_cast<double>(element);
  });
}

void ApplyOpInfo(std::span<const OpInfo> ops, Graph& graph) {
  OpRowsByName rows_by_name;
  for (const OpInfo& op : ops) rows_by_name[op.name].push_back(&op);
  ApplyOpRows(rows_by_name, graph);
}

std::string QuoteName(const std::string& name) { return absl::StrCat("\"", name, "\""); }

}  // namespace verifyop::cli
