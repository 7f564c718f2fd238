// Serializes a Case as case.json, and names its tensor files.

#ifndef VERIFYOP_CASE_JSON_H_
#define VERIFYOP_CASE_JSON_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "verifyop/case.h"
#include "verifyop/file_writer.h"
#include "verifyop/json_writer.h"
#include "verifyop/tensor.h"

namespace verifyop::json {

// Returns a tensor's file name, such as "input_0.npy".
inline std::string FileName(const std::string& role, size_t index) {
  return role + "_" + std::to_string(index) + ".npy";
}

inline std::string QuantizationObject(const Quantization& quantization) {
  if (quantization.block_format != BlockFormat::kNone) {
    return Object({{"block_format", String(Name(quantization.block_format))}});
  }
  Members members = {{"scales", Numbers(quantization.scales)},
                     {"zero_points", Numbers(quantization.zero_points)},
                     {"axis", Number(quantization.axis)}};
  if (quantization.block_size != 0)
    members.emplace_back("block_size", Number(quantization.block_size));
  return Object(members);
}

// Returns the case.json entry for `tensor`: the name `file`, or an object if the tensor has
// metadata that .npy cannot store.
inline std::string TensorEntry(const Tensor& tensor, const std::string& file) {
  if (tensor.content == Tensor::Content::kAbsent) return "null";
  if (!HasValues(tensor)) return Object({{"shape", Numbers(tensor.shape)}});
  Members members = {{"file", String(file)}};
  if (IsStoredAsBits(tensor.dtype)) members.emplace_back("dtype", String(Name(tensor.dtype)));
  if (tensor.quantization) {
    members.emplace_back("quantization", QuantizationObject(*tensor.quantization));
  }
  if (const auto [absolute, relative] = tensor.uncertainty; absolute != 0 || relative != 0) {
    members.emplace_back("uncertainty",
                         Object({{"absolute", Number(absolute)}, {"relative", Number(relative)}}));
  }
  if (tensor.flat) members.emplace_back("flat", "true");
  return members.size() == 1 ? String(file) : Object(members);
}

inline std::string TensorList(const std::vector<Tensor>& tensors, const std::string& role) {
  std::vector<std::string> entries;
  entries.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    entries.push_back(TensorEntry(tensor, FileName(role, entries.size())));
  }
  return Array(entries);
}

inline std::string AttributeValue(const Attribute& attribute, const std::string& file) {
  const Attribute::Value* value = &attribute.value;
  if (const auto* number = std::get_if<int64_t>(value)) return Number(*number);
  if (const auto* number = std::get_if<double>(value)) return Number(*number);
  if (const auto* flag = std::get_if<bool>(value)) return *flag ? "true" : "false";
  if (const auto* text = std::get_if<std::string>(value)) return String(*text);
  if (const auto* numbers = std::get_if<std::vector<int64_t>>(value)) return Numbers(*numbers);
  if (const auto* numbers = std::get_if<std::vector<double>>(value)) return Numbers(*numbers);
  if (const auto* structure = std::get_if<JsonText>(value)) return structure->text;
  if (const auto* tensor = std::get_if<Tensor>(value)) {
    return Object({{"tensor", TensorEntry(*tensor, file)}});
  }
  return "null";
}

// Returns the file name prefix for the tensor attributes of node number `node`.
inline std::string AttributeRole(size_t node) {
  return "node_" + std::to_string(node) + "_attribute";
}

inline std::string AttributesObject(const Op& op, const std::string& role = "attribute") {
  Members members;
  for (const auto& [name, attribute] : op.attributes) {
    members.emplace_back(name, AttributeValue(attribute, FileName(role, members.size())));
  }
  return Object(members);
}

inline Members OpMembers(const Op& op, const std::string& role = "attribute") {
  Members members = {{"dialect", String(op.dialect)}, {"op", String(op.name)}};
  if (op.opset != 0) members.emplace_back("opset", Number(int64_t{op.opset}));
  members.emplace_back("attributes", AttributesObject(op, role));
  return members;
}

inline std::string IntermediateList(const std::vector<Intermediate>& intermediates) {
  std::vector<std::string> entries;
  for (const Intermediate& intermediate : intermediates) {
    Members members = {{"name", String(intermediate.name)},
                       {"dtype", String(Name(intermediate.dtype))}};
    if (intermediate.quantization) {
      members.emplace_back("quantization", QuantizationObject(*intermediate.quantization));
    }
    entries.push_back(Object(members));
  }
  return Array(entries);
}

inline Members StretchMembers(const Stretch& stretch) {
  std::string nodes;
  for (size_t i = 0; i < stretch.nodes.size(); ++i) {
    const Node& node = stretch.nodes[i];
    Members members = OpMembers(node.op, AttributeRole(i));
    members.emplace_back("name", String(node.name));
    members.emplace_back("inputs", Strings(node.inputs));
    members.emplace_back("outputs", Strings(node.outputs));
    nodes += (i == 0 ? "\n    " : ",\n    ") + Object(members);
  }
  Members members = {{"nodes", "[" + nodes + "\n  ]"},
                     {"input_names", Strings(stretch.input_names)}};
  if (!stretch.intermediates.empty()) {
    members.emplace_back("intermediates", IntermediateList(stretch.intermediates));
  }
  return members;
}

inline std::string DeviceObject(const Device& device) {
  Members members;
  for (const auto& [name, field] : kDeviceFields) {
    if (!(device.*field).empty()) members.emplace_back(name, String(device.*field));
  }
  return Object(members);
}

inline std::string CaseObject(const Case& test_case) {
  Members members =
      test_case.stretch.nodes.empty() ? OpMembers(test_case.op) : StretchMembers(test_case.stretch);
  members.emplace_back("inputs", TensorList(test_case.inputs, "input"));
  if (!test_case.actual.empty())
    members.emplace_back("actual", TensorList(test_case.actual, "actual"));
  if (test_case.precision != Precision::kOfTensors) {
    members.emplace_back("precision", String(Name(test_case.precision)));
  }
  if (!test_case.approximations.empty()) {
    std::vector<std::string> names;
    names.reserve(test_case.approximations.size());
    for (const Approximation approximation : test_case.approximations)
      names.emplace_back(Name(approximation));
    members.emplace_back("approximations", Strings(std::move(names)));
  }
  if (!test_case.node_name.empty()) members.emplace_back("node_name", String(test_case.node_name));
  if (test_case.tolerance) {
    members.emplace_back("atol", Number(test_case.tolerance->atol));
    members.emplace_back("rtol", Number(test_case.tolerance->rtol));
  }
  if (std::string device = DeviceObject(test_case.device); device != "{}") {
    members.emplace_back("device", std::move(device));
  }
  return Object(members, Layout::kMemberPerLine);
}

}  // namespace verifyop::json

#endif  // VERIFYOP_CASE_JSON_H_
