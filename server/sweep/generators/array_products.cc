// PyTorch's and MLX's products, transforms, recurrences and gradients.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"
#include "server/sweep/generators/window_generator.h"

namespace verifyop::core::sweep {
namespace {

void GenerateVectorProduct(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t rows = chooser.ChooseSize("rows", 9);
  const int64_t depth = builder.MatchesOp("*cross") ? 3 : chooser.ChooseSize("depth", 20);
  if (builder.MatchesOp("addmm")) {
    const int64_t columns = chooser.ChooseSize("columns", 9);
    builder.AddRuntimeInput("c", {columns});
    builder.AddRuntimeInput("a", {rows, depth});
    return builder.AddRuntimeInput("b", {depth, columns}, FillKind::kWeights);
  }
  builder.AddRuntimeInput(0, builder.MatchesOp("dot outer") ? Shape{depth} : Shape{rows, depth});
  if (builder.MatchesOp("pdistforward")) return;
  builder.AddRuntimeInput(1, builder.MatchesOp("dot mv outer") ? Shape{depth} : Shape{rows, depth});
  builder.KeepDefaults("dim axis");
}

// Also serves gather_mm, which has the indices of gather_qmm and no quantization.
void GenerateMlxQuantized(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const std::string mode = builder.ChooseEnum("mode");
  int64_t group_size = mode.empty() ? 1 : mode == "nvfp4" ? 16 : 32;
  int64_t bits = mode.empty() ? 32 : mode == "mxfp8" ? 8 : 4;
  if (mode == "affine") {
    group_size = std::get<int64_t>(chooser.ChooseOption("group_size", {64, 32, 128}));
    bits = std::get<int64_t>(chooser.ChooseOption("bits", {4, 8, 2, 3, 5, 6}));
    builder.SetArgument("group_size", group_size);
    builder.SetArgument("bits", bits);
  }
  const bool gathers = builder.HasArgument("rhs_indices");
  Shape groups = {chooser.ChooseSize("weight rows", 9), chooser.ChooseSize("groups", 3)};
  const int64_t depth = builder.ChooseFlag("transpose") ? groups[1] * group_size : groups[0];
  if (gathers) groups.insert(groups.begin(), chooser.ChooseSize("experts", 4));
  const auto scale_last_axis = [&](int64_t factor) {
    return WithAxisSize(groups, std::ssize(groups) - 1, groups.back() * factor);
  };
  if (builder.MatchesOp("quantize")) return builder.AddRuntimeInput(0, scale_last_axis(group_size));
  if (builder.HasArgument("x a"))
    builder.AddRuntimeInput(0, {chooser.ChooseSize("rows", 9), depth});
  if (gathers) builder.AddIndexInput("rhs_indices", {chooser.ChooseSize("indices", 4)}, groups[0]);
  if (mode.empty()) return builder.AddRuntimeInput("b", groups, FillKind::kWeights);

  const size_t first = *builder.FindInput("w");
  builder.AddIndexInput("w", scale_last_axis(group_size * bits / 32), int64_t{1} << 32);
  builder.operands()[first].dtype = DType::kU32;
  builder.AddConstantInput("scales", groups);
  if (mode == "affine") {
    builder.AddConstantInput("biases", groups);
    return;
  }
  // The scales are 8-bit float codes: at most 1 for nvfp4, and just below 1 otherwise.
  OperandSpec& scales = builder.operands()[first + 1];
  scales = {mode == "nvfp4" ? FillKind::kIndices : FillKind::kBytesFromBound, groups, DType::kU8,
            true, mode == "nvfp4" ? 57 : 120};
}

void GenerateFourierTransform(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape shape = builder.ChooseShape(builder.MatchesOp("*2") ? 2 : 1, 3);
  builder.AddRuntimeInput(0, shape);
  if (!builder.MatchesOp("rfft* ihfft* fftr2c")) builder.operands()[0].dtype = DType::kC64;
  if (builder.HasArgument("n last_dim_size") &&
      (!builder.HasArgument("n") || chooser.ChooseBool("with n")))
    builder.SetArgument("n last_dim_size", chooser.ChooseSize("length", 16));
  if (builder.HasArgument("normalization")) {
    builder.SetArgument("normalization", chooser.ChooseCount("normalization", 0, 2));
    builder.SetArgument("dim", Ints{std::ssize(shape) - 1});
  }
  builder.KeepDefaults(builder.MatchesOp("*2") ? "n dim axes" : "n");
}

void GenerateShortTimeTransform(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t hop = chooser.ChooseSize("hop_length", 6);
  const int64_t length = 2 * hop + chooser.ChooseCount("additional frame length", 0, 5);
  const int64_t frame_count = 1 + chooser.ChooseSize("frames", 6);
  const bool is_inverse = builder.MatchesOp("istft");
  builder.AddRuntimeInput(0, is_inverse ? Shape{batch, length / 2 + 1, frame_count}
                                        : Shape{batch, length + hop * frame_count});
  if (is_inverse) builder.operands()[0].dtype = DType::kC64;
  builder.MaybeAddConstantInput("window", {length}, FillKind::kProductFactors);
  builder.SetArgument("n_fft", length);
  builder.SetArgument("hop_length", hop);
  builder.KeepDefaults(is_inverse ? "return_complex onesided" : "return_complex align_to_window");
}

void GenerateHadamardTransform(CaseBuilder& builder) {
  builder.AddRuntimeInput(
      0, {builder.chooser().ChooseSize("rows", 5),
          int64_t{1} << builder.chooser().ChooseCount("log2 of the length", 1, 10)});
}

void GenerateComplexView(CaseBuilder& builder) {
  const bool has_pairs = builder.MatchesOp("viewascomplex");
  builder.AddRuntimeInput(0, Concat(builder.ChooseShape(1, 4), has_pairs ? Ints{2} : Ints()));
  builder.operands()[0].dtype = has_pairs ? DType::kF32 : DType::kC64;
}

void GenerateTorchRecurrent(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const bool is_cell = builder.MatchesOp("*cell");
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t features = chooser.ChooseSize("features", 6);
  const int64_t hidden = chooser.ChooseSize("hidden size", 6);
  const int64_t layers = is_cell ? 1 : chooser.ChooseCount("num_layers", 1, 2);
  const int64_t directions = builder.ChooseFlag("bidirectional") ? 2 : 1;
  const bool has_biases = is_cell || builder.ChooseFlag("has_biases");
  Shape x = {batch, features};
  if (!is_cell)
    x.insert(x.begin() + (builder.ChooseFlag("batch_first") ? 1 : 0),
             chooser.ChooseSize("steps", 5));
  const int64_t rows = hidden * (builder.MatchesOp("lstm*")  ? 4
                                 : builder.MatchesOp("gru*") ? 3
                                                             : 1);
  std::vector<Shape> shapes(
      builder.HasArgument("cx") ? 2 : 1,
      is_cell ? Shape{batch, hidden} : Shape{layers * directions, batch, hidden});
  for (int64_t i = 0; i < layers * directions; ++i) {
    shapes.insert(shapes.end(),
                  {{rows, i < directions ? features : directions * hidden}, {rows, hidden}});
    if (has_biases) shapes.insert(shapes.end(), 2, {rows});
  }
  builder.AddRuntimeInput(0, x, FillKind::kWeights);
  for (size_t i = 0; i < shapes.size(); ++i)
    builder.AddRuntimeInput(i + 1, shapes[i], FillKind::kWeights);
  builder.SetArgument("num_layers", layers);
  builder.KeepDefaults("dropout train");
}

// MLX's rope, attention and gated delta rule.
void GenerateMlxSequenceOp(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t heads = chooser.ChooseSize("heads", 3);
  const int64_t tokens = chooser.ChooseSize("tokens", 6);
  // The fused kernels support only the head sizes of real models.
  const int64_t size = std::get<int64_t>(chooser.ChooseOption("head size", {64, 80, 128, 6}));
  if (builder.MatchesOp("rope")) {
    builder.AddRuntimeInput(0, {batch, heads, tokens, size});
    builder.SetArgument("dims", size - 2 * chooser.ChooseCount("pairs left as they are", 0, 2));
    builder.SetArgument("offset", chooser.ChooseOption("offset", {0, 7, 4000}));
    return builder.SetArgument("base", chooser.ChooseOption("base", {1e4, 5e5}));
  }
  const int64_t all_heads = heads * chooser.ChooseCount("heads for each key head", 1, 3);
  if (builder.MatchesOp("gateddeltaupdate")) {
    for (const char* name : {"q", "k"})
      builder.AddRuntimeInput(name, {batch, tokens, heads, size}, FillKind::kWeights);
    builder.AddRuntimeInput("v", {batch, tokens, all_heads, size});
    for (const char* name : {"gamma", "beta"})
      builder.AddRuntimeInput(name, {batch, tokens, all_heads}, FillKind::kWeights);
    return;
  }
  const int64_t keys = tokens + chooser.ChooseSize("cached keys", 12) - 1;
  builder.AddRuntimeInput("q", {batch, all_heads, tokens, size}, FillKind::kWeights);
  builder.AddRuntimeInput("k", {batch, heads, keys, size}, FillKind::kWeights);
  builder.AddRuntimeInput("v", {batch, heads, keys, size});
  builder.SetArgument("scale", 0.125);
  builder.MaybeAddConstantInput("sinks", {all_heads});
  if (!builder.MaybeAddConstantInput("mask", {tokens, keys}) && chooser.ChooseBool("causal"))
    builder.SetArgument("mask", "causal");
  builder.SetArgument("window_size", chooser.ChooseOption("window_size", {-1, 2, 5}));
}

void GenerateNormGradient(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const bool has_groups = builder.HasArgument("group");
  const int64_t batch = chooser.ChooseSize("batch", 3);
  const int64_t groups = chooser.ChooseSize("groups", 4);
  const int64_t channels = groups * (has_groups ? chooser.ChooseSize("channels", 3) : 1);
  const int64_t length = chooser.ChooseSize("cells", 12);
  for (const size_t index : {0, 1}) builder.AddRuntimeInput(index, {batch, channels, length});
  const Shape statistics = has_groups ? Shape{batch, groups} : Shape{batch, groups, 1};
  builder.AddRuntimeInput("mean", statistics, FillKind::kWeights);
  builder.AddRuntimeInput("rstd", statistics, FillKind::kPositive);
  builder.AddConstantInput("weight", {has_groups ? channels : length});
  builder.SetArgument("group", groups);
  builder.SetArgument("normalized_shape", Ints{length});
}

void GenerateWindowGradient(CaseBuilder& builder) {
  const bool is_conv = builder.HasArgument("weight");
  WindowGenerator windows(builder, is_conv ? WindowGenerator::WindowOpKind::kConvolution
                                           : WindowGenerator::WindowOpKind::kPooling);
  windows.ChooseWindows();
  const ImageBatchLayout& layout = windows.layout();
  const int64_t channels = is_conv ? builder.chooser().ChooseSize("filters", 7) : layout.channels;
  const Shape gradient = layout.MakeShape(channels, windows.ComputeOutputDims());
  builder.AddRuntimeInput(0, gradient);
  builder.AddRuntimeInput(1, layout.MakeShape(layout.channels, windows.spatial_dims()));
  builder.AddConstantInput("weight", Concat({channels, layout.channels}, windows.kernel()));
  builder.AddIndexInput("indices", gradient, ElementCount(windows.spatial_dims()));
  builder.KeepDefaults("transposed ceil_mode");
}

}  // namespace

CaseGenerators GetArrayProductGenerators() {
  return {
      {"dot mv outer *cross ?distforward mlx/addmm", GenerateVectorProduct},
      {"mlx/*quantize* gathermm gatherqmm", GenerateMlxQuantized},
      {"*fft *fft[2n] fft?2?", GenerateFourierTransform},
      {"*stft aten.stft.*", GenerateShortTimeTransform},
      {"hadamardtransform", GenerateHadamardTransform},
      {"real imag conj angle viewas*", GenerateComplexView},
      {"lstm* gru* rnn*", GenerateTorchRecurrent},
      {"rope mlx/scaleddotproductattention gateddeltaupdate", GenerateMlxSequenceOp},
      {"*normbackward", GenerateNormGradient},
      {"*convolutionbackward *pool2d*backward", GenerateWindowGradient},
  };
}

}  // namespace verifyop::core::sweep
