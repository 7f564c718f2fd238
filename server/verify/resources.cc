#include "server/verify/resources.h"

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <vector>

#include "engines/program/streaming.h"
#include "server/report/report.h"

namespace verifyop::core {

namespace {

// The bookkeeping of one step or output, whatever its size.
constexpr double kBytesPerStep = 1024;
constexpr double kOperationsPerStep = 256;
constexpr double kBytesPerOutput = 4096;

// Each output is judged with its own error bounds. Returns what one more output adds for the steps
// that several outputs depend on.
RequestCost EstimateSharedStepCost(const LoweredRequest& lowered) {
  constexpr int kNoOutput = -1;
  constexpr int kSeveralOutputs = -2;
  constexpr double kBytesPerErrorBound = 8;
  const std::vector<ProgramStep>& steps = lowered.program.steps();
  std::vector<int> dependent_output(steps.size(), kNoOutput);
  const auto add_dependent = [&](int step, int output) {
    if (step < 0) return;
    int& known = dependent_output[step];
    known = known == kNoOutput || known == output ? output : kSeveralOutputs;
  };
  for (int index = 0; index < std::ssize(lowered.outputs); ++index)
    add_dependent(lowered.outputs[index].step, index);

  RequestCost cost;
  for (const ProgramStep& step : steps | std::views::reverse) {
    const int output = dependent_output[step.result.step];
    if (output == kNoOutput) continue;
    for (const int input : step.inputs) add_dependent(input, output);
    if (output != kSeveralOutputs) continue;
    cost.bytes += kBytesPerStep;
    cost.operations += kOperationsPerStep;
    if (step.primitive == nullptr || step.primitive->is_reshape()) continue;
    cost.bytes += kBytesPerErrorBound * static_cast<double>(CountResidentElements(step));
    cost.operations += step.primitive->work();
  }
  return cost;
}

}  // namespace

RequestCost EstimateRequestCost(const LoweredRequest& lowered) {
  // The input's f32 copy or its squares, and the library's reordered copy of that.
  constexpr double kBytesPerInputElement = 8;
  // The value on each engine, the term norm, and the overridden value and allowance.
  constexpr double kBytesPerResultElement = 24;
  // Two factors and a term, with their errors, on a few threads.
  constexpr double kBytesPerTerm = 256;

  RequestCost cost = {.bytes = lowered.expected_bytes,
                      .operations = lowered.program.EstimateWork()};
  for (const ProgramStep& step : lowered.program.steps()) {
    const auto element_count = static_cast<double>(CountResidentElements(step));
    cost.bytes += kBytesPerStep;
    cost.operations += kOperationsPerStep;
    if (step.primitive == nullptr) {
      cost.operations += element_count;
      const bool is_lazy =
          step.is_streamed && step.input_tensor.has_values() && !step.input_tensor.stored();
      cost.bytes += (is_lazy ? 0 : static_cast<double>(step.input_tensor.bytes())) +
                    kBytesPerInputElement * element_count;
    } else if (!step.primitive->is_reshape()) {
      cost.bytes += kBytesPerResultElement * element_count;
      if (!step.primitive->is_copy())
        cost.bytes += kBytesPerTerm * static_cast<double>(step.primitive->fan_in());
    }
  }
  for (const RequestTensor& actual : lowered.actual)
    cost.bytes += kBytesPerOutput + static_cast<double>(actual.tensor.bytes());
  if (lowered.outputs.size() > 1) {
    const RequestCost shared = EstimateSharedStepCost(lowered);
    // Only the bounds of the outputs that the device sent stay in memory.
    const auto sent_count = std::ranges::count_if(
        lowered.actual, [](const RequestTensor& actual) { return actual.tensor.present(); });
    cost.bytes += shared.bytes * static_cast<double>(std::max<std::ptrdiff_t>(sent_count - 1, 0));
    cost.operations += shared.operations * static_cast<double>(lowered.outputs.size() - 1);
  }
  for (const Value& output : lowered.outputs) {
    cost.result_bytes += static_cast<double>(output.size() * SizeOf(GetResultDType(output.dtype)));
  }
  // The other interpretations are computed while the first stays in memory.
  if (lowered.ambiguity) {
    cost.bytes *= 2;
    cost.operations *= static_cast<double>(lowered.ambiguity->interpretations.size());
  }
  return cost;
}

}  // namespace verifyop::core
