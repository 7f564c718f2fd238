#include "server/verify/parameters.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "engines/ops/map.h"
#include "engines/program/run.h"

namespace verifyop::core {
namespace {

// A tensor of this many elements fits in a stream's header, in any dtype.
constexpr int64_t kMaxParameterElements = 8192;

// Returns whether `step` is a copy, integer arithmetic or correctly rounded under IEEE 754.
bool IsReproducible(const ProgramStep& step, TensorSpan inputs) {
  if (step.primitive->is_copy()) return true;
  const auto is_float = [](const Tensor& input) {
    return input.present() && IsFloat(input.dtype());
  };
  if (!IsFloat(step.result.dtype) && std::ranges::none_of(inputs, is_float)) return true;
  const auto* map = dynamic_cast<const Map*>(step.primitive.get());
  if (map == nullptr) return false;
  const ElementwiseFunction function = map->params().function;
  return GetFunctionDef(function).error_in_roundoffs == nullptr ||
         function == ElementwiseFunction::kDiv || function == ElementwiseFunction::kSqrt ||
         function == ElementwiseFunction::kMulAdd;
}

}  // namespace

Tensor ParameterEvaluator::Evaluate(const Value& value) {
  std::set<int> uncached_steps;
  for (std::vector<int> pending = {value.step}; !pending.empty();) {
    const int index = pending.back();
    pending.pop_back();
    if (index < 0 || cache_.contains(index) || !uncached_steps.insert(index).second) continue;
    const ProgramStep& step = program_.steps()[index];
    if (step.result.size() > kMaxParameterElements) return {};
    pending.insert(pending.end(), step.inputs.begin(), step.inputs.end());
  }
  for (const int index : uncached_steps) {
    Tensor result = EvaluateStep(program_.steps()[index]);
    if (!result.has_values()) return {};
    cache_[index] = std::move(result);
  }
  return cache_[value.step];
}

Tensor ParameterEvaluator::EvaluateStep(const ProgramStep& step) {
  if (step.primitive == nullptr) return step.input_tensor;
  std::vector<Tensor> inputs;
  inputs.reserve(step.inputs.size());
  for (const int input : step.inputs) inputs.push_back(input < 0 ? Tensor() : cache_[input]);
  remaining_work_ -= step.primitive->work();
  if (remaining_work_ < 0 || !IsReproducible(step, inputs)) return {};
  return ComputeReferenceLazily(step.primitive, std::move(inputs)).ConvertTo(step.result.dtype);
}

}  // namespace verifyop::core
