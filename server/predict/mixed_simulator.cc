#include "server/predict/mixed_simulator.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/normalize.h"

namespace verifyop::core {
namespace {

RunOptions WithoutAudit(RunOptions options) {
  options.audit = false;
  return options;
}

Tensor OverflowToInfinity(const Tensor& values, const FloatFormat& format, const StepRange& range) {
  return MapElements(values, [=](double x) {
    return format.Overflows(x) && !range.IsMasked(x) ? std::copysign(HUGE_VAL, x) : x;
  });
}

// A variance that overflows makes the row's factor 0.
Tensor ZeroOverflowingRows(const Tensor& rows, std::vector<double> square_peaks,
                           const FloatFormat& format) {
  return Tensor::MakeLazy(rows.shape(), [=, square_peaks = std::move(square_peaks)](
                                            int64_t first, std::span<double> values) {
    rows.Read(first, values);
    for (double& value : values) {
      if (format.Overflows(square_peaks[first++ / rows.shape()[1]])) value = 0;
    }
  });
}

}  // namespace

MixedPrecisionSimulator::MixedPrecisionSimulator(const LoweredRequest& lowered,
                                                 const ReferenceResult& reference)
    : lowered_(lowered),
      reference_(reference),
      engine_options_(WithoutAudit(reference.options)),
      simulator_(reference.program, lowered.expected_values.front(), reference.term_norms,
                 engine_options_, /*samples_output=*/false, lowered.approximations),
      ranges_(ComputeStepRanges(reference)),
      last_consumers_(steps().size(), -1),
      last_steps_(node_count(), -1) {
  for (const ProgramStep& step : steps()) {
    if (step.primitive != nullptr) last_steps_[GetNode(step)] = step.result.step;
    for (const int input : step.inputs) {
      if (input >= 0) last_consumers_[input] = step.result.step;
    }
  }
}

bool MixedPrecisionSimulator::DependsOnPrecision(const ProgramStep& step) const {
  const auto is_float = [&](int index) {
    return index >= 0 && IsFloat(steps()[index].result.dtype);
  };
  return step.primitive != nullptr && !step.primitive->is_copy() &&
         (is_float(step.result.step) || std::ranges::any_of(step.inputs, is_float));
}

absl::StatusOr<std::vector<double>> MixedPrecisionSimulator::Run(const NodeSet& simulated_nodes,
                                                                 const KernelVariant& variant,
                                                                 const RunMode& mode) const {
  struct StepResult {
    Tensor value;  // Absent if it is the reference's.
    bool is_rounded = false;
  };
  std::vector<StepResult> results(steps().size());
  std::map<int, double> errors;  // By step.
  for (const Value& value : lowered_.expected_values) errors[value.step] = 0;
  for (const ProgramStep& step : steps()) {
    const bool is_simulated = simulated_nodes[GetNode(step)] && DependsOnPrecision(step);
    bool has_changed_input = false;
    bool has_only_rounded_inputs = true;
    std::vector<Tensor> inputs = step.SelectInputs(reference_.values);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int input = step.inputs[i];
      if (input < 0) continue;
      const bool is_changed = results[input].value.present() &&
                              (!mode.isolates_nodes || GetNode(steps()[input]) == GetNode(step));
      if (is_changed) inputs[i] = results[input].value;
      has_changed_input = has_changed_input || is_changed;
      if (!IsFloat(steps()[input].result.dtype) || (is_changed && results[input].is_rounded))
        continue;
      has_only_rounded_inputs = false;
      if (is_simulated) inputs[i] = RoundOperand(inputs[i], input, variant);
    }
    for (const int input : step.inputs) {
      if (input >= 0 && last_consumers_[input] == step.result.step) results[input] = {};
    }
    if (!is_simulated && !has_changed_input) continue;

    ABSL_ASSIGN_OR_RETURN(Tensor value, is_simulated
                                            ? RunSimulated(step, std::move(inputs), variant)
                                            : RunUnsimulated(step, inputs));
    if (mode.visit_step) mode.visit_step(step, value);
    if (const auto error = errors.find(step.result.step); error != errors.end())
      error->second = MeasureError(value, step.result.step);
    results[step.result.step] = {
        std::move(value), is_simulated || (step.primitive->is_copy() && has_only_rounded_inputs)};
  }
  std::vector<double> expected_errors;
  expected_errors.reserve(lowered_.expected_values.size());
  for (const Value& value : lowered_.expected_values) expected_errors.push_back(errors[value.step]);
  return expected_errors;
}

absl::StatusOr<double> MixedPrecisionSimulator::MeasureOutputError(
    const NodeSet& simulated_nodes, std::span<const KernelVariant> variants) const {
  std::vector<double> norms(lowered_.expected_values.size());
  for (const KernelVariant& variant : variants) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> errors, Run(simulated_nodes, variant, {}));
    for (size_t i = 0; i < norms.size(); ++i) norms[i] = std::hypot(norms[i], errors[i]);
  }
  return std::ranges::max(norms) / std::sqrt(static_cast<double>(variants.size()));
}

double MixedPrecisionSimulator::MeasureError(const Tensor& actual, int step) const {
  return ComputeRelativeError(actual, reference(step), steps()[step].result.dtype, range(step));
}

absl::StatusOr<Tensor> MixedPrecisionSimulator::RunUnsimulated(const ProgramStep& step,
                                                               TensorSpan inputs) const {
  Program program;
  std::vector<Value> values;
  values.reserve(inputs.size());
  for (const Tensor& input : inputs) values.push_back(program.AddInput(input));
  ABSL_RETURN_IF_ERROR(program.AddStep(step.primitive, values, step.result.dtype).status());
  ABSL_ASSIGN_OR_RETURN(const ExecutionTrace trace, RunProgram(program, engine_options_));
  return trace.values.back();
}

Tensor MixedPrecisionSimulator::RoundOperand(const Tensor& value, int step,
                                             const KernelVariant& variant) const {
  const FloatFormat& format = variant.arithmetic.values;
  const Tensor rounded =
      SimulateInput({.result = steps()[step].result, .input_tensor = value}, variant);
  return format.Overflows(range(step).peak) ? OverflowToInfinity(rounded, format, range(step))
                                            : rounded;
}

absl::StatusOr<Tensor> MixedPrecisionSimulator::RunSimulated(const ProgramStep& step,
                                                             std::vector<Tensor> inputs,
                                                             const KernelVariant& variant) const {
  const ArithmeticModel& arithmetic = variant.arithmetic;
  std::vector<double> square_peaks =
      ComputeSquarePeaks(step, inputs.empty() ? Tensor() : inputs[0]);
  ABSL_ASSIGN_OR_RETURN(Tensor result, simulator_.RunStep(step, std::move(inputs), variant));
  if (!IsFloat(step.result.dtype)) return result;
  if (!square_peaks.empty() && arithmetic.sums.Overflows(std::ranges::max(square_peaks)))
    result = ZeroOverflowingRows(result, std::move(square_peaks), arithmetic.sums).ToStored();
  if (arithmetic.values.Overflows(ComputeMagnitudeStats(result).max_abs))
    result = OverflowToInfinity(result, arithmetic.values, range(step.result.step)).ToStored();
  return result;
}

std::vector<double> ComputeSquarePeaks(const ProgramStep& step, const Tensor& x) {
  const auto* normalize = dynamic_cast<const Normalize*>(step.primitive.get());
  if (normalize == nullptr || x.size() == 0) return {};
  std::vector<double> peaks(normalize->rows().count);
  std::vector<double> row(normalize->rows().length);
  for (int64_t index = 0; index < std::ssize(peaks); ++index) {
    x.Read(index * std::ssize(row), row);
    const double mean = normalize->params().centred
                            ? std::reduce(row.begin(), row.end()) / static_cast<double>(row.size())
                            : 0;
    for (const double value : row) {
      if (std::isfinite(value))
        peaks[index] = std::max(peaks[index], (value - mean) * (value - mean));
    }
  }
  return peaks;
}

}  // namespace verifyop::core
