#include "engines/program/simulation.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <ranges>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/matmul.h"
#include "engines/ops/row_wise.h"
#include "engines/program/approximations.h"
#include "engines/program/simulated_recurrence.h"

namespace verifyop::core {
namespace {

// The operation count that one run aims for. A simulated operation takes about 10 ns.
constexpr double kSimulationWorkBudget = 1 << 17;
constexpr int64_t kMinSegmentCount = 2;
constexpr int64_t kMaxSegmentCount = 128;

// How much of a step's result its consumers read.
struct ReadDemand {
  double read_count = 0;
  double element_count = 0;
};

// Returns how much of its input `input_index` `primitive` reads to satisfy `demand`.
ReadDemand GetInputDemand(const Primitive& primitive, size_t input_index, ReadDemand demand) {
  if (primitive.is_reshape() || primitive.is_elementwise()) return demand;
  const auto fan_in = static_cast<double>(primitive.fan_in());
  const bool reads_rows = dynamic_cast<const RowWisePrimitive*>(&primitive) != nullptr ||
                          (input_index == 0 && dynamic_cast<const MatMul*>(&primitive) != nullptr);
  if (!reads_rows) return {demand.element_count * fan_in, demand.element_count * fan_in};
  const auto width = static_cast<double>(std::max<int64_t>(primitive.shape().back(), 1));
  const double row_count = std::max(demand.read_count, demand.element_count / width);
  return {row_count, row_count * fan_in};
}

Tensor ZeroLastChannels(const std::shared_ptr<const SumOfProducts>& sum, const Tensor& weights,
                        int64_t channel_count) {
  TermLayout layout;
  sum->GetTermLayout(0, layout);
  return Tensor::MakeLazy(weights.shape(), [=, end = layout.channels - channel_count](
                                               int64_t first, std::span<double> values) {
    weights.Read(first, values);
    for (double& value : values) value = sum->GetWeightPosition(first++).channel < end ? value : 0;
  });
}

}  // namespace

std::vector<KernelVariant> ListKernelVariants(const ArithmeticModel& arithmetic, int count,
                                              bool may_flush_results) {
  std::vector<KernelVariant> variants;
  variants.reserve(count);
  for (int i = 0; i < count; ++i) {
    const bool flushes = i % 4 >= 2;
    variants.push_back({.arithmetic = arithmetic,
                        .rounds_results = true,
                        .grid_scale = 1 + static_cast<double>(i) / (count + 0.37),
                        .seed = static_cast<uint64_t>(i),
                        .sum_order = i % 3,
                        .fuses = i % 2 == 1,
                        .reorders = i >= count / 2,
                        .flushes_operands = flushes,
                        .flushes_results = flushes && may_flush_results,
                        .truncates_factors = i % 4 == 1});
  }
  return variants;
}

ProgramSimulator::ProgramSimulator(const Program& program, const Value& output,
                                   TensorSpan term_norms, const RunOptions& options,
                                   bool samples_output, ApproximationSet approximations)
    : program_(program),
      output_step_(output.step),
      term_norms_(term_norms),
      options_(options),
      approximations_(std::move(approximations)),
      segment_count_(kMaxSegmentCount),
      live_(program.FindLiveSteps({output})),
      stored_(live_.size(), true) {
  if (!samples_output || std::ranges::count(live_, true) > kMaxLazyStepCount) return;
  // Use the largest sample that is within the budget, or nearly as cheap as the smallest one.
  segment_count_ = kMinSegmentCount;
  const double max_work = std::max(kSimulationWorkBudget, 1.5 * PlanStorage());
  segment_count_ = kMaxSegmentCount;
  while (PlanStorage() > max_work) segment_count_ /= 2;
}

double ProgramSimulator::PlanStorage() {
  std::vector<ReadDemand> demands(live_.size());
  demands[output_step_] = {static_cast<double>(segment_count_),
                           static_cast<double>(segment_count_ * kSegmentLength)};
  double work = 0;
  for (const ProgramStep& step : program_.steps() | std::views::reverse) {
    if (!live_[step.result.step] || step.primitive == nullptr) continue;
    ReadDemand demand = demands[step.result.step];
    const auto size = static_cast<double>(step.result.size());
    stored_[step.result.step] = demand.element_count >= size;
    if (stored_[step.result.step]) demand = {std::ceil(size / kBlockSize), size};
    const bool is_row_wise = dynamic_cast<const RowWisePrimitive*>(step.primitive.get()) != nullptr;
    work += is_row_wise ? GetInputDemand(*step.primitive, 0, demand).element_count
                        : demand.element_count * static_cast<double>(step.primitive->fan_in());
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] < 0) continue;
      const ReadDemand input_demand = GetInputDemand(*step.primitive, i, demand);
      demands[step.inputs[i]].read_count += input_demand.read_count;
      demands[step.inputs[i]].element_count += input_demand.element_count;
    }
  }
  return work;
}

bool ProgramSimulator::IsLargeSum(const ProgramStep& step) const {
  constexpr int64_t kMinElementCount = 256;
  return stored_[step.result.step] && step.result.size() > kMinElementCount &&
         step.primitive->work() > 2 * kSimulationWorkBudget &&
         dynamic_cast<const SumOfProducts*>(step.primitive.get()) != nullptr;
}

absl::StatusOr<Tensor> ProgramSimulator::Run(const KernelVariant& variant) const {
  return RunWithoutLastChannels(variant, /*step=*/-1, /*channel_count=*/0);
}

absl::StatusOr<Tensor> ProgramSimulator::RunWithoutLastChannels(const KernelVariant& variant,
                                                                int step,
                                                                int64_t channel_count) const {
  std::vector<int> last_consumers(live_.size());
  for (const ProgramStep& consumer : program_.steps()) {
    for (const int input : consumer.inputs) {
      if (input >= 0 && live_[consumer.result.step]) last_consumers[input] = consumer.result.step;
    }
  }
  std::vector<Tensor> values(live_.size());
  for (const ProgramStep& current : program_.steps()) {
    const int index = current.result.step;
    if (!live_[index]) continue;
    if (options_.cancelled()) return absl::CancelledError("the check was cancelled");
    if (current.primitive == nullptr) {
      values[index] = SimulateInput(current, variant);
      continue;
    }
    std::vector<Tensor> inputs = current.SelectInputs(values);
    for (const int input : current.inputs) {
      if (input >= 0 && last_consumers[input] == index) values[input] = {};
    }
    if (index == step) {
      inputs[1] = ZeroLastChannels(std::static_pointer_cast<const SumOfProducts>(current.primitive),
                                   inputs[1], channel_count);
    }
    ABSL_ASSIGN_OR_RETURN(values[index], RunStep(current, std::move(inputs), variant));
  }
  return values[output_step_];
}

absl::StatusOr<Tensor> ProgramSimulator::RunStep(const ProgramStep& step,
                                                 std::vector<Tensor> inputs,
                                                 const KernelVariant& variant) const {
  const int index = step.result.step;
  Tensor result;
  const Tensor first_input = inputs.empty() ? Tensor() : inputs[0];
  if (const Recurrence* recurrence = GetRecurrence(step)) {
    ABSL_ASSIGN_OR_RETURN(result, SimulateRecurrence(*recurrence, std::move(inputs), variant,
                                                     approximations_, MakeComputeFn(options_)));
  } else if (!IsLargeSum(step)) {
    result = SimulateStep(step, std::move(inputs), variant);
  } else if (IsFloat(step.result.dtype)) {
    ABSL_ASSIGN_OR_RETURN(result, SimulateLargeSum(step, std::move(inputs), term_norms_[index],
                                                   variant, MakeComputeFn(options_)));
  } else {
    for (Tensor& input : inputs) input = input.ConvertTo(DType::kF64);
    ABSL_ASSIGN_OR_RETURN(result, MakeComputeFn(options_)(*step.primitive, inputs));
  }
  for (const Approximation approximation : approximations_) {
    if (!variant.rounds_results || !CanUseApproximation(step, approximation)) continue;
    result = SimulateApproximation(step, approximation, {first_input, result, term_norms_[index]},
                                   variant);
  }
  if (stored_[index] && !result.stored()) {
    const Tensor lazy = result;
    result = Materialize(DType::kF64, lazy.shape(), 8 * step.primitive->fan_in(),
                         [&](int64_t first, std::span<double> block) { lazy.Read(first, block); });
  }
  return result;
}

}  // namespace verifyop::core
