#include "server/judge/simulated_output.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/deviations.h"
#include "engines/ops/rounding.h"
#include "engines/program/recurrence.h"
#include "engines/program/simulation.h"

namespace verifyop::core {
namespace {

constexpr int kMaxSumCount = 3;  // Of a program that is not deep, as in attention.

// The longest path from an input to a step.
struct ErrorPath {
  bool is_inexact = false;
  int sum_count = 0;
  int requantization_count = 0;
};

bool IsSum(const Primitive& primitive) {
  constexpr int64_t kMaxElementwiseFanIn = 4;
  return primitive.rounds_sum() && primitive.fan_in() > kMaxElementwiseFanIn;
}

ErrorPath FindLongestErrorPath(const Program& program, const Value& output) {
  std::vector<ErrorPath> paths(program.steps().size());
  for (const ProgramStep& step : program.steps()) {
    if (step.primitive == nullptr) continue;
    ErrorPath& path = paths[step.result.step];
    for (const int input : step.inputs) {
      if (input < 0) continue;
      path = {path.is_inexact || paths[input].is_inexact,
              std::max(path.sum_count, paths[input].sum_count),
              std::max(path.requantization_count, paths[input].requantization_count)};
    }
    if (step.primitive->is_copy()) continue;
    path.is_inexact = path.is_inexact || IsFloat(step.result.dtype);
    if (path.is_inexact && IsSum(*step.primitive)) ++path.sum_count;
    if (GetRecurrence(step) != nullptr) path.sum_count += kMaxSumCount;
    if (AppliesFunction(step, ElementwiseFunction::kRequantize)) ++path.requantization_count;
  }
  return paths[output.step];
}

// Returns, for each element of `errors`, the largest RMS of the whole tensor and of the lines
// through that element, one along each axis. `norm` is the Euclidean norm of `errors`.
std::vector<double> PoolErrorsAlongAxes(const std::vector<double>& errors, const Shape& shape,
                                        double norm) {
  constexpr int64_t kMinLineLength = 8;
  const int64_t size = std::ssize(errors);
  std::vector<double> pooled(size, norm / std::sqrt(static_cast<double>(size)));
  for (size_t axis = 0; axis < shape.size() && norm > 0; ++axis) {
    const int64_t length = shape[axis];
    if (length < kMinLineLength) continue;
    const int64_t stride = ElementCount(shape, axis + 1);
    const auto get_line = [&](int64_t i) { return i / (length * stride) * stride + i % stride; };
    std::vector<double> squares(size / length);
    for (int64_t i = 0; i < size; ++i) squares[get_line(i)] += std::pow(errors[i] / norm, 2);
    for (int64_t i = 0; i < size; ++i) {
      pooled[i] =
          std::max(pooled[i], norm * std::sqrt(squares[get_line(i)] / static_cast<double>(length)));
    }
  }
  return pooled;
}

}  // namespace

int CountSumsInSeries(const Program& program, const Value& output) {
  return FindLongestErrorPath(program, output).sum_count;
}

bool IsDeepProgram(const Program& program, const Value& output) {
  const ErrorPath path = FindLongestErrorPath(program, output);
  return path.sum_count > kMaxSumCount || path.requantization_count > 1;
}

absl::StatusOr<SimulatedOutput> SimulateWholeOutput(const ReferenceResult& reference,
                                                    const Value& output, Precision precision,
                                                    const ApproximationSet& approximations) {
  constexpr double kMaxWorkForMoreRuns = 1 << 20;
  const int run_count = reference.program.EstimateWork() <= kMaxWorkForMoreRuns ? 8 : 4;
  const ProgramSimulator simulator(reference.program, output, reference.term_norms,
                                   reference.options, /*samples_output=*/false, approximations);
  const ArithmeticModel arithmetic = GetArithmeticModel(precision);
  SimulatedOutput simulated;
  ABSL_ASSIGN_OR_RETURN(simulated.on_rounded_operands, simulator.Run({arithmetic}));
  for (const KernelVariant& variant :
       ListKernelVariants(arithmetic, run_count, /*may_flush_results=*/true)) {
    ABSL_ASSIGN_OR_RETURN(simulated.runs.emplace_back(), simulator.Run(variant));
  }
  return simulated;
}

Tensor ComputeSimulatedErrorBound(const SimulatedOutput& simulated, const Tensor& expected) {
  std::vector<double> bounds(expected.size());
  const std::vector<double> y = expected.ToVector();
  for (const Tensor& run : simulated.runs) {
    const std::vector<double> values = run.ToVector();
    for (size_t i = 0; i < y.size(); ++i)
      bounds[i] = std::max(bounds[i], SanitizeError(std::abs(values[i] - y[i]), BoundKind::kRms));
  }
  // A few runs can underestimate one element's deviation by far. So each element also gets the
  // typical deviation, in absolute terms and in proportion to its value. One token or channel can
  // have many times the deviation of the others.
  double bound_norm = 0;
  double value_norm = 0;
  for (size_t i = 0; i < y.size(); ++i) {
    bound_norm = std::hypot(bound_norm, bounds[i]);
    if (std::isfinite(y[i])) value_norm = std::hypot(value_norm, y[i]);
  }
  const std::vector<double> typical = PoolErrorsAlongAxes(bounds, expected.shape(), bound_norm);
  const double relative = value_norm > 0 ? bound_norm / value_norm : 0;
  for (size_t i = 0; i < y.size(); ++i)
    bounds[i] = kSigmaCount * (bounds[i] + typical[i] + relative * std::abs(y[i]));
  return Tensor::FromValues(DType::kF64, expected.shape(), bounds);
}

const ProgramStep* FindOutputQuantizer(const Program& program, const Value& output) {
  using enum ElementwiseFunction;
  for (const ProgramStep* step = &program.steps()[output.step];
       !step->inputs.empty() && step->inputs[0] >= 0 && step->result.size() == output.size();
       step = &program.steps()[step->inputs[0]]) {
    const auto applies = [&](ElementwiseFunction function) {
      return AppliesFunction(*step, function);
    };
    if (applies(kRequantize) || applies(kQuantize) || applies(kQuantizeAway)) return step;
    const bool dequantizes =
        (applies(kSub) || applies(kMul)) && !IsFloat(program.steps()[step->inputs[0]].result.dtype);
    if (!dequantizes && !applies(kCast) && !step->primitive->is_reshape()) break;
  }
  return nullptr;
}

}  // namespace verifyop::core
