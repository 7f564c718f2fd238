#include "server/store/request_case.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "nlohmann/json.hpp"

namespace verifyop::server {
namespace {

std::optional<Quantization> ToOptionalQuantization(const Quantization& quantization) {
  return quantization.present() ? std::optional(quantization) : std::nullopt;
}

Tensor ToCaseTensor(const core::RequestTensor& source) {
  if (!source.tensor.present()) return {};
  Shape shape = source.tensor.shape();
  if (source.is_complex) shape.pop_back();
  if (!source.tensor.has_values()) return Tensor::ShapeOnly(std::move(shape));
  const auto stored = std::make_shared<const core::Tensor>(source.tensor.ToStored());
  Tensor tensor(source.is_complex ? GetComplexDType(stored->dtype()) : stored->dtype(),
                stored->data(), stored->bytes(), std::move(shape));
  tensor.owner = stored;
  tensor.quantization = ToOptionalQuantization(source.quantization);
  tensor.uncertainty = {source.uncertainty.absolute, source.uncertainty.relative};
  tensor.flat = source.flat;
  return tensor;
}

struct CaseAttributeConverter {
  Attribute operator()(std::monostate /*none*/) const { return {}; }
  Attribute operator()(const core::Tensor& tensor) const { return ToCaseTensor({tensor}); }

  // The text is copied into case.json, where invalid JSON could add keys, and {"tensor": PATH}
  // would read a file on the host that replays the case. Either becomes a string.
  Attribute operator()(const core::JsonAttribute& attribute) const {
    const auto json = nlohmann::json::parse(attribute.text, nullptr, /*allow_exceptions=*/false);
    if (json.is_discarded() || json.contains("tensor")) return attribute.text;
    return JsonText{attribute.text};
  }

  template <typename Value>
  Attribute operator()(const Value& value) const {
    return value;
  }
};

Op ToCaseOp(const core::OpSpec& spec) {
  Op op = {.dialect = spec.dialect, .name = spec.op, .opset = spec.opset};
  for (const auto& [name, attribute] : spec.attributes)
    op.attributes[name] = std::visit(CaseAttributeConverter(), attribute);
  return op;
}

void SetSingleOp(const core::Request& request, Case& test_case) {
  test_case.node_name = request.nodes[0].name;
  for (const std::string& name : request.nodes[0].inputs)
    test_case.inputs.push_back(name.empty() ? Tensor() : ToCaseTensor(request.inputs.at(name)));
}

void SetStretch(const core::Request& request, Case& test_case) {
  Stretch& stretch = test_case.stretch;
  for (const core::RequestNode& node : request.nodes)
    stretch.nodes.push_back({ToCaseOp(node.spec), node.inputs, node.outputs, node.name});
  for (const auto& [name, input] : request.inputs) {
    stretch.input_names.push_back(name);
    test_case.inputs.push_back(ToCaseTensor(input));
  }
  for (const auto& [name, declared] : request.intermediates) {
    stretch.intermediates.push_back(
        {name, declared.tensor.dtype(), ToOptionalQuantization(declared.quantization)});
  }
}

}  // namespace

Case ConvertToCase(const core::Request& request) {
  Case test_case = {.op = ToCaseOp(request.nodes.back().spec),
                    .precision = request.precision.value_or(Precision::kOfTensors),
                    .approximations = request.approximations};
  if (request.tolerance)
    test_case.tolerance = {request.tolerance->absolute, request.tolerance->relative};
  for (const core::RequestTensor& output : request.actual)
    test_case.actual.push_back(ToCaseTensor(output));
  if (request.nodes.size() == 1 && request.nodes[0].outputs.empty()) {
    SetSingleOp(request, test_case);
  } else {
    SetStretch(request, test_case);
  }
  return test_case;
}

std::vector<const Tensor*> ListCaseTensors(const Case& test_case) {
  std::vector<const Tensor*> tensors;
  const auto add_tensor = [&](const Tensor* tensor) {
    if (tensor != nullptr && HasValues(*tensor)) tensors.push_back(tensor);
  };
  const auto add_attributes = [&](const Op& op) {
    for (const auto& [name, attribute] : op.attributes)
      add_tensor(std::get_if<Tensor>(&attribute.value));
  };
  for (const Tensor& tensor : test_case.inputs) add_tensor(&tensor);
  for (const Tensor& tensor : test_case.actual) add_tensor(&tensor);
  add_attributes(test_case.op);
  for (const Node& node : test_case.stretch.nodes) add_attributes(node.op);
  return tensors;
}

}  // namespace verifyop::server
