// Slices, gathers and scatters.

#include <algorithm>

#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"
#include "server/sweep/generators/ggml.h"

namespace verifyop::core::sweep {
namespace {

// Chooses the output shape first, and derives the input shape from it.
void GenerateSlice(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape output_shape = builder.ChooseShape();
  const bool strided = builder.HasArgument("steps stride strides step");
  const bool is_single_axis = builder.HasArgument("dim");
  const int64_t slice_axis =
      is_single_axis ? builder.ChooseAxis("dim", std::ssize(output_shape)) : 0;
  Shape shape = output_shape;
  Ints begins;
  Ints ends;
  Ints steps;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_single_axis && std::cmp_not_equal(axis, slice_axis)) continue;
    int64_t step = strided ? chooser.ChooseCount(MakeAxisName("step", axis), 1, 3) : 1;
    int64_t begin = chooser.ChooseCount(MakeAxisName("cut before", axis), 0, 3);
    int64_t end = begin + (output_shape[axis] - 1) * step + 1;
    shape[axis] = end + chooser.ChooseCount(MakeAxisName("cut after", axis), 0, 3);
    if (strided && !is_single_axis && chooser.ChooseBool(MakeAxisName("backwards", axis))) {
      // Use a negative index for `end`, because a literal -1 would mean the last element.
      end = std::exchange(begin, end - 1) - 1 - shape[axis];
      step = -step;
    }
    begins.push_back(begin);
    ends.push_back(end);
    steps.push_back(step);
  }
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("starts begin start index", begins);
  builder.SetArgument("ends end", ends);
  builder.SetArgument("size", output_shape);
  builder.SetArgument("length", output_shape[slice_axis]);
  builder.SetArgument("steps stride strides step", steps);
  builder.SetArgument("axes", MakeAxisRange(0, std::ssize(shape)));
  builder.KeepDefaults("offset");
}

void GenerateSlidingWindows(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape(1, 4);
  const int64_t size = builder.chooser().ChooseSize("window", 4);
  shape[builder.ChooseAxis("axis", std::ssize(shape))] += size - 1;
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("size", size);
  builder.SetArgument("stride", builder.chooser().ChooseCount("stride", 1, 3));
}

void GenerateGather(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  const int64_t axis = builder.ChooseAxis("axis dim", std::ssize(shape));
  const int64_t count = builder.chooser().ChooseSize("indices", 6);
  const bool element_wise =
      builder.MatchesOp("gatherelements *alongaxis torch/gather torch/scatter*");
  const Shape indices = element_wise ? WithAxisSize(shape, axis, count) : Shape{count};
  builder.AddRuntimeInput(0, shape);
  builder.AddIndexInput("indices index", indices, shape[axis]);
  builder.AddRuntimeInput("updates src", indices);
}

void GenerateEmbeddingLookup(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape table = {chooser.ChooseSize("rows", 9), chooser.ChooseSize("columns", 12)};
  const Shape indices = {chooser.ChooseSize("indices", 6)};
  builder.AddConstantInput("weight embeddings value a", table, FillKind::kData);
  builder.AddIndexInput("input inputs lookup b",
                        builder.MatchesOp("keras/*") ? Concat({1}, indices) : indices, table[0]);
  if (builder.MatchesOp("ggml/*")) ChooseGgmlStorage(builder, builder.operands()[0]);
  builder.SetArgument("input_dim", table[0]);
  builder.SetArgument("output_dim", table[1]);
}

// The index tuples are distinct, because the order of scatter writes is undefined.
void GenerateGatherScatterNd(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape shape = builder.ChooseShape(1, 4);
  const int64_t depth = chooser.ChooseCount("indexed axes", 1, std::ssize(shape));
  const Shape indexed_shape(shape.begin(), shape.begin() + depth);
  if (!IsValidShape(shape)) return;
  const int64_t position_count = ElementCount(indexed_shape);
  const int64_t count = std::min(chooser.ChooseCount("points", 1, 9), position_count);
  Ints index_tuples;
  for (int64_t i = 0; i < count; ++i)
    index_tuples = Concat(
        index_tuples, Unravel(position_count - 1 - i * (position_count / count), indexed_shape));
  builder.AddRuntimeInput("data x params tensor", shape);
  builder.SetArgument("indices", index_tuples, {count, depth});
  builder.AddRuntimeInput("updates", Concat({count}, {shape.begin() + depth, shape.end()}));
  builder.SetArgument("shape", shape);
}

}  // namespace

CaseGenerators GetIndexingGenerators() {
  return {
      {"slice* stridedslice narrow torch/select", GenerateSlice},
      {"slidingwindows", GenerateSlidingWindows},
      {"gathernd scatternd tensorscatter*", GenerateGatherScatterNd},
      {"gather* indexselect scatter*", GenerateGather},
      {"embedding* getrows", GenerateEmbeddingLookup},
  };
}

}  // namespace verifyop::core::sweep
