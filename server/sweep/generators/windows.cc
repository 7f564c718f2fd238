// Convolutions, pooling and patches.

#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"
#include "server/sweep/generators/quantized.h"
#include "server/sweep/generators/window_generator.h"

namespace verifyop::core::sweep {
namespace {

// Channel counts are per group.
struct FilterSpec {
  int64_t groups = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  Ints kernel_shape;
  bool transposed = false;
  bool depthwise = false;
};

Shape ComputeWeightShape(const CaseBuilder& builder, const FilterSpec& filters) {
  const auto [groups, input_channels, output_channels, kernel_shape, transposed, depthwise] =
      filters;
  if (builder.MatchesOp("tflite/*") && kernel_shape.size() == 2)
    return depthwise ? Concat(Concat({1}, kernel_shape), {groups * output_channels})
                     : Concat(Concat({output_channels}, kernel_shape), {input_channels});
  if (builder.MatchesOp("mlx/*"))
    return Concat(Concat({groups * output_channels}, kernel_shape), {input_channels});
  if (!builder.MatchesOp("tflite/* tensorflow/* keras/*"))
    return Concat(transposed ? Ints{groups * input_channels, output_channels}
                             : Ints{groups * output_channels, input_channels},
                  kernel_shape);
  if (depthwise) return Concat(kernel_shape, {groups, output_channels});
  return Concat(kernel_shape, transposed ? Ints{output_channels, input_channels}
                                         : Ints{input_channels, groups * output_channels});
}

// ggml tensors have at most four axes, so the first two axes of a 5-D `shape` are merged.
Shape FoldToRank4(Shape shape) {
  if (shape.size() <= 4) return shape;
  shape[1] *= shape[0];
  return {shape.begin() + 1, shape.end()};
}

void AddGgmlConvInputs(CaseBuilder& builder, const Shape& x, const Shape& w) {
  builder.AddRuntimeInput("b", FoldToRank4(x));
  builder.AddConstantInput("a", FoldToRank4(w));
  if (!builder.MatchesOp("*direct convtranspose1d")) builder.operands()[0].dtype = DType::kF16;
  builder.SetArgument("IC n_channels", w[1]);
  builder.SetArgument("n_batch", x[0]);
  builder.SetArgument("n_channels_out", w[0]);
  builder.SetArgument("is_2D", x.size() == 4);
}

void SetTransposedSize(CaseBuilder& builder, WindowGenerator& window_generator, int64_t channels) {
  if (builder.MatchesOp("tensorflow/* tflite/*")) {
    builder.SetArgument(
        "output_shape input_sizes",
        window_generator.layout().MakeShape(channels, window_generator.ComputeTransposedDims(
                                                          window_generator.ChooseOutputPadding())));
  } else if (builder.MatchesOp("onnx/*") && window_generator.has_explicit_padding() &&
             builder.chooser().ChooseBool("with output_shape")) {
    builder.SetArgument("output_shape", window_generator.ComputeTransposedDims(
                                            Ints(window_generator.spatial_dims().size(), 0)));
  } else if (builder.HasArgument("output_padding") &&
             (window_generator.has_explicit_padding() ||
              builder.chooser().ChooseBool("with output_padding"))) {
    builder.SetArgument("output_padding", window_generator.ChooseOutputPadding());
  }
}

void GenerateConv(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  FilterSpec filters = {
      .transposed = builder.MatchesOp("*transpose* *backprop*") || builder.ChooseFlag("transposed"),
      .depthwise = builder.MatchesOp("depthwise* separable* *ddw*")};
  WindowGenerator window_generator(builder, filters.transposed
                                                ? WindowGenerator::WindowOpKind::kTransposed
                                                : WindowGenerator::WindowOpKind::kConvolution);
  ImageBatchLayout& layout = window_generator.layout();
  if (builder.MatchesOp("ggml/convtranspose1d ggml/conv1ddw*")) layout.batch = 1;
  (filters.depthwise ? filters.groups : filters.input_channels) = layout.channels;
  if (!builder.MatchesOp("im2col* *ddw*"))
    filters.output_channels = chooser.ChooseSize("filters", filters.depthwise ? 2 : 7);
  if (!filters.depthwise && builder.HasArgument("group groups") &&
      !builder.MatchesOp("keras/*transpose")) {
    filters.groups = chooser.ChooseBiasedSize("groups", 4);
    builder.SetArgument("group groups", filters.groups);
  }
  window_generator.ChooseWindows();
  filters.kernel_shape = window_generator.kernel();

  const Shape x =
      layout.MakeShape(filters.groups * filters.input_channels, window_generator.spatial_dims());
  if (builder.MatchesOp("ggml/*"))
    return AddGgmlConvInputs(builder, x, ComputeWeightShape(builder, filters));
  int64_t channels = filters.groups * filters.output_channels;
  builder.AddRuntimeInput("X x input inputs out_backprop", x);
  builder.AddConstantInput("W w weight filter filters kernel depthwise_kernel",
                           ComputeWeightShape(builder, filters));
  if (builder.HasArgument("pointwise_kernel")) {
    const int64_t pointwise_channels = chooser.ChooseSize("pointwise filters", 7);
    builder.AddConstantInput("pointwise_kernel",
                             Concat(Ints(layout.spatial_rank, 1), {channels, pointwise_channels}));
    channels = pointwise_channels;
  }
  // LiteRT's kernels require the bias, although its schema makes it optional.
  const bool has_bias = builder.MatchesOp("tflite/*")
                            ? builder.AddConstantInput("bias", {channels})
                            : builder.MaybeAddConstantInput("B bias", {channels});
  if (builder.MatchesOp("keras/*")) {
    builder.SetArgument("use_bias", has_bias);
    builder.SetArgument("filters", channels);
    builder.SetArgument("depth_multiplier", filters.output_channels);
  }
  if (filters.transposed) SetTransposedSize(builder, window_generator, channels);
  QuantizeOperands(builder);
}

void GeneratePool(CaseBuilder& builder) {
  WindowGenerator window_generator(builder, WindowGenerator::WindowOpKind::kPooling);
  window_generator.ChooseWindows();
  builder.AddRuntimeInput(0, window_generator.layout().MakeShape(window_generator.layout().channels,
                                                                 window_generator.spatial_dims()));
  if (builder.MatchesOp("onnx/maxpool") && builder.chooser().ChooseBool("with indices"))
    builder.output_count() = 2;
}

void GenerateCol2Im(CaseBuilder& builder) {
  WindowGenerator window_generator(builder, WindowGenerator::WindowOpKind::kConvolution);
  window_generator.ChooseWindows();
  const ImageBatchLayout& layout = window_generator.layout();
  builder.AddRuntimeInput(0,
                          {layout.batch, layout.channels * ElementCount(window_generator.kernel()),
                           ElementCount(window_generator.ComputeOutputDims())});
  builder.SetArgument("image_shape output_size", window_generator.spatial_dims());
}

}  // namespace

CaseGenerators GetWindowGenerators() {
  return {
      {"conv* depthwise* separable* transposeconv qlinearconv ggml/im2col*", GenerateConv},
      {"averagepool* avgpool* maxpool* l2pool* onnx/lppool pool?d unfold torch/im2col "
       "extractimagepatches",
       GeneratePool},
      {"col2im fold", GenerateCol2Im},
  };
}

}  // namespace verifyop::core::sweep
