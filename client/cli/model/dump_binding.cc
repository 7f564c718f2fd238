#include "client/cli/model/dump_binding.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "client/cli/model/dump_conversion.h"
#include "client/cli/model/names.h"

namespace verifyop::cli {
namespace {

using NameList = std::vector<std::string>;

std::string JoinQuotedNames(const NameList& names, std::string_view separator) {
  return absl::StrJoin(names, separator, [](std::string* text, const std::string& name) {
    *text += QuoteName(name);
  });
}

// Returns `ports[N]` if `name` is `prefix` + N, as in "input_0", "output_1".
NameList FindNumberedPort(std::string_view name, std::string_view prefix, const NameList& ports) {
  size_t index = 0;
  const bool numbered = absl::ConsumePrefix(&name, prefix) && absl::SimpleAtoi(name, &index);
  return numbered && index < ports.size() ? NameList{ports[index]} : NameList{};
}

// Returns whether `graph` has a weight or a declared tensor of a sub-byte or mini-float dtype.
bool HasNarrowTensor(const Graph& graph) {
  const auto is_narrow = [](DType dtype) { return IsSubByte(dtype) || IsMiniFloat(dtype); };
  return std::ranges::any_of(graph.weights,
                             [&](const auto& entry) {
                               return entry.second.ok() && is_narrow(entry.second->dtype);
                             }) ||
         std::ranges::any_of(graph.declared, [&](const auto& entry) {
           return entry.second.dtype && is_narrow(*entry.second.dtype);
         });
}

// Maps each dump to the name of the model tensor that it contains.
class DumpBinder {
 public:
  DumpBinder(const Graph& graph, BoundDumps& bound_dumps)
      : graph_(graph), names_(graph), bound_dumps_(bound_dumps) {}

  // Standalone files that match no tensor name are assigned to the unbound `ports` in order.
  // The origins of other tensor files that match none are appended to `unmatched_tensors`.
  absl::StatusOr<std::map<std::string, Dump>> Bind(const NameList& flags, const NameList& ports,
                                                   NameList* unmatched_tensors = nullptr) {
    std::map<std::string, std::vector<Dump>> candidates;
    std::vector<Dump> unnamed_dumps;
    const bool has_narrow_tensor = HasNarrowTensor(graph_);
    for (const std::string& flag : flags) {
      ABSL_ASSIGN_OR_RETURN(std::vector<Dump> dumps, FindDumps(flag));
      for (Dump& dump : dumps) {
        // Finding a dump's dtype costs a request, which most 8-bit models do not need.
        if (dump.tensor.ok() && !has_narrow_tensor) dump.untyped.reset();
        const NameList matches = FindMatchingNames(dump);
        if (matches.size() == 1) {
          candidates[matches[0]].push_back(std::move(dump));
        } else if (!matches.empty()) {
          ReportAmbiguousDump(dump, matches);
        } else if (dump.name_source == Dump::NameSource::kStandaloneFile) {
          unnamed_dumps.push_back(std::move(dump));
        } else if (flag.starts_with(dump.name + "=")) {
          return InvalidArgumentError("the model has no tensor named ", QuoteName(dump.name));
        } else {
          bound_dumps_.unused.push_back(dump.origin);
          if (unmatched_tensors != nullptr && dump.is_tensor_file)
            unmatched_tensors->push_back(dump.origin);
        }
      }
    }
    for (Dump& dump : unnamed_dumps) {
      const auto port = std::ranges::find_if(
          ports, [&](const std::string& port_name) { return !candidates.contains(port_name); });
      if (port == ports.end())
        return InvalidArgumentError(dump.origin, " names no tensor; write NAME=FILE");
      candidates[*port].push_back(std::move(dump));
    }
    return SelectUnambiguousDumps(candidates);
  }

 private:
  NameList FindMatchingNames(const Dump& dump) const {
    NameList matches = names_.FindMatchingNames(dump.name);
    if (matches.empty() && !dump.file_name.empty())
      matches = names_.FindMatchingNames(dump.file_name);
    if (dump.origin.ends_with(".pb") && dump.name == dump.file_name) {
      for (const NameList& port : {FindNumberedPort(dump.name, "input_", graph_.inputs),
                                   FindNumberedPort(dump.name, "output_", graph_.outputs)}) {
        if (!port.empty()) return port;
      }
    }
    if (matches.empty()) matches = FindNumberedPort(dump.file_name, "input_", graph_.inputs);
    if (matches.empty()) matches = FindNumberedPort(dump.file_name, "output_", graph_.outputs);
    return matches;
  }

  std::map<std::string, Dump> SelectUnambiguousDumps(
      const std::map<std::string, std::vector<Dump>>& candidates) {
    std::map<std::string, Dump> bound;
    for (const auto& [name, dumps] : candidates) {
      const Dump& dump = dumps.front();
      NameList colliding_names =
          dump.name_source != Dump::NameSource::kExplicit && dump.name == name
              ? names_.FindCollidingNames(name)
              : NameList();
      std::erase_if(colliding_names, [&](const std::string& colliding_name) {
        return candidates.contains(colliding_name) || graph_.weights.contains(colliding_name);
      });
      if (dumps.size() > 1) {
        bound_dumps_.problems.push_back(absl::StrCat(dump.origin, " and ", dumps[1].origin,
                                                     " both stand for ", QuoteName(name),
                                                     ", so neither is used"));
      } else if (!colliding_names.empty()) {
        colliding_names.push_back(name);
        ReportAmbiguousDump(dump, colliding_names);
      } else {
        bound.emplace(name, dump);
      }
    }
    return bound;
  }

  void ReportAmbiguousDump(const Dump& dump, const NameList& matches) {
    bound_dumps_.problems.push_back(absl::StrCat(dump.origin, " could be ",
                                                 JoinQuotedNames(matches, " or "),
                                                 ", so it is not used; give it as NAME=FILE"));
  }

  const Graph& graph_;
  TensorNameIndex names_;
  BoundDumps& bound_dumps_;
};

std::optional<Shape> GetStaticShape(const TensorInfo& declared) {
  return declared.shape && IsValidShape(*declared.shape) ? declared.shape : std::nullopt;
}

// Converts `dump` to the dtype that `graph` declares for the tensor `name`, if a tool widened it.
void RestoreDeclaredForm(const Graph& graph, const std::string& name, Precision claimed_precision,
                         Dump& dump) {
  const auto entry = graph.declared.find(name);
  if (entry == graph.declared.end()) return;
  const TensorInfo& declared = entry->second;
  // The reference of a quantized tensor is a float, so it cannot give a raw file's dtype.
  if (declared.quantization && dump.headerless)
    dump.ResolveDTypeAndShape(declared.dtype, GetStaticShape(declared), claimed_precision);
  if (!dump.tensor.ok()) return;
  dump.tensor = RestoreQuantizedValues(*dump.tensor, declared);
  if (graph.has_widened_io)
    dump.tensor = RestoreNarrowTensor(*dump.tensor, declared, !graph.producers.contains(name));
}

absl::StatusOr<Tensor> ResolveInput(const std::string& name, Dump dump, const TensorInfo& declared,
                                    Precision claimed_precision) {
  dump.ResolveDTypeAndShape(declared.dtype, GetStaticShape(declared), claimed_precision);
  ABSL_RETURN_IF_ERROR(dump.tensor.status());
  dump.ResolveDTypeAndShape(declared.dtype, declared.InferShape(ElementCount(dump.tensor->shape)),
                            claimed_precision);
  dump.ResolveAxisOrder(declared);
  const Tensor& tensor = *dump.tensor;
  const std::string input = absl::StrCat(dump.origin, ", the input ", QuoteName(name), ",");
  if (!HasValues(tensor)) return InvalidArgumentError(input, " has no values");
  if (tensor.flat) {
    return InvalidArgumentError(input, " has ", ElementCount(tensor.shape),
                                " values, and the model declares ", declared.FormatShape(),
                                "; state its shape, as in NAME=FILE:1x3x8x8");
  }
  if (!declared.IsCompatibleShape(tensor.shape)) {
    const bool is_channels_last = declared.IsCompatibleShape(
        RestoreAxisOrder(tensor, /*is_shape_inferred=*/false, declared, {}).shape);
    return InvalidArgumentError(
        input, " has shape ", ToString(tensor.shape), ", but the model declares ",
        declared.FormatShape(),
        is_channels_last ? "; if its channels are last, pass --channels-last" : "");
  }
  if (declared.dtype && IsFloat(*declared.dtype) != IsFloat(tensor.dtype)) {
    return InvalidArgumentError(input, " is ", Name(tensor.dtype), ", but the model declares ",
                                Name(*declared.dtype));
  }
  // f64 is NumPy's default, so these are not the values that the device received.
  if (tensor.dtype == DType::kF64 && declared.dtype.value_or(DType::kF64) != DType::kF64)
    return InvalidArgumentError(input, " is f64, but the model declares ", Name(*declared.dtype));
  return tensor;
}

// Resolves each graph input from `input_dumps`, else `bound_dumps.dumps`, into
// `bound_dumps.inputs`.
absl::Status BindInputs(const Graph& graph, std::map<std::string, Dump> input_dumps,
                        Precision claimed_precision, BoundDumps& bound_dumps) {
  for (const NameList* names : {&graph.inputs, &graph.overridable_inputs}) {
    for (const std::string& name : *names) {
      const TensorInfo& declared = graph.declared.at(name);
      auto dump = input_dumps.contains(name) || declared.is_overwritten
                      ? input_dumps.extract(name)
                      : bound_dumps.dumps.extract(name);
      if (!declared.unsupported.ok() || (dump.empty() && names == &graph.overridable_inputs))
        continue;
      if (dump.empty()) {
        return InvalidArgumentError(
            "nothing gives the input ", QuoteName(name), "; name it with --input NAME=FILE",
            bound_dumps.problems.empty() ? "" : ". " + bound_dumps.problems.front());
      }
      ABSL_ASSIGN_OR_RETURN(bound_dumps.inputs[name],
                            ResolveInput(name, dump.mapped(), declared, claimed_precision));
    }
  }
  for (const auto& [name, dump] : input_dumps) bound_dumps.unused.push_back(dump.origin);
  return absl::OkStatus();
}

void RetainNodeOutputs(const Graph& graph, std::map<std::string, Dump>& dumps,
                       BoundDumps& bound_dumps) {
  const std::set<std::string> branch_tensors = ListBranchTensors(graph);
  std::erase_if(dumps, [&](const auto& entry) {
    const auto& [name, dump] = entry;
    if (branch_tensors.contains(name)) return false;
    if (!graph.producers.contains(name)) bound_dumps.unused.push_back(dump.origin);
    // For example a sequence, whose node is already reported as unsupported.
    const bool is_unsupported =
        graph.declared.contains(name) && !graph.declared.at(name).unsupported.ok();
    return is_unsupported || !graph.producers.contains(name);
  });
}

}  // namespace

absl::StatusOr<BoundDumps> BindDumps(const Graph& graph, const ModelFlags& flags) {
  BoundDumps bound_dumps;
  DumpBinder binder(graph, bound_dumps);
  ABSL_ASSIGN_OR_RETURN(auto inputs, binder.Bind(flags.inputs, graph.inputs));
  ABSL_ASSIGN_OR_RETURN(bound_dumps.dumps, binder.Bind(flags.dumps, graph.outputs));
  ABSL_ASSIGN_OR_RETURN(bound_dumps.expected,
                        binder.Bind(flags.expected, graph.outputs, &bound_dumps.uncompared));
  for (auto* device_dumps : {&inputs, &bound_dumps.dumps}) {
    for (auto& [name, dump] : *device_dumps) {
      // TFLite's own layout is channels-last.
      dump.is_channels_last = flags.channels_last && graph.dialect != "tflite";
      RestoreDeclaredForm(graph, name, flags.precision, dump);
    }
  }
  ABSL_RETURN_IF_ERROR(BindInputs(graph, std::move(inputs), flags.precision, bound_dumps));
  RetainNodeOutputs(graph, bound_dumps.dumps, bound_dumps);
  RetainNodeOutputs(graph, bound_dumps.expected, bound_dumps);
  if (!flags.expected.empty() && bound_dumps.expected.empty())
    return InvalidArgumentError("--expect names no tensor that a node gives");
  return bound_dumps;
}

}  // namespace verifyop::cli
