#include "server/predict/node_inspection.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"

namespace verifyop::core {
namespace {

// A smaller relative error from flushing, or from an operand's overflow, is not reported.
constexpr double kMinReportedError = 0.01;

// Returns the largest magnitude that overflows in `step`, or 0. An operand counts only if
// `has_large_error`: a clamp's bound may be infinite.
double FindOverflowPeak(const MixedPrecisionSimulator& simulator, const ProgramStep& step,
                        const ArithmeticModel& arithmetic, bool has_large_error) {
  double peak = 0;
  const auto add_magnitude = [&](double magnitude, const FloatFormat& format) {
    if (format.Overflows(magnitude)) peak = std::max(peak, magnitude);
  };
  add_magnitude(simulator.range(step.result.step).peak, arithmetic.values);
  for (const int input : step.inputs) {
    if (input < 0) continue;
    // A cast that the graph itself makes overflows in the reference too, so it has no error.
    add_magnitude(has_large_error || AppliesFunction(step, ElementwiseFunction::kCast)
                      ? simulator.range(input).peak
                      : 0,
                  arithmetic.values);
    for (const double square : ComputeSquarePeaks(step, simulator.reference(input)))
      add_magnitude(square, arithmetic.sums);
  }
  return peak;
}

// Returns the relative error of `step` if it is exact, but flushes subnormal operands and results.
absl::StatusOr<double> MeasureFlushError(const MixedPrecisionSimulator& simulator,
                                         const ProgramStep& step, const FloatFormat& format) {
  const auto flush = [&](const Tensor& values, int index) {
    if (!IsFloat(simulator.steps()[index].result.dtype)) return values;
    return MapElements(values, [min_normal = format.min_normal](double x) {
      return std::abs(x) < min_normal ? 0 : x;
    });
  };
  std::vector<Tensor> inputs;
  inputs.reserve(step.inputs.size());
  for (const int input : step.inputs)
    inputs.push_back(input < 0 ? Tensor() : flush(simulator.reference(input), input));
  ABSL_ASSIGN_OR_RETURN(const Tensor result, simulator.RunUnsimulated(step, inputs));
  return simulator.MeasureError(flush(result, step.result.step), step.result.step);
}

}  // namespace

absl::Status InspectNodes(const MixedPrecisionSimulator& simulator, const NodeSet& simulated_nodes,
                          const KernelVariant& variant, std::vector<NodePrediction>& predictions) {
  std::vector<double> step_errors(simulator.steps().size());
  const auto record_error = [&](const ProgramStep& step, const Tensor& result) {
    step_errors[step.result.step] = simulator.MeasureError(result, step.result.step);
  };
  ABSL_RETURN_IF_ERROR(
      simulator.Run(simulated_nodes, variant, {.isolates_nodes = true, .visit_step = record_error})
          .status());

  const FloatFormat& format = variant.arithmetic.values;
  for (const ProgramStep& step : simulator.steps()) {
    if (!simulated_nodes[simulator.GetNode(step)]) continue;
    NodePrediction& node = predictions[simulator.GetNode(step)];
    const double error = step_errors[step.result.step];
    if (simulator.EndsNode(step)) node.own_error = error;
    if (!simulator.DependsOnPrecision(step)) continue;
    node.overflow_peak =
        std::max(node.overflow_peak,
                 FindOverflowPeak(simulator, step, variant.arithmetic, error > kMinReportedError));
    if (format.min_normal <= kF32.min_normal) continue;
    ABSL_ASSIGN_OR_RETURN(const double flush_error, MeasureFlushError(simulator, step, format));
    if (flush_error > kMinReportedError) node.flush_error = std::max(node.flush_error, flush_error);
  }
  return absl::OkStatus();
}

}  // namespace verifyop::core
