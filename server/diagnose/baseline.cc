#include "server/diagnose/baseline.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "engines/blocks.h"
#include "engines/program/audit.h"
#include "engines/program/run.h"

namespace verifyop::core {
namespace {

// Returns the keys of the inputs that lowering reads, which a device does not round.
std::set<std::string> ListParameterInputs(const Request& request, const LoweredRequest& lowered) {
  std::set<std::string> keys;
  for (size_t node = 0; node < request.nodes.size(); ++node) {
    for (const int index : lowered.nodes[node].parameter_inputs)
      keys.insert(request.nodes[node].inputs[index]);
  }
  return keys;
}

// Returns nullopt if no input is finer than `format`.
std::optional<RoundedBaseline> ComputeRoundedBaseline(const Request& request,
                                                      const LoweredRequest& lowered,
                                                      const ReferenceResult& reference,
                                                      const FloatFormat& format) {
  RoundedBaseline baseline = {request, reference.program};
  const std::set<std::string> parameter_keys = ListParameterInputs(request, lowered);
  std::map<std::pair<const void*, Shape>, Tensor> rounded_inputs;
  for (auto& [key, input] : baseline.request.inputs) {
    Tensor& tensor = input.tensor;
    if (!tensor.stored() || !IsFloat(tensor.dtype()) || parameter_keys.contains(key) ||
        GetFloatFormat(tensor.dtype()).roundoff >= format.roundoff)
      continue;
    const auto round = [format](double x) { return format.Round(x); };
    tensor = rounded_inputs[{tensor.data(), tensor.shape()}] =
        MapElements(tensor, round).ConvertTo(tensor.dtype());
  }
  if (rounded_inputs.empty()) return std::nullopt;
  for (int index = 0; index < std::ssize(baseline.program.steps()); ++index) {
    Tensor& input = baseline.program.step(index).input_tensor;
    const auto found = rounded_inputs.find({input.data(), input.shape()});
    if (input.present() && found != rounded_inputs.end()) input = found->second;
  }
  RunOptions options = reference.options;
  options.audit = false;
  absl::StatusOr<ExecutionTrace> trace = RunProgram(baseline.program, options);
  if (!trace.ok()) return std::nullopt;
  baseline.values = std::move(trace->values);
  return baseline;
}

// Uses the sum of logarithms, in which the few large errors of a fault have little weight.
double ComputeLogDistance(const Tensor& actual, const Tensor& values, const FloatFormat& format) {
  constexpr int64_t kSampleSize = 1024;
  double distance = 0;
  for (const int64_t index : SampleElementIndices(actual.shape(), kSampleSize)) {
    const double value = actual.At(index);
    const double error = std::abs(value - values.At(index)) / format.Ulp(value);
    if (std::isfinite(error)) distance += std::log1p(error);
  }
  return distance;
}

}  // namespace

std::optional<RoundedBaseline> FindRoundedBaseline(
    const Request& request, const LoweredRequest& lowered, const ExpectedOutput& expectation,
    const Tensor& actual, const std::vector<FloatFormat>& formats, WorkBudget& budget) {
  if (expectation.is_exact() || formats.empty()) return std::nullopt;
  const ReferenceResult& reference = expectation.reference();
  double cost = EstimateLoweringCost(request, lowered.program) + EstimateRunCost(reference.program);
  for (const auto& [key, input] : request.inputs) cost += static_cast<double>(input.tensor.size());

  const FloatFormat& result_format = expectation.result_format();
  const int output_step = expectation.output().step;
  std::optional<RoundedBaseline> best;
  // A fault moves the distances by chance, so exact operands must be closer by more than that. Each
  // element's difference has a standard deviation below 1/4.
  const double margin = std::sqrt(static_cast<double>(std::min<int64_t>(actual.size(), 1024))) / 2;
  double best_distance = ComputeLogDistance(actual, expectation.values(), result_format) + margin;
  for (const FloatFormat& format : formats) {
    if (!budget.TryConsume(cost)) break;
    std::optional candidate = ComputeRoundedBaseline(request, lowered, reference, format);
    if (!candidate) continue;
    const double distance =
        ComputeLogDistance(actual, candidate->values[output_step], result_format);
    if (distance >= best_distance) continue;
    best_distance = distance - margin;
    best = std::move(candidate);
  }
  return best;
}

}  // namespace verifyop::core
