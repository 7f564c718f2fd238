#include "client/cli/cases/case_file.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/cases/single_node_case.h"
#include "client/cli/graph/subgraph.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/tensor_entry.h"
#include "nlohmann/json.hpp"

namespace verifyop::files {
namespace {

using Path = std::filesystem::path;

void FlattenJsonArray(const Json& json, Json& leaves) {
  if (!json.is_array()) return leaves.push_back(json);
  for (const Json& element : json) FlattenJsonArray(element, leaves);
}

absl::StatusOr<Attribute> ParseAttribute(const Json& json, const Path& directory) {
  if (json.is_null()) return Attribute();
  if (json.is_boolean()) return Attribute(json.get<bool>());
  if (int64_t number = 0; ConvertJson(json, number).ok()) return Attribute(number);
  if (double number = 0; ConvertJson(json, number).ok()) return Attribute(number);
  if (json.is_string()) return Attribute(json.get<std::string>());
  if (json.size() == 1 && json.contains("tensor"))
    return LoadTensorEntry(json["tensor"], directory);
  if (json.is_array()) {
    Json leaves = Json::array();
    FlattenJsonArray(json, leaves);
    if (std::vector<int64_t> numbers; ConvertJson(leaves, numbers).ok()) return Attribute(numbers);
    if (std::vector<double> numbers; ConvertJson(leaves, numbers).ok()) return Attribute(numbers);
  }
  return Attribute(JsonText{json.dump()});
}

absl::StatusOr<std::map<std::string, Attribute>> ParseAttributes(const Json& json,
                                                                 const Path& directory) {
  if (!json.is_object()) return JsonTypeError("an object", json);
  std::map<std::string, Attribute> attributes;
  for (const auto& [name, value] : json.items()) {
    ABSL_ASSIGN_OR_RETURN(attributes[name], AnnotateStatus(name, ParseAttribute(value, directory)));
  }
  return attributes;
}

// Loads the list of tensor entries at `key`. A single entry is treated as a one-element list.
absl::StatusOr<std::vector<Tensor>> LoadTensors(const JsonObjectReader& members,
                                                std::string_view key, const Path& directory) {
  std::vector<Tensor> tensors;
  const Json* list = members.Find(key);
  if (list == nullptr) return tensors;
  for (const Json& entry : list->is_array() ? *list : Json::array({*list})) {
    const std::string context = absl::StrCat(key, "[", tensors.size(), "]");
    ABSL_ASSIGN_OR_RETURN(
        tensors.emplace_back(),
        AnnotateStatus(context, LoadTensorEntry(entry, directory, {.is_output = key == "actual"})));
  }
  return tensors;
}

// Rejects shape-only `inputs` and clears `flat`: only an output can take the operator's shape.
absl::Status FinalizeInputs(std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].content == Tensor::Content::kShapeOnly) {
      return InvalidArgumentError("inputs[", i,
                                  "]: an input needs a file or values, not a shape alone");
    }
    inputs[i].flat = false;
  }
  return absl::OkStatus();
}

absl::StatusOr<Op> ParseOp(JsonObjectReader& members, const Path& directory) {
  Op op = {.dialect = members.GetRequired<std::string>("dialect"),
           .name = members.GetRequired<std::string>("op")};
  const int64_t opset = members.GetOptional<int64_t>("opset").value_or(0);
  ABSL_RETURN_IF_ERROR(members.status());
  if (!std::in_range<int>(opset)) return InvalidArgumentError("opset ", opset, " is out of range");
  op.opset = static_cast<int>(opset);
  if (const Json* attributes = members.Find("attributes")) {
    ABSL_ASSIGN_OR_RETURN(op.attributes,
                          AnnotateStatus("attributes", ParseAttributes(*attributes, directory)));
  }
  return op;
}

absl::StatusOr<Node> ParseNode(const Json& json, const Path& directory) {
  JsonObjectReader members(json,
                           {"dialect", "op", "opset", "attributes", "name", "inputs", "outputs"});
  Node node = {.inputs = members.GetRequired<std::vector<std::string>>("inputs"),
               .outputs = members.GetRequired<std::vector<std::string>>("outputs"),
               .name = members.GetOptional<std::string>("name").value_or("")};
  ABSL_ASSIGN_OR_RETURN(node.op, ParseOp(members, directory));
  return node;
}

absl::StatusOr<Stretch> ParseSubgraph(JsonObjectReader& members, const Path& directory) {
  for (const char* key : {"dialect", "op", "opset", "attributes"}) {
    if (members.Find(key) != nullptr)
      return InvalidArgumentError(key, " belongs in each of the nodes");
  }
  Stretch stretch = {.input_names = members.GetRequired<std::vector<std::string>>("input_names")};
  ABSL_RETURN_IF_ERROR(members.status());
  const Json& nodes = *members.Find("nodes");
  if (!nodes.is_array() || nodes.empty())
    return AnnotateStatus("nodes", JsonTypeError("a list", nodes));
  for (const Json& node : nodes) {
    const std::string context = absl::StrCat("nodes[", stretch.nodes.size(), "]");
    ABSL_ASSIGN_OR_RETURN(stretch.nodes.emplace_back(),
                          AnnotateStatus(context, ParseNode(node, directory)));
  }
  const Json* intermediates = members.Find("intermediates");
  if (intermediates == nullptr) return stretch;
  if (!intermediates->is_array())
    return AnnotateStatus("intermediates", JsonTypeError("a list", *intermediates));
  for (const Json& entry : *intermediates) {
    const std::string context = absl::StrCat("intermediates[", stretch.intermediates.size(), "]");
    ABSL_ASSIGN_OR_RETURN(stretch.intermediates.emplace_back(),
                          AnnotateStatus(context, ParseIntermediateEntry(entry)));
  }
  return stretch;
}

absl::StatusOr<Case> ParseCase(const Json& json, const Path& directory) {
  if (const int64_t format = JsonObjectReader(json, {}).GetOptional<int64_t>("format").value_or(1);
      format != 1) {
    return UnimplementedError("format ", json["format"].dump(),
                              " is unknown; this verifyop reads format 1");
  }
  JsonObjectReader members(json, {"format", "dialect", "op", "opset", "attributes", "inputs",
                                  "actual", "precision", "atol", "rtol", "device", "nodes",
                                  "input_names", "intermediates", "approximations", "node_name"});
  Case test_case;
  if (members.Find("nodes") != nullptr) {
    ABSL_ASSIGN_OR_RETURN(test_case.stretch, ParseSubgraph(members, directory));
    test_case.op = cli::MakeSubgraphLabel(test_case.stretch);
  } else {
    ABSL_ASSIGN_OR_RETURN(test_case.op, ParseOp(members, directory));
    for (const char* key : {"input_names", "intermediates"}) {
      if (members.Find(key) != nullptr) return InvalidArgumentError(key, " requires nodes");
    }
  }
  const std::optional<std::string> precision = members.GetOptional<std::string>("precision");
  const std::optional<double> atol = members.GetOptional<double>("atol");
  const std::optional<double> rtol = members.GetOptional<double>("rtol");
  const auto approximations = members.GetOptional<std::vector<std::string>>("approximations");
  test_case.node_name = members.GetOptional<std::string>("node_name").value_or("");
  ABSL_RETURN_IF_ERROR(members.status());

  if (atol || rtol) test_case.tolerance = {atol.value_or(0), rtol.value_or(0)};
  if (precision) {
    ABSL_ASSIGN_OR_RETURN(test_case.precision, ParsePrecision(*precision));
  }
  if (approximations) {
    ABSL_ASSIGN_OR_RETURN(test_case.approximations, ParseApproximations(*approximations));
  }
  if (const Json* device = members.Find("device")) {
    ABSL_ASSIGN_OR_RETURN(test_case.device, AnnotateStatus("device", ParseDevice(*device)));
  }
  ABSL_ASSIGN_OR_RETURN(test_case.inputs, LoadTensors(members, "inputs", directory));
  ABSL_ASSIGN_OR_RETURN(test_case.actual, LoadTensors(members, "actual", directory));
  ABSL_RETURN_IF_ERROR(FinalizeInputs(test_case.inputs));
  return test_case;
}

// Parses `flag`, such as "strides=[2,2]", "strides=2,2", "use_bias=False" or "padding=same".
absl::Status AddAttribute(std::string_view flag, Json& attributes) {
  const size_t equals = flag.find('=');
  if (equals == std::string_view::npos)
    return InvalidArgumentError(QuoteExcerpt(flag), " is not NAME=VALUE");
  const std::string value(flag.substr(equals + 1));
  const bool bare_list = value.contains(',') && value.find_first_of("[({\"'") != 0;
  const absl::StatusOr<Json> parsed = ParseJson(bare_list ? "[" + value + "]" : value);
  if (!parsed.ok() && value.find_first_of("[({\"',") != std::string::npos) {
    return AnnotateStatus(flag.substr(0, equals), parsed.status());
  }
  attributes[flag.substr(0, equals)] = parsed.value_or(Json(value));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> LoadTensorsFromFlags(
    const std::vector<std::string>& flags, const std::vector<TensorFile>& declared = {}) {
  std::vector<Tensor> tensors;
  for (const std::string& flag : flags) {
    const TensorFile defaults =
        tensors.size() < declared.size() ? declared[tensors.size()] : TensorFile();
    ABSL_ASSIGN_OR_RETURN(const Json entry, ParseTensorFlag(flag));
    ABSL_ASSIGN_OR_RETURN(tensors.emplace_back(), LoadTensorEntry(entry, "", defaults));
  }
  return tensors;
}

}  // namespace

absl::StatusOr<Precision> ParsePrecision(std::string_view name) {
  const auto* first = kPrecisionNames.begin() + 1;
  const auto* match = std::find(first, kPrecisionNames.end(), name);
  if (match != kPrecisionNames.end())
    return static_cast<Precision>(match - kPrecisionNames.begin());
  return InvalidArgumentError("precision ", QuoteExcerpt(name), " is none of ",
                              absl::StrJoin(first, kPrecisionNames.end(), ", "));
}

absl::StatusOr<ApproximationSet> ParseApproximations(const std::vector<std::string>& names) {
  ApproximationSet approximations;
  for (const std::string& name : names) {
    const std::optional<Approximation> approximation = FindApproximation(name);
    if (!approximation) {
      return InvalidArgumentError("approximation ", QuoteExcerpt(name), " is none of ",
                                  absl::StrJoin(kApproximationNames, ", "));
    }
    approximations.insert(*approximation);
  }
  return approximations;
}

absl::StatusOr<Device> ParseDevice(const Json& json) {
  JsonObjectReader members(json, {"model", "os_version", "runtime", "runtime_version", "backend"});
  Device device;
  for (const auto& [name, field] : kDeviceFields) {
    device.*field = members.GetOptional<std::string>(name).value_or("");
  }
  ABSL_RETURN_IF_ERROR(members.status());
  return device;
}

absl::StatusOr<Case> ReadCaseFile(const Path& path) {
  ABSL_ASSIGN_OR_RETURN(const Json json, ReadJson(path));
  return AnnotateStatus(path.filename().string(), ParseCase(json, path.parent_path()));
}

absl::StatusOr<Case> LoadCaseFromFlags(const CaseFlags& flags) {
  Json attributes = Json::object();
  if (!flags.attributes_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(attributes, ReadJson(flags.attributes_file));
    if (!attributes.is_object())
      return AnnotateStatus(flags.attributes_file, JsonTypeError("an object", attributes));
  }
  for (const std::string& flag : flags.attributes) {
    ABSL_RETURN_IF_ERROR(AnnotateStatus("--attr", AddAttribute(flag, attributes)));
  }
  Case test_case = {.op = {.dialect = flags.dialect, .name = flags.op, .opset = flags.opset}};
  ABSL_ASSIGN_OR_RETURN(test_case.op.attributes,
                        AnnotateStatus("attributes", ParseAttributes(attributes, "")));
  ABSL_ASSIGN_OR_RETURN(test_case.inputs, LoadTensorsFromFlags(flags.inputs));
  ABSL_ASSIGN_OR_RETURN(
      test_case.actual,
      LoadTensorsFromFlags(flags.actual,
                           std::vector<TensorFile>(flags.actual.size(), {.is_output = true})));
  ABSL_RETURN_IF_ERROR(FinalizeInputs(test_case.inputs));
  return test_case;
}

absl::StatusOr<Case> LoadCaseFromModel(const Path& path, const CaseFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const cli::Graph graph, ReadSingleNodeGraph(path));
  std::vector<TensorFile> declared_inputs;
  for (const std::string& name : graph.inputs) {
    const cli::TensorInfo& info = graph.declared.at(name);
    const bool is_fixed =
        info.shape && !std::ranges::contains(*info.shape, cli::TensorInfo::kDynamic);
    declared_inputs.push_back({.dtype = info.dtype, .shape = is_fixed ? info.shape : std::nullopt});
  }
  // Ignore the declared shapes: an output of another shape is a finding, not a read error.
  std::vector<TensorFile> declared_outputs;
  declared_outputs.reserve(graph.outputs.size());
  for (const std::string& name : graph.outputs)
    declared_outputs.push_back({.dtype = graph.declared.at(name).dtype, .is_output = true});

  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> inputs,
                        LoadTensorsFromFlags(flags.inputs, declared_inputs));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                        LoadTensorsFromFlags(flags.actual, declared_outputs));
  ABSL_RETURN_IF_ERROR(FinalizeInputs(inputs));
  return MakeSingleNodeCase(graph, inputs, outputs);
}

}  // namespace verifyop::files
