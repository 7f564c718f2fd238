// TFLite's builtins whose arguments only TensorFlow or Core ML share.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

// Returns the prefix of the input names of each direction. LiteRT needs the same sizes in both.
std::vector<std::string> GetDirectionPrefixes(const CaseBuilder& builder) {
  if (builder.MatchesOp("bidirectional*")) return {"fw_", "bw_"};
  return {""};
}

void AddLstmParameters(CaseBuilder& builder, int64_t batch, int64_t features) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t cells = chooser.ChooseCount("cells", 1, 9);
  const bool projects = chooser.ChooseBool("projection");
  const int64_t outputs = projects ? chooser.ChooseCount("outputs", 1, 9) : cells;
  const bool couples_gates = chooser.ChooseBool("coupled input gate");
  const bool has_peepholes = chooser.ChooseBool("peepholes");
  // Normalising fewer values amplifies their rounding errors without bound.
  const bool normalizes =
      cells > 3 && builder.HasArgument("*_layer_norm_*") && chooser.ChooseBool("layer norm");
  for (const std::string& prefix : GetDirectionPrefixes(builder)) {
    for (const std::string gate : {"input", "forget", "cell", "output"}) {
      if (gate == "input" && couples_gates) continue;
      builder.AddConstantInput(absl::StrCat(prefix, "input_to_", gate, "_weights"),
                               {cells, features});
      builder.AddConstantInput(absl::StrCat(prefix, "recurrent_to_", gate, "_weights"),
                               {cells, outputs}, FillKind::kRecurrentWeights);
      builder.AddConstantInput(absl::StrCat(prefix, gate, "_gate_bias"), {cells});
      if (has_peepholes)
        builder.AddConstantInput(absl::StrCat(prefix, "cell_to_", gate, "_weights"), {cells});
      if (normalizes) builder.AddConstantInput(gate + "_layer_norm_coefficients", {cells});
    }
    if (projects) {
      builder.AddConstantInput(prefix + "projection_weights", {outputs, cells},
                               FillKind::kRecurrentWeights);
      builder.MaybeAddConstantInput(prefix + "projection_bias", {outputs});
    }
    builder.AddRuntimeInput(prefix + "output_state", {batch, outputs}, FillKind::kWeights);
    builder.AddRuntimeInput(prefix + "cell_state", {batch, cells}, FillKind::kWeights);
  }
}

void AddRnnParameters(CaseBuilder& builder, int64_t batch, int64_t features) {
  const int64_t units = builder.chooser().ChooseCount("units", 1, 9);
  for (const std::string& prefix : GetDirectionPrefixes(builder)) {
    builder.AddConstantInput(prefix + "weights", {units, features});
    builder.AddConstantInput(prefix + "recurrent_weights", {units, units},
                             FillKind::kRecurrentWeights);
    builder.AddConstantInput(prefix + "bias", {units});
    builder.AddRuntimeInput(prefix + "hidden_state", {batch, units}, FillKind::kWeights);
  }
}

void GenerateBuiltinRecurrent(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t features = chooser.ChooseSize("features", 6);
  Shape shape = {batch, features};
  if (builder.HasArgument("time_major")) {
    const int64_t steps = chooser.ChooseCount("steps", 1, 6);
    shape.insert(shape.begin() + (builder.ChooseFlag("time_major") ? 0 : 1), steps);
  }
  builder.AddRuntimeInput(0, shape, FillKind::kWeights);
  (builder.MatchesOp("*lstm") ? AddLstmParameters : AddRnnParameters)(builder, batch, features);
  builder.SetArgument("fused_activation_function",
                      chooser.ChooseOption("activation", {"TANH", "RELU6"}));
  builder.KeepDefaults("kernel_type");
}

void GenerateSvdf(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t features = chooser.ChooseSize("features", 9);
  const int64_t units = chooser.ChooseSize("units", 5);
  const int64_t rank = chooser.ChooseCount("filters per unit", 1, 3);
  const int64_t memory = chooser.ChooseSize("memory", 8);
  builder.AddRuntimeInput(0, {batch, features});
  builder.AddConstantInput("weights_feature", {units * rank, features});
  builder.AddConstantInput("weights_time", {units * rank, memory});
  builder.MaybeAddConstantInput("bias", {units});
  builder.AddRuntimeInput("state", {batch, units * rank * memory});
  builder.SetArgument("rank", rank);
}

// A matrix of blocks in compressed rows, which stores the blocks of a checkerboard.
void GenerateDensify(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t rows = chooser.ChooseSize("rows", 5);
  const int64_t columns = chooser.ChooseSize("blocks per row", 6);
  const int64_t block = chooser.ChooseCount("block", 1, 4);
  if (rows > kMaxLiteralSize / columns) return;
  Ints segments = {0};
  Ints indices;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row % 2; column < columns; column += 2) indices.push_back(column);
    segments.push_back(std::ssize(indices));
  }
  builder.AddConstantInput("values_then_metadata", {std::ssize(indices) * block}, FillKind::kData);
  builder.SetLiteralInput(1, segments);
  builder.SetLiteralInput(2, indices);
  builder.SetArgument("shape", Ints{rows, columns * block});
  builder.SetArgument("traversal_order", Ints{0, 1, 2});
  builder.SetArgument("block_map", Ints{1});
  builder.SetArgument("dense_size", Ints{rows, 0, block});
}

void GenerateSparseEmbedding(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape table = {chooser.ChooseSize("rows", 9), chooser.ChooseSize("columns", 12)};
  const int64_t bags = chooser.ChooseCount("bags", 1, 5);
  const int64_t bag_size = chooser.ChooseCount("bag size", 1, 5);
  Ints indices;
  for (int64_t i = 0; i < bags * bag_size; ++i)
    indices.insert(indices.end(), {i / bag_size, i % bag_size});
  builder.AddIndexInput("ids", {bags * bag_size}, table[0]);
  builder.SetArgument("indices", indices, {bags * bag_size, 2});
  builder.SetArgument("dense_shape", Ints{bags, bag_size});
  builder.AddRuntimeInput("weights", {bags * bag_size}, FillKind::kPositive);
  builder.AddConstantInput("value", table);
}

void GenerateHashtableLookup(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  Ints keys(chooser.ChooseCount("keys", 1, 9));
  for (int64_t i = 0; i < std::ssize(keys); ++i) keys[i] = 2 * i;
  builder.AddIndexInput("lookup", {chooser.ChooseSize("lookups", 6)}, 2 * std::ssize(keys));
  builder.SetArgument("key", keys);
  builder.AddConstantInput("value", {std::ssize(keys), chooser.ChooseSize("columns", 9)},
                           FillKind::kData);
}

// Returns a count from `min_value` to `max_value` for each axis of `shape`.
Ints ChoosePerAxisCounts(CaseBuilder& builder, std::string_view name, const Shape& shape,
                         int64_t min_value, int64_t max_value) {
  Ints counts(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    counts[axis] = builder.chooser().ChooseCount(MakeAxisName(name, axis), min_value, max_value);
  return counts;
}

// Chooses the update's shape first, and derives the operand's from it.
void GenerateSliceUpdate(CaseBuilder& builder) {
  const Shape update = builder.ChooseShape(1, 4);
  const Ints begins = ChoosePerAxisCounts(builder, "cut before", update, 0, 3);
  const Ints steps =
      ChoosePerAxisCounts(builder, "step", update, 1, builder.HasArgument("stride") ? 3 : 1);
  Shape shape = ChoosePerAxisCounts(builder, "cut after", update, 0, 3);
  Ints ends(update.size());
  for (size_t axis = 0; axis < update.size(); ++axis) {
    ends[axis] = begins[axis] + (update[axis] - 1) * steps[axis] + 1;
    shape[axis] += ends[axis];
  }
  builder.AddRuntimeInput(0, shape);
  builder.AddRuntimeInput(1, update);
  builder.SetArgument("begin start_indices", begins);
  builder.SetArgument("end", ends);
  builder.SetArgument("stride", steps);
}

void GenerateInteriorPadding(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("padding_value", 1.5);
  if (builder.MatchesOp("dilate"))
    return builder.SetArgument("dilations", ChoosePerAxisCounts(builder, "dilations", shape, 1, 3));
  for (const char* name : {"edge_padding_low", "edge_padding_high", "interior_padding"})
    builder.SetArgument(name, ChoosePerAxisCounts(builder, name, shape, 0, 2));
}

void GenerateReduceWindow(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape(1, 3);
  const Ints sizes = ChoosePerAxisCounts(builder, "window", shape, 1, 3);
  const Ints dilations = ChoosePerAxisCounts(builder, "dilations", shape, 1, 2);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] += (sizes[axis] - 1) * dilations[axis];
  const std::string function = builder.ChooseEnum("reduce_function");
  const bool is_logical = function == "ALL" || function == "ANY";
  const FillKind fill = is_logical          ? FillKind::kBooleans
                        : function == "MUL" ? FillKind::kProductFactors
                                            : FillKind::kData;
  builder.AddRuntimeInput(0, shape, fill);
  builder.AddConstantInput("init_value", {}, fill);
  builder.SetArgument("window_shape", sizes);
  builder.SetArgument("window_strides", ChoosePerAxisCounts(builder, "strides", shape, 1, 3));
  builder.SetArgument("window_dilations", dilations);
}

// Gathers whole slices along one axis.
void GenerateStableHloGather(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(2, 4);
  const int64_t axis = builder.chooser().ChooseCount("axis", 0, std::ssize(shape) - 1);
  builder.AddRuntimeInput(0, shape);
  builder.AddIndexInput("start_indices", {builder.chooser().ChooseSize("indices", 6), 1},
                        shape[axis]);
  builder.SetArgument("offset_dims", MakeAxisRange(1, std::ssize(shape)));
  builder.SetArgument("collapsed_slice_dims", Ints{axis});
  builder.SetArgument("start_index_map", Ints{axis});
  builder.SetArgument("index_vector_dim", 1);
  builder.SetArgument("slice_sizes", WithAxisSize(shape, axis, 1));
}

void GenerateEqualShapes(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.AddRuntimeInput(0, shape);
  builder.AddRuntimeInput(1, shape);
}

void GenerateIntegerOperands(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  builder.AddIndexInput("x lhs", shape, 1 << 15);
  builder.AddIndexInput("y rhs", shape, builder.MatchesOp("*shift*") ? 16 : 1 << 15);
}

void GenerateIntegerBitcast(CaseBuilder& builder) {
  builder.AddIndexInput("input", builder.ChooseShape(1, 4), int64_t{1} << 31);
  builder.SetArgument("type", builder.chooser().ChooseOption("type", {"uint32", "int16", "uint8"}));
}

void GenerateDepthOneHot(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 3);
  const int64_t depth = builder.chooser().ChooseSize("depth", 9);
  builder.AddIndexInput("indices", shape, depth);
  builder.SetArgument("depth one_hot_vector_size", depth);
  // TensorFlow takes no negative axis other than -1.
  builder.SetArgument("axis", builder.chooser().ChooseCount("axis", -1, std::ssize(shape)));
  builder.SetArgument("on_value", 1.5);
  builder.SetArgument("off_value", -0.5);
}

void GenerateLengthReversal(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(2, 4);
  const int64_t batch_axis = builder.chooser().ChooseBool("sequence axis first") ? 1 : 0;
  builder.AddRuntimeInput(0, shape);
  builder.AddIndexInput("lengths seq_lengths", {shape[batch_axis]}, shape[1 - batch_axis] + 1);
  builder.SetArgument("batch_axis batch_dim", batch_axis);
  builder.SetArgument("seq_axis seq_dim", 1 - batch_axis);
}

void GenerateSetDiagonal(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape(2, 4);
  builder.AddRuntimeInput(0, shape);
  const int64_t columns = shape.back();
  shape.pop_back();
  shape.back() = std::min(shape.back(), columns);
  builder.AddRuntimeInput(1, shape);
}

void GenerateSparseToDense(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  if (!IsValidShape(shape)) return;
  const int64_t count =
      std::min(builder.chooser().ChooseCount("points", 1, 9), ElementCount(shape));
  Ints indices;
  for (int64_t i = 0; i < count; ++i)
    indices = Concat(indices, Unravel(i * (ElementCount(shape) / count), shape));
  builder.SetArgument("sparse_indices", indices, {count, std::ssize(shape)});
  builder.SetArgument("output_shape", shape);
  builder.AddRuntimeInput("sparse_values", {count});
  builder.SetArgument("default_value", 0.5);
}

void GenerateSegmentReduction(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 3);
  const int64_t count = builder.chooser().ChooseCount("segments", 1, 5);
  builder.AddRuntimeInput(0, shape,
                          builder.MatchesOp("*prod") ? FillKind::kProductFactors : FillKind::kData);
  if (shape[0] > kMaxLiteralSize) return;
  // Every segment gets a slice, because the finite limits of an empty one overflow in 16 bits.
  Ints ids(shape[0]);
  for (int64_t i = 0; i < shape[0]; ++i) ids[i] = i % count;
  if (builder.MatchesOp("segmentsum")) std::ranges::sort(ids);
  builder.SetArgument("segment_ids", ids);
  builder.SetArgument("num_segments", std::min(count, shape[0]));
}

void GenerateBoundaries(CaseBuilder& builder) {
  builder.SetArgument("boundaries", builder.chooser().ChooseOption(
                                        "boundaries", {Floats{1}, Floats{-2, 0, 0.5, 3}}));
}

void GenerateVectorInput(CaseBuilder& builder) {
  builder.AddRuntimeInput(0, builder.ChooseShape(1, 1));
}

void GenerateSingleClassSuppression(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t count = chooser.ChooseSize("boxes", 12);
  builder.AddRuntimeInput(0, {count, 4}, FillKind::kCoordinates);
  builder.AddRuntimeInput(1, {count}, FillKind::kPositive);
  builder.SetArgument("max_output_size", chooser.ChooseCount("max_output_size", 1, 8));
  builder.SetArgument("iou_threshold", chooser.ChooseOption("iou_threshold", {0.5, 0.125}));
  builder.SetArgument("score_threshold", 0.0);
  builder.SetArgument("soft_nms_sigma", 0.0);
  // Without padding, the output's shape depends on the values.
  builder.SetArgument("pad_to_max_output_size", true);
}

// TFLite's kernel needs lengths that are powers of two.
void GenerateRfft2D(CaseBuilder& builder) {
  builder.AddRuntimeInput(0, builder.ChooseShape(2, 3));
  Ints lengths = ChoosePerAxisCounts(builder, "log2 of the length", Shape(2), 1, 5);
  for (int64_t& length : lengths) length = int64_t{1} << length;
  builder.SetArgument("fft_length", lengths);
}

}  // namespace

CaseGenerators GetTfLiteGenerators() {
  return {
      {"tflite/*lstm tflite/*rnn", GenerateBuiltinRecurrent},
      {"svdf", GenerateSvdf},
      {"densify", GenerateDensify},
      {"embeddinglookupsparse", GenerateSparseEmbedding},
      {"hashtablelookup", GenerateHashtableLookup},
      {"dynamicupdateslice coreml/sliceupdate", GenerateSliceUpdate},
      {"dilate stablehlopad", GenerateInteriorPadding},
      {"reducewindow", GenerateReduceWindow},
      {"stablehlogather", GenerateStableHloGather},
      {"stablehloand stablehloshiftleft t*f*/bitwisexor t*f*/rightshift", GenerateIntegerOperands},
      {"stablehlo* t*f*/atan2 coreml/writestate coreml/coremlupdatestate", GenerateEqualShapes},
      {"t*f*/onehot coreml/onehot", GenerateDepthOneHot},
      {"t*f*/reversesequence coreml/reversesequence", GenerateLengthReversal},
      {"t*f*/bitcast", GenerateIntegerBitcast},
      {"matrixsetdiag", GenerateSetDiagonal},
      {"sparsetodense", GenerateSparseToDense},
      {"segmentsum unsortedsegment*", GenerateSegmentReduction},
      {"t*f*/bucketize", GenerateBoundaries},
      {"t*f*/unique", GenerateVectorInput},
      {"nonmaxsuppressionv?", GenerateSingleClassSuppression},
      {"rfft2d", GenerateRfft2D},
  };
}

}  // namespace verifyop::core::sweep
