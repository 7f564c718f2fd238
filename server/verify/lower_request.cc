#include "server/verify/lower_request.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "engines/ops/copy.h"
#include "engines/program/simulation.h"
#include "engines/program/streaming.h"
#include "server/dialects/steps/complex.h"
#include "server/judge/simulated_output.h"
#include "server/verify/device_outputs.h"
#include "server/verify/lower_nodes.h"

namespace verifyop::core {
namespace {

absl::Status ValidateErrorBound(const Tolerance& bound, std::string_view field) {
  const auto is_valid = [](double x) { return x >= 0 && std::isfinite(x); };
  if (is_valid(bound.absolute) && is_valid(bound.relative)) return absl::OkStatus();
  return InvalidArgumentError(field, " is ", bound.absolute, " absolute and ", bound.relative,
                              " relative, but both must be finite and not negative");
}

absl::Status ValidateRequestBounds(const Request& request) {
  ABSL_RETURN_IF_ERROR(ValidateErrorBound(request.tolerance.value_or(Tolerance()), "tolerance"));
  for (const auto& [name, input] : request.inputs)
    ABSL_RETURN_IF_ERROR(ValidateErrorBound(input.uncertainty, name + ".uncertainty"));
  for (const RequestTensor& actual : request.actual)
    ABSL_RETURN_IF_ERROR(ValidateErrorBound(actual.uncertainty, "actual.uncertainty"));
  return absl::OkStatus();
}

// The narrowest float dtype among the tensors, those between the nodes included.
Precision GetDefaultPrecision(const Request& request, const std::vector<LoweredOp>& nodes) {
  std::optional<Precision> narrowest;
  const auto update_narrowest = [&](DType dtype) {
    if (!IsFloat(dtype)) return;
    constexpr std::array kByDType = {Precision::kF64, Precision::kF32, Precision::kF16,
                                     Precision::kBF16};
    narrowest = std::max(narrowest, std::optional(kByDType[static_cast<size_t>(dtype) - 1]));
  };
  for (const auto& [name, input] : request.inputs) {
    if (input.tensor.present()) update_narrowest(input.tensor.dtype());
  }
  for (const RequestTensor& actual : request.actual) {
    if (actual.tensor.has_values()) update_narrowest(actual.tensor.dtype());
  }
  for (const LoweredOp& node : std::span(nodes).first(nodes.size() - 1)) {
    for (const Value& output : node.outputs) update_narrowest(GetComponentDType(output.dtype));
  }
  return narrowest.value_or(Precision::kF32);
}

// Reshapes `actual` if it is flat, or `output` if `free_rank` is set and the shapes differ only in
// rank.
absl::Status ReconcileOutputShape(Value& output, RequestTensor& actual, bool free_rank,
                                  Program& program) {
  const Shape shape = actual.tensor.shape();
  if (!actual.tensor.present() || shape == output.shape || actual.tensor.size() != output.size())
    return absl::OkStatus();
  if (actual.flat) {
    actual.tensor = actual.tensor.WithShape(output.shape);
  } else if (free_rank &&
             PadToRank(shape, output.shape.size()) == PadToRank(output.shape, shape.size())) {
    ABSL_ASSIGN_OR_RETURN(output, program.AddStep(std::make_shared<StridedView>(
                                                      shape, DenseStrides(shape), 0, output.size()),
                                                  {output}, output.dtype));
  }
  return absl::OkStatus();
}

absl::Status FindExpectedValues(const Request& request, LoweredRequest& lowered) {
  for (const ExpectedTensor& expected : request.conversion.expected) {
    const bool is_last = expected.node_index + 1 == lowered.nodes.size();
    const std::vector<Value>& outputs =
        is_last ? lowered.outputs : lowered.nodes[expected.node_index].outputs;
    if (expected.output_index >= outputs.size()) {
      return InvalidArgumentError("expected[", lowered.expected_values.size(), "].output_index is ",
                                  expected.output_index, ", but the node gives ", outputs.size(),
                                  " outputs");
    }
    lowered.expected_values.push_back(ViewAsReal(outputs[expected.output_index]));
    lowered.expected_bytes +=
        static_cast<double>(expected.source.tensor.bytes() + expected.device.tensor.bytes());
  }
  return absl::OkStatus();
}

// Removes the steps that no output depends on, such as those that only computed a parameter.
absl::Status PruneUnusedSteps(LoweredRequest& lowered) {
  std::vector<Value> results = lowered.outputs;
  results.insert(results.end(), lowered.expected_values.begin(), lowered.expected_values.end());
  const std::vector<bool> needed = lowered.program.FindLiveSteps(results);
  Program pruned;
  std::vector<size_t> step_nodes;
  std::vector<Value> remapped(needed.size());
  for (const ProgramStep& step : lowered.program.steps()) {
    if (!needed[step.result.step]) continue;
    step_nodes.push_back(lowered.step_nodes[step.result.step]);
    Value& result = remapped[step.result.step];
    if (step.primitive == nullptr) {
      result = pruned.AddInput(step.input_tensor, step.uncertainty);
      continue;
    }
    std::vector<Value> inputs;
    inputs.reserve(step.inputs.size());
    for (const int input : step.inputs) inputs.push_back(input < 0 ? Value() : remapped[input]);
    ABSL_ASSIGN_OR_RETURN(result, pruned.AddStep(step.primitive, inputs, step.result.dtype));
    pruned.step(result.step).factor_format = step.factor_format;
    pruned.step(result.step).sum_format = step.sum_format;
  }
  for (auto* values : {&lowered.outputs, &lowered.expected_values}) {
    for (Value& value : *values) {
      if (value.present()) value.step = remapped[value.step].step;
    }
  }
  lowered.program = std::move(pruned);
  lowered.step_nodes = std::move(step_nodes);
  return absl::OkStatus();
}

// A program that is simulated whole stores every result, so streaming would save it no memory.
void StreamLargeSteps(LoweredRequest& lowered) {
  const auto is_large = [](const ProgramStep& step) {
    return step.result.size() >= kMinStreamedElementCount;
  };
  if (std::ssize(lowered.program.steps()) > kMaxLazyStepCount ||
      std::ranges::none_of(lowered.program.steps(), is_large))
    return;
  std::vector<Value> judged = lowered.expected_values;
  for (size_t i = 0; i < lowered.outputs.size(); ++i) {
    if (IsDeepProgram(lowered.program, lowered.outputs[i])) return;
    if (i == 0 || lowered.actual[i].tensor.present()) judged.push_back(lowered.outputs[i]);
  }
  MarkStreamedSteps(lowered.program, judged);
}

}  // namespace

absl::StatusOr<LoweredRequest> LowerRequest(const Request& request, int interpretation,
                                            bool defers_data) {
  if (request.nodes.empty())
    return InvalidArgumentError("the request has no operator to check: nodes is empty");
  const auto start = std::chrono::steady_clock::now();
  ABSL_RETURN_IF_ERROR(ValidateRequestBounds(request));
  LoweredRequest lowered = {.actual = request.actual,
                            .tolerance = request.tolerance,
                            .approximations = request.approximations};
  ABSL_RETURN_IF_ERROR(LowerNodes(request, interpretation, defers_data, lowered));
  lowered.precision = request.precision.value_or(GetDefaultPrecision(request, lowered.nodes));

  const LoweredOp& last = lowered.nodes.back();
  lowered.outputs = last.outputs;
  if (request.actual.size() > lowered.outputs.size()) {
    return InvalidArgumentError("actual has ", request.actual.size(), " tensors, but ",
                                last.spec.op, " gives ", lowered.outputs.size());
  }
  lowered.actual.resize(lowered.outputs.size());
  for (size_t i = 0; i < lowered.outputs.size(); ++i) {
    // An output of which only the shape is known need not state that it is complex.
    if (Tensor& actual = lowered.actual[i].tensor; IsComplex(lowered.outputs[i].dtype) &&
                                                   !actual.has_values() && actual.present() &&
                                                   actual.shape() == lowered.outputs[i].shape)
      actual = Tensor::MakePlaceholder(actual.dtype(), ViewAsReal(lowered.outputs[i]).shape);
    lowered.outputs[i] = ViewAsReal(lowered.outputs[i]);
    ABSL_RETURN_IF_ERROR(UnpackDeviceOutput(lowered.actual[i]));
    const bool free_rank = last.dialect->ignores_leading_unit_axes ||
                           (last.dialect->returns_scalars_as_vectors &&
                            lowered.outputs[i].rank() == 0 && lowered.actual[i].tensor.rank() == 1);
    ABSL_RETURN_IF_ERROR(
        ReconcileOutputShape(lowered.outputs[i], lowered.actual[i], free_rank, lowered.program));
  }
  if (lowered.outputs.size() == 1)
    SortUnorderedIndices(lowered.outputs[0], lowered.program, lowered.actual[0].tensor);
  ABSL_RETURN_IF_ERROR(FindExpectedValues(request, lowered));
  lowered.step_nodes.resize(lowered.program.steps().size(), lowered.nodes.size() - 1);
  if (request.nodes.size() > 1) {
    ABSL_RETURN_IF_ERROR(PruneUnusedSteps(lowered));
  }
  StreamLargeSteps(lowered);
  lowered.lowering_time = std::chrono::steady_clock::now() - start;
  return lowered;
}

}  // namespace verifyop::core
