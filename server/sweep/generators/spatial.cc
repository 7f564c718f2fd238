// Other image operators: global pooling, resizing, grid sampling and block rearrangement.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

Ints ChoosePerAxis(CaseBuilder& builder, std::string_view base_name, int64_t spatial_rank,
                   int64_t min_value, int64_t max_value) {
  Ints values(spatial_rank);
  for (size_t axis = 0; axis < values.size(); ++axis)
    values[axis] =
        builder.chooser().ChooseCount(MakeAxisName(base_name, axis), min_value, max_value);
  return values;
}

Ints ChooseOutputDims(CaseBuilder& builder, int64_t spatial_rank) {
  Ints sizes(spatial_rank);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = builder.chooser().ChooseSize(MakeAxisName("new cells", axis), 16);
  return sizes;
}

void GenerateGlobalPool(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 1, 3);
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, layout.ChooseSpatialDims(builder)));
  if (builder.HasArgument("output_size"))
    builder.SetArgument("output_size", ChooseOutputDims(builder, layout.spatial_rank));
}

void SetResizeFactors(CaseBuilder& builder, const ImageBatchLayout& layout) {
  Floats factors;
  for (int64_t axis = 0; axis < layout.spatial_rank; ++axis)
    factors.push_back(std::get<double>(builder.chooser().ChooseOption(
        MakeAxisName("factor", axis), {2.0, 1.0, 3.0, 1.5, 0.5, 0.75})));
  if (builder.MatchesOp("keras/*"))
    return builder.SetArgument("size", Ints(factors.begin(), factors.end()));
  if (builder.MatchesOp("ggml/*"))
    return builder.SetArgument("scale_factor", static_cast<int64_t>(factors[0]));
  if (builder.MatchesOp("coreml/*")) {
    builder.SetArgument("scale_factor_height", factors[0]);
    return builder.SetArgument("scale_factor_width", factors[1]);
  }
  if (builder.MatchesOp("onnx/*")) factors.insert(factors.begin(), 2, 1);
  builder.SetArgument("scales scale_factor", factors);
}

void SetResizeSizes(CaseBuilder& builder, const ImageBatchLayout& layout) {
  const Ints sizes = ChooseOutputDims(builder, layout.spatial_rank);
  const Shape output_shape = layout.MakeShape(layout.channels, sizes);
  builder.SetArgument("size shape", sizes);
  builder.SetArgument("sizes", output_shape);
  builder.SetArgument("resized_dims", layout.spatial_rank);
  builder.SetArgument("height target_size_height", sizes.front());
  builder.SetArgument("width target_size_width", sizes.back());
  for (size_t ggml_axis = 0; ggml_axis < output_shape.size(); ++ggml_axis)
    builder.SetArgument(absl::StrCat("ne", ggml_axis),
                        output_shape[output_shape.size() - 1 - ggml_axis]);
  builder.KeepDefaults("scale_factor recompute_scale_factor");
}

// PyTorch's name for the linear mode depends on `spatial_rank`.
std::string ChooseTorchMode(CaseBuilder& builder, int64_t spatial_rank) {
  constexpr std::array kLinearModes = {"linear", "bilinear", "trilinear"};
  std::vector<Attribute> modes = {"nearest", "nearest-exact", "area",
                                  kLinearModes[spatial_rank - 1]};
  if (spatial_rank == 2) modes.emplace_back("bicubic");
  const Attribute mode = builder.chooser().ChooseOption("mode", modes);
  builder.SetArgument("mode", mode);
  if (spatial_rank != 2) builder.KeepDefaults("antialias");
  return std::get<std::string>(mode);
}

void GenerateResize(CaseBuilder& builder) {
  const bool any_rank = builder.MatchesOp("onnx/* torch/*");
  const ImageBatchLayout layout =
      ImageBatchLayout::ChooseLayout(builder, any_rank ? 1 : 2, any_rank ? 3 : 2);
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, layout.ChooseSpatialDims(builder)));
  if (builder.MatchesOp("ups*") || (any_rank && builder.chooser().ChooseBool("by factors"))) {
    SetResizeFactors(builder, layout);
  } else {
    SetResizeSizes(builder, layout);
  }
  // The policy would resize the batch and the channels too.
  builder.KeepDefaults("axes keep_aspect_ratio_policy");
  const std::string mode = builder.MatchesOp("torch/*")
                               ? ChooseTorchMode(builder, layout.spatial_rank)
                               : builder.ChooseEnum("mode method interpolation");
  if (MatchesAnyPattern(mode, "nearest* area")) builder.KeepDefaults("antialias align_corners");
  if (!mode.ends_with("cubic")) builder.KeepDefaults("cubic_coeff_a exclude_outside");
  if (builder.ChooseEnum("coordinate_transformation_mode") == "tf_crop_and_resize") {
    Floats region(2 * (2 + layout.spatial_rank), 1);
    std::fill_n(region.begin(), 2 + layout.spatial_rank, 0);
    region[1 + layout.spatial_rank] = 0.25;
    region.back() = 1.25;
    builder.SetArgument("roi", region);
  }
}

void GenerateGridSample(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 3);
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, layout.ChooseSpatialDims(builder)));
  builder.AddRuntimeInput(
      "grid",
      Concat(Concat({layout.batch}, ChooseOutputDims(builder, layout.spatial_rank)),
             {layout.spatial_rank}),
      FillKind::kCoordinates);
}

void GenerateDepthSpaceShuffle(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 2);
  Ints spatial_dims = layout.ChooseSpatialDims(builder);
  const int64_t block = builder.chooser().ChooseCount("block", 2, 4);
  const bool to_space = builder.MatchesOp("depthtospace pixelshuffle");
  for (int64_t& size : spatial_dims) size *= to_space ? 1 : block;
  builder.AddRuntimeInput(
      0, layout.MakeShape(layout.channels * (to_space ? block * block : 1), spatial_dims));
  builder.SetArgument("blocksize block_size *scale_factor", block);
}

void GenerateBatchSpaceShuffle(CaseBuilder& builder) {
  ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 2);
  Ints spatial_dims = layout.ChooseSpatialDims(builder);
  const Ints block = ChoosePerAxis(builder, "block", 2, 1, 3);
  const Ints begins = ChoosePerAxis(builder, "leading margin", 2, 0, 2);
  const Ints ends = ChoosePerAxis(builder, "trailing margin", 2, 0, 2);
  if (builder.MatchesOp("batchtospace*")) {
    layout.batch *= ElementCount(block);
  } else {
    for (size_t axis = 0; axis < 2; ++axis)
      spatial_dims[axis] = spatial_dims[axis] * block[axis] - begins[axis] - ends[axis];
  }
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, spatial_dims));
  builder.SetArgument("block_shape", block);
  builder.SetArgument("crops paddings", InterleaveValues(begins, ends), {2, 2});
}

void GenerateCropOrZeroPad(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 2);
  Ints spatial_dims = layout.ChooseSpatialDims(builder);
  const Ints begins = ChoosePerAxis(builder, "leading margin", layout.spatial_rank, 0, 3);
  const Ints ends = ChoosePerAxis(builder, "trailing margin", layout.spatial_rank, 0, 3);
  for (size_t axis = 0; axis < spatial_dims.size() && builder.MatchesOp("crop*"); ++axis)
    spatial_dims[axis] += begins[axis] + ends[axis];
  builder.AddRuntimeInput(0, layout.MakeShape(layout.channels, spatial_dims));
  builder.SetArgument("cropping padding", InterleaveValues(begins, ends));
  builder.SetArgument("crop_height", Ints{begins.front(), ends.front()});
  builder.SetArgument("crop_width", Ints{begins.back(), ends.back()});
}

}  // namespace

CaseGenerators GetSpatialGenerators() {
  return {
      {"global* adaptive*", GenerateGlobalPool},
      {"resiz* upsampl* upscale interpolate", GenerateResize},
      {"gridsample*", GenerateGridSample},
      {"depthtospace spacetodepth pixel*shuffle", GenerateDepthSpaceShuffle},
      {"batchtospace* spacetobatch*", GenerateBatchSpaceShuffle},
      {"crop* zeropadding*", GenerateCropOrZeroPad},
  };
}

}  // namespace verifyop::core::sweep
