// Core ML's operators whose arguments no other framework shares.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

// Adds the constant `input`, with random integers of `dtype` below `bound`.
void AddConstantIndices(CaseBuilder& builder, NamePatterns input, Shape shape, int64_t bound,
                        DType dtype) {
  builder.AddConstantInput(input, std::move(shape), FillKind::kIndices);
  OperandSpec& operand = builder.operands()[*builder.FindInput(input)];
  operand.bound = bound;
  operand.dtype = dtype;
}

void GenerateMilAffineDequantize(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  const int64_t axis = builder.ChooseAxis("axis", std::ssize(shape));
  const Shape parameters =
      builder.chooser().ChooseBool("per channel") ? Shape{shape[axis]} : Shape{};
  AddConstantIndices(builder, "quantized_data", shape, 256, DType::kU8);
  AddConstantIndices(builder, "zero_point", parameters, 256, DType::kU8);
  builder.AddConstantInput("scale", parameters);
}

// Generates a weight matrix that is quantized or palettized in blocks, sparse, or both.
void GenerateMilDecompression(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape blocks = {chooser.ChooseBiasedSize("row blocks", 4),
                        chooser.ChooseBiasedSize("column blocks", 4)};
  const Shape shape = {blocks[0] * chooser.ChooseSize("block rows", 4),
                       blocks[1] * chooser.ChooseSize("block columns", 8)};
  Shape stored_shape = shape;
  if (const std::optional<size_t> mask = builder.FindInput("*mask")) {
    if (!IsValidShape(shape) || ElementCount(shape) > kMaxLiteralSize) return;
    const int64_t period = chooser.ChooseCount("elements per zero", 2, 5);
    Ints bits(ElementCount(shape));
    for (int64_t i = 0; i < std::ssize(bits); ++i) bits[i] = i % period == 1 ? 0 : 1;
    builder.SetArgument("*mask", bits, shape);
    builder.operands()[*mask].dtype = DType::kU8;
    stored_shape = {std::ranges::count(bits, 1)};
  }
  if (builder.FindInput("lut")) {
    const auto palette_size =
        std::get<int64_t>(chooser.ChooseOption("palette size", {2, 4, 8, 16, 64, 256}));
    AddConstantIndices(builder, "indices indices_nonzero_data", stored_shape, palette_size,
                       DType::kU8);
    builder.AddConstantInput(
        "lut", Concat(blocks, {palette_size, chooser.ChooseCount("vector size", 1, 4)}));
    builder.ChooseAxis("vector_axis", 2);
  } else if (builder.AddConstantInput("scale", blocks)) {
    AddConstantIndices(builder, "data nonzero_data", stored_shape, 256, DType::kU8);
    if (chooser.ChooseBool("with offset"))
      AddConstantIndices(builder, "offset", blocks, 256, DType::kU8);
  } else {
    builder.AddConstantInput("nonzero_data", stored_shape);
  }
}

void GenerateMilConstantCast(CaseBuilder& builder) {
  builder.AddConstantInput("source_val", builder.ChooseShape());
  builder.operands()[0].dtype = DType::kF16;
}

void GenerateMilRecurrent(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t features = chooser.ChooseSize("features", 6);
  const int64_t hidden = chooser.ChooseCount("hidden size", 1, 9);
  const int64_t rows = hidden * (builder.MatchesOp("lstm") ? 4 : builder.MatchesOp("gru") ? 3 : 1);
  const bool is_bidirectional = builder.ChooseEnum("direction") == "bidirectional";
  builder.AddRuntimeInput(0, {chooser.ChooseCount("steps", 1, 6), batch, features},
                          FillKind::kWeights);
  for (const char* state : {"initial_h", "initial_c"})
    builder.AddRuntimeInput(state, {batch, hidden * (is_bidirectional ? 2 : 1)},
                            FillKind::kWeights);
  for (const std::string suffix : {"", "_back"}) {
    if (!suffix.empty() && !is_bidirectional) break;
    builder.AddConstantInput("weight_ih" + suffix, {rows, features});
    builder.AddConstantInput("weight_hh" + suffix, {rows, hidden}, FillKind::kRecurrentWeights);
    builder.MaybeAddConstantInput("bias" + suffix, {rows});
    builder.MaybeAddConstantInput("peephole" + suffix, {3 * hidden});
  }
  builder.MaybeAddConstantInput("input_bias", {rows});
  // An unbounded gate lets the state overflow.
  builder.KeepDefaults("recurrent_activation");
}

void GenerateMilSampling(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 2);
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, layout.ChooseSpatialDims(builder)));
  const int64_t height = chooser.ChooseSize("output height", 6);
  const int64_t width = chooser.ChooseSize("output width", 6);
  builder.SetArgument("output_height target_height", height);
  builder.SetArgument("output_width target_width", width);
  builder.AddRuntimeInput("coordinates", {layout.batch, height, width, 2}, FillKind::kCoordinates);
  if (builder.MatchesOp("affine")) {
    builder.AddRuntimeInput(1, {layout.batch, 6}, FillKind::kCoordinates);
    builder.SetArgument("align_corners", true);
    builder.SetArgument("padding_value", 0.0);
  } else if (builder.MatchesOp("cropresize")) {
    const int64_t count = chooser.ChooseSize("boxes", 4);
    builder.AddRuntimeInput(1, {count, 4}, FillKind::kCoordinates);
    builder.AddIndexInput("box_indices", {count}, layout.batch);
  }
}

void GenerateMilSuppression(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseCount("batch", 1, 3);
  const int64_t count = chooser.ChooseSize("boxes", 12);
  builder.AddRuntimeInput(0, {batch, 4, count}, FillKind::kPositive);
  builder.AddRuntimeInput(1, {batch, chooser.ChooseSize("classes", 4), count});
  builder.SetArgument("max_boxes", chooser.ChooseCount("max_boxes", 1, 8));
  builder.SetArgument("iou_threshold", chooser.ChooseOption("iou_threshold", {0.5, 0.125}));
  builder.KeepDefaults("score_threshold");
}

void GenerateMilEinsum(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape(3, 4);
  const size_t rank = shape.size();
  builder.AddRuntimeInput(0, shape);
  shape[rank - 3] = std::exchange(shape.back(), builder.chooser().ChooseSize("columns", 9));
  builder.AddRuntimeInput(1, shape);
  builder.SetArgument("equation", rank == 4 ? "nchw,nwhu->nchu" : "chw,whr->chr");
}

// The indices are distinct, because the order of scatter writes is undefined.
void GenerateMilScatter(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  const int64_t axis = builder.ChooseAxis("axis", std::ssize(shape));
  const int64_t count = std::min(builder.chooser().ChooseCount("indices", 1, 6), shape[axis]);
  Ints indices(count);
  for (int64_t i = 0; i < count; ++i) indices[i] = shape[axis] - 1 - i * (shape[axis] / count);
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("indices", indices);
  builder.AddRuntimeInput(
      2, WithAxisSize(shape, axis, count),
      builder.ChooseEnum("mode") == "div" ? FillKind::kPositive : FillKind::kData);
}

void GenerateMilReshapeLike(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 3);
  if (!IsValidShape(shape)) return;
  const int64_t rows = builder.chooser().ChooseSize("rows", 4);
  builder.AddRuntimeInput(0, {rows * ElementCount(shape)});
  builder.AddRuntimeInput(1, {rows, 2});
  builder.AddRuntimeInput(2, Concat({2}, shape));
  builder.SetArgument("begins", Ints{0, 1});
  builder.SetArgument("ends", Ints{1, 0});
  builder.SetArgument("end_masks", Ints{0, 1});
}

}  // namespace

CaseGenerators GetCoreMlGenerators() {
  return {
      {"constexpraffinedequantize", GenerateMilAffineDequantize},
      {"constexprcast", GenerateMilConstantCast},
      {"constexpr*", GenerateMilDecompression},
      {"coreml/lstm coreml/gru coreml/rnn", GenerateMilRecurrent},
      {"coreml/resample coreml/affine coreml/cropresize", GenerateMilSampling},
      {"coreml/nonmaximumsuppression", GenerateMilSuppression},
      {"coreml/einsum", GenerateMilEinsum},
      {"coreml/scatter", GenerateMilScatter},
      {"coreml/reshapelike", GenerateMilReshapeLike},
  };
}

}  // namespace verifyop::core::sweep
