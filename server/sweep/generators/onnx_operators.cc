// ONNX operators whose arguments have no counterpart in the other generators.

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

void GenerateOnnxEinsum(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Attribute equation = chooser.ChooseOption(
      "equation", {"ij,jk->ik", "bij,bjk->bik", "bik,bjk->bij", "bhik,bjhk->bhij", "ij,j->i",
                   "i,j->ij", "ij,ij->", "ijk->ki", "bii->bi", "ij,jk,kh->ih"});
  builder.SetArgument("equation subscripts", equation);
  const std::string_view text = std::get<std::string>(equation);
  std::map<char, int64_t> sizes;
  size_t index = 0;
  for (const std::string_view term : absl::StrSplit(text.substr(0, text.find('-')), ',')) {
    Shape shape;
    for (const char label : term) {
      if (!sizes.contains(label)) sizes[label] = chooser.ChooseSize(std::string(1, label), 6);
      shape.push_back(sizes[label]);
    }
    builder.AddRuntimeInput(index++, shape);
  }
}

void GenerateOnnxDet(CaseBuilder& builder) {
  const int64_t order = builder.chooser().ChooseCount("order", 1, 6);
  builder.AddRuntimeInput(0, {builder.chooser().ChooseSize("batch", 4), order, order},
                          FillKind::kWeights);
}

// The regions have different sizes, and some extend beyond the image.
void GenerateOnnxRoiPool(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 2);
  const Ints size = layout.ChooseSpatialDims(builder);
  const int64_t count = chooser.ChooseCount("regions", 1, 5);
  Floats rois;
  for (int64_t i = 0; i < count; ++i) {
    if (!builder.HasArgument("batch_indices"))
      rois.push_back(static_cast<double>(i % layout.batch));
    for (const int64_t corner : {i, 2 * i, 7 + i, 9 - i}) {
      const int64_t extent = std::min<int64_t>(size[(rois.size() + 1) % 2], 24);
      rois.push_back(static_cast<double>(corner * extent) / 8);
    }
  }
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, size));
  builder.SetArgument("rois", rois, {count, std::ssize(rois) / count});
  builder.operands()[1].dtype = builder.target().dtype;
  builder.AddIndexInput("batch_indices", {count}, layout.batch);
  const Ints bins = {chooser.ChooseCount("bins[0]", 1, 4), chooser.ChooseCount("bins[1]", 1, 4)};
  builder.SetArgument("pooled_shape", bins);
  builder.SetArgument("output_height", bins[0]);
  builder.SetArgument("output_width", bins[1]);
  if (builder.HasArgument("sampling_ratio"))
    builder.SetArgument("sampling_ratio", chooser.ChooseCount("sampling_ratio", 0, 3));
}

void GenerateOnnxNonMaxSuppression(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 2);
  const int64_t count = chooser.ChooseSize("boxes", 12);
  builder.AddRuntimeInput(0, {batch, count, 4}, FillKind::kPositive);
  builder.AddRuntimeInput(1, {batch, chooser.ChooseBiasedSize("classes", 3), count});
  builder.SetArgument("max_output_boxes_per_class", chooser.ChooseCount("max boxes", 1, 9));
  builder.SetArgument("iou_threshold", chooser.ChooseOption("iou_threshold", {0.5, 0.125}));
  if (chooser.ChooseBool("with score_threshold")) builder.SetArgument("score_threshold", 0.25);
}

void GenerateOnnxCompress(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  builder.AddRuntimeInput(0, shape);
  builder.AddRuntimeInput(1, {shape[builder.ChooseAxis("axis", std::ssize(shape))]},
                          FillKind::kBooleans);
}

void GenerateOnnxGatedUnit(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.AddRuntimeInput(0, shape);
  builder.AddRuntimeInput(1, shape);
}

void GenerateOnnxBitwiseOp(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  for (size_t index = 0; index < builder.target().def.inputs.size(); ++index) {
    builder.AddRuntimeInput(index, shape, FillKind::kIndices);
    OperandSpec& operand = builder.operands()[index];
    operand.dtype = DType::kU32;
    operand.bound = index == 1 && builder.MatchesOp("bitshift") ? 32 : int64_t{1} << 32;
  }
}

void GenerateOnnxCumProd(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.AddRuntimeInput(0, shape, FillKind::kProductFactors);
  builder.ChooseAxis("axis", std::ssize(shape));
}

void GenerateOnnxEyeLike(CaseBuilder& builder) {
  builder.AddRuntimeInput(0, builder.ChooseShape(2, 2));
}

void GenerateOnnxMeanVarianceNorm(CaseBuilder& builder) {
  builder.AddRuntimeInput(0, builder.ChooseShape(4, 4));
}

void GenerateOnnxOneHot(CaseBuilder& builder) {
  const int64_t depth = builder.chooser().ChooseSize("depth", 9);
  builder.AddIndexInput("indices", builder.ChooseShape(1, 3), depth);
  builder.SetArgument("depth", depth);
  builder.AddRuntimeInput("values", {2});
}

void GenerateOnnxReverseSequence(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(2, 4);
  const int64_t time_axis = builder.chooser().ChooseCount("time_axis", 0, 1);
  builder.AddRuntimeInput(0, shape);
  builder.AddIndexInput("sequence_lens", {shape[1 - time_axis]}, shape[time_axis] + 1);
  builder.SetArgument("time_axis", time_axis);
  builder.SetArgument("batch_axis", 1 - time_axis);
}

// Without a reduction, the indices must be distinct, which one update for each row ensures.
void GenerateOnnxScatterElements(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  const int64_t axis = builder.ChooseAxis("axis", std::ssize(shape));
  const std::string reduction = builder.ChooseEnum("reduction");
  const bool reduces = !reduction.empty() && reduction != "none";
  const Shape updates =
      WithAxisSize(shape, axis, reduces ? builder.chooser().ChooseCount("indices", 1, 6) : 1);
  builder.AddRuntimeInput(0, shape);
  builder.AddIndexInput("indices", updates, shape[axis]);
  builder.AddRuntimeInput("updates", updates,
                          reduction == "mul" ? FillKind::kWeights : FillKind::kData);
}

void GenerateOnnxTensorScatter(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(3, 4);
  const int64_t axis = std::ssize(shape) - 2;
  const int64_t spare_count = builder.chooser().ChooseCount("spare positions", 0, 5);
  const bool is_circular = builder.ChooseEnum("mode") == "circular";
  builder.AddRuntimeInput(0, WithAxisSize(shape, axis, shape[axis] + spare_count));
  builder.AddRuntimeInput(1, shape);
  builder.AddIndexInput("write_indices", {shape[0]}, spare_count + (is_circular ? 9 : 1));
  builder.KeepDefaults("axis");
}

void GenerateOnnxCenterCropPad(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  Ints sizes = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t change = builder.chooser().ChooseCount(MakeAxisName("size change", axis), 0, 5);
    sizes[axis] = builder.chooser().ChooseBool(MakeAxisName("crops", axis))
                      ? std::max<int64_t>(shape[axis] - change, 1)
                      : shape[axis] + change;
  }
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("shape", sizes);
  builder.KeepDefaults("axes");
}

void GenerateOnnxLoss(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape(2, 4);
  const int64_t class_count = shape[1];
  builder.AddRuntimeInput(0, shape);
  shape.erase(shape.begin() + 1);
  builder.AddIndexInput("target labels", shape, class_count);
  builder.MaybeAddConstantInput("weight*", {class_count}, FillKind::kPositive);
  if (builder.ChooseEnum("reduction") != "mean" &&
      builder.chooser().ChooseBool("with ignore_index"))
    builder.SetArgument("ignore_index", int64_t{0});
}

void GenerateOnnxAffineGrid(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 3);
  Ints size = layout.ChooseSpatialDims(builder);
  for (int64_t& count : size) ++count;  // Runtimes disagree on where a single pixel lies.
  builder.AddRuntimeInput(0, {layout.batch, layout.spatial_rank, layout.spatial_rank + 1});
  builder.SetArgument("size", layout.MakeShape(layout.channels, size));
}

// Each index is the last position of its window along the last axis.
void GenerateOnnxMaxUnpool(CaseBuilder& builder) {
  const int64_t kernel = builder.chooser().ChooseCount("kernel", 1, 3);
  const Shape shape = {builder.chooser().ChooseCount("batch", 1, 2),
                       builder.chooser().ChooseCount("channels", 1, 4),
                       builder.chooser().ChooseCount("cells", 1, 33)};
  Ints indices = MakeAxisRange(1, ElementCount(shape) + 1);
  for (int64_t& index : indices) index = index * kernel - 1;
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("I", indices, shape);
  builder.SetArgument("kernel_shape", Ints{kernel});
  builder.SetArgument("strides", Ints{kernel});
}

void GenerateOnnxDeformConv(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 2);
  const Ints positions = layout.ChooseSpatialDims(builder);
  const int64_t groups = chooser.ChooseCount("group", 1, 3);
  const int64_t offset_groups = chooser.ChooseCount("offset_group", 1, 2);
  const int64_t kernel = chooser.ChooseCount("kernel", 1, 3);
  const int64_t stride = chooser.ChooseCount("stride", 1, 2);
  const int64_t dilation = chooser.ChooseCount("dilation", 1, 2);
  const int64_t pad = chooser.ChooseCount("pad", 0, (kernel - 1) * dilation / 2);
  const int64_t filters = groups * chooser.ChooseSize("filters", 4);
  Ints size = positions;
  for (int64_t& count : size) count = (count - 1) * stride + (kernel - 1) * dilation + 1 - 2 * pad;
  const int64_t tap_count = offset_groups * kernel * kernel;
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels * groups * offset_groups, size));
  builder.AddConstantInput("W", {filters, layout.channels * offset_groups, kernel, kernel});
  builder.AddRuntimeInput("offset", layout.MakeShape(2 * tap_count, positions),
                          FillKind::kCoordinates);
  builder.MaybeAddConstantInput("B", {filters});
  builder.MaybeAddConstantInput("mask", layout.MakeShape(tap_count, positions));
  builder.SetArgument("group", groups);
  builder.SetArgument("offset_group", offset_groups);
  builder.SetArgument("strides", Ints(2, stride));
  builder.SetArgument("dilations", Ints(2, dilation));
  builder.SetArgument("pads", Ints(4, pad));
}

void GenerateOnnxCausalConv(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(3, 3);
  const int64_t kernel = builder.chooser().ChooseCount("kernel", 2, 4);
  const int64_t dilation =
      builder.HasArgument("dilation") ? builder.chooser().ChooseCount("dilation", 1, 3) : 1;
  builder.AddRuntimeInput(0, shape);
  builder.AddConstantInput("weight", {shape[1], 1, kernel});
  builder.MaybeAddConstantInput("bias", {shape[1]});
  builder.MaybeAddConstantInput("past_state", WithAxisSize(shape, 2, (kernel - 1) * dilation),
                                FillKind::kData);
  builder.SetArgument("dilation", dilation);
}

void GenerateOnnxGroupedMatMul(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t groups = chooser.ChooseSize("groups", 4);
  const Shape input = {chooser.ChooseSize("rows", 6), chooser.ChooseSize("depth", 9)};
  const int64_t columns = chooser.ChooseSize("columns", 6);
  const int64_t transposed = chooser.ChooseCount("transB", 0, 1);
  builder.SetArgument("transB", transposed);
  builder.AddRuntimeInput(0, input);
  builder.AddConstantInput("weights", transposed != 0 ? Shape{groups, columns, input[1]}
                                                      : Shape{groups, input[1], columns});
  builder.AddIndexInput("group_indices", {input[0], chooser.ChooseCount("selections", 1, 3)},
                        groups);
  builder.MaybeAddConstantInput("bias", {groups, columns});
}

void GenerateOnnxTfIdfVectorizer(CaseBuilder& builder) {
  builder.AddIndexInput("X", builder.ChooseShape(1, 2), 4);
  builder.SetArgument("pool_int64s", Ints{0, 2, 0, 1, 3, 3, 2, 0});
  builder.SetArgument("ngram_counts", Ints{0, 2});
  builder.SetArgument("ngram_indexes", Ints{0, 1, 4, 3, 2});
  builder.SetArgument("min_gram_length", builder.chooser().ChooseCount("min_gram_length", 1, 2));
  builder.SetArgument("max_gram_length", int64_t{2});
  builder.SetArgument("max_skip_count", builder.chooser().ChooseCount("max_skip_count", 0, 3));
  builder.KeepDefaults("weights");
}

void GenerateOnnxCodePacking(CaseBuilder& builder) {
  const int64_t bits = builder.chooser().ChooseCount("bits", 1, 8);
  const Shape shape = builder.ChooseShape(1, 3);
  const int64_t axis = builder.ChooseAxis("axis", std::ssize(shape));
  const bool unpacks = builder.HasArgument("count");
  builder.AddIndexInput("X",
                        unpacks ? WithAxisSize(shape, axis, (shape[axis] * bits + 7) / 8) : shape,
                        unpacks ? 256 : 1 << bits);
  builder.operands()[0].dtype = DType::kU8;
  builder.SetArgument("count", shape[axis]);
  builder.SetArgument("bits", bits);
}

void GenerateOnnxDequantizePacked(CaseBuilder& builder) {
  constexpr BlockFormat kFormat = BlockFormat::kQ4_0;
  const BlockFormatInfo& format = GetBlockFormatInfo(kFormat);
  const int64_t block_count = builder.chooser().ChooseSize("blocks", 6);
  builder.AddRuntimeInput(0, {block_count * format.bytes_per_block}, FillKind::kQuantizedBlocks);
  builder.operands()[0].dtype = DType::kU8;
  builder.operands()[0].fill_format = kFormat;
  builder.SetArgument("format", absl::StrCat("gguf:", format.name));
  builder.SetArgument("shape", Ints{block_count, format.values_per_block});
}

}  // namespace

CaseGenerators GetOnnxOperatorGenerators() {
  return {
      {"onnx/affinegrid", GenerateOnnxAffineGrid},
      {"onnx/bitshift onnx/bitwise*", GenerateOnnxBitwiseOp},
      {"onnx/causalconvwithstate", GenerateOnnxCausalConv},
      {"onnx/centercroppad", GenerateOnnxCenterCropPad},
      {"onnx/cumprod", GenerateOnnxCumProd},
      {"onnx/deformconv", GenerateOnnxDeformConv},
      {"onnx/eyelike", GenerateOnnxEyeLike},
      {"onnx/geglu onnx/swiglu", GenerateOnnxGatedUnit},
      {"onnx/groupedmatmul", GenerateOnnxGroupedMatMul},
      {"onnx/*loss", GenerateOnnxLoss},
      {"onnx/maxunpool", GenerateOnnxMaxUnpool},
      {"onnx/meanvariancenormalization", GenerateOnnxMeanVarianceNorm},
      {"onnx/onehot", GenerateOnnxOneHot},
      {"onnx/reversesequence", GenerateOnnxReverseSequence},
      {"onnx/scatter onnx/scatterelements", GenerateOnnxScatterElements},
      {"onnx/tensorscatter", GenerateOnnxTensorScatter},
      {"onnx/tfidfvectorizer", GenerateOnnxTfIdfVectorizer},
      {"onnx/pack onnx/unpack", GenerateOnnxCodePacking},
      {"onnx/dequantizepacked", GenerateOnnxDequantizePacked},
      {"onnx/compress", GenerateOnnxCompress},
      {"onnx/det", GenerateOnnxDet},
      {"onnx/einsum torch/einsum mlx/einsum", GenerateOnnxEinsum},
      {"onnx/nonmaxsuppression", GenerateOnnxNonMaxSuppression},
      {"onnx/roialign onnx/maxroipool", GenerateOnnxRoiPool},
  };
}

}  // namespace verifyop::core::sweep
