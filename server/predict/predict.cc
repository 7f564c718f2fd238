#include "server/predict/predict.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/predict/contributions.h"
#include "server/predict/f32_selection.h"
#include "server/predict/mixed_simulator.h"
#include "server/predict/node_inspection.h"
#include "server/verify/references.h"

namespace verifyop::core {
namespace {

constexpr int kVariantCount = 4;
constexpr int kMeasuredOverflowCount = 3;
// Up to this operation count, every measurement uses all variants, which makes it less noisy.
constexpr double kMaxWorkForAllVariants = 1 << 20;

class ErrorPredictor {
 public:
  ErrorPredictor(const Request& request, const LoweredRequest& lowered,
                 const ReferenceResult& reference)
      : request_(request),
        lowered_(lowered),
        simulator_(lowered, reference),
        variants_(ListKernelVariants(GetArithmeticModel(lowered.precision), kVariantCount,
                                     /*may_flush_results=*/true)),
        simulated_nodes_(simulator_.node_count(), true) {
    for (const uint32_t node : request.simulation->f32_nodes) simulated_nodes_[node] = false;
    // A noise floor allows for any usual kernel, but a goal is compared with a typical one.
    for (KernelVariant& variant : variants_)
      variant.uses_transforms = !request.simulation->error_goal;
  }

  absl::StatusOr<Prediction> Run() && {
    const std::optional<double>& error_goal = request_.simulation->error_goal;
    if (error_goal) {
      ABSL_RETURN_IF_ERROR(CheckReferencesHaveNoNan());
      prediction_.nodes.resize(simulator_.node_count());
    }
    ABSL_RETURN_IF_ERROR(PredictTensors());
    if (error_goal) {
      ABSL_RETURN_IF_ERROR(AnalyzeNodes(*error_goal));
    }
    return std::move(prediction_);
  }

 private:
  absl::Status CheckReferencesHaveNoNan() const {
    for (size_t i = 0; i < lowered_.expected_values.size(); ++i) {
      if (!simulator_.range(lowered_.expected_values[i].step).has_nan) continue;
      return InvalidArgumentError("on these inputs, the reference of ",
                                  QuoteForMessage(request_.conversion.expected[i].name),
                                  " has NaN, so its error cannot be predicted");
    }
    return absl::OkStatus();
  }

  // Fills `prediction_.tensors`, the nodes' accumulated errors and `variant_errors_`.
  absl::Status PredictTensors() {
    const auto add_run = [](double& rms, double error) {
      rms = std::hypot(rms, error / std::sqrt(kVariantCount));
    };
    const auto record_node_error = [&](const ProgramStep& step, const Tensor& result) {
      if (prediction_.nodes.empty() || !simulator_.EndsNode(step) || !IsFloat(step.result.dtype))
        return;
      std::optional<double>& error = prediction_.nodes[simulator_.GetNode(step)].accumulated_error;
      add_run(error.emplace(error.value_or(0)), simulator_.MeasureError(result, step.result.step));
    };
    std::vector<TensorPrediction>& tensors = prediction_.tensors;
    tensors.resize(lowered_.expected_values.size());
    for (const KernelVariant& variant : variants_) {
      ABSL_ASSIGN_OR_RETURN(
          const std::vector<double> errors,
          simulator_.Run(simulated_nodes_, variant, {.visit_step = record_node_error}));
      variant_errors_.push_back(std::ranges::max(errors));
      for (size_t i = 0; i < tensors.size(); ++i) {
        add_run(tensors[i].relative_error, errors[i]);
        tensors[i].max_relative_error = std::max(tensors[i].max_relative_error, errors[i]);
      }
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& device = request_.conversion.expected[i].device.tensor;
      const Value& value = lowered_.expected_values[i];
      if (device.has_values() && device.size() == value.size())
        tensors[i].device_relative_error = simulator_.MeasureError(device, value.step);
    }
    return absl::OkStatus();
  }

  absl::Status AnalyzeNodes(double error_goal) {
    ABSL_RETURN_IF_ERROR(
        InspectNodes(simulator_, simulated_nodes_, GetWorstVariant(), prediction_.nodes));
    ABSL_ASSIGN_OR_RETURN(const bool has_overflow, SeparateOverflowingNodes());
    const bool is_small = lowered_.program.EstimateWork() <= kMaxWorkForAllVariants;
    const std::span<const KernelVariant> search_variants =
        is_small ? std::span(variants_) : std::span(&GetWorstVariant(), 1);
    const auto measure_group = [&](std::span<const NodeContribution> group) {
      NodeSet nodes(simulator_.node_count());
      for (const NodeContribution& member : group) nodes[member.node] = true;
      return simulator_.MeasureOutputError(nodes, search_variants);
    };
    ABSL_ASSIGN_OR_RETURN(const std::vector<NodeContribution> ranking,
                          RankContributions(ListRoundingNodes(), measure_group));
    for (const NodeContribution& entry : ranking) {
      if (entry.is_measured) prediction_.nodes[entry.node].output_error = entry.output_error;
    }

    const auto meets_goal = [&](const TensorPrediction& tensor) {
      return tensor.relative_error <= error_goal;
    };
    if (lowered_.precision <= Precision::kF32 ||
        (!has_overflow && std::ranges::all_of(prediction_.tensors, meets_goal)))
      return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(prediction_.mixed_precision,
                          SelectF32Nodes(simulator_, {simulated_nodes_, ranking, error_goal,
                                                      search_variants, variants_}));
    return absl::OkStatus();
  }

  // Removes the nodes that overflow from `simulated_nodes_`, because their errors would hide all
  // others. Returns whether there are any.
  absl::StatusOr<bool> SeparateOverflowingNodes() {
    int overflow_count = 0;
    for (size_t node = 0; node < simulated_nodes_.size(); ++node) {
      if (prediction_.nodes[node].overflow_peak == 0) continue;
      simulated_nodes_[node] = false;
      if (++overflow_count > kMeasuredOverflowCount) continue;
      NodeSet only_node(simulated_nodes_.size());
      only_node[node] = true;
      ABSL_ASSIGN_OR_RETURN(prediction_.nodes[node].output_error,
                            simulator_.MeasureOutputError(only_node, {&GetWorstVariant(), 1}));
    }
    for (size_t i = 0; overflow_count > 0 && i < variants_.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(variant_errors_[i],
                            simulator_.MeasureOutputError(simulated_nodes_, {&variants_[i], 1}));
    }
    return overflow_count > 0;
  }

  std::vector<NodeContribution> ListRoundingNodes() const {
    std::vector<NodeContribution> nodes;
    for (const ProgramStep& step : simulator_.steps()) {
      const size_t node = simulator_.GetNode(step);
      if (simulated_nodes_[node] && simulator_.DependsOnPrecision(step) &&
          (nodes.empty() || nodes.back().node != node))
        nodes.push_back({node, prediction_.nodes[node].own_error});
    }
    return nodes;
  }

  const KernelVariant& GetWorstVariant() const {
    return variants_[std::ranges::max_element(variant_errors_) - variant_errors_.begin()];
  }

  const Request& request_;
  const LoweredRequest& lowered_;
  const MixedPrecisionSimulator simulator_;
  std::vector<KernelVariant> variants_;
  NodeSet simulated_nodes_;
  std::vector<double> variant_errors_;  // The largest error of the outputs, by variant.
  Prediction prediction_;
};

}  // namespace

RequestCost EstimatePredictionCost(const LoweredRequest& lowered,
                                   const SimulationOptions& options) {
  constexpr int kReferenceRunCount = 2;  // For the values and the term norms.
  constexpr int kOtherAnalysisRunCount = 30;
  // A simulated result, and the copy of it that its consumer reads.
  constexpr double kBytesPerStreamedElement = 12;
  RequestCost cost = EstimateRequestCost(lowered);
  cost.operations *= kReferenceRunCount + kVariantCount +
                     (options.error_goal ? kMaxRankingRunCount + kOtherAnalysisRunCount : 0);
  // A simulation stores the results that a check streams.
  for (const ProgramStep& step : lowered.program.steps()) {
    if (step.is_streamed)
      cost.bytes += kBytesPerStreamedElement * static_cast<double>(step.result.size());
  }
  return cost;
}

absl::StatusOr<Report> PredictErrors(const Request& request, const CheckResources& resources) {
  ABSL_ASSIGN_OR_RETURN(const LoweredRequest lowered, LowerRequest(request));
  if (!std::ranges::all_of(lowered.expected_values, &Value::present))
    return InvalidArgumentError("expected lists an output that its node does not compute");
  CheckResources cpu_resources = resources;
  cpu_resources.gpu = nullptr;
  cpu_resources.gpu_unavailable_reason = "a simulation runs on the CPU";
  ABSL_ASSIGN_OR_RETURN(const ReferenceRuns references, ComputeReferences(lowered, cpu_resources));
  if (!references.reconciled)
    return absl::InternalError("the CPU's result failed its audit: " +
                               references.cpu.report.detail);
  Report report;
  report.precision = lowered.precision;
  report.resolved.spec = lowered.nodes.back().spec;
  report.cpu = references.cpu.report;
  report.gpu = references.gpu.report;
  ABSL_ASSIGN_OR_RETURN(report.prediction,
                        ErrorPredictor(request, lowered, *references.trusted).Run());
  return report;
}

}  // namespace verifyop::core
