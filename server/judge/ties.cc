#include "server/judge/ties.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "engines/ops/pool.h"
#include "engines/ops/top_k.h"

namespace verifyop::core {
namespace {

// The range of input elements from which an index result selects.
struct SelectionDomain {
  int64_t length = 0;
  int64_t result_count = 0;  // The number of consecutive results per domain.
};

SelectionDomain GetSelectionDomain(const ProgramStep& step) {
  if (const auto* top = dynamic_cast<const TopK*>(step.primitive.get());
      top != nullptr && top->name() == "top_k_indices") {
    return {top->rows().length, top->shape()[1]};
  }
  const auto* pool = dynamic_cast<const Pool*>(step.primitive.get());
  if (pool == nullptr || pool->params().pooling != PoolKind::kMaxIndex) return {};
  const PoolParams& params = pool->params();
  return {ElementCount(params.x, params.x.size() - params.output_sizes.size()),
          ElementCount(params.output_sizes)};
}

// Returns the output, lazily evaluated with `indices` substituted for the result of `selector`.
Tensor EvaluateOutputWithIndices(const ExpectedOutput& expectation, const ProgramStep& selector,
                                 Tensor indices) {
  const std::vector<ProgramStep>& steps = expectation.reference().program.steps();
  std::vector<Tensor> values = expectation.reference().values;
  values[selector.result.step] = std::move(indices);
  for (int index = selector.result.step + 1; index <= expectation.output().step; ++index) {
    if (steps[index].primitive != nullptr)
      values[index] =
          ComputeReferenceLazily(steps[index].primitive, steps[index].SelectInputs(values));
  }
  return values[expectation.output().step];
}

// Returns the top-k or max-pool index step that the output depends on, or null.
const ProgramStep* FindSelectorStep(const ExpectedOutput& expectation) {
  const Program& program = expectation.reference().program;
  const std::vector<bool> needed = program.FindLiveSteps({expectation.output()});
  const auto selector = std::ranges::find_if(program.steps(), [&](const ProgramStep& step) {
    return needed[step.result.step] && GetSelectionDomain(step).length > 0;
  });
  return selector == program.steps().end() ? nullptr : &*selector;
}

// Returns whether the output derives from `selector` through copies and casts only.
bool IsCopyOfSelector(const ExpectedOutput& expectation, const ProgramStep& selector) {
  const std::vector<ProgramStep>& steps = expectation.reference().program.steps();
  const ProgramStep* step = &steps[expectation.output().step];
  while (step != &selector && step->primitive != nullptr && step->inputs.size() == 1 &&
         (step->primitive->is_copy() || step->primitive->name() == "cast"))
    step = &steps[step->inputs[0]];
  return step == &selector && selector.result.size() == expectation.output().size();
}

}  // namespace

bool IsValidTiedIndex(const ExpectedOutput& expectation, int64_t index, double actual) {
  const ReferenceResult& reference = expectation.reference();
  const ProgramStep* selector = FindSelectorStep(expectation);
  // Nested lazy evaluation can take time exponential in the number of steps.
  constexpr int kMaxStepsAfterSelector = 16;
  if (selector == nullptr ||
      expectation.output().step - selector->result.step > kMaxStepsAfterSelector)
    return true;

  int64_t selector_index = -1;
  double candidate_index = 0;
  const Tensor output = EvaluateOutputWithIndices(
      expectation, *selector,
      Tensor::MakeLazy(selector->result.shape, [&](int64_t first, std::span<double> values) {
        selector_index = first;
        std::ranges::fill(values, candidate_index);
      }));
  output.At(index);
  if (selector_index < 0) return true;

  const SelectionDomain domain = GetSelectionDomain(*selector);
  const int input = selector->inputs[0];
  const int64_t start = selector_index / domain.result_count * domain.length;
  const FloatFormat format = GetArithmeticModel(expectation.criteria().precision).values;
  const auto error_at = [&](int64_t element) {
    const Tensor& input_errors = expectation.errors(input);
    return ComputeOperandError(reference.values[input].At(element), input_errors.present(),
                               input_errors.present() ? input_errors.At(element) : 0, format);
  };
  const int64_t reference_index =
      start + static_cast<int64_t>(reference.values[selector->result.step].At(selector_index));
  const double reference_value = reference.values[input].At(reference_index);
  const double reference_error = error_at(reference_index);
  const auto gives_actual = [&](int64_t candidate) {
    if (std::abs(reference.values[input].At(start + candidate) - reference_value) >
        reference_error + error_at(start + candidate))
      return false;
    candidate_index = static_cast<double>(candidate);
    return output.At(index) == actual;
  };
  // Fast path: most outputs are the indices themselves, which avoids scanning the row.
  if (actual >= 0 && actual < static_cast<double>(domain.length) &&
      gives_actual(static_cast<int64_t>(actual)))
    return true;
  return std::ranges::any_of(std::views::iota(int64_t{0}, domain.length), gives_actual);
}

std::vector<int64_t> FindDuplicateIndices(const ExpectedOutput& expectation, const Tensor& actual) {
  const ProgramStep* selector = FindSelectorStep(expectation);
  if (selector == nullptr || selector->primitive->name() != "top_k_indices" ||
      !IsCopyOfSelector(expectation, *selector))
    return {};
  const int64_t k = GetSelectionDomain(*selector).result_count;
  const auto row_numbers = [k](int64_t first, std::span<double> values) {
    for (double& value : values) value = static_cast<double>(int64_t{first++ / k});
  };
  const std::vector<double> rows =
      EvaluateOutputWithIndices(expectation, *selector,
                                Tensor::MakeLazy(selector->result.shape, row_numbers))
          .ToVector();
  const std::vector<double> actual_indices = actual.ToVector();
  const std::vector<double> expected = expectation.values().ToVector();

  // The reference has no duplicates, so only a row that differs from it can.
  std::set<double> differing_rows;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (actual_indices[i] != expected[i]) differing_rows.insert(rows[i]);
  }
  // Of two elements with the same index, report the one that differs from the reference.
  std::set<std::pair<double, double>> seen;
  std::vector<int64_t> duplicates;
  for (const bool agrees : {true, false}) {
    for (int64_t i = 0; i < actual.size(); ++i) {
      if (!differing_rows.contains(rows[i]) || std::isnan(actual_indices[i]) ||
          (actual_indices[i] == expected[i]) != agrees)
        continue;
      if (!seen.emplace(rows[i], actual_indices[i]).second && !agrees) duplicates.push_back(i);
    }
  }
  return duplicates;
}

}  // namespace verifyop::core
