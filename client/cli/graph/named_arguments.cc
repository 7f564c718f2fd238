#include "client/cli/graph/named_arguments.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/tensor_values.h"

namespace verifyop::cli {
namespace {

absl::StatusOr<Attribute> ToNumericAttribute(const absl::StatusOr<Tensor>& tensor) {
  constexpr int64_t kMaxElementCount = 1 << 16;
  ABSL_RETURN_IF_ERROR(tensor.status());
  if (IsComplex(tensor->dtype) || ElementCount(tensor->shape) > kMaxElementCount)
    return UnimplementedError("it is ", Name(tensor->dtype), " of shape ", ToString(tensor->shape));
  const std::vector<double> values = ReadElements(*tensor);
  const bool is_scalar = tensor->shape.empty();
  if (is_scalar && tensor->dtype == DType::kBool) return Attribute(values[0] != 0);
  if (!IsInteger(tensor->dtype) && tensor->dtype != DType::kBool)
    return is_scalar ? Attribute(values[0]) : Attribute(values);
  std::vector<int64_t> integers(values.size());
  std::ranges::transform(values, integers.begin(), [](double value) {
    return static_cast<int64_t>(std::clamp(value, -0x1p62, 0x1p62));
  });
  return is_scalar ? Attribute(integers[0]) : Attribute(integers);
}

void SetAttribute(const std::string& name, const absl::StatusOr<Tensor>& value, GraphNode& node) {
  if (absl::StatusOr<Attribute> attribute = ToNumericAttribute(value); attribute.ok()) {
    node.op.attributes[name] = *std::move(attribute);
  } else {
    node.unsupported.Update(UnimplementedError("the argument ", name, " of ", node.op.name,
                                               " is not known: ", attribute.status().message()));
  }
}

}  // namespace

void BindNamedArguments(const OpInfo& signature, const TensorValueMap& weights, GraphNode& node) {
  if (node.named_arguments.empty()) return;
  auto arguments = std::exchange(node.named_arguments, {});
  node.inputs.clear();
  for (const std::string& input : signature.inputs) {
    const auto argument = arguments.extract(input.substr(0, input.find_first_of("?.")));
    if (argument.empty()) {
      node.inputs.emplace_back();
    } else {
      node.inputs.insert(node.inputs.end(), argument.mapped().begin(), argument.mapped().end());
    }
  }
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  for (const auto& [name, tensors] : arguments) {
    if (tensors.size() != 1 ||
        !std::ranges::contains(signature.attributes, name, &OpInfo::AttributeInfo::name)) {
      node.unsupported.Update(
          UnimplementedError("verifyop does not know the argument ", name, " of ", node.op.name));
    } else if (const auto weight = weights.find(tensors[0]); weight != weights.end()) {
      SetAttribute(name, weight->second, node);
    } else {
      node.computed_attributes[name] = tensors[0];
    }
  }
}

void ResolveComputedAttributes(TensorValueMap known_values, const TensorEvaluator& evaluate,
                               Graph& graph) {
  for (GraphNode& node : graph.nodes) {
    for (const auto& [attribute, name] : std::exchange(node.computed_attributes, {})) {
      if (!known_values.contains(name)) {
        absl::StatusOr<Tensor> value = evaluate(graph, known_values, name);
        known_values[name] = std::move(value);
      }
      SetAttribute(attribute, known_values.at(name), node);
    }
  }
}

}  // namespace verifyop::cli
