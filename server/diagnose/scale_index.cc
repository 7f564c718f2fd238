// OPERAND: quantization scales and zero points that are indexed per tensor, along another axis, or
// in blocks of another size.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engines/program/simulated_kernels.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/program_edit.h"
#include "server/diagnose/quantized_steps.h"

namespace verifyop::core {
namespace {

// Maps the flat index of a quantized element to that of its parameter. A result beyond the
// parameters reads as zero.
struct ScaleIndexRule {
  std::function<int64_t(int64_t)> get_index;
  std::string description;
  Attributes parameters;
};

// Adds the rules for `parameters` that have a value per block along one axis of `shape`.
void AddBlockSizeRules(const Shape& shape, const Shape& parameters,
                       std::vector<ScaleIndexRule>& rules) {
  if (parameters.size() != shape.size()) return;
  const auto axis =
      static_cast<size_t>(std::ranges::mismatch(shape, parameters).in1 - shape.begin());
  if (axis == shape.size() || ElementCount(shape, axis + 1) != ElementCount(parameters, axis + 1))
    return;
  const int64_t inner = ElementCount(shape, axis + 1);
  for (int64_t block = 1; block < 2 * shape[axis]; block *= 2) {
    rules.push_back({[=, size = shape[axis], count = parameters[axis]](int64_t index) {
                       const int64_t position = std::min(index / inner % size / block, count - 1);
                       return (index / inner / size * count + position) * inner + index % inner;
                     },
                     absl::StrCat("in blocks of ", block, " along axis ", axis),
                     {{"axis", static_cast<int64_t>(axis)}, {"block_size", block}}});
  }
}

std::vector<ScaleIndexRule> ListScaleIndexRules(const Shape& shape, const Shape& parameters) {
  const int64_t count = ElementCount(parameters);
  std::vector<ScaleIndexRule> rules = {{[](int64_t /*index*/) { return int64_t{0}; },
                                        "per tensor, so that the first applies to all elements"}};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    rules.push_back({[=, inner = ElementCount(shape, axis + 1), size = shape[axis]](int64_t index) {
                       return index / inner % size % count;
                     },
                     absl::StrCat("along axis ", axis, " of ", ToString(shape)),
                     {{"axis", static_cast<int64_t>(axis)}}});
  }
  AddBlockSizeRules(shape, parameters, rules);
  for (int64_t block = 1; block < ElementCount(shape); block *= 2) {
    const std::string unit = block == 1 ? "by element" : absl::StrCat("in flat blocks of ", block);
    rules.push_back(
        {[=](int64_t index) { return index / block % count; }, unit, {{"block_size", block}}});
    rules.push_back({[=](int64_t index) { return index / block; },
                     unit + ", with zeros beyond the last",
                     {{"block_size", block}}});
  }
  return rules;
}

// Returns the scales or zero points of each quantization step that has several, by operand index.
std::map<size_t, Tensor> GetIndexedParameters(const DiagnosisContext& context,
                                              const ProgramStep& step) {
  const Program& program = context.program();
  const bool divides_by_scale =
      AppliesFunction(step, ElementwiseFunction::kDiv) &&
      std::ranges::any_of(
          std::span(program.steps()).subspan(step.result.step) | std::views::take(4),
          [&](const ProgramStep& next) {
            return IsQuantizer(next) && next.inputs[0] == step.result.step;
          });
  std::map<size_t, Tensor> parameters;
  if (!divides_by_scale && !IsQuantizer(step) && !IsZeroPointSubtraction(program, step) &&
      !IsDequantizer(program, step))
    return parameters;
  for (size_t operand = 1; operand < step.inputs.size(); ++operand) {
    const Tensor& source =
        context.values()[FindCopySource(program, step.inputs[operand]).result.step];
    if (source.size() > 1 && source.size() < step.result.size()) parameters[operand] = source;
  }
  return parameters;
}

Value AddMisindexedStep(const DiagnosisContext& context, StepEditor& editor,
                        const ScaleIndexRule& rule) {
  for (const auto& [operand, source] : GetIndexedParameters(context, editor.step())) {
    const auto read = [source, &rule](int64_t first, std::span<double> values) {
      for (double& value : values) {
        const int64_t index = rule.get_index(first++);
        value = index < source.size() ? source.At(index) : 0;
      }
    };
    const DType dtype = editor.input(operand).dtype;
    editor.input(operand) = editor.AddConstant(Tensor::MakeLazy(editor.step().result.shape, read));
    editor.input(operand).dtype = dtype;
  }
  return editor.AddMap(GetPrimitiveAs<Map>(editor.step())->params());
}

}  // namespace

void ExplainByScaleIndex(DiagnosisContext& context) {
  // A scale and a zero point belong together if their tensors have the same shape.
  std::map<Shape, Shape> parameter_shapes;
  const auto collect_shapes = [&](const ProgramStep& step) {
    for (const auto& [operand, source] : GetIndexedParameters(context, step))
      parameter_shapes[step.result.shape] = source.shape();
  };
  std::ranges::for_each(context.program().steps(), collect_shapes);
  for (const auto& [shape, parameters] : parameter_shapes) {
    const std::vector<ScaleIndexRule> rules = ListScaleIndexRules(shape, parameters);
    for (const ScaleIndexRule& rule : rules) {
      // The first rule does not depend on the shape, so it also covers the bias of a convolution.
      const auto matches = [&](const ProgramStep& step) {
        return (step.result.shape == shape || &rule == &rules.front()) &&
               !GetIndexedParameters(context, step).empty();
      };
      if (context.HasExactExplanation(FindingKind::kOperand) ||
          !context.budget().TryConsume(100 * static_cast<double>(context.values().size())))
        return;
      const auto edit = [&](StepEditor& editor) {
        return AddMisindexedStep(context, editor, rule);
      };
      for (const StepGroup& group : FindStepGroups(context, matches)) {
        const std::string fault = "quantization parameters indexed " + rule.description;
        if (context.AddIfConfirmed(
                TestStepEdit(context, group, edit),
                {FindingKind::kOperand, DescribeStepFault(group, fault), rule.parameters}, 1))
          return;
      }
    }
  }
}

}  // namespace verifyop::core
