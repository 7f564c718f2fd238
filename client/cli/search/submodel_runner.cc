#include "client/cli/search/submodel_runner.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/graph/subgraph.h"
#include "client/cli/reports/saving.h"
#include "client/cli/reports/terminal.h"
#include "client/cli/sweep/command_backend.h"
#include "client/cli/sweep/process.h"
#include "client/report/outcome.h"
#include "tensor/marker.h"
#include "verifyop/json_writer.h"

namespace verifyop::cli {
namespace {

// A complete case repeats the submodel's weights as .npy files, so larger submodels have none.
constexpr size_t kMaxCompleteCaseNodes = 32;

Tensor MakeMarkedBuffer(const SubmodelPort& port) {
  const Shape shape = port.shape.value_or(Shape{0});
  const auto bytes = std::make_shared<const std::string>(
      ElementCount(shape) * SizeOf(port.dtype), static_cast<char>(GetMarkerByte(port.dtype)));
  Tensor buffer(port.dtype, bytes->data(), bytes->size(), shape);
  buffer.owner = bytes;
  return buffer;
}

std::string FormatPortsJson(const std::vector<SubmodelPort>& ports) {
  json::Members members;
  for (const SubmodelPort& port : ports) members.emplace_back(port.name, json::String(port.tensor));
  return json::Object(members);
}

}  // namespace

SubmodelRun SubmodelRunner::Run(const UnitSet& units, const UnitSet& cuts) {
  SubmodelRun run = {.units = units, .has_cuts = !cuts.empty()};
  if (const absl::Status prepared = GetStopReason() ? absl::OkStatus() : PrepareTrial(cuts, run);
      !prepared.ok())
    Stop(std::string(prepared.message()));
  if (GetStopReason()) {
    run.ran = Ran::Stopped(*stop_reason_);
    return run;
  }
  const size_t node_count = run.submodel.nodes.size();
  ShowStatusLine(
      absl::StrCat("Run ", ++run_count_, ": ", node_count, node_count == 1 ? " node" : " nodes"));
  const ModelFlags& flags = checker_.flags();
  run.ran = RunTrialCommand(
      flags.run_command, std::chrono::duration<double>(flags.run_timeout_seconds), run.trial,
      [&](const std::filesystem::path& directory) { return WriteModelFiles(run, directory); });
  if (run.ran.status == Ran::Status::kHung) ++hang_count_;
  if (run.ran.status == Ran::Status::kStopped) Stop(run.ran.detail);
  if (!run.is_done()) return run;
  auto port = run.submodel.outputs.begin();
  for (const Tensor& output : run.trial.item.actual) {
    if (HasValues(output)) run.outputs[port++->tensor] = output;
  }
  return run;
}

void SubmodelRunner::Stop(std::string reason) {
  if (!GetStopReason()) stop_reason_ = std::move(reason);
}

const std::optional<std::string>& SubmodelRunner::GetStopReason() {
  // Ctrl-C also ends a private server, so it takes precedence over the errors that follow.
  if (InterruptGuard::WasInterrupted()) stop_reason_ = "it was interrupted";
  return stop_reason_;
}

absl::Status SubmodelRunner::PrepareTrial(const UnitSet& cuts, SubmodelRun& run) {
  const Graph& graph = checker_.graph();
  run.submodel.nodes = units_.ListNodes(run.units);
  run.inputs = checker_.initial_values();
  std::vector<std::string> inputs = units_.ListInputs(run.units);
  for (const std::string& name : inputs) {
    if (run.inputs.contains(name)) continue;
    ABSL_ASSIGN_OR_RETURN(const Tensor value, references_.GetOrCompute(name));
    run.inputs[name] = value;
    if (units_.IsConstant(name)) run.submodel.constants[name] = value;
  }
  std::vector<std::string> outputs = units_.ListOutputs(run.units, cuts);
  if (const std::optional<Subgraph> subgraph = FindCompleteSubgraph(run, outputs)) {
    run.is_complete_case = true;
    run.trial.item = checker_.PrepareCheck({run.inputs}, {subgraph->last}, {}).test_case;
    inputs = ListCaseInputs(graph, {run.inputs}, *subgraph);
    outputs = graph.nodes[subgraph->last].outputs;
    for (std::string& name : outputs) {
      if (references_.FindType(name) == nullptr) name.clear();
    }
  } else {
    const ModelFlags& flags = checker_.flags();
    run.trial.item = {.op = {graph.dialect, "model"},
                      .precision = flags.precision,
                      .device = flags.device,
                      .approximations = flags.approximations};
    std::erase_if(inputs, [&](const std::string& name) { return units_.IsConstant(name); });
  }
  ABSL_RETURN_IF_ERROR(AddInputs(inputs, run));
  AddOutputs(outputs, run);
  return absl::OkStatus();
}

std::optional<Subgraph> SubmodelRunner::FindCompleteSubgraph(
    const SubmodelRun& run, const std::vector<std::string>& outputs) const {
  const Graph& source = units_.graph();
  const auto is_reference_of_last_unit = [&](const std::string& name) {
    return source.producers.at(name) == run.units.back() && references_.FindType(name) != nullptr;
  };
  const auto has_body = [&](size_t node) { return !source.nodes[node].bodies.empty(); };
  if (run.submodel.nodes.size() > kMaxCompleteCaseNodes ||
      !std::ranges::all_of(outputs, is_reference_of_last_unit) ||
      std::ranges::any_of(run.submodel.nodes, has_body))
    return std::nullopt;
  const Graph& graph = checker_.graph();
  Subgraph subgraph = ExtractSubgraph(graph, {run.inputs}, {graph.producers.at(outputs.front())});
  return subgraph.status.ok() ? std::optional(std::move(subgraph)) : std::nullopt;
}

absl::Status SubmodelRunner::AddInputs(const std::vector<std::string>& tensors,
                                       SubmodelRun& run) const {
  std::vector<Tensor>& values = run.trial.item.inputs;
  values.resize(tensors.size());
  std::set<std::string> port_tensors;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = tensors[i];
    if (name.empty()) continue;
    ABSL_ASSIGN_OR_RETURN(const Tensor value, run.inputs.at(name));
    values[i] = WithDeclaredQuantization(checker_.graph(), name, value);
    // The model reads a repeated input from its first file only.
    if (units_.IsConstant(name) || !port_tensors.insert(name).second) {
      run.trial.constant_inputs.push_back(static_cast<int>(i));
    } else {
      run.submodel.inputs.push_back({name, absl::StrCat("input_", i), value.dtype, value.shape});
    }
  }
  return absl::OkStatus();
}

void SubmodelRunner::AddOutputs(const std::vector<std::string>& tensors, SubmodelRun& run) const {
  std::vector<Tensor>& buffers = run.trial.item.actual;
  buffers.assign(tensors.size(), Tensor());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].empty()) continue;
    SubmodelPort& port = run.submodel.outputs.emplace_back(MakeOutputPort(tensors[i], run));
    port.name = absl::StrCat("actual_", i);
    buffers[i] = WithDeclaredQuantization(checker_.graph(), port.tensor, MakeMarkedBuffer(port));
  }
}

SubmodelPort SubmodelRunner::MakeOutputPort(const std::string& tensor,
                                            const SubmodelRun& run) const {
  if (const ReferenceValues::TensorType* type = references_.FindType(tensor))
    return {.tensor = tensor, .dtype = type->dtype, .shape = type->shape};
  const Graph& graph = units_.graph();
  const auto entry = graph.declared.find(tensor);
  const TensorInfo declared = entry == graph.declared.end() ? TensorInfo() : entry->second;
  // Most operators keep the dtype of their input. If this one does not, the runtime declines it.
  const DType input_dtype =
      run.submodel.inputs.empty() ? DType::kF32 : run.submodel.inputs.front().dtype;
  const bool is_static = declared.shape && IsValidShape(*declared.shape);
  return {.tensor = tensor,
          .dtype = declared.dtype.value_or(input_dtype),
          .shape = is_static ? declared.shape : std::nullopt};
}

absl::Status SubmodelRunner::WriteModelFiles(const SubmodelRun& run,
                                             const std::filesystem::path& directory) const {
  std::vector<std::string> node_names;
  node_names.reserve(run.submodel.nodes.size());
  for (const size_t index : run.submodel.nodes)
    node_names.push_back(units_.graph().nodes[index].name);
  const std::string description =
      json::Object({{"nodes", json::Strings(node_names)},
                    {"inputs", FormatPortsJson(run.submodel.inputs)},
                    {"outputs", FormatPortsJson(run.submodel.outputs)}});
  ABSL_RETURN_IF_ERROR(WriteReport(directory / "submodel.json", ToValidUtf8(description) + "\n"));
  return write_submodel_(run.submodel, directory / ("model." + units_.graph().dialect));
}

}  // namespace verifyop::cli
