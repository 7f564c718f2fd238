#include "client/cli/graph/onnx_submodel.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/graph/onnx_functions.h"
#include "client/cli/graph/onnx_node_writer.h"
#include "client/cli/graph/onnx_weights.h"

namespace verifyop::cli {
namespace {

constexpr size_t kMaxInlineWeightBytes = size_t{1} << 30;  // A proto must be under 2 GiB.
constexpr int64_t kMinSubmodelIrVersion = 4;  // Earlier ones list each initializer as an input.

absl::Status LoadExternalData(WeightReader& weights, onnx::TensorProto& proto) {
  if (proto.data_location() != onnx::TensorProto::EXTERNAL) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor, weights.Read(proto));
  SetTensorProto(tensor, proto);
  return absl::OkStatus();
}

// Loads the tensors in the attributes and bodies of `node`, because a submodel is written to
// another directory than the weight files'.
absl::Status LoadExternalData(WeightReader& weights, onnx::NodeProto& node) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_t()) {
      ABSL_RETURN_IF_ERROR(LoadExternalData(weights, *attribute.mutable_t()));
    }
    if (!attribute.has_g()) continue;
    for (onnx::TensorProto& weight : *attribute.mutable_g()->mutable_initializer()) {
      ABSL_RETURN_IF_ERROR(LoadExternalData(weights, weight));
    }
    for (onnx::NodeProto& body_node : *attribute.mutable_g()->mutable_node()) {
      ABSL_RETURN_IF_ERROR(LoadExternalData(weights, body_node));
    }
  }
  return absl::OkStatus();
}

void DeclarePort(const SubmodelPort& port, onnx::ValueInfoProto& value) {
  value.set_name(port.tensor);
  onnx::TypeProto::Tensor& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(GetDTypeInfo(port.dtype).onnx_code);
  if (!port.shape) return;
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const int64_t size : *port.shape) shape.add_dim()->set_dim_value(size);
}

// Renames the tensors of `graph` and of its bodies that are keys of `new_names`.
void RenameSubmodelTensors(const std::map<std::string, std::string>& new_names,
                           onnx::GraphProto& graph) {
  const auto rename = [&](std::string& name) {
    if (const auto entry = new_names.find(name); entry != new_names.end()) name = entry->second;
  };
  for (auto* values : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& value : *values) rename(*value.mutable_name());
  }
  for (onnx::TensorProto& weight : *graph.mutable_initializer()) rename(*weight.mutable_name());
  for (onnx::SparseTensorProto& weight : *graph.mutable_sparse_initializer())
    rename(*weight.mutable_values()->mutable_name());
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) RenameSubmodelTensors(new_names, *attribute.mutable_g());
    }
  }
}

// Moves the initializers of `graph` that exceed kMaxInlineWeightBytes in all to the file `path`.
absl::Status WriteExternalWeights(const std::filesystem::path& path, onnx::GraphProto& graph) {
  std::ofstream file;
  size_t inline_bytes = 0;
  size_t offset = 0;
  for (onnx::TensorProto& weight : *graph.mutable_initializer()) {
    const size_t length = weight.raw_data().size();
    // Shape inference cannot read external tensors, so small ones always stay.
    if (length <= 1024 || inline_bytes + length <= kMaxInlineWeightBytes) {
      inline_bytes += length;
      continue;
    }
    if (!file.is_open()) file.open(path, std::ios::binary);
    if (!(file << weight.raw_data()).flush())
      return absl::UnknownError("cannot write " + path.string());
    weight.clear_raw_data();
    weight.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair("location", path.filename().string()),
                                     {"offset", absl::StrCat(offset)},
                                     {"length", absl::StrCat(length)}}) {
      onnx::StringStringEntryProto& entry = *weight.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    offset += length;
  }
  return absl::OkStatus();
}

// Copies nodes from the model's own protos, so that operators and attributes that the reader does
// not support are preserved. Only the nodes of inlined branches and loops are converted back.
class OnnxSubmodelWriter {
 public:
  // Takes the contents of `model`, except the weights that `graph` already holds.
  OnnxSubmodelWriter(onnx::ModelProto& model, const Graph& graph) : graph_(graph) {
    onnx::GraphProto& source = *model.mutable_graph();
    for (onnx::NodeProto& node : *source.mutable_node()) {
      const auto output = std::ranges::find_if_not(node.output(), &std::string::empty);
      if (output == node.output().end()) continue;
      const size_t index = graph.producers.at(*output);
      const bool is_inlined = graph.nodes[index].bodies.empty() &&
                              std::ranges::any_of(node.attribute(), &onnx::AttributeProto::has_g);
      // The reader names an unnamed node after its first output, which a port would rename.
      node.set_name(graph.nodes[index].name);
      if (!graph.nodes[index].is_weight && !is_inlined) nodes_[index] = std::move(node);
    }
    for (onnx::TensorProto& weight : *source.mutable_initializer()) {
      if (!graph.weights.at(weight.name()).ok()) unread_weights_[weight.name()] = weight;
    }
    for (const onnx::SparseTensorProto& weight : source.sparse_initializer())
      sparse_weights_[weight.values().name()] = weight;
    for (const onnx::ValueInfoProto& value : source.value_info()) declared_[value.name()] = value;
    for (const onnx::OperatorSetIdProto& import : model.opset_import()) {
      if (import.domain().empty() || import.domain() == "ai.onnx") opset_ = import.version();
    }
    model.clear_graph();
    model.clear_training_info();
    model.set_ir_version(std::max(model.ir_version(), kMinSubmodelIrVersion));
    header_ = model;
  }

  absl::Status Write(const Submodel& submodel, const std::filesystem::path& output_path) const {
    onnx::ModelProto model = header_;
    onnx::GraphProto& graph = *model.mutable_graph();
    graph.set_name("submodel");
    for (const SubmodelPort& port : submodel.inputs) DeclarePort(port, *graph.add_input());
    for (const SubmodelPort& port : submodel.outputs) DeclarePort(port, *graph.add_output());
    AddNodes(submodel, graph);
    RenameSubmodelTensors(MakeNewNames(submodel), graph);
    ABSL_RETURN_IF_ERROR(WriteExternalWeights(output_path.string() + ".data", graph));
    std::ofstream file(output_path, std::ios::binary);
    if (model.SerializeToOstream(&file) && file.flush()) return absl::OkStatus();
    return absl::UnknownError("cannot write " + output_path.string());
  }

 private:
  void AddNodes(const Submodel& submodel, onnx::GraphProto& graph) const {
    std::set<std::string> defined_names = {""};
    for (const auto* ports : {&submodel.inputs, &submodel.outputs}) {
      for (const SubmodelPort& port : *ports) defined_names.insert(port.tensor);
    }
    for (const size_t index : submodel.nodes) {
      const GraphNode& node = graph_.nodes[index];
      for (const auto* names : {&node.inputs, &node.captured_inputs}) {
        for (const std::string& name : *names) {
          if (defined_names.insert(name).second) AddInitializer(submodel, name, graph);
        }
      }
      if (nodes_.contains(index)) {
        *graph.add_node() = nodes_.at(index);
      } else {
        AppendNodeProto(node, opset_, graph);
      }
      for (const std::string& name : node.outputs) {
        if (defined_names.insert(name).second && declared_.contains(name))
          *graph.add_value_info() = declared_.at(name);
      }
    }
  }

  void AddInitializer(const Submodel& submodel, const std::string& name,
                      onnx::GraphProto& graph) const {
    if (sparse_weights_.contains(name)) {
      *graph.add_sparse_initializer() = sparse_weights_.at(name);
    } else if (unread_weights_.contains(name)) {
      *graph.add_initializer() = unread_weights_.at(name);
    } else {
      const auto constant = submodel.constants.find(name);
      onnx::TensorProto& weight = *graph.add_initializer();
      weight.set_name(name);
      SetTensorProto(
          constant != submodel.constants.end() ? constant->second : *graph_.weights.at(name),
          weight);
    }
  }

  // Returns the new name of each port, and of each other tensor whose name a port takes.
  std::map<std::string, std::string> MakeNewNames(const Submodel& submodel) const {
    std::map<std::string, std::string> new_names;
    for (const auto* ports : {&submodel.inputs, &submodel.outputs}) {
      for (const SubmodelPort& port : *ports) {
        std::string unused_name = port.name + "_original";
        while (graph_.producers.contains(unused_name) || graph_.weights.contains(unused_name))
          unused_name += "_";
        new_names.emplace(port.name, std::move(unused_name));
        new_names[port.tensor] = port.name;
      }
    }
    return new_names;
  }

  const Graph& graph_;
  int64_t opset_ = 0;
  onnx::ModelProto header_;                  // Has no graph.
  std::map<size_t, onnx::NodeProto> nodes_;  // By index in `graph_.nodes`.
  std::map<std::string, onnx::TensorProto> unread_weights_;
  std::map<std::string, onnx::SparseTensorProto> sparse_weights_;
  std::map<std::string, onnx::ValueInfoProto> declared_;
};

}  // namespace

absl::StatusOr<SubmodelWriter> OpenOnnxSubmodelWriter(const std::filesystem::path& model_path,
                                                      const Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(onnx::ModelProto model, ReadModelProto(model_path));
  ABSL_RETURN_IF_ERROR(InlineLocalFunctions(model));
  WeightReader weights(model_path);
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node()) {
    ABSL_RETURN_IF_ERROR(LoadExternalData(weights, node));
  }
  return std::bind_front(&OnnxSubmodelWriter::Write,
                         std::make_shared<const OnnxSubmodelWriter>(model, graph));
}

}  // namespace verifyop::cli
