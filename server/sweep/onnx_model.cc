#include "server/sweep/onnx_model.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <variant>

#include "absl/functional/overload.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "onnx/defs/schema.h"
#include "onnx/shape_inference/implementation.h"
#include "server/dialects/onnxruntime/operators.h"
#include "tensor/bit_packing.h"

namespace verifyop::core::sweep {
namespace {

const onnx::OpSchema* FindOnnxSchema(const std::string& op, int opset) {
  return onnx::OpSchemaRegistry::Schema(op, opset);
}

// Returns the oldest IR version that supports `opset`, since runtimes reject newer IR versions.
int64_t GetIrVersion(int opset) {
  constexpr std::array kFirstOpsetFromVersion8 = {15, 19, 21, 23, 24, 25, 28};
  return 7 +
         std::ranges::count_if(kFirstOpsetFromVersion8, [&](int first) { return first <= opset; });
}

void SetValueInfo(const std::string& name, const Tensor& tensor, onnx::ValueInfoProto& info) {
  info.set_name(name);
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(GetDTypeInfo(tensor.dtype()).onnx_code);
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const int64_t size : tensor.shape()) shape.add_dim()->set_dim_value(size);
}

void WriteOnnxProto(const std::string& name, const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_name(name);
  proto.set_data_type(GetDTypeInfo(tensor.dtype()).onnx_code);
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  if (IsSubByte(tensor.dtype())) {
    proto.set_raw_data(PackElements(tensor.dtype(), tensor.data(), tensor.size()));
  } else {
    proto.set_raw_data(tensor.data(), tensor.bytes());
  }
}

void WriteOnnxProto(const Attribute& value, onnx::AttributeProto& proto) {
  std::visit(
      absl::Overload{
          [&](int64_t number) { proto.set_i(number); },
          [&](bool flag) { proto.set_i(flag ? 1 : 0); },
          [&](double number) { proto.set_f(static_cast<float>(number)); },
          [&](const std::string& text) { proto.set_s(text); },
          [&](const Ints& list) { proto.mutable_ints()->Assign(list.begin(), list.end()); },
          [&](const Floats& list) { proto.mutable_floats()->Assign(list.begin(), list.end()); },
          [](const auto& /*never generated*/) {},
      },
      value);
}

onnx::AttributeProto::AttributeType GetAttributeType(const OpSpec& spec, const std::string& name) {
  if (const onnx::OpSchema* schema = FindOnnxSchema(spec.op, spec.opset))
    return schema->attributes().at(name).type;
  const Attribute& value = spec.attributes.at(name);
  if (std::holds_alternative<double>(value)) return onnx::AttributeProto::FLOAT;
  if (std::holds_alternative<std::string>(value)) return onnx::AttributeProto::STRING;
  if (std::holds_alternative<Ints>(value)) return onnx::AttributeProto::INTS;
  return std::holds_alternative<Floats>(value) ? onnx::AttributeProto::FLOATS
                                               : onnx::AttributeProto::INT;
}

// Sets the type and domain of `node`, and imports that domain into `model`.
void SetOpType(std::string_view op, onnx::ModelProto& model, onnx::NodeProto& node) {
  const bool is_vendor_op = absl::ConsumePrefix(&op, kOnnxRuntimePrefix);
  node.set_op_type(op);
  // ONNX Runtime registers this one in the standard domain.
  if (!is_vendor_op || op == "SimplifiedLayerNormalization") return;
  node.set_domain(absl::StripSuffix(kOnnxRuntimePrefix, "."));
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(node.domain());
  opset.set_version(1);
}

// Constant inputs that are not materialized become graph inputs instead of initializers.
onnx::ModelProto BuildOnnxModel(const OpSpec& spec, const std::vector<OperandSpec>& operands,
                                TensorSpan inputs, TensorSpan outputs) {
  onnx::ModelProto model;
  model.set_producer_name("verifyop");
  model.set_ir_version(GetIrVersion(spec.opset));
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain("");
  opset.set_version(spec.opset);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name(spec.op);
  onnx::NodeProto& node = *graph.add_node();
  node.set_name(spec.op);
  SetOpType(spec.op, model, node);
  for (const auto& [name, value] : spec.attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(GetAttributeType(spec, name));
    WriteOnnxProto(value, attribute);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = inputs[i].present() ? absl::StrCat("input_", i) : "";
    node.add_input(name);
    if (operands[i].constant && inputs[i].stored()) {
      WriteOnnxProto(name, inputs[i], *graph.add_initializer());
    } else if (inputs[i].present()) {
      SetValueInfo(name, inputs[i], *graph.add_input());
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    node.add_output(absl::StrCat("actual_", i));
    SetValueInfo(node.output(static_cast<int>(i)), outputs[i], *graph.add_output());
  }
  return model;
}

}  // namespace

OpDef RestrictToOpset(OpDef def, int opset) {
  const onnx::OpSchema* schema = FindOnnxSchema(def.name, opset);
  if (schema == nullptr) return def;
  std::erase_if(def.attributes, [&](const AttributeDef& attribute) {
    return !schema->attributes().contains(attribute.name);
  });
  def.inputs.resize(std::min(def.inputs.size(), schema->inputs().size()));
  return def;
}

bool IsValidOnnxCase(const OpSpec& spec, const std::vector<OperandSpec>& operands,
                     TensorSpan inputs, TensorSpan outputs) {
  if (spec.op.starts_with(kOnnxRuntimePrefix)) return true;  // The library has no schema for it.
  const onnx::OpSchema* schema = FindOnnxSchema(spec.op, spec.opset);
  // The library cannot validate an operator that is newer than it.
  const auto& opset_ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  if (schema == nullptr) return spec.opset > opset_ranges.at("").second;
  if (schema->Deprecated()) return false;
  onnx::ModelProto model = BuildOnnxModel(spec, operands, inputs, outputs);
  try {
    onnx::shape_inference::InferShapes(
        model, onnx::OpSchemaRegistry::Instance(),
        onnx::ShapeInferenceOptions(/*check_type_val=*/true, /*strict_mode_val=*/1));
  } catch (const std::runtime_error&) {
    return false;
  }
  return true;
}

std::string SerializeOnnxModel(const OpSpec& spec, const std::vector<OperandSpec>& operands,
                               TensorSpan inputs, TensorSpan outputs) {
  return BuildOnnxModel(spec, operands, inputs, outputs).SerializeAsString();
}

}  // namespace verifyop::core::sweep
