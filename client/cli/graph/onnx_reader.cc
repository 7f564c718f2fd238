#include "client/cli/graph/onnx_reader.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "client/cli/graph/onnx_functions.h"
#include "client/cli/graph/onnx_weights.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/json.h"
#include "client/cli/tensor_files/onnx_tensor.h"
#include "nlohmann/json.hpp"

namespace verifyop::cli {
namespace {

using files::AnnotateStatus;
using files::QuoteExcerpt;

constexpr std::string_view kOnnxRuntimeDomain = "com.microsoft";

bool IsStandardDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// Names are sent in protobuf string fields, which must be valid UTF-8.
absl::StatusOr<std::string> RequirePrintableAscii(const std::string& text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return text;
  return InvalidArgumentError(QuoteExcerpt(text), " is not printable ASCII");
}

absl::StatusOr<Attribute> ToAttribute(onnx::AttributeProto& proto, WeightReader& weights) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return Attribute(proto.i());
    case onnx::AttributeProto::FLOAT:
      return Attribute(proto.f());
    case onnx::AttributeProto::STRING:
      return RequirePrintableAscii(proto.s());
    case onnx::AttributeProto::INTS:
      return Attribute(std::vector<int64_t>(proto.ints().begin(), proto.ints().end()));
    case onnx::AttributeProto::FLOATS:
      return Attribute(std::vector<double>(proto.floats().begin(), proto.floats().end()));
    case onnx::AttributeProto::STRINGS: {
      files::Json names = files::Json::array();
      for (const std::string& text : proto.strings()) {
        ABSL_ASSIGN_OR_RETURN(names.emplace_back(), RequirePrintableAscii(text));
      }
      return Attribute(JsonText{names.dump()});
    }
    case onnx::AttributeProto::TENSOR:
      return weights.Read(std::move(*proto.mutable_t()));
    default:
      return UnimplementedError("unsupported type ",
                                onnx::AttributeProto::AttributeType_Name(proto.type()));
  }
}

absl::Status ReadOp(onnx::NodeProto& node, WeightReader& weights, Op& op) {
  ABSL_ASSIGN_OR_RETURN(op.name,
                        AnnotateStatus("the operator", RequirePrintableAscii(node.op_type())));
  if (node.domain() == kOnnxRuntimeDomain ||
      (IsStandardDomain(node.domain()) && op.name == "SimplifiedLayerNormalization")) {
    op.name = absl::StrCat(kOnnxRuntimeDomain, ".", op.name);
    op.opset = 0;
  } else if (!IsStandardDomain(node.domain())) {
    return UnimplementedError(op.name, " is in the unsupported domain ",
                              QuoteExcerpt(node.domain()));
  }
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) continue;
    ABSL_ASSIGN_OR_RETURN(const std::string name,
                          AnnotateStatus("an attribute", RequirePrintableAscii(attribute.name())));
    ABSL_ASSIGN_OR_RETURN(op.attributes[name],
                          AnnotateStatus("attribute " + name, ToAttribute(attribute, weights)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> ReadGraphProto(onnx::GraphProto& proto, int opset, WeightReader& weights);

// Appends to `names` the tensors that `body` reads from the graphs that enclose it.
void CollectCapturedInputs(const Graph& body, std::vector<std::string>& names) {
  std::set<std::string> captured(body.outputs.begin(), body.outputs.end());
  for (const GraphNode& node : body.nodes) {
    captured.insert(node.inputs.begin(), node.inputs.end());
    captured.insert(node.captured_inputs.begin(), node.captured_inputs.end());
  }
  for (const std::string& name : body.inputs) captured.erase(name);
  std::ranges::copy_if(captured, std::back_inserter(names), [&](const std::string& name) {
    return !name.empty() && !body.producers.contains(name) && !body.weights.contains(name);
  });
}

absl::Status ReadBodies(onnx::NodeProto& proto, int opset, WeightReader& weights, GraphNode& node) {
  for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
    if (!attribute.has_g()) continue;
    ABSL_ASSIGN_OR_RETURN(Graph body, ReadGraphProto(*attribute.mutable_g(), opset, weights));
    CollectCapturedInputs(body, node.captured_inputs);
    node.bodies[attribute.name()] = std::make_shared<Graph>(std::move(body));
  }
  return absl::OkStatus();
}

void MarkIfRandom(GraphNode& node) {
  const std::string& op = node.op.name;
  node.is_random = op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial";
  if (!node.is_random) return;
  node.unsupported = UnimplementedError(op, " is random, so its output needs a dump");
  if (op.ends_with("Like")) node.shape_only_inputs = {0};
}

absl::Status AddNode(onnx::NodeProto& proto, int opset, WeightReader& weights, Graph& graph) {
  GraphNode node = {{.op = {.dialect = graph.dialect, .opset = opset},
                     .inputs = {proto.input().begin(), proto.input().end()},
                     .outputs = {proto.output().begin(), proto.output().end()},
                     .name = proto.name()}};
  while (!node.outputs.empty() && node.outputs.back().empty()) node.outputs.pop_back();
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs.front();
  ABSL_RETURN_IF_ERROR(
      AnnotateStatus("node " + QuoteExcerpt(node.name), ReadBodies(proto, opset, weights, node)));
  node.unsupported = ReadOp(proto, weights, node.op);
  if (!absl::IsUnimplemented(node.unsupported)) {
    ABSL_RETURN_IF_ERROR(AnnotateStatus("node " + QuoteExcerpt(node.name), node.unsupported));
  }
  if (node.unsupported.ok()) MarkIfRandom(node);

  // Exporters write small operands as Constant nodes.
  if (node.op.name == "Constant" && node.outputs.size() == 1 && node.op.attributes.size() == 1) {
    const auto* value = std::get_if<Tensor>(&node.op.attributes.begin()->second.value);
    node.is_weight = value != nullptr;
    if (node.is_weight) graph.weights[node.outputs[0]] = *value;
  }
  graph.nodes.push_back(std::move(node));
  return absl::OkStatus();
}

TensorInfo ReadDeclaration(const onnx::ValueInfoProto& value) {
  TensorInfo declared;
  if (value.has_type() && !value.type().has_tensor_type()) {
    declared.unsupported = UnimplementedError(QuoteExcerpt(value.name()),
                                              " is a sequence, map or optional, not a tensor");
  }
  const onnx::TypeProto::Tensor& type = value.type().tensor_type();
  if (type.elem_type() != onnx::TensorProto::UNDEFINED) {
    const absl::StatusOr<DType> dtype = files::FromOnnxDataType(type.elem_type());
    if (dtype.ok()) declared.dtype = *dtype;
    declared.unsupported = AnnotateStatus(QuoteExcerpt(value.name()), dtype.status());
  }
  if (!type.has_shape()) return declared;
  declared.shape.emplace();
  for (const auto& size : type.shape().dim()) {
    const bool fixed = size.has_dim_value() && size.dim_value() >= 0;
    declared.shape->push_back(fixed ? size.dim_value() : TensorInfo::kDynamic);
  }
  return declared;
}

absl::Status ReadWeights(onnx::GraphProto& proto, WeightReader& reader, Graph& graph) {
  for (onnx::TensorProto& weight : *proto.mutable_initializer()) {
    const std::string name = weight.name();
    const auto& read = graph.weights[name] =
        AnnotateStatus(QuoteExcerpt(name), reader.Read(std::move(weight)));
    if (!absl::IsUnimplemented(read.status())) {
      ABSL_RETURN_IF_ERROR(read.status());
    }
  }
  for (const onnx::SparseTensorProto& weight : proto.sparse_initializer()) {
    const std::string& name = weight.values().name();
    graph.weights[name] = UnimplementedError(QuoteExcerpt(name), " is sparse");
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> ReadGraphProto(onnx::GraphProto& proto, int opset, WeightReader& weights) {
  Graph graph = {.dialect = "onnx"};
  ABSL_RETURN_IF_ERROR(ReadWeights(proto, weights, graph));
  for (const auto* values : {&proto.value_info(), &proto.output(), &proto.input()}) {
    for (const onnx::ValueInfoProto& value : *values)
      graph.declared[value.name()] = ReadDeclaration(value);
  }
  for (const onnx::ValueInfoProto& input : proto.input())
    (graph.weights.contains(input.name()) ? graph.overridable_inputs : graph.inputs)
        .push_back(input.name());
  for (const onnx::ValueInfoProto& output : proto.output()) graph.outputs.push_back(output.name());
  for (onnx::NodeProto& node : *proto.mutable_node()) {
    if (opset == 0 && IsStandardDomain(node.domain()))
      return InvalidArgumentError(
          "the model has no opset_import for ai.onnx; the file may be truncated");
    ABSL_RETURN_IF_ERROR(AddNode(node, opset, weights, graph));
  }
  ABSL_RETURN_IF_ERROR(SortNodesTopologically(graph));
  return graph;
}

// Returns the value of Graph::composite_op.
std::string FindCompositeOp(const onnx::ModelProto& model) {
  const auto is_operator = [](const onnx::NodeProto& node) { return node.op_type() != "Constant"; };
  if (std::ranges::count_if(model.graph().node(), is_operator) != 1) return "";
  const onnx::NodeProto& node = *std::ranges::find_if(model.graph().node(), is_operator);
  const auto is_called = [&](const onnx::FunctionProto& function) {
    return function.domain() == node.domain() && function.name() == node.op_type();
  };
  const bool is_composite = std::ranges::any_of(model.functions(), is_called) ||
                            std::ranges::any_of(node.attribute(), &onnx::AttributeProto::has_g);
  return is_composite ? absl::CHexEscape(node.op_type()) : "";
}

absl::StatusOr<Graph> ReadGraph(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(onnx::ModelProto model, ReadModelProto(path));
  std::string composite_op = FindCompositeOp(model);
  ABSL_RETURN_IF_ERROR(InlineLocalFunctions(model));
  int opset = 0;
  for (const onnx::OperatorSetIdProto& import : model.opset_import()) {
    if (IsStandardDomain(import.domain()))
      opset = static_cast<int>(std::clamp<int64_t>(import.version(), 0, INT32_MAX));
  }
  WeightReader weights(path);
  ABSL_ASSIGN_OR_RETURN(Graph graph, ReadGraphProto(*model.mutable_graph(), opset, weights));
  graph.composite_op = std::move(composite_op);
  return graph;
}

}  // namespace

absl::StatusOr<Graph> ReadOnnxGraph(const std::filesystem::path& path) {
  return AnnotateStatus(path.string(), ReadGraph(path));
}

}  // namespace verifyop::cli
