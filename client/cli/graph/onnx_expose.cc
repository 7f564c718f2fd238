#include "client/cli/graph/onnx_expose.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <system_error>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/onnx_branches.h"
#include "client/cli/graph/onnx_functions.h"
#include "client/cli/graph/onnx_weights.h"
#include "verifyop/file_writer.h"

namespace verifyop::cli {
namespace {

using files::AnnotateStatus;
using files::QuoteExcerpt;

// The key in a copy's metadata_props that allows a later copy to replace it.
constexpr const char* kCopyMarkerKey = "verifyop.exposed";

// Returns the external weight files of `graph`, relative to the model's directory.
std::vector<std::string> ListWeightFiles(const onnx::GraphProto& graph) {
  std::vector<std::string> locations;
  const auto add = [&](const onnx::TensorProto& tensor) {
    for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.push_back(entry.value());
    }
  };
  for (const onnx::TensorProto& weight : graph.initializer()) add(weight);
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      add(attribute.t());
      if (attribute.has_g())
        std::ranges::move(ListWeightFiles(attribute.g()), std::back_inserter(locations));
    }
  }
  return locations;
}

bool HasCopyMarker(const onnx::ModelProto& model) {
  return std::ranges::any_of(model.metadata_props(),
                             [](const auto& entry) { return entry.key() == kCopyMarkerKey; });
}

// Whether the file at `path` was written by `expose`, or is `model` with more outputs, as the
// copies of earlier versions are.
bool IsExposedCopy(const std::filesystem::path& path, const onnx::ModelProto& model) {
  absl::StatusOr<onnx::ModelProto> copy = ReadModelProto(path);
  if (!copy.ok()) return false;
  if (HasCopyMarker(*copy)) return true;
  const int added_count = copy->graph().output_size() - model.graph().output_size();
  if (added_count <= 0) return false;
  copy->mutable_graph()->mutable_output()->DeleteSubrange(model.graph().output_size(), added_count);
  return copy->SerializeAsString() == model.SerializeAsString();
}

absl::Status ValidateOutputPath(const std::filesystem::path& model_path,
                                const onnx::ModelProto& model,
                                const std::filesystem::path& output_path) {
  std::error_code ignored_error;
  if (std::filesystem::equivalent(model_path, output_path, ignored_error))
    return InvalidArgumentError("the copy would replace the model; name another file");
  for (const std::string& location : ListWeightFiles(model.graph())) {
    const std::filesystem::path weights = model_path.parent_path() / location;
    if (std::filesystem::equivalent(weights, output_path, ignored_error))
      return InvalidArgumentError("the copy would replace the model's weights; name another file");
    if (!std::filesystem::equivalent(weights, output_path.parent_path() / location, ignored_error))
      return InvalidArgumentError("the model's weights are in ", QuoteExcerpt(location),
                                  ", so write the copy beside it");
  }
  if (std::filesystem::is_regular_file(output_path, ignored_error) &&
      !std::filesystem::is_empty(output_path, ignored_error) && !IsExposedCopy(output_path, model))
    return InvalidArgumentError(output_path.string(),
                                " exists and is not an earlier copy, so it is not overwritten; "
                                "name another file, or delete it");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<size_t> WriteOnnxModelWithOutputs(const std::filesystem::path& model_path,
                                                 const std::vector<std::string>& tensors,
                                                 const std::filesystem::path& output_path) {
  ABSL_ASSIGN_OR_RETURN(onnx::ModelProto proto,
                        AnnotateStatus(model_path.string(), ReadModelProto(model_path)));
  onnx::GraphProto& graph = *proto.mutable_graph();
  ABSL_RETURN_IF_ERROR(ValidateOutputPath(model_path, proto, output_path));
  ABSL_RETURN_IF_ERROR(AnnotateStatus(model_path.string(), InlineLocalFunctions(proto)));
  ExposeBranchTensors({tensors.begin(), tensors.end()}, proto);
  std::set<std::string> computed_names;
  for (const onnx::NodeProto& node : graph.node())
    computed_names.insert(node.output().begin(), node.output().end());
  const int original_count = graph.output_size();
  if (!HasCopyMarker(proto)) {
    onnx::StringStringEntryProto& marker = *proto.add_metadata_props();
    marker.set_key(kCopyMarkerKey);
    marker.set_value("true");
  }
  std::map<std::string, const onnx::ValueInfoProto*> declared;
  for (const onnx::ValueInfoProto& value : graph.value_info()) declared[value.name()] = &value;
  for (const std::string& name : tensors) {
    if (!computed_names.contains(name)) continue;
    onnx::ValueInfoProto& output = *graph.add_output();
    if (declared.contains(name)) output = *declared[name];
    output.set_name(name);
  }
  const std::string error = WriteFile(output_path, {proto.SerializeAsString()});
  if (!error.empty()) return absl::UnknownError(error);
  return graph.output_size() - original_count;
}

}  // namespace verifyop::cli
