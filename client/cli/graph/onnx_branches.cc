#include "client/cli/graph/onnx_branches.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <stdexcept>

#include "client/cli/graph/graph.h"
#include "onnx/shape_inference/implementation.h"

namespace verifyop::cli {
namespace {

// Maps a tensor name to its TensorProto::DataType.
using DataTypeMap = std::map<std::string, int32_t>;

bool IsIfNode(const onnx::NodeProto& node) {
  return node.op_type() == "If" && node.output_size() > 0 && node.attribute_size() == 2 &&
         std::ranges::all_of(node.attribute(), &onnx::AttributeProto::has_g);
}

// Adds the known dtypes of the tensors in `graph` and in its branches, under their inlined names.
void CollectDataTypes(const onnx::GraphProto& graph, const std::string& prefix,
                      DataTypeMap& types) {
  for (const onnx::ValueInfoProto& value : graph.value_info()) {
    if (const int32_t type = value.type().tensor_type().elem_type(); type != 0)
      types[prefix + value.name()] = type;
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (!IsIfNode(node)) continue;
    for (const onnx::AttributeProto& branch : node.attribute())
      CollectDataTypes(branch.g(), prefix + MakeBodyPrefix(node.output(0), branch.name()), types);
  }
}

void AddBranchOutput(const std::string& name, int32_t type, onnx::GraphProto& branch) {
  onnx::ValueInfoProto& output = *branch.add_output();
  output.set_name(name);
  output.mutable_type()->mutable_tensor_type()->set_elem_type(type);
}

void AddEmptyBranchOutput(const std::string& name, int32_t type, onnx::GraphProto& branch) {
  onnx::NodeProto& constant = *branch.add_node();
  constant.set_op_type("Constant");
  constant.add_output(name);
  onnx::AttributeProto& value = *constant.add_attribute();
  value.set_name("value");
  value.set_type(onnx::AttributeProto::TENSOR);
  value.mutable_t()->set_data_type(type);
  value.mutable_t()->add_dims(0);
  AddBranchOutput(name, type, branch);
}

// Adds an output to the If nodes of `graph` for each of their tensors that `types` lists.
void AddIfOutputs(const DataTypeMap& types, const std::string& prefix, onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (!IsIfNode(node)) continue;
    for (const int index : {0, 1}) {
      onnx::GraphProto& branch = *node.mutable_attribute(index)->mutable_g();
      const std::string branch_prefix =
          MakeBodyPrefix(node.output(0), node.attribute(index).name());
      AddIfOutputs(types, prefix + branch_prefix, branch);
      for (const onnx::NodeProto& inner : branch.node()) {
        for (const std::string& name : inner.output()) {
          const std::string outer_name = branch_prefix + name;
          const auto type = types.find(prefix + outer_name);
          if (type == types.end()) continue;
          node.add_output(outer_name);
          AddBranchOutput(name, type->second, branch);
          AddEmptyBranchOutput(outer_name + "/skipped", type->second,
                               *node.mutable_attribute(1 - index)->mutable_g());
        }
      }
    }
  }
}

}  // namespace

void ExposeBranchTensors(const std::set<std::string>& tensors, onnx::ModelProto& model) {
  // Before opset 11, both branches had to give the same shapes.
  const auto allows_other_shapes = [](const onnx::OperatorSetIdProto& opset) {
    return (opset.domain().empty() || opset.domain() == "ai.onnx") && opset.version() >= 11;
  };
  if (std::ranges::none_of(model.graph().node(), IsIfNode) ||
      std::ranges::none_of(model.opset_import(), allows_other_shapes))
    return;
  onnx::ModelProto inferred = model;
  try {
    onnx::shape_inference::InferShapes(inferred);
  } catch (const std::runtime_error&) {
    inferred = model;  // Only the declared dtypes are known.
  }
  DataTypeMap types;
  CollectDataTypes(inferred.graph(), "", types);
  std::erase_if(types, [&](const auto& entry) { return !tensors.contains(entry.first); });
  AddIfOutputs(types, "", *model.mutable_graph());
}

}  // namespace verifyop::cli
