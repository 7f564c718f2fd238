// TensorFlow's convolutions, matrix products, pooling, patches and resizing.

#include <algorithm>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/images.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/tensorflow/graph.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Returns the spatial entries of the attribute `name`, which has `values_per_axis` values for each
// axis in data_format order. The batch and channel entries must be 1, or 0 for paddings. The Python
// API also accepts only the spatial entries, or one value for all axes.
absl::StatusOr<Ints> ReadSpatialValues(OpLowering& op, std::string_view name, int spatial_rank,
                                       int values_per_axis = 1) {
  const int64_t neutral = values_per_axis == 1 ? 1 : 0;
  const size_t actual_count = op.GetIntList(name).size();
  const size_t expected_count = static_cast<size_t>(spatial_rank) * values_per_axis;
  if (actual_count == 1 && values_per_axis == 1) {
    ABSL_ASSIGN_OR_RETURN(const Ints single_value, op.ResolvePerAxis(name, 1, 1));
    return Ints(spatial_rank, single_value[0]);
  }
  if (actual_count == expected_count) return op.ResolvePerAxis(name, expected_count, neutral);
  ABSL_ASSIGN_OR_RETURN(
      Ints all_values,
      op.ResolvePerAxis(name, expected_count + size_t{2} * values_per_axis, neutral));
  const auto first =
      all_values.begin() + (IsChannelsLast(op) ? values_per_axis : 2 * values_per_axis);
  Ints spatial(first, first + static_cast<int64_t>(expected_count));
  std::fill_n(first, expected_count, neutral);
  if (all_values != Ints(all_values.size(), neutral))
    return op.InvalidAttributeError(
        name, absl::StrCat("it must be ", neutral, " for the batch and the channels"));
  return spatial;
}

absl::StatusOr<WindowParams> ReadWindowParams(OpLowering& op, int spatial_rank,
                                              std::string_view dilations = "dilations") {
  WindowParams window_params = {.same_padding = op.AttributeEquals("padding", "SAME"),
                                .channels_last = IsChannelsLast(op)};
  ABSL_ASSIGN_OR_RETURN(window_params.strides, ReadSpatialValues(op, "strides", spatial_rank));
  ABSL_ASSIGN_OR_RETURN(window_params.dilations,
                        op.HasAttribute(dilations) ? ReadSpatialValues(op, dilations, spatial_rank)
                                                   : Ints(spatial_rank, 1));
  if (op.AttributeEquals("padding", "EXPLICIT")) {
    ABSL_ASSIGN_OR_RETURN(window_params.pads,
                          ReadSpatialValues(op, "explicit_paddings", spatial_rank, 2));
  } else if (op.HasAttribute("explicit_paddings") && !op.GetIntList("explicit_paddings").empty()) {
    return op.InvalidAttributeError("explicit_paddings",
                                    "it requires attributes.padding to be EXPLICIT");
  }
  return window_params;
}

AttributeDefs MakeWindowAttributes(int spatial_rank) {
  return {{"strides", kInts, kRequired},
          {"padding", kString, kRequired, {"VALID", "SAME", "EXPLICIT"}},
          {"explicit_paddings", kInts, Ints()},
          MakeDataFormatAttribute(spatial_rank)};
}

AttributeDefs MakeConvAttributes(int spatial_rank) {
  return MakeWindowAttributes(spatial_rank) +
         AttributeDefs{{"dilations", kInts, 1}, {"use_cudnn_on_gpu", kIgnored}};
}

OpDef MakeConvOp(std::string name, int spatial_rank, bool depthwise = false) {
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const WindowParams window_params, ReadWindowParams(op, spatial_rank));
    ABSL_ASSIGN_OR_RETURN(const Value w,
                          TransposeKernelToConvLayout(op, op.input(1), spatial_rank, depthwise));
    return window_params.Convolve(op, op.input(0), w, {});
  };
  return {std::move(name), {"input", "filter"}, MakeConvAttributes(spatial_rank), lower};
}

// The Python API takes the input first and `output_shape` as an attribute. The raw op takes the
// shape as inputs[0] and the input as inputs[2].
LoweringResult LowerConvTranspose(OpLowering& op, int spatial_rank) {
  const bool is_python_api = op.HasAttribute("output_shape");
  ABSL_ASSIGN_OR_RETURN(const WindowParams window_params, ReadWindowParams(op, spatial_rank));
  ABSL_ASSIGN_OR_RETURN(const Ints shape,
                        is_python_api ? op.GetIntList("output_shape") : op.ReadInputInts(0));
  ABSL_ASSIGN_OR_RETURN(const Value w, TransposeKernelToConvLayout(op, op.input(1), spatial_rank));
  return window_params.ConvolveTransposed(op, op.input(is_python_api ? 0 : 2), w, {}, shape);
}

OpDef MakeBackpropInputOp(std::string name, int spatial_rank) {
  return {std::move(name),
          {"input_sizes", "filter", "out_backprop"},
          MakeConvAttributes(spatial_rank),
          [spatial_rank](OpLowering& op) { return LowerConvTranspose(op, spatial_rank); }};
}

OpDef MakePoolOp(std::string name, int spatial_rank, PoolKind pooling) {
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const WindowParams window_params, ReadWindowParams(op, spatial_rank));
    ABSL_ASSIGN_OR_RETURN(const Ints kernel, ReadSpatialValues(op, "ksize", spatial_rank));
    return window_params.Pool(op, op.input(0), kernel, pooling);
  };
  return {std::move(name),
          {"input"},
          AttributeDefs{{"ksize", kInts, kRequired}} + MakeWindowAttributes(spatial_rank),
          lower};
}

LoweringResult LowerExtractImagePatches(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const WindowParams window_params, ReadWindowParams(op, 2, "rates"));
  ABSL_ASSIGN_OR_RETURN(const Ints kernel, ReadSpatialValues(op, "ksizes", 2));
  ABSL_ASSIGN_OR_RETURN(const Value x, window_params.ToInternalLayout(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(const Windows windows, window_params.MakePaddedWindows(x.shape, kernel));
  ABSL_ASSIGN_OR_RETURN(const Value y, ExtractPatches(op, x, windows, {0, 4, 5, 2, 3, 1}));
  return Reshape(op, y, {y.shape[0], y.shape[1], y.shape[2], ElementCount(y.shape, 3)});
}

OpDef MakeMatMulOp(std::string name, const char* transpose_a_name, const char* transpose_b_name) {
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    if (op.input(0).rank() < 2 || op.input(1).rank() < 2)
      return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                  " must have rank 2 or more");
    return MatMulBuilder{
        op.input(0), op.input(1), {}, op.GetFlag(transpose_a_name), op.GetFlag(transpose_b_name)}
        .Lower(op);
  };
  AttributeDefs attributes = {{transpose_a_name, kFlag, false}, {transpose_b_name, kFlag, false}};
  for (const char* hint : {"grad_a", "grad_b", "grad_x", "grad_y"})
    attributes.emplace_back(hint, kIgnored);
  return {std::move(name), {"a", "b"}, attributes, lower};
}

// Bilinear and bicubic resizing return f32 for any input dtype.
absl::StatusOr<Value> ResizeImages(OpLowering& op, const ImageResizeParams& resize,
                                   const Ints& sizes) {
  const Value& x = op.input(0);
  const bool interpolates = resize.interpolation != Interpolation::kNearest;
  if (interpolates && resize.align_corners && resize.half_pixel_centers)
    return op.InvalidAttributeError("half_pixel_centers", "it is incompatible with align_corners");
  ABSL_ASSIGN_OR_RETURN(const Value images, Cast(op, x, interpolates ? DType::kF32 : x.dtype));
  return resize.Lower(op, images, x.rank() - 3, sizes);
}

OpDef MakeResizeOp(std::string name, Interpolation interpolation) {
  const auto lower = [interpolation](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const Ints sizes, op.ReadInputInts(1));
    return ResizeImages(
        op, {interpolation, op.GetFlag("align_corners"), op.GetFlag("half_pixel_centers")}, sizes);
  };
  return {std::move(name),
          {"images", "size"},
          {{"align_corners", kFlag, false}, {"half_pixel_centers", kFlag, false}},
          lower};
}

LoweringResult LowerImageResize(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, op.ResolvePerAxis("size", 2, 1));
  return ResizeImages(
      op, {ParseInterpolation(op.GetString("method")), false, true, op.GetFlag("antialias")},
      sizes);
}

}  // namespace

OpTable MakeTensorFlowSpatialOps() {
  OpTable table = {
      MakeConvOp("Conv2D", 2),
      MakeConvOp("Conv3D", 3),
      MakeConvOp("DepthwiseConv2dNative", 2, true),
      MakeConvOp("depthwise_conv2d", 2, true),
      MakeBackpropInputOp("Conv2DBackpropInput", 2),
      MakeBackpropInputOp("Conv3DBackpropInputV2", 3),
      MakePoolOp("MaxPool", 2, PoolKind::kMax),
      MakePoolOp("MaxPool3D", 3, PoolKind::kMax),
      MakePoolOp("AvgPool", 2, PoolKind::kMeanExcludePadding),
      MakePoolOp("AvgPool3D", 3, PoolKind::kMeanExcludePadding),
      {"ExtractImagePatches",
       {"images"},
       {{"ksizes", kInts, kRequired},
        {"strides", kInts, kRequired},
        {"rates", kInts, 1},
        {"padding", kString, kRequired, {"VALID", "SAME"}}},
       LowerExtractImagePatches},
      MakeMatMulOp("MatMul", "transpose_a", "transpose_b"),
      MakeMatMulOp("matmul", "transpose_a", "transpose_b"),
      MakeMatMulOp("BatchMatMul", "adj_x", "adj_y"),
      MakeMatMulOp("BatchMatMulV2", "adj_x", "adj_y"),
      MakeResizeOp("ResizeNearestNeighbor", Interpolation::kNearest),
      MakeResizeOp("ResizeBilinear", Interpolation::kLinear),
      MakeResizeOp("ResizeBicubic", Interpolation::kCubic),
      {"resize",
       {"images"},
       {{"size", kInts, kRequired},
        {"method", kString, "bilinear", {"bilinear", "nearest", "bicubic"}},
        {"antialias", kFlag, false}},
       LowerImageResize},
  };
  for (const int spatial_rank : {1, 2, 3}) {
    const std::string suffix = absl::StrCat(spatial_rank, "d");
    if (spatial_rank > 1) table.push_back(MakeConvOp("conv" + suffix, spatial_rank));
    table.push_back(MakePoolOp("max_pool" + suffix, spatial_rank, PoolKind::kMax));
    table.push_back(MakePoolOp("avg_pool" + suffix, spatial_rank, PoolKind::kMeanExcludePadding));
    table.push_back(
        {"conv" + suffix + "_transpose",
         {"input", "filters"},
         AttributeDefs{{"output_shape", kInts, kRequired}} + MakeConvAttributes(spatial_rank),
         [spatial_rank](OpLowering& op) { return LowerConvTranspose(op, spatial_rank); }});
  }
  return WithNodeDefAttributes(std::move(table));
}

}  // namespace verifyop::core
