#include "client/cli/graph/onnx_functions.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::cli {
namespace {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using AttributeProtos = google::protobuf::RepeatedPtrField<onnx::AttributeProto>;

constexpr int kMaxCallDepth = 64;
constexpr int64_t kMaxFunctionNodeCount = 200'000;
constexpr int64_t kMaxFunctionBytes = int64_t{1} << 30;

std::string GetNodeName(const onnx::NodeProto& node) {
  const auto output = std::ranges::find(node.output(), false, &std::string::empty);
  return node.name().empty() && output != node.output().end() ? *output : node.name();
}

// Rewrites a copy of a function's nodes for one call.
class CallBinder {
 public:
  CallBinder(const onnx::NodeProto& call, const onnx::FunctionProto& function, std::string prefix)
      : call_(call), function_(function), prefix_(std::move(prefix)) {}

  NodeProtos InstantiateBody() {
    NodeProtos nodes = function_.node();
    NodeProtos copies;
    for (int i = 0; i < function_.input_size(); ++i)
      names_[function_.input(i)] = i < call_.input_size() ? call_.input(i) : "";
    for (int i = 0; i < std::min(function_.output_size(), call_.output_size()); ++i) {
      if (call_.output(i).empty() || names_.emplace(function_.output(i), call_.output(i)).second)
        continue;
      // The function returns an argument, or one tensor twice.
      onnx::NodeProto& copy = *copies.Add();
      copy.set_op_type("Identity");
      copy.add_input(names_[function_.output(i)]);
      copy.add_output(call_.output(i));
    }
    for (onnx::NodeProto& node : nodes) BindNode(node);
    nodes.MergeFrom(copies);
    return nodes;
  }

 private:
  void RenameTensor(std::string& name) const {
    const auto bound = names_.find(name);
    if (!name.empty()) name = bound == names_.end() ? prefix_ + name : bound->second;
  }

  const onnx::AttributeProto* FindArgument(const std::string& name) const {
    for (const AttributeProtos* list : {&call_.attribute(), &function_.attribute_proto()}) {
      const auto found = std::ranges::find(*list, name, &onnx::AttributeProto::name);
      if (found != list->end()) return &*found;
    }
    return nullptr;
  }

  void BindNode(onnx::NodeProto& node) const {
    node.set_name(prefix_ + GetNodeName(node));
    for (std::string& name : *node.mutable_input()) RenameTensor(name);
    for (std::string& name : *node.mutable_output()) RenameTensor(name);
    for (onnx::AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) BindSubgraph(*attribute.mutable_g());
        *node.add_attribute() = std::move(attribute);
      } else if (const onnx::AttributeProto* argument = FindArgument(attribute.ref_attr_name())) {
        (*node.add_attribute() = *argument).set_name(attribute.name());
      }
    }
  }

  void BindSubgraph(onnx::GraphProto& graph) const {
    for (auto* values :
         {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (onnx::ValueInfoProto& value : *values) RenameTensor(*value.mutable_name());
    }
    for (onnx::TensorProto& weight : *graph.mutable_initializer())
      RenameTensor(*weight.mutable_name());
    for (onnx::NodeProto& node : *graph.mutable_node()) BindNode(node);
  }

  const onnx::NodeProto& call_;
  const onnx::FunctionProto& function_;
  std::string prefix_;
  std::map<std::string, std::string> names_;  // From the function's parameters to the arguments.
};

class FunctionInliner {
 public:
  explicit FunctionInliner(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }

  absl::Status InlineCalls(onnx::GraphProto& graph, int depth) {
    return AppendNodes(std::exchange(*graph.mutable_node(), {}), depth, graph);
  }

 private:
  absl::Status AppendNodes(NodeProtos nodes, int depth, onnx::GraphProto& graph) {
    for (onnx::NodeProto& node : nodes) {
      const auto function = functions_.find({node.domain(), node.op_type(), node.overload()});
      if (function != functions_.end()) {
        ABSL_RETURN_IF_ERROR(AppendCall(node, *function->second, depth + 1, graph));
        continue;
      }
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) {
          ABSL_RETURN_IF_ERROR(InlineCalls(*attribute.mutable_g(), depth + 1));
        }
      }
      *graph.add_node() = std::move(node);
    }
    return absl::OkStatus();
  }

  absl::Status AppendCall(const onnx::NodeProto& call, const onnx::FunctionProto& function,
                          int depth, onnx::GraphProto& graph) {
    if (depth > kMaxCallDepth)
      return InvalidArgumentError("the function ", files::QuoteExcerpt(function.name()),
                                  " is recursive, or nested more than ", kMaxCallDepth, " deep");
    std::string prefix = GetNodeName(call);
    if (const int use_count = prefix_use_counts_[prefix]++; use_count > 0)
      absl::StrAppend(&prefix, "#", use_count);
    NodeProtos nodes = CallBinder(call, function, prefix + "/").InstantiateBody();
    node_count_ += nodes.size();
    for (const onnx::NodeProto& node : nodes)
      byte_count_ += static_cast<int64_t>(node.ByteSizeLong());
    if (node_count_ > kMaxFunctionNodeCount || byte_count_ > kMaxFunctionBytes)
      return InvalidArgumentError("the model's functions expand to more than ",
                                  kMaxFunctionNodeCount, " nodes or 1 GiB");
    return AppendNodes(std::move(nodes), depth, graph);
  }

  // The key is the domain, the name and the overload.
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*>
      functions_;
  std::map<std::string, int> prefix_use_counts_;
  int64_t node_count_ = 0;
  int64_t byte_count_ = 0;
};

}  // namespace

absl::Status InlineLocalFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(FunctionInliner(model).InlineCalls(*model.mutable_graph(), 0));
  for (const onnx::FunctionProto& function : model.functions()) {
    for (const onnx::OperatorSetIdProto& opset : function.opset_import()) {
      if (!std::ranges::contains(model.opset_import(), opset.domain(),
                                 &onnx::OperatorSetIdProto::domain))
        *model.add_opset_import() = opset;
    }
  }
  model.clear_functions();
  return absl::OkStatus();
}

}  // namespace verifyop::cli
