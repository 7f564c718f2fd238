#include "engines/program/program.h"

#include <utility>

#include "base/errors.h"

namespace verifyop::core {

std::vector<Tensor> ProgramStep::SelectInputs(const std::vector<Tensor>& by_step) const {
  std::vector<Tensor> selected;
  selected.reserve(inputs.size());
  for (const int input : inputs) selected.push_back(input < 0 ? Tensor() : by_step[input]);
  return selected;
}

ArithmeticModel ProgramStep::AdjustArithmetic(ArithmeticModel claimed) const {
  if (factor_format) claimed.factors = GetCoarserFormat(claimed.factors, *factor_format);
  // The tensors' dtype may be wider than the claimed format that the device stores them in.
  if (sum_format) claimed.sums = GetCoarserFormat(claimed.values, *sum_format);
  return claimed;
}

Value Program::AddInput(Tensor tensor, Tolerance uncertainty) {
  if (!tensor.present()) return {};
  Value result = {static_cast<int>(steps_.size()), tensor.dtype(), tensor.shape()};
  steps_.push_back(
      {.result = result, .input_tensor = std::move(tensor), .uncertainty = uncertainty});
  return result;
}

absl::StatusOr<Value> Program::AddStep(PrimitivePtr primitive, const std::vector<Value>& inputs,
                                       DType dtype) {
  if (!IsValidShape(primitive->shape())) {
    return InvalidArgumentError("the result's shape ", ToString(primitive->shape()), " overflows");
  }
  // Lowering precedes admission control, and one node can add thousands of steps.
  constexpr size_t kMaxStepCount = 1 << 17;
  if (steps_.size() >= kMaxStepCount) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the request lowers to more than ", kMaxStepCount, " steps"));
  }
  ProgramStep step = {.result = {static_cast<int>(steps_.size()), dtype, primitive->shape()},
                      .primitive = std::move(primitive)};
  for (const Value& input : inputs) step.inputs.push_back(input.step);
  return steps_.emplace_back(std::move(step)).result;
}

std::vector<bool> Program::FindLiveSteps(const std::vector<Value>& results) const {
  std::vector<bool> live(steps_.size());
  for (const Value& result : results) {
    if (result.present()) live[result.step] = true;
  }
  for (size_t index = steps_.size(); index-- > 0;) {
    for (const int input : steps_[index].inputs) {
      if (live[index] && input >= 0) live[input] = true;
    }
  }
  return live;
}

double Program::EstimateWork() const {
  double work = 0;
  for (const ProgramStep& step : steps_) {
    if (step.primitive != nullptr && !step.primitive->is_reshape()) work += step.primitive->work();
  }
  return work;
}

}  // namespace verifyop::core
