// Elementwise, view and indexing operators that only PyTorch and MLX have.

#include <algorithm>
#include <cstdint>
#include <string>

#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

template <FillKind kFill>
void GenerateWithinDomain(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.AddRuntimeInput(0, shape, kFill);
  builder.AddRuntimeInput("other", shape, kFill);
}

void GenerateIntegerOp(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.AddIndexInput("input a", shape, 1000);
  builder.AddIndexInput("other b", shape, builder.MatchesOp("*shift") ? 12 : 1000);
}

// Passes as tensors the operands that could also be numbers.
void GenerateTensorOperands(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.AddRuntimeInput("input", shape);
  builder.AddRuntimeInput("other", shape);
  builder.AddRuntimeInput("weight", shape, FillKind::kWeights);
  builder.AddRuntimeInput("value", {});
  builder.KeepDefaults("self");
}

void GenerateDiagonalView(CaseBuilder& builder) {
  builder.AddRuntimeInput(0, builder.ChooseShape(2, 4));
  builder.SetArgument("offset", builder.chooser().ChooseCount("offset", 0, 3));
}

void GenerateUnflatten(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  const int64_t axis = builder.ChooseAxis("axis dim", std::ssize(shape));
  const int64_t factor = builder.chooser().ChooseSize("factor", 4);
  builder.AddRuntimeInput(0, WithAxisSize(shape, axis, shape[axis] * factor));
  builder.SetArgument("shape sizes", Ints{shape[axis], factor});
}

// Selects overlapping rows of a vector.
void GenerateStridedView(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape shape = {chooser.ChooseSize("rows", 5), chooser.ChooseSize("columns", 12)};
  const Ints strides = {chooser.ChooseCount("row stride", 0, 9),
                        chooser.ChooseCount("column stride", 1, 3)};
  const int64_t offset = chooser.ChooseCount("offset", 0, 3);
  builder.AddRuntimeInput(
      0, {offset + shape[0] * std::max(shape[1], strides[0]) + shape[1] * strides[1]});
  builder.SetArgument("shape size", shape);
  builder.SetArgument("stride strides", strides);
  builder.SetArgument("offset storage_offset", offset);
}

// A range of `length` elements from `start`, along one axis.
void GenerateAxisRangeOp(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  Shape part = builder.ChooseShape(1, 4);
  const int64_t axis = builder.ChooseAxis("axis dim dimension axes", std::ssize(part));
  const int64_t length = part[axis];
  const int64_t start = chooser.ChooseCount("cut before", 0, 3);
  builder.AddRuntimeInput(
      0, WithAxisSize(part, axis, start + length + chooser.ChooseCount("cut after", 0, 3)));
  builder.SetArgument("start index shift kth", start);
  builder.SetArgument("start_indices", Ints{start});
  builder.SetArgument("end", start + length);
  builder.SetArgument("size split_size", length);
  builder.SetArgument("slice_size", part);
  if (builder.MatchesOp("aten.unfold"))
    builder.SetArgument("step", chooser.ChooseCount("step", 1, 3));
  if (builder.MatchesOp("selectscatter")) part.erase(part.begin() + axis);
  builder.AddRuntimeInput("src update", part);
}

// The indices are distinct, because the order of writes is undefined.
void GenerateIndexUpdate(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  const bool has_dim = builder.HasArgument("dim");
  const int64_t axis = has_dim ? builder.ChooseAxis("dim", std::ssize(shape)) : 0;
  const int64_t count = std::min(builder.chooser().ChooseCount("indices", 1, 6), shape[axis]);
  Ints indices(count);
  for (int64_t i = 0; i < count; ++i) indices[i] = shape[axis] - 1 - i * (shape[axis] / count);
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("index indices*", indices);
  if (builder.MatchesOp("index")) return;
  builder.AddRuntimeInput(
      2, builder.MatchesOp("indexfill") ? Shape() : WithAxisSize(shape, axis, count));
}

void GenerateTakeOrPut(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  const int64_t axis = builder.ChooseAxis("axis", std::ssize(shape));
  const int64_t count =
      builder.HasArgument("values") ? 1 : builder.chooser().ChooseSize("indices", 6);
  const Shape indices = builder.MatchesOp("take") ? Shape{count} : WithAxisSize(shape, axis, count);
  builder.AddRuntimeInput(0, shape);
  builder.AddIndexInput("indices", indices, shape[axis]);
  builder.AddRuntimeInput("values", indices);
}

void GenerateMaskedScatter(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.AddRuntimeInput(0, shape);
  builder.AddRuntimeInput("source", shape);
}

void GenerateAtenEmbedding(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape table = {chooser.ChooseSize("rows", 9), chooser.ChooseSize("columns", 12)};
  const int64_t count = chooser.ChooseSize("indices", 6);
  builder.AddConstantInput("weight", table, FillKind::kData);
  builder.AddRuntimeInput("grad_output", {count, table[1]});
  builder.AddIndexInput("indices", {count}, table[0]);
  builder.SetArgument("num_weights", table[0]);
  builder.SetArgument("offsets", Ints{0, count / 2, count});
  if (builder.HasArgument("mode")) builder.SetArgument("mode", chooser.ChooseCount("mode", 0, 2));
}

// The logits of a classifier, and a class for each row.
void GenerateCrossEntropy(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(2, 3);
  builder.AddRuntimeInput(0, shape);
  builder.AddIndexInput("targets", {shape.begin(), shape.end() - 1}, shape.back());
}

void GenerateAtenPad(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 1, 3);
  const Ints sizes = layout.ChooseSpatialDims(builder);
  Ints pads;
  for (size_t i = 0; i < 2 * sizes.size(); ++i) {
    const int64_t max_pad = std::min<int64_t>(3, sizes[sizes.size() - 1 - i / 2] - 1);
    pads.push_back(builder.chooser().ChooseCount(MakeAxisName("pad", i), 0, max_pad));
  }
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, sizes));
  builder.SetArgument("pad padding", pads);
}

void GenerateAtenUpsample(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 1, 3);
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, layout.ChooseSpatialDims(builder)));
  Ints sizes(layout.spatial_rank);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = builder.chooser().ChooseSize(MakeAxisName("new cells", axis), 16);
  builder.SetArgument("output_size", sizes);
  builder.KeepDefaults("scale_factors scales scales_d scales_h scales_w");
}

}  // namespace

CaseGenerators GetArrayOperatorGenerators() {
  return {
      {"log2 log10 lgamma digamma igamma* zeta xlog* entr bessely? *besselk? a*cosh",
       GenerateWithinDomain<FillKind::kPositive>},
      {"asin acos atanh arcsin arccos arctanh erfinv logit ndtri",
       GenerateWithinDomain<FillKind::kWeights>},
      {"bitwise* leftshift rightshift gcd", GenerateIntegerOp},
      {"torch/where lerp fill", GenerateTensorOperands},
      {"diagonal", GenerateDiagonalView},
      {"localscalardense",
       [](CaseBuilder& builder) { builder.AddRuntimeInput(size_t{0}, Shape()); }},
      {"unflatten", GenerateUnflatten},
      {"asstrided resize", GenerateStridedView},
      {"s*scatter sliceupdate mlx/slice mlx/roll aten.unfold aten.split *partition",
       GenerateAxisRangeOp},
      {"index indexput indexadd indexcopy indexfill", GenerateIndexUpdate},
      {"take *alongaxis", GenerateTakeOrPut},
      {"maskedscatter", GenerateMaskedScatter},
      {"aten.embedding* embeddingbag", GenerateAtenEmbedding},
      {"crossentropy", GenerateCrossEntropy},
      {"re*pad?d constantpadnd", GenerateAtenPad},
      {"upsample*", GenerateAtenUpsample},
  };
}

}  // namespace verifyop::core::sweep
