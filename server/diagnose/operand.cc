// OPERAND: the result with an operand repeated, swapped or broadcast wrongly, or an operand itself.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engines/ops/broadcast.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {
namespace {

void AddOperandExplanation(DiagnosisContext& context, std::optional<PredictionFit> fit,
                           const DataInput& input, const std::string& description,
                           Attributes parameters = {}) {
  if (!fit) return;
  parameters["input"] = int64_t{input.index};
  context.AddExplanation(
      {{FindingKind::kOperand, absl::StrCat("The output is the result with ", description, "."),
        std::move(parameters)},
       *fit,
       1});
}

void TryOperandSwaps(DiagnosisContext& context, const DataInput& a, const DataInput& b) {
  const Attributes other = {{"other_input", int64_t{b.index}}};
  if (a.tensor.shape() == b.tensor.shape()) {
    AddOperandExplanation(context, TestWithInput(context, a, b.tensor), a,
                          absl::StrCat(b.description, " used in place of ", a.description), other);
  }
  if (a.key > b.key) return;
  std::optional<ModifiedRun> rerun = ModifiedRun::Create(
      context, [&](Request& request) { std::swap(request.inputs[a.key], request.inputs[b.key]); });
  AddOperandExplanation(context, rerun ? rerun->TestAgainstOutput() : std::nullopt, a,
                        absl::StrCat(a.description, " and ", b.description, " swapped"), other);
}

// Tests a stride of 0 on each axis of `input`, which repeats its first slice.
void TryZeroStrides(DiagnosisContext& context, const DataInput& input) {
  const Shape& shape = input.tensor.shape();
  int axis_count = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    ++axis_count;
    Shape strides = DenseStrides(shape);
    strides[axis] = 0;
    AddOperandExplanation(
        context, TestWithInput(context, input, MakeStridedView(input.tensor, shape, strides)),
        input, absl::StrCat("index 0 of ", input.description, " repeated along its axis ", axis),
        {{"axis", static_cast<int64_t>(axis)}});
  }
  if (axis_count > 1) {
    AddOperandExplanation(
        context,
        TestWithInput(context, input, MakeStridedView(input.tensor, shape, Shape(shape.size(), 0))),
        input, absl::StrCat("the first element of ", input.description, " used for all"));
  }
}

// Tests incorrect ways to broadcast `input` over the output.
void TryBroadcasts(DiagnosisContext& context, const DataInput& input) {
  const Shape& output_shape = context.shape();
  const int64_t size = input.tensor.size();
  const int64_t output_size = context.expected().size();
  if (size == 1 || size >= output_size) return;
  for (size_t axis = 0; axis < output_shape.size(); ++axis) {
    Shape broadcast_shape(output_shape.size(), 1);
    broadcast_shape[axis] = size;
    if (output_shape[axis] != size) continue;
    AddOperandExplanation(
        context, TestWithInput(context, input, input.tensor.WithShape(broadcast_shape)), input,
        absl::StrCat(input.description, " applied along axis ", axis, " of the output"),
        {{"axis", static_cast<int64_t>(axis)}});
  }
  if (output_size % size != 0 || context.HasExactExplanation()) return;
  AddOperandExplanation(
      context,
      TestWithInput(context, input,
                    MakeStridedView(input.tensor, {output_size / size, size}, {0, 1})
                        .WithShape(output_shape)),
      input, input.description + " repeated end to end instead of broadcast");
  AddOperandExplanation(
      context,
      TestWithInput(context, input,
                    MakeStridedView(input.tensor, {size, output_size / size}, {1, 0})
                        .WithShape(output_shape)),
      input,
      absl::StrCat("each element of ", input.description,
                   " repeated in place instead of broadcast"));
}

}  // namespace

void ExplainByCopiedInput(DiagnosisContext& context) {
  for (const DataInput& input : ListDataInputs(context)) {
    const bool has_same_size = input.tensor.size() == context.expected().size();
    if (!has_same_size &&
        (input.tensor.size() == 1 ||
         BroadcastShapes(input.tensor.shape(), context.shape()).value_or(Shape{-1}) !=
             context.shape()))
      continue;
    const Tensor predicted =
        has_same_size
            ? input.tensor.WithShape(context.shape())
            : MakeStridedView(input.tensor, context.shape(),
                              GetBroadcastStrides(input.tensor.shape(), context.shape().size()));
    if (context.AddIfConfirmed(
            context.TestHypothesis({predicted}),
            {FindingKind::kOperand,
             absl::StrCat("The output equals ", input.description,
                          has_same_size ? "." : ", broadcast."),
             {{"input", int64_t{input.index}}, {"effect", "copy"}},
             "Check that the operator ran, and that its output does not share a buffer with that "
             "input."}))
      return;
  }
}

void ExplainByOperand(DiagnosisContext& context) {
  const std::vector<DataInput> inputs = ListDataInputs(context);
  for (const DataInput& input : inputs) {
    for (const DataInput& other : inputs) {
      if (other.key != input.key) TryOperandSwaps(context, input, other);
    }
    TryZeroStrides(context, input);
    TryBroadcasts(context, input);
  }
}

}  // namespace verifyop::core
