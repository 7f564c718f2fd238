#include "client/cli/model_sweep/model_templates.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "client/cli/graph/tensor_values.h"
#include "client/cli/model/model_run.h"
#include "client/cli/model/reference_values.h"
#include "verifyop/case_json.h"

namespace verifyop::cli {
namespace {

// Whether `tensor` holds parameters, such as axes or an exponent, whose values every case keeps.
bool IsParameter(const Tensor& tensor, bool is_constant) {
  constexpr int64_t kMaxScalarCount = 8;
  constexpr int64_t kMaxIndexCount = 256;
  const bool has_indices =
      IsInteger(tensor.dtype) && SizeOf(tensor.dtype) >= 4 && !tensor.quantization;
  const int64_t count = ElementCount(tensor.shape);
  if (!is_constant) return has_indices && count <= kMaxScalarCount;
  return count <= (has_indices ? kMaxIndexCount : kMaxScalarCount);
}

Tensor WithoutValues(const Tensor& tensor) {
  Tensor result = Tensor::ShapeOnly(tensor.shape);
  result.dtype = tensor.dtype;
  result.quantization = tensor.quantization;
  return result;
}

void SetValueRange(const Tensor& values, SweepTemplate::Input& input) {
  if (IsComplex(values.dtype)) return;
  std::vector<double> elements = ReadElements(values);
  std::erase_if(elements, [](double x) { return std::isnan(x); });
  if (elements.empty()) return;
  const auto [min_value, max_value] = std::ranges::minmax(elements);
  input.min_value = min_value;
  input.max_value = max_value;
}

// Nodes that differ only in the values of their data, or in their quantization, get the same key.
std::string MakeTemplateKey(const SweepTemplate& sweep_template, OpRole role) {
  std::string key = json::Object(json::OpMembers(sweep_template.op));
  for (const SweepTemplate::Input& input : sweep_template.inputs) {
    const Tensor& tensor = input.tensor;
    absl::StrAppend(&key, " ", static_cast<int>(tensor.content), input.constant, Name(tensor.dtype),
                    ToString(tensor.shape));
    if (HasValues(tensor) && role == OpRole::kNone && !tensor.quantization &&
        !IsComplex(tensor.dtype))
      key += json::Numbers(ReadElements(tensor));
  }
  for (const Tensor& output : sweep_template.outputs)
    absl::StrAppend(&key, " ", Name(output.dtype), ToString(output.shape));
  return key;
}

class TemplateCollector {
 public:
  TemplateCollector(const GraphChecker& checker, SweepFlags& flags)
      : graph_(checker.graph()), reference_values_(checker), flags_(flags) {
    for (const auto& [name, dump] : checker.dumps()) {
      if (!graph_.nodes[graph_.producers.at(name)].unsupported.ok())
        reference_values_.SetGiven(name, dump);
    }
    variable_tensors_.insert(graph_.inputs.begin(), graph_.inputs.end());
    for (const GraphNode& node : graph_.nodes) {
      for (const std::string& name : node.inputs) last_consumers_[name] = &node;
    }
  }

  void Run() {
    const std::vector<bool> is_live = FindLiveNodes(graph_, graph_.outputs);
    const std::vector<std::string>& selected_ops = flags_.options.ops;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const GraphNode& node = graph_.nodes[index];
      const auto is_variable = [&](const std::string& name) {
        return variable_tensors_.contains(name);
      };
      // A runtime folds the nodes that read only constants and shapes.
      if (node.is_weight ||
          (node.unsupported.ok() && std::ranges::none_of(GetValueInputs(node), is_variable)))
        continue;
      variable_tensors_.insert(node.outputs.begin(), node.outputs.end());
      variable_tensors_.erase("");
      if (!is_live[index]) continue;
      absl::StatusOr<SweepTemplate> sweep_template = MakeTemplate(node);
      if (selected_ops.empty() || std::ranges::contains(selected_ops, node.op.name))
        AddTemplate(node, std::move(sweep_template));
      for (const std::string& name : node.inputs) {
        if (last_consumers_.at(name) == &node) reference_values_.ReleaseIfOverLimit(name);
      }
    }
  }

 private:
  absl::StatusOr<Tensor> GetReference(const std::string& name) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, reference_values_.GetOrCompute(name));
    const auto declared = graph_.declared.find(name);
    if (declared != graph_.declared.end() && !tensor.quantization && !IsFloat(tensor.dtype))
      tensor.quantization = declared->second.quantization;
    return tensor;
  }

  absl::StatusOr<SweepTemplate> MakeTemplate(const GraphNode& node) {
    ABSL_RETURN_IF_ERROR(node.unsupported);
    SweepTemplate sweep_template = {node.op};
    for (const std::string& name : node.inputs) {
      SweepTemplate::Input& input = sweep_template.inputs.emplace_back();
      if (name.empty()) continue;
      ABSL_ASSIGN_OR_RETURN(const Tensor values, GetReference(name));
      input.constant = !variable_tensors_.contains(name);
      input.tensor = IsParameter(values, input.constant) ? values : WithoutValues(values);
      input.tensor.uncertainty = {};
      SetValueRange(values, input);
    }
    for (const std::string& name : node.outputs) {
      Tensor& output = sweep_template.outputs.emplace_back();
      if (name.empty()) continue;
      ABSL_ASSIGN_OR_RETURN(const Tensor values, GetReference(name));
      output = WithoutValues(values);
    }
    for (const auto& [name, attribute] : node.op.attributes) {
      if (std::holds_alternative<Tensor>(attribute.value))
        return UnimplementedError("its attribute ", QuoteName(name), " is a tensor");
    }
    return sweep_template;
  }

  void AddTemplate(const GraphNode& node, absl::StatusOr<SweepTemplate> sweep_template) {
    if (!sweep_template.ok()) {
      flags_.unswept_ops.try_emplace(node.op.name, absl::StrCat("node ", QuoteName(node.name), ": ",
                                                                sweep_template.status().message()));
      return;
    }
    const auto is_empty = [](const Tensor& output) { return ElementCount(output.shape) == 0; };
    if (std::ranges::none_of(sweep_template->outputs, is_empty) &&
        keys_.insert(MakeTemplateKey(*sweep_template, node.role)).second)
      flags_.options.templates.push_back(*std::move(sweep_template));
  }

  const Graph& graph_;
  ReferenceValues reference_values_;
  SweepFlags& flags_;
  std::set<std::string> variable_tensors_;  // Those that depend on the values of an input.
  std::map<std::string, const GraphNode*> last_consumers_;
  std::set<std::string> keys_;
};

}  // namespace

absl::StatusOr<SweepFlags> AddModelTemplates(SweepFlags flags, const ModelFlags& model_flags,
                                             const Client& client) {
  ABSL_ASSIGN_OR_RETURN(LoadedModel model, LoadModel(model_flags, client));
  const GraphChecker checker(model.graph, model_flags, client, model.bound_dumps);
  flags.options.dialect = model.graph.dialect;
  TemplateCollector(checker, flags).Run();
  if (!flags.options.templates.empty()) return flags;
  return InvalidArgumentError(
      model_flags.model, " has no node to sweep",
      flags.options.ops.empty() ? "" : " among the named operators",
      flags.unswept_ops.empty() ? "" : ": " + flags.unswept_ops.begin()->second);
}

}  // namespace verifyop::cli
