#include "client/cli/model/simulation.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/model/reference_values.h"
#include "client/cli/model/source_comparison.h"

namespace verifyop::cli {
namespace {

// Returns up to 400 dumps of real or quantized values, of about 128 MiB in all. It includes the
// last.
std::vector<std::string> SampleDumps(const GraphChecker& checker, const ModelSimulator& simulator) {
  constexpr size_t kMaxCount = 400;
  constexpr size_t kMaxBytes = size_t{128} << 20;
  std::vector<std::string> names;
  size_t total_bytes = 0;
  for (const GraphNode& node : checker.graph().nodes) {
    for (const std::string& name : node.outputs) {
      const auto dump = checker.dumps().find(name);
      if (dump == checker.dumps().end() || !HasValues(dump->second) || node.is_weight ||
          !simulator.GetTensorStatus(name).ok())
        continue;
      const DType dtype = dump->second.dtype;
      if (!IsFloat(dtype) && (dtype == DType::kBool || SizeOf(dtype) > 2)) continue;
      names.push_back(name);
      total_bytes += dump->second.bytes;
    }
  }
  const size_t stride = 1 + std::max(names.size() / kMaxCount, total_bytes / kMaxBytes);
  std::vector<std::string> sample;
  for (size_t index = (names.size() + stride - 1) % stride; index < names.size(); index += stride)
    sample.push_back(names[index]);
  return sample;
}

// Adds to `known_values` each integer or boolean tensor that a node computes from floats, unless it
// is quantized or one of `tensors`. Appends those floats to `tensors`, so that the nodes before
// them are still simulated.
absl::Status FixDiscreteTensors(const GraphChecker& checker, TensorValueMap& known_values,
                                std::vector<std::string>& tensors) {
  const Graph& graph = checker.graph();
  ReferenceValues references(checker);
  for (const auto& [name, value] : known_values) references.SetGiven(name, value);
  for (const auto& [name, dump] : checker.dumps()) {
    if (HasValues(dump) && !dump.flat) references.SetGiven(name, dump);
  }
  const std::vector<bool> is_live = FindLiveNodes(graph, tensors);
  std::set<std::string> predicted(tensors.begin(), tensors.end());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const GraphNode& node = graph.nodes[index];
    if (!is_live[index] || node.outputs.size() != 1 || known_values.contains(node.outputs[0]))
      continue;
    const std::string& name = node.outputs[0];
    ABSL_ASSIGN_OR_RETURN(const Tensor output, references.GetOrCompute(name));
    if (IsFloat(output.dtype) || IsComplex(output.dtype) || node.role == OpRole::kQuantize ||
        WithDeclaredQuantization(graph, name, output).quantization || predicted.contains(name))
      continue;
    for (const std::string& input : GetValueInputs(node)) {
      if (input.empty() || known_values.contains(input)) continue;
      ABSL_ASSIGN_OR_RETURN(const Tensor value, references.GetOrCompute(input));
      if (!IsFloat(value.dtype)) continue;
      known_values[name] = output;
      if (predicted.insert(input).second) tensors.push_back(input);
    }
  }
  return absl::OkStatus();
}

}  // namespace

ModelSimulator::ModelSimulator(const GraphChecker& checker)
    : checker_(checker), known_values_(checker.initial_values()) {
  const Graph& graph = checker.graph();
  for (const auto& [name, dump] : checker.dumps()) {
    if (!graph.nodes[graph.producers.at(name)].unsupported.ok() && HasValues(dump) && !dump.flat)
      known_values_[name] = dump;
  }
  node_statuses_ = CheckNodesComputable(graph, {known_values_});
}

const absl::Status& ModelSimulator::GetTensorStatus(const std::string& tensor) const {
  return node_statuses_[checker_.graph().producers.at(tensor)];
}

absl::StatusOr<ModelSimulation> ModelSimulator::Run(const std::vector<std::string>& tensors,
                                                    const Options& options) const {
  absl::StatusOr<ModelSimulation> simulation = RunFrom(known_values_, tensors, options);
  if (!absl::IsUnimplemented(simulation.status())) return simulation;
  TensorValueMap known_values = known_values_;
  std::vector<std::string> extended_tensors = tensors;
  ABSL_RETURN_IF_ERROR(FixDiscreteTensors(checker_, known_values, extended_tensors));
  return RunFrom(known_values, std::move(extended_tensors), options);
}

absl::StatusOr<ModelSimulation> ModelSimulator::RunFrom(const TensorValueMap& known_values,
                                                        std::vector<std::string> tensors,
                                                        const Options& options) const {
  const Graph& graph = checker_.graph();
  std::set<size_t> end_nodes;
  for (const std::string& name : tensors) end_nodes.insert(graph.producers.at(name));
  SubgraphCheck check =
      checker_.PrepareCheck({known_values}, {end_nodes.begin(), end_nodes.end()}, {});
  check.test_case.precision = options.precision;
  check.test_case.device = {};

  SimulationOptions simulation = {.error_goal = options.error_goal};
  for (uint32_t index = 0; options.is_kept_in_f32 && index < check.subgraph.nodes.size(); ++index) {
    if (options.is_kept_in_f32(graph.nodes[check.subgraph.nodes[index]]))
      simulation.f32_nodes.push_back(index);
  }
  CheckOptions check_options = {.purpose = Purpose::kReplay, .simulation = std::move(simulation)};
  for (const std::string& name : tensors) {
    ExpectedTensor& entry =
        check_options.expected.emplace_back(LocateTensor(graph, check.subgraph, name));
    if (checker_.dumps().contains(name)) entry.device = checker_.dumps().at(name);
  }
  checker_.SendCheck(check, check_options);

  std::optional<Prediction>& prediction = check.result.prediction;
  if (check.result.unsupported) return absl::UnimplementedError(check.result.error);
  if (check.result.verdict == Verdict::kError) return absl::UnknownError(check.result.error);
  const size_t node_count = check.subgraph.nodes.size();
  const auto is_node_index = [&](uint32_t index) { return index < node_count; };
  if (!prediction || prediction->tensors.size() != tensors.size() ||
      prediction->nodes.size() != (options.error_goal ? node_count : 0) ||
      (prediction->mixed_precision &&
       !std::ranges::all_of(prediction->mixed_precision->f32_nodes, is_node_index)))
    return absl::UnknownError("the reply does not have a prediction for each tensor and node");
  return ModelSimulation{std::move(tensors), std::move(check.subgraph.nodes),
                         *std::move(prediction)};
}

absl::StatusOr<std::vector<AccumulatedError>> MeasureAccumulatedErrors(const GraphChecker& checker,
                                                                       Precision precision) {
  const ModelSimulator simulator(checker);
  const std::vector<std::string> names = SampleDumps(checker, simulator);
  std::vector<AccumulatedError> errors;
  if (names.empty()) return errors;
  ABSL_ASSIGN_OR_RETURN(const ModelSimulation simulation,
                        simulator.Run(names, {.precision = precision}));
  for (size_t i = 0; i < names.size(); ++i) {
    const TensorPrediction& tensor = simulation.prediction.tensors[i];
    if (!tensor.device_relative_error) continue;
    errors.push_back({checker.graph().producers.at(names[i]), *tensor.device_relative_error,
                      tensor.relative_error});
  }
  return errors;
}

}  // namespace verifyop::cli
