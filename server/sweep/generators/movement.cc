// Operators that rearrange, repeat, pad, join and split.

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

// Sets ggml's per-axis arguments base_name0 to base_name3, numbered from the last axis. Axes beyond
// `values` get `fill_value`.
void SetGgmlAxisArguments(CaseBuilder& builder, std::string_view base_name, const Ints& values,
                          int64_t fill_value) {
  for (size_t ggml_axis = 0; ggml_axis < 4; ++ggml_axis)
    builder.SetArgument(
        absl::StrCat(base_name, ggml_axis),
        ggml_axis < values.size() ? values[values.size() - 1 - ggml_axis] : fill_value);
}

void GeneratePermute(CaseBuilder& builder) {
  const bool is_ggml = builder.MatchesOp("ggml/*");
  const Shape shape = builder.ChooseShape(is_ggml ? 4 : 2);
  Ints order = MakeAxisRange(builder.MatchesOp("keras/*") ? 1 : 0, std::ssize(shape));
  for (size_t axis = 0; axis + 1 < order.size(); ++axis) {
    const int64_t last = std::ssize(order) - 1 - static_cast<int64_t>(axis);
    std::swap(
        order[axis],
        order[axis + builder.chooser().ChooseCount(MakeAxisName("swap ahead by", axis), 0, last)]);
  }
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("perm dims axes", order);
  for (size_t ggml_axis = 0; ggml_axis < order.size(); ++ggml_axis)
    builder.SetArgument(absl::StrCat("axis", ggml_axis), order[ggml_axis]);
}

void GenerateReshape(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.AddRuntimeInput(0, shape);
  if (!IsValidShape(shape)) return;
  Shape target_shape(shape.rbegin(), shape.rend() - (builder.MatchesOp("keras/*") ? 1 : 0));
  if (builder.chooser().ChooseBool("flattened")) target_shape = {ElementCount(target_shape)};
  builder.AddRuntimeInput("b", target_shape);
  SetGgmlAxisArguments(builder, "ne", target_shape, 1);
  if (!builder.MatchesOp("ggml/*") && builder.chooser().ChooseBool("with a size of -1"))
    target_shape[0] = -1;
  builder.SetArgument(builder.FindInput("shape") ? "shape" : "shape size target_shape",
                      target_shape);
  if (builder.MatchesOp("tflite/*")) builder.SetArgument("new_shape", target_shape);
}

void GenerateTile(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape(1, 4);
  Shape repeated = shape;
  Ints repeats;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    repeats.push_back(builder.chooser().ChooseBiasedSize(MakeAxisName("repeats", axis), 3));
    if (builder.MatchesOp("expand broadcastto") && repeats[axis] > 1) shape[axis] = 1;
    repeated[axis] = shape[axis] * repeats[axis];
  }
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("reps repeats multiples dims", repeats);
  builder.SetArgument("shape size", repeated);
  builder.AddRuntimeInput("b", repeated);
  SetGgmlAxisArguments(builder, "ne", repeated, 1);
}

void GeneratePad(CaseBuilder& builder) {
  const bool last_only = builder.MatchesOp("padreflect1d");
  const Shape shape = builder.ChooseShape(builder.MatchesOp("torch/*") ? 3 : 1, 4);
  const size_t first = last_only ? shape.size() - 1 : builder.MatchesOp("torch/*") ? 2 : 0;
  Ints begins;
  Ints ends;
  for (size_t axis = first; axis < shape.size(); ++axis) {
    // Reflect and wrap padding must be smaller than the axis.
    const int64_t max_value = std::min<int64_t>(3, shape[axis] - 1);
    if (!builder.MatchesOp("ggml/pad ggml/padcircular"))
      begins.push_back(
          builder.chooser().ChooseCount(MakeAxisName("leading pad", axis), 0, max_value));
    ends.push_back(builder.chooser().ChooseCount(MakeAxisName("trailing pad", axis), 0, max_value));
  }
  builder.AddRuntimeInput(0, shape);
  builder.KeepDefaults("axes");
  if (last_only) return SetGgmlAxisArguments(builder, "p", {ends[0], begins[0]}, 0);
  if (builder.MatchesOp("ggml/*")) {
    SetGgmlAxisArguments(builder, "lp", begins, 0);
    return SetGgmlAxisArguments(builder, begins.empty() ? "p" : "rp", ends, 0);
  }
  if (builder.MatchesOp("torch/*")) {
    std::ranges::reverse(begins);
    std::ranges::reverse(ends);
  }
  builder.SetArgument("pads", Concat(begins, ends));
  builder.SetArgument("pad paddings pad_width", InterleaveValues(begins, ends),
                      {std::ssize(shape), 2});
  const std::string mode = builder.ChooseEnum("mode");
  if (builder.MatchesOp("padv2") ||
      (mode == "constant" && builder.chooser().ChooseBool("with a value")))
    builder.SetArgument("constant_val* value", 1.5);
  builder.KeepDefaults("value constant_val");
}

void GenerateConcat(CaseBuilder& builder) {
  const bool is_stack = builder.MatchesOp("stack pack");
  const Shape shape = builder.ChooseShape(1, 4);
  const int64_t count =
      builder.MatchesOp("ggml/*") ? 2 : builder.chooser().ChooseCount("inputs", 2, 4);
  const int64_t axis = builder.ChooseAxis("axis dim", std::ssize(shape) + (is_stack ? 1 : 0));
  for (int64_t i = 0; i < count; ++i) {
    const bool has_first_shape = is_stack || i == 0;
    builder.AddRuntimeInput(i, has_first_shape
                                   ? shape
                                   : WithAxisSize(shape, axis,
                                                  builder.chooser().ChooseSize(
                                                      absl::StrCat("length of input ", i), 5)));
  }
  builder.KeepDefaults("fused_activation_function");
  if (builder.MatchesOp("concatv2"))
    builder.operands().push_back(
        {FillKind::kLiteral, {}, DType::kI32, true, 1, {static_cast<double>(axis)}});
}

void GenerateSplit(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape();
  const int64_t axis = builder.ChooseAxis("axis dim", std::ssize(shape));
  const int64_t count = builder.chooser().ChooseCount("outputs", 2, 4);
  Ints sizes(count, builder.MatchesOp("unbind unpack unstack") ? 1 : shape[axis]);
  constexpr NamePatterns kSizeArguments = "split split_sizes size_splits split_size_or_sections";
  const bool has_size_list =
      builder.MatchesOp("splitv torch/split") ||
      (builder.HasArgument(kSizeArguments) &&
       (!builder.HasArgument("num_*") || builder.chooser().ChooseBool("uneven")));
  if (has_size_list) {
    std::iota(sizes.begin(), sizes.end(), sizes[0]);
    builder.SetArgument(kSizeArguments, sizes);
  }
  if (!has_size_list || builder.MatchesOp("splitv"))
    builder.SetArgument("num num_outputs num_split* chunks indices_or_sections", count);
  builder.AddRuntimeInput("x input value tensor a",
                          WithAxisSize(shape, axis, std::reduce(sizes.begin(), sizes.end())));
  builder.output_count() = static_cast<int>(count);
}

void GenerateSqueeze(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape(1, 4);
  const int64_t axis = builder.chooser().ChooseCount("axis", 0, std::ssize(shape));
  if (builder.MatchesOp("squeeze")) shape.insert(shape.begin() + axis, 1);
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("axes dim squeeze_dims", Ints{axis});
  builder.SetArgument("axis", axis);
}

void GenerateRoll(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  Ints shifts;
  for (const int64_t size : shape)
    shifts.push_back(builder.chooser().ChooseCount(MakeAxisName("shift", shifts.size()), 0,
                                                   std::min<int64_t>(3, size - 1)));
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("shifts", shifts);
  builder.SetArgument("dims", MakeAxisRange(0, std::ssize(shape)));
  SetGgmlAxisArguments(builder, "shift", shifts, 0);
}

void GenerateRepeatInterleave(CaseBuilder& builder) {
  builder.AddRuntimeInput(
      0, builder.MatchesOp("keras/*") ? builder.ChooseShape(2, 2) : builder.ChooseShape());
  builder.SetArgument("repeats n", builder.chooser().ChooseSize("repeats", 4));
}

}  // namespace

CaseGenerators GetMovementGenerators() {
  return {
      {"permute mlx/transpose onnx/transpose coreml/transpose t*f*/transpose", GeneratePermute},
      {"reshape* view ggml/cont4d", GenerateReshape},
      {"repeatinterleave repeatvector", GenerateRepeatInterleave},
      {"tile repeat* expand broadcastto", GenerateTile},
      {"pad* mirrorpad", GeneratePad},
      {"concat* cat stack pack", GenerateConcat},
      {"split* chunk unbind unpack unstack", GenerateSplit},
      {"squeeze unsqueeze expanddims", GenerateSqueeze},
      {"roll", GenerateRoll},
  };
}

}  // namespace verifyop::core::sweep
