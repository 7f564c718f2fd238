// ATTRIBUTE: the result with an attention mask that is offset, or applied to whole tiles.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engines/ops/softmax.h"
#include "engines/program/simulated_kernels.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/program_edit.h"
#include "server/diagnose/regions.h"

namespace verifyop::core {
namespace {

// The mask position that a faulty kernel reads for a query row and a key column.
struct MaskFault {
  std::function<std::pair<int64_t, int64_t>(int64_t row, int64_t column)> get_position;
  std::string description;
  Attributes parameters;
};

std::vector<MaskFault> ListMaskFaults(int64_t row_count, int64_t column_count) {
  constexpr int64_t kMaxTileSize = 256;
  std::vector<MaskFault> faults;
  // A mask may be aligned to the first or to the last key.
  const int64_t extra_count = column_count - row_count;
  for (const int64_t offset : std::set<int64_t>{-2, -1, 1, 2, extra_count, -extra_count}) {
    if (offset == 0) continue;
    faults.push_back({[=](int64_t row, int64_t column) { return std::pair(row, column - offset); },
                      absl::StrCat("the mask moved ", FormatCount(std::abs(offset), "key"),
                                   " toward the ", offset > 0 ? "end" : "start"),
                      {{"attribute", "mask offset"}, {"given", int64_t{0}}, {"used", offset}}});
  }
  for (int64_t tile = 2; tile < std::max(row_count, column_count) && tile <= kMaxTileSize;
       tile *= 2) {
    const auto add = [&](auto get_position, const char* element, const char* elements) {
      faults.push_back({get_position,
                        absl::StrCat("the mask of the ", element, " in each tile of ", tile, " ",
                                     elements, " applied to the whole tile"),
                        {{"attribute", "mask tile"}, {"given", int64_t{1}}, {"used", tile}}});
    };
    using Position = std::pair<int64_t, int64_t>;
    add([=](int64_t r, int64_t c) { return Position(std::min(r | (tile - 1), row_count - 1), c); },
        "last row", "queries");
    add([=](int64_t r, int64_t c) { return Position(r / tile * tile, c); }, "first row", "queries");
    add([=](int64_t r, int64_t c) { return Position(r, c / tile * tile); }, "first column", "keys");
  }
  return faults;
}

// Returns the index of the operand of `step` that is a mask: the condition of a selection, or a
// bias that hides elements and is not itself a selection.
std::optional<size_t> FindMaskOperand(const DiagnosisContext& context, const ProgramStep& step) {
  constexpr double kMaxMaskBias = -1e4;
  const auto is_matrix = [&](size_t operand) {
    const Shape& shape = context.values()[step.inputs[operand]].shape();
    return shape.size() >= 2 && shape.back() > 1;
  };
  if (AppliesFunction(step, ElementwiseFunction::kSelect))
    return is_matrix(0) ? std::optional<size_t>(0) : std::nullopt;
  if (!AppliesFunction(step, ElementwiseFunction::kAdd) &&
      !AppliesFunction(step, ElementwiseFunction::kMulAdd))
    return std::nullopt;
  for (size_t operand = step.inputs.size(); operand-- > 0;) {
    const Tensor& bias = context.values()[step.inputs[operand]];
    if (!is_matrix(operand) || AppliesFunction(context.program().steps()[step.inputs[operand]],
                                               ElementwiseFunction::kSelect))
      continue;
    // A causal or a padding mask hides the last key from the first or the last query.
    if (bias.At(bias.shape().back() - 1) <= kMaxMaskBias ||
        bias.At(bias.size() - 1) <= kMaxMaskBias)
      return operand;
  }
  return std::nullopt;
}

// Keys before the first are like the first, and those beyond the last are hidden.
Tensor ApplyMaskFault(const Tensor& mask, bool is_condition, const MaskFault& fault) {
  const int64_t column_count = mask.shape().back();
  const int64_t matrix_size = ElementCount(mask.shape(), mask.rank() - 2);
  const double hidden = !is_condition ? -kInf : mask.At(matrix_size - column_count) == 0 ? 1 : 0;
  return TransformLazily(mask, [=](int64_t index, double /*value*/) {
    const int64_t offset = index % matrix_size;
    const auto [row, column] = fault.get_position(offset / column_count, offset % column_count);
    if (column >= column_count) return hidden;
    return mask.At(index - offset + row * column_count + std::max<int64_t>(column, 0));
  });
}

}  // namespace

void ExplainByMask(DiagnosisContext& context) {
  const std::vector<ProgramStep>& steps = context.program().steps();
  if (std::ranges::none_of(steps, GetPrimitiveAs<Softmax>)) return;
  const auto has_mask = [&](const ProgramStep& step) {
    return FindMaskOperand(context, step).has_value();
  };
  const auto get_mask = [&](const ProgramStep& step) -> const Tensor& {
    return context.values()[step.inputs[*FindMaskOperand(context, step)]];
  };
  for (const StepGroup& group : FindStepGroups(context, has_mask)) {
    const Shape& shape = get_mask(steps[group.steps.back()]).shape();
    for (const MaskFault& fault : ListMaskFaults(shape[shape.size() - 2], shape.back())) {
      const auto edit = [&](StepEditor& editor) {
        const Tensor& mask = get_mask(editor.step());
        if (mask.shape() == shape) {
          const bool is_condition = AppliesFunction(editor.step(), ElementwiseFunction::kSelect);
          editor.input(*FindMaskOperand(context, editor.step())) =
              editor.AddConstant(ApplyMaskFault(mask, is_condition, fault));
        }
        return editor.AddOriginal();
      };
      if (context.AddIfConfirmed(TestStepEdit(context, group, edit),
                                 {FindingKind::kAttribute,
                                  DescribeStepFault(group, fault.description), fault.parameters},
                                 1))
        return;
    }
  }
}

}  // namespace verifyop::core
