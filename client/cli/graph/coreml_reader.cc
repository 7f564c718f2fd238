#include "client/cli/graph/coreml_reader.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "client/cli/graph/coreml_package.h"
#include "client/cli/graph/tensor_values.h"

namespace verifyop::cli {
namespace {

using files::AnnotateStatus;
using files::QuoteExcerpt;

// These take their output's dtype from a constant that becomes an attribute, which has none.
constexpr auto kOpsWithOutputDType =
    std::to_array<std::string_view>({"fill", "fill_like", "one_hot", "range_1d"});

// Returns the value of `key` in a protobuf map, or null.
template <typename Entries>
auto FindMapValue(const Entries& entries, std::string_view key) -> decltype(&entries[0].value()) {
  const auto found =
      std::ranges::find_if(entries, [&](const auto& entry) { return entry.key() == key; });
  return found == entries.end() ? nullptr : &found->value();
}

// Protobuf strings must be UTF-8, and each use of a constant copies it.
std::string ToAttributeText(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  return absl::CHexEscape(text.substr(0, kMaxLength));
}

std::optional<std::string> ReadStringScalar(const coreml::Value& value) {
  const auto& strings = value.immediate_value().tensor().strings().values();
  if (strings.size() != 1) return std::nullopt;
  return ToAttributeText(strings[0]);
}

class CoreMlGraphReader {
 public:
  explicit CoreMlGraphReader(CoreMlPackage& package) : package_(package) {}

  absl::StatusOr<Graph> Read() && {
    std::string_view name = package_.model().description().default_function_name();
    if (name.empty()) name = "main";
    const coreml::Function* function =
        FindMapValue(package_.model().ml_program().functions(), name);
    if (function == nullptr)
      return InvalidArgumentError("the program has no function ", QuoteExcerpt(name));
    const coreml::Block* block = FindMapValue(function->block_specializations(), function->opset());
    if (block == nullptr)
      return InvalidArgumentError("the function has no block for ",
                                  QuoteExcerpt(function->opset()));

    for (const coreml::NamedValueType& input : function->inputs())
      graph_.inputs.push_back(Declare(input));
    for (const coreml::Operation& operation : block->operations()) {
      const std::string context =
          operation.outputs().empty() ? operation.type() : operation.outputs(0).name();
      ABSL_RETURN_IF_ERROR(AnnotateStatus(QuoteExcerpt(context), AddOperation(operation)));
    }
    for (const std::string& output : block->outputs()) {
      if (!graph_.declared.contains(output))
        return InvalidArgumentError("no operation gives the output ", QuoteExcerpt(output));
      graph_.outputs.push_back(output);
    }
    ABSL_RETURN_IF_ERROR(SortNodesTopologically(graph_));
    return std::move(graph_);
  }

 private:
  // Returns the name of `variable`.
  std::string Declare(const coreml::NamedValueType& variable) {
    TensorInfo& info = graph_.declared[variable.name()] = ReadCoreMlType(variable.type());
    info.unsupported = AnnotateStatus(QuoteExcerpt(variable.name()), info.unsupported);
    return variable.name();
  }

  absl::Status AddConstant(const std::string& name, const coreml::Value& value) {
    if (std::optional<std::string> text = ReadStringScalar(value)) {
      strings_[name] = *std::move(text);
      return absl::OkStatus();
    }
    const absl::StatusOr<Tensor>& weight = graph_.weights[name] = package_.ReadTensor(value);
    return absl::IsUnimplemented(weight.status()) ? absl::OkStatus() : weight.status();
  }

  // Passes the variable `name` as an element of the argument `parameter`.
  void BindVariable(const std::string& parameter, const std::string& name, GraphNode& node) {
    // Before iOS 17, crop_resize has another name for its boxes.
    const std::string key = parameter == "roi" ? "boxes" : ToAttributeText(parameter);
    if (strings_.contains(name)) {
      node.op.attributes[key] = strings_.at(name);
      return;
    }
    const auto written = written_states_.find(name);
    node.inputs.push_back(written == written_states_.end() ? name : written->second);
    node.named_arguments[key].push_back(node.inputs.back());
  }

  absl::Status BindLiteral(const std::string& parameter, const coreml::Value& value,
                           GraphNode& node) {
    const std::string name = absl::StrCat(node.name.substr(0, kMaxPrefixLength), "/",
                                          ToAttributeText(parameter), "#", literal_count_++);
    ABSL_RETURN_IF_ERROR(AddConstant(name, value));
    if (const auto weight = graph_.weights.find(name);
        node.op.name == "constexpr_cast" && weight != graph_.weights.end() && weight->second.ok())
      weight->second = WidenStoredWeight(*weight->second);
    BindVariable(parameter, name, node);
    return absl::OkStatus();
  }

  absl::Status BindArguments(const coreml::Operation& operation, GraphNode& node) {
    for (const auto& input : operation.inputs()) {
      for (const coreml::Argument::Binding& binding : input.value().arguments()) {
        if (binding.has_value()) {
          ABSL_RETURN_IF_ERROR(BindLiteral(input.key(), binding.value(), node));
        } else {
          BindVariable(input.key(), binding.name(), node);
        }
      }
    }
    // Before iOS 18, a compressed weight has its arguments in attributes.
    if (!node.op.name.starts_with("constexpr_")) return absl::OkStatus();
    for (const auto& attribute : operation.attributes()) {
      if (attribute.key() == "name") continue;
      ABSL_RETURN_IF_ERROR(BindLiteral(attribute.key(), attribute.value(), node));
    }
    return absl::OkStatus();
  }

  // write_state has no output. It is given one, which later operations read instead of the state.
  absl::Status AddStateOutput(const coreml::Operation& operation, GraphNode& node) {
    const coreml::Argument* state = FindMapValue(operation.inputs(), "input");
    if (state == nullptr || state->arguments_size() != 1)
      return InvalidArgumentError("the operation has no state");
    node.outputs = {node.name};
    written_states_[state->arguments(0).name()] = node.name;
    return absl::OkStatus();
  }

  absl::Status AddOperation(const coreml::Operation& operation) {
    GraphNode node = {{.op = {graph_.dialect, ToAttributeText(operation.type())}}};
    for (const coreml::NamedValueType& output : operation.outputs())
      node.outputs.push_back(Declare(output));
    if (node.op.name == "const") {
      const coreml::Value* value = FindMapValue(operation.attributes(), "val");
      if (value == nullptr || node.outputs.size() != 1)
        return InvalidArgumentError("a const must have a value and one output");
      return AddConstant(node.outputs[0], *value);
    }
    node.name = node.outputs.empty() ? absl::StrCat(node.op.name, "#", graph_.nodes.size())
                                     : node.outputs[0];
    ABSL_RETURN_IF_ERROR(BindArguments(operation, node));
    if (node.op.name == "write_state") {
      ABSL_RETURN_IF_ERROR(AddStateOutput(operation, node));
    } else if (node.op.name.starts_with("random_")) {
      node.is_random = true;
      node.unsupported = UnimplementedError(node.op.name, " is random, so its output needs a dump");
    } else if (std::ranges::contains(kOpsWithOutputDType, node.op.name) && !node.outputs.empty()) {
      if (const std::optional<DType> dtype = graph_.declared.at(node.name).dtype)
        node.op.attributes["output_dtype"] = std::string(GetDTypeInfo(*dtype).numpy_name);
    }
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  static constexpr size_t kMaxPrefixLength = 200;

  CoreMlPackage& package_;
  Graph graph_ = {.dialect = "coreml", .has_widened_io = true};
  std::map<std::string, std::string> strings_;
  std::map<std::string, std::string> written_states_;  // The tensor that each state holds now.
  size_t literal_count_ = 0;
};

}  // namespace

absl::StatusOr<Graph> ReadCoreMlGraph(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(CoreMlPackage package,
                        AnnotateStatus(path.string(), CoreMlPackage::Open(path)));
  return AnnotateStatus(path.string(), CoreMlGraphReader(package).Read());
}

}  // namespace verifyop::cli
