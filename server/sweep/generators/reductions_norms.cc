// Normalisations, and element-wise operators whose arguments depend on each other.

#include <string>

#include "server/sweep/generators/generators.h"
#include "server/sweep/generators/quantized.h"

namespace verifyop::core::sweep {
namespace {

// Adds every input but the first as a constant, since most frameworks accept them only together.
void AddConstantParameters(CaseBuilder& builder, const Shape& shape) {
  const OpDef& def = builder.target().def;
  for (size_t index = 1; index < def.inputs.size(); ++index) {
    const std::string name(def.GetInputName(index));
    const FillKind fill =
        MatchesAnyPattern(name, "*var *variance") ? FillKind::kPositive : FillKind::kWeights;
    if (MatchesAnyPattern(name, "B bias") && !builder.MatchesOp("keras/*")) {
      builder.MaybeAddConstantInput(name, shape, fill);
    } else {
      builder.AddConstantInput(name, shape, fill);
    }
  }
  builder.KeepDefaults("center scale");
}

void GenerateChannelNorm(CaseBuilder& builder) {
  const bool is_2d = builder.MatchesOp("tensorflow/* tflite/* lrn");
  const ImageBatchLayout layout =
      ImageBatchLayout::ChooseLayout(builder, is_2d ? 2 : 1, is_2d ? 2 : 3);
  const int64_t groups =
      builder.MatchesOp("group* nativegroup*") ? builder.chooser().ChooseSize("groups", 4) : 1;
  builder.AddRuntimeInput(
      0, layout.MakeShape(groups * layout.channels, layout.ChooseSpatialDims(builder)));
  AddConstantParameters(builder, {groups * layout.channels});
  builder.SetArgument("num_groups n_groups groups group", groups);
  // Use an odd size: with an even one, frameworks differ on which side has the extra channel.
  if (builder.HasArgument("size"))
    builder.SetArgument("size", 1 + 2 * builder.chooser().ChooseCount("radius", 0, 3));
  builder.KeepDefaults("axis");
}

void GenerateLayerNorm(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  const int64_t rank = std::ssize(shape);
  const int64_t axis_count = builder.chooser().ChooseCount(
      "normalized axes", 1, rank - (builder.MatchesOp("keras/*") ? 1 : 0));
  const Shape normalized_shape(shape.end() - axis_count, shape.end());
  Ints normalized_axes;
  for (int64_t axis = -axis_count; axis < 0; ++axis) normalized_axes.push_back(axis);
  builder.AddRuntimeInput(0, shape);
  AddConstantParameters(builder, normalized_shape);
  builder.SetArgument("axis axes", normalized_axes);
  builder.SetArgument("normalized_shape", normalized_shape);
  builder.KeepDefaults("rms_scaling");
}

void GeneratePerChannelOp(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 2);
  const Shape shape = layout.MakeShape(layout.channels, layout.ChooseSpatialDims(builder));
  builder.AddRuntimeInput(0, shape);
  if (builder.MatchesOp("keras/*"))
    return AddConstantParameters(builder, {shape.begin() + 1, shape.end()});
  AddConstantParameters(
      builder, builder.MatchesOp("onnx/*") ? Shape{layout.channels, 1, 1} : Shape{layout.channels});
}

void GenerateGlu(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape();
  const bool one_input = !builder.HasArgument("b");
  shape[builder.HasArgument("dim") ? builder.ChooseAxis("dim", std::ssize(shape))
                                   : shape.size() - 1] *= one_input ? 2 : 1;
  builder.AddRuntimeInput(0, shape);
  builder.AddRuntimeInput("b", shape);
}

void GenerateMaskedSoftmax(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(3, 4);
  builder.AddRuntimeInput(0, shape);
  if (!builder.MaybeAddConstantInput("mask", {shape.end() - 2, shape.end()}))
    builder.KeepDefaults("max_bias");
  builder.MaybeAddConstantInput("sinks", {shape[shape.size() - 3]});
}

void GenerateTopK(CaseBuilder& builder) {
  Shape shape = builder.ChooseShape();
  const int64_t axis = builder.HasArgument("axis dim")
                           ? builder.ChooseAxis("axis dim", std::ssize(shape))
                           : std::ssize(shape) - 1;
  const int64_t k = builder.chooser().ChooseSize("k", 4);
  shape[axis] += k - 1;
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("k K", builder.MatchesOp("onnx/*") ? Attribute(Ints{k}) : Attribute(k));
  // Unsorted results may come in any order, and cannot be judged.
  builder.KeepDefaults("sort sorted");
}

void GenerateQuantize(CaseBuilder& builder) {
  builder.AddRuntimeInput(0, builder.ChooseShape());
  QuantizeOperands(builder);
}

void GeneratePerTensorQuantize(CaseBuilder& builder) {
  builder.SetArgument("zero_point", builder.chooser().ChooseCount("zero_point", 0, 9));
}

void GeneratePerChannelQuantize(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  const int64_t axis = builder.chooser().ChooseCount("axis", 0, std::ssize(shape) - 1);
  builder.AddRuntimeInput(0, shape);
  builder.AddConstantInput("scales", {shape[axis]}, FillKind::kPositive);
  builder.AddIndexInput("zero_points", {shape[axis]}, 10);
  builder.SetArgument("axis", axis);
}

void GeneratePerChannelFakeQuant(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape(1, 4);
  builder.AddRuntimeInput(0, shape);
  builder.SetArgument("min", Floats(shape.back(), -0.5));
  builder.AddConstantInput("max", {shape.back()}, FillKind::kPositive);
}

void GenerateClip(CaseBuilder& builder) {
  builder.SetArgument("alpha", builder.chooser().ChooseOption("alpha", {-0.5, 0.25}));
}

void GenerateMod(CaseBuilder& builder) { builder.SetArgument("fmod", true); }

void GenerateMaskedFill(CaseBuilder& builder) {
  builder.SetArgument("value", builder.chooser().ChooseOption("value", {0.5, -2.0}));
}

void GenerateL2Normalization(CaseBuilder& builder) {
  builder.KeepDefaults("fused_activation_function");
}

void GenerateF16Dequantize(CaseBuilder& builder) {
  builder.AddRuntimeInput(0, builder.ChooseShape());
  builder.operands()[0].dtype = DType::kF16;
}

void GenerateMatrixOp(CaseBuilder& builder) {
  builder.AddRuntimeInput(0, builder.ChooseShape(2, builder.MatchesOp("argmax") ? 2 : 5));
}

}  // namespace

CaseGenerators GetNormAndElementwiseGenerators() {
  return {
      {"*batchnorm* *instancenorm* groupnorm* nativegroupnorm lrn localresponsenorm*",
       GenerateChannelNorm},
      {"layernorm* nativelayernorm mlx/rmsnorm onnx/rmsnorm* torch/rmsnorm keras/rmsnorm*",
       GenerateLayerNorm},
      {"prelu softplusparametric biasadd", GeneratePerChannelOp},
      {"*glu*", GenerateGlu},
      {"softmaxext", GenerateMaskedSoftmax},
      {"topk* argsorttopk", GenerateTopK},
      {"*quantizelinear coreml/*quantize", GenerateQuantize},
      {"quantizepertensor", GeneratePerTensorQuantize},
      {"quantizeperchannel", GeneratePerChannelQuantize},
      {"fakequant*perchannel", GeneratePerChannelFakeQuant},
      {"coreml/clip", GenerateClip},
      {"onnx/mod", GenerateMod},
      {"maskedfill", GenerateMaskedFill},
      {"l2normalization", GenerateL2Normalization},
      {"tflite/dequantize", GenerateF16Dequantize},
      {"tril triu trilu *bandpart ggml/argmax", GenerateMatrixOp},
  };
}

}  // namespace verifyop::core::sweep
