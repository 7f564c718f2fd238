#include "client/cli/graph/onnx_node_writer.h"

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include "nlohmann/json.hpp"

namespace verifyop::cli {
namespace {

// The inverse of the reader's conversion, which gives no null or bool.
void SetAttributeProto(const Attribute::Value& value, onnx::AttributeProto& proto) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Assign(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<std::vector<double>>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOATS);
    for (const double element : *reals) proto.add_floats(static_cast<float>(element));
  } else if (const auto* strings = std::get_if<JsonText>(&value)) {
    proto.set_type(onnx::AttributeProto::STRINGS);
    for (const nlohmann::json& element : nlohmann::json::parse(strings->text))
      proto.add_strings(element.get<std::string>());
  } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
    proto.set_type(onnx::AttributeProto::TENSOR);
    SetTensorProto(*tensor, *proto.mutable_t());
  }
}

}  // namespace

void SetTensorProto(const Tensor& tensor, onnx::TensorProto& proto) {
  const Tensor packed = Packed(tensor);
  proto.set_data_type(GetDTypeInfo(packed.dtype).onnx_code);
  proto.mutable_dims()->Assign(packed.shape.begin(), packed.shape.end());
  proto.clear_data_location();
  proto.clear_external_data();
  if (IsSubByte(packed.dtype)) {
    proto.set_raw_data(PackElements(packed.dtype, packed.data, ElementCount(packed.shape)));
  } else {
    proto.mutable_raw_data()->assign(static_cast<const char*>(packed.data), packed.bytes);
  }
}

void AppendNodeProto(const Node& node, int64_t opset, onnx::GraphProto& graph) {
  constexpr int64_t kFirstOpsetWithAxesInput = 13;
  onnx::NodeProto& proto = *graph.add_node();
  proto.set_name(node.name);
  proto.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Assign(node.outputs.begin(), node.outputs.end());
  const size_t domain_end = node.op.name.rfind('.');
  proto.set_op_type(node.op.name.substr(domain_end + 1));
  // ONNX Runtime registers this one of its operators in the standard domain.
  if (domain_end != std::string::npos && proto.op_type() != "SimplifiedLayerNormalization")
    proto.set_domain(node.op.name.substr(0, domain_end));
  for (const auto& [name, attribute] : node.op.attributes) {
    // The nodes that stack the results of a loop are written for an older opset than the model's.
    const auto* axes = std::get_if<std::vector<int64_t>>(&attribute.value);
    if (axes != nullptr && node.op.name == "Unsqueeze" && opset >= kFirstOpsetWithAxesInput) {
      onnx::TensorProto& weight = *graph.add_initializer();
      SetTensorProto(Tensor(*axes, {static_cast<int64_t>(axes->size())}), weight);
      weight.set_name(node.outputs.front() + "/axes");
      proto.add_input(weight.name());
      continue;
    }
    onnx::AttributeProto& attribute_proto = *proto.add_attribute();
    attribute_proto.set_name(name);
    SetAttributeProto(attribute.value, attribute_proto);
  }
}

}  // namespace verifyop::cli
