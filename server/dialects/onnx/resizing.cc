// ONNX: resizing and grid sampling.

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/grid_sample.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/spatial.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

Interpolation ReadInterpolation(const OpLowering& op) {
  if (op.AttributeEquals("mode", "nearest")) return Interpolation::kNearest;
  return op.GetString("mode").ends_with("cubic") ? Interpolation::kCubic : Interpolation::kLinear;
}

// The input size, output size and scale of one resized axis.
struct AxisResizeTarget {
  int64_t input_size = 0;
  int64_t size = 0;
  double scale = 1;
};

absl::Status ApplyScales(const absl::StatusOr<Floats>& scales,
                         std::vector<AxisResizeTarget>& targets) {
  ABSL_RETURN_IF_ERROR(scales.status());
  if (scales->size() != targets.size())
    return InvalidArgumentError("scales must hold a value for each of ", targets.size(), " axes");
  for (size_t i = 0; i < targets.size(); ++i) {
    AxisResizeTarget& target = targets[i];
    target.scale = (*scales)[i];
    ABSL_RETURN_IF_ERROR(ComputeScaledSize(target.input_size, target.scale).status());
    // Multiply in f32, as shape inference and runtimes do. In f64, 10 * 0.7f truncates to 6, not 7.
    target.size =
        static_cast<int64_t>(kF32.Round(static_cast<double>(target.input_size) * target.scale));
  }
  return absl::OkStatus();
}

absl::Status ReadSizes(OpLowering& op, std::vector<AxisResizeTarget>& targets) {
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, op.ReadInputInts(3));
  if (!IsValidShape(sizes))
    return InvalidArgumentError("sizes ", ToString(sizes), " are negative or overflow");
  for (size_t i = 0; i < targets.size(); ++i) {
    targets[i].size = sizes[i];
    if (targets[i].input_size > 0)
      targets[i].scale = static_cast<double>(sizes[i]) / static_cast<double>(targets[i].input_size);
  }
  if (op.AttributeEquals("keep_aspect_ratio_policy", "stretch")) return absl::OkStatus();
  const auto [min_target, max_target] = std::ranges::minmax(targets, {}, &AxisResizeTarget::scale);
  const double scale = op.AttributeEquals("keep_aspect_ratio_policy", "not_larger")
                           ? min_target.scale
                           : max_target.scale;
  for (AxisResizeTarget& target : targets) {
    target.scale = scale;
    ABSL_RETURN_IF_ERROR(ComputeScaledSize(target.input_size, scale).status());
    target.size = std::llround(scale * static_cast<double>(target.input_size));
  }
  return absl::OkStatus();
}

// `roi_start` and `roi_end` bound the region of interest, as fractions of the axis.
AxisSampling MakeAxisSampling(const OpLowering& op, const AxisResizeTarget& target,
                              double roi_start, double roi_end) {
  const auto [input_size, size, scale] = target;
  const std::string& mode = op.GetString("coordinate_transformation_mode");
  if (mode == "align_corners") return MakeSampling(CoordinateMode::kAlignCorners, input_size, size);
  if (mode == "asymmetric")
    return MakeSampling(CoordinateMode::kAsymmetric, input_size, size, scale);
  if (mode == "pytorch_half_pixel" && size == 1) return {.size = 1, .step = 0};
  if (mode == "tf_crop_and_resize") {
    const auto last_index = static_cast<double>(input_size - 1);
    if (size <= 1)
      return {.size = size, .step = 0, .post_offset = (roi_start + roi_end) * last_index / 2};
    return {size, (roi_end - roi_start) * last_index / static_cast<double>(size - 1), 0,
            roi_start * last_index};
  }
  AxisSampling sampling = MakeSampling(CoordinateMode::kHalfPixel, input_size, size, scale);
  // Skip unscaled axes: applied literally, this mode would also shift the batch and channel axes.
  if (mode == "tf_half_pixel_for_nn" && scale != 1) sampling.post_offset = 0;
  if (mode == "half_pixel_symmetric")
    sampling.post_offset +=
        (static_cast<double>(input_size) - static_cast<double>(size) / scale) / 2;
  return sampling;
}

ResampleOptions ReadResampleOptions(const OpLowering& op) {
  ResampleOptions options = {.filter = {ReadInterpolation(op), op.GetFloat("cubic_coeff_a")},
                             .nearest = NearestMode::kHalfDown,
                             .drops_outside = op.GetFlag("exclude_outside")};
  if (op.AttributeEquals("nearest_mode", "round_prefer_ceil"))
    options.nearest = NearestMode::kHalfUp;
  if (op.AttributeEquals("nearest_mode", "floor")) options.nearest = NearestMode::kFloor;
  if (op.AttributeEquals("nearest_mode", "ceil")) options.nearest = NearestMode::kCeil;
  if (op.AttributeEquals("coordinate_transformation_mode", "tf_crop_and_resize"))
    options.fill = op.GetFloat("extrapolation_value");
  return options;
}

LoweringResult LowerResize(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(
      const Ints axes,
      ResolveAxes(op.HasAttribute("axes") ? op.GetIntList("axes") : MakeAxisRange(0, x.rank()),
                  x.rank()));
  const int64_t axis_count = std::ssize(axes);
  // An empty tensor is equivalent to an omitted input.
  const auto input_element_count = [&](size_t index) {
    return op.input(index).present() ? op.input(index).size() : 0;
  };
  if (axis_count == 0 || input_element_count(2) + input_element_count(3) != axis_count ||
      (input_element_count(2) > 0 && input_element_count(3) > 0))
    return InvalidArgumentError("either scales or sizes must hold a value for each of ", axis_count,
                                " axes");
  std::vector<AxisResizeTarget> targets;
  for (const int64_t axis : axes) targets.push_back({x.shape[axis]});
  ABSL_RETURN_IF_ERROR(input_element_count(2) > 0 ? ApplyScales(op.ReadInputFloats(2), targets)
                                                  : ReadSizes(op, targets));

  const ResampleOptions options = ReadResampleOptions(op);
  Floats roi(2 * axis_count);
  if (options.fill) {
    if (input_element_count(1) != 2 * axis_count)
      return InvalidArgumentError("roi must hold ", axis_count, " starts, then as many ends");
    ABSL_ASSIGN_OR_RETURN(roi, op.ReadInputFloats(1));
  }
  const bool antialias = op.GetFlag("antialias") && !op.AttributeEquals("mode", "nearest");
  std::vector<ResizedAxis> resized;
  resized.reserve(axis_count);
  for (int64_t i = 0; i < axis_count; ++i) {
    resized.push_back({axes[i], MakeAxisSampling(op, targets[i], roi[i], roi[axis_count + i]),
                       antialias ? std::max(1 / targets[i].scale, 1.0) : 1});
  }
  return Resize(op, x, resized, options);
}

LoweringResult LowerUpsample(OpLowering& op) {
  const Value& x = op.input(0);
  std::vector<AxisResizeTarget> targets;
  for (const int64_t size : x.shape) targets.push_back({size});
  ABSL_RETURN_IF_ERROR(ApplyScales(op.HasAttribute("scales")
                                       ? std::get<Floats>(op.GetAttribute("scales"))
                                       : op.ReadInputFloats(1),
                                   targets));
  std::vector<ResizedAxis> axes;
  for (const auto& [input_size, size, scale] : targets) {
    if (scale < 1) return InvalidArgumentError("a scale is ", scale, ", but must be at least 1");
    axes.push_back(
        {std::ssize(axes), MakeSampling(CoordinateMode::kAsymmetric, input_size, size, scale)});
  }
  return Resize(op, x, axes, {.filter = {ReadInterpolation(op)}, .nearest = NearestMode::kFloor});
}

// Multiplies the homogeneous coordinates (x, y, [z,] 1) of each pixel by theta.
LoweringResult LowerAffineGrid(OpLowering& op) {
  const Value& theta = op.input(0);
  ABSL_RETURN_IF_ERROR(RequireFloat(theta));
  ABSL_ASSIGN_OR_RETURN(const Shape size, op.ReadInputInts(1));
  const int64_t rank = std::ssize(size) - 2;
  if ((rank != 2 && rank != 3) || !IsValidShape(size) ||
      theta.shape != Shape{size[0], rank, rank + 1}) {
    return InvalidArgumentError(
        op.DescribeInput(0), " and size ", ToString(size),
        " must be [N, 2, 3] and [N, C, H, W], or [N, 3, 4] and [N, C, D, H, W]");
  }
  const Shape pixels(size.begin() + 2, size.end());
  Floats steps(rank + 1, 0);
  Floats starts(rank + 1, 1);
  for (int64_t i = 0; i < rank; ++i) {
    const auto count = static_cast<double>(pixels[rank - 1 - i]);
    steps[i] = 2 / std::max(op.GetFlag("align_corners") ? count - 1 : count, 1.0);
    starts[i] = -steps[i] * (count - 1) / 2;
  }
  const auto get_pixel_index = [=](int64_t index) {
    const int64_t axis = rank - 1 - index % (rank + 1);
    return static_cast<double>(axis < 0 ? 0 : Unravel(index / (rank + 1), pixels)[axis]);
  };
  MatMulBuilder product = {.w = theta, .transpose_w = true};
  ABSL_ASSIGN_OR_RETURN(
      product.x,
      Apply(op, ElementwiseFunction::kMulAdd,
            {AddLazyConstant(op, {ElementCount(pixels), rank + 1}, DType::kI64, get_pixel_index),
             op.AddConstant(Tensor::FromValues(DType::kF64, {rank + 1}, steps)),
             op.AddConstant(Tensor::FromValues(DType::kF64, {rank + 1}, starts))},
            theta.dtype));
  ABSL_ASSIGN_OR_RETURN(const Value grid, product.Lower(op));
  return Reshape(op, grid, Concat(Concat({size[0]}, pixels), {rank}));
}

LoweringResult LowerGridSample(OpLowering& op) {
  const Value& x = op.input(0);
  const Value& grid = op.input(1);
  ABSL_RETURN_IF_ERROR(RequireFloat(grid));
  GridSampleParams params = {x.shape,
                             grid.shape,
                             {ReadInterpolation(op)},
                             PadMode::kConstant,
                             op.GetFlag("align_corners")};
  if (op.AttributeEquals("padding_mode", "border")) params.pad_mode = PadMode::kRepeat;
  if (op.AttributeEquals("padding_mode", "reflection"))
    params.pad_mode = params.align_corners ? PadMode::kReflect : PadMode::kSymmetric;
  ABSL_ASSIGN_OR_RETURN(const Value y, op.AddStep(GridSample::Create(params), {x, grid},
                                                  IsFloat(x.dtype) ? x.dtype : DType::kF32));
  return Cast(op, y, x.dtype);
}

}  // namespace

OpTable MakeOnnxResizingOps() {
  const AttributeDefs resize = {
      {"antialias", kFlag, false},
      {"axes", kInts},
      {"coordinate_transformation_mode",
       kString,
       "half_pixel",
       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
        "tf_half_pixel_for_nn", "tf_crop_and_resize"}},
      {"cubic_coeff_a", kFloat, -0.75},
      {"exclude_outside", kFlag, false},
      {"extrapolation_value", kFloat, 0.0},
      {"keep_aspect_ratio_policy", kString, "stretch", {"stretch", "not_larger", "not_smaller"}},
      {"mode", kString, "nearest", {"nearest", "linear", "cubic"}},
      {"nearest_mode",
       kString,
       "round_prefer_floor",
       {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}},
  };
  const auto grid_sample = [](const char* linear, const char* cubic, int since_opset) {
    const AttributeDefs attributes = {
        {"align_corners", kFlag, false},
        {"mode", kString, linear, {linear, "nearest", cubic}},
        {"padding_mode", kString, "zeros", {"zeros", "border", "reflection"}}};
    return OpDef{"GridSample", {"X", "grid"}, attributes, LowerGridSample, since_opset};
  };
  const AttributeDef mode = {"mode", kString, "nearest", {"nearest", "linear"}};
  return {
      {"AffineGrid", {"theta", "size"}, {{"align_corners", kFlag, false}}, LowerAffineGrid, 20},
      {"Upsample", {"X"}, {mode, {"scales", kFloats, kRequired}}, LowerUpsample, 7},
      {"Upsample", {"X", "scales"}, {mode}, LowerUpsample, 9},
      {"Resize", {"X", "roi?", "scales?", "sizes?"}, resize, LowerResize, 11},
      grid_sample("bilinear", "bicubic", 16),
      grid_sample("linear", "cubic", 20),
  };
}

}  // namespace verifyop::core
