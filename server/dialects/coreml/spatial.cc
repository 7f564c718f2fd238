// Core ML's MIL: pooling, resizing, padding and cropping.

#include "server/dialects/steps/spatial.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

absl::StatusOr<Value> LowerPool(OpLowering& op, const Value& x, PoolKind pooling) {
  if (x.rank() < 3 || x.rank() > 5)
    return InvalidArgumentError(op.DescribeInput(0), " must have rank 3 to 5");
  const size_t spatial_rank = x.rank() - 2;
  ABSL_ASSIGN_OR_RETURN(const Ints kernel, op.ResolvePerAxis("kernel_sizes", spatial_rank, 1));
  ABSL_ASSIGN_OR_RETURN(const Ints strides, op.ResolvePerAxis("strides", spatial_rank, 1));
  ABSL_ASSIGN_OR_RETURN(const Ints pad, op.AttributeEquals("pad_type", "custom")
                                            ? op.ResolvePerAxis("pad", 2 * spatial_rank, 0)
                                            : Ints(2 * spatial_rank, 0));
  ABSL_ASSIGN_OR_RETURN(Windows windows,
                        MakeWindows(x.shape, kernel, strides, Ints(spatial_rank, 1)));
  const bool same = op.GetString("pad_type").starts_with("same");
  if (same && op.GetFlag("ceil_mode"))
    return op.InvalidAttributeError(
        "ceil_mode", "it is incompatible with pad_type \"" + op.GetString("pad_type") + "\"");
  for (size_t axis = 0; axis < spatial_rank; ++axis) {
    Window& window = windows[axis];
    window.begin = pad[2 * axis];
    window.end = pad[2 * axis + 1];
    if (same)
      window.PadSame(x.shape[axis + 2], op.AttributeEquals("pad_type", "same")
                                            ? ExtraPadSide::kAtEnd
                                            : ExtraPadSide::kAtBegin);
  }
  const bool padded = std::ranges::max(pad) > 0;
  return PoolOver(op, x, windows, pooling,
                  !op.GetFlag("ceil_mode") ? PartialWindowMode::kDropped
                  : padded                 ? PartialWindowMode::kKeptIfStartsInInput
                                           : PartialWindowMode::kKept);
}

LoweringResult LowerAveragePool(OpLowering& op) {
  return LowerPool(op, op.input(0),
                   op.GetFlag("exclude_padding_from_average") ? PoolKind::kMeanExcludePadding
                                                              : PoolKind::kMeanIncludePadding);
}

// The root of each window's sum of squares.
LoweringResult LowerL2Pool(OpLowering& op) {
  using enum ElementwiseFunction;
  if (op.input(0).rank() > 4)
    return InvalidArgumentError(op.DescribeInput(0), " must have rank 3 or 4");
  ABSL_ASSIGN_OR_RETURN(const Value squares, Apply(op, kSquare, {op.input(0)}));
  ABSL_ASSIGN_OR_RETURN(const Value mean, LowerPool(op, squares, PoolKind::kMeanFullKernel));
  double tap_count = 1;
  for (const int64_t size : op.GetIntList("kernel_sizes")) tap_count *= static_cast<double>(size);
  return Apply(op, kSqrt, {Apply(op, {kAffine, tap_count}, {mean})});
}

AxisSampling ComputeSamplingForMode(std::string_view mode, int64_t input_size, int64_t size) {
  const auto last_index = static_cast<double>(input_size - 1);
  if (mode == "DEFAULT") return MakeSampling(CoordinateMode::kAsymmetric, input_size, size);
  if (mode == "UNALIGN_CORNERS") return MakeSampling(CoordinateMode::kHalfPixel, input_size, size);
  if (mode == "OFFSET_CORNERS")
    return {size, std::max(last_index, 1.0) / std::max(static_cast<double>(size), 1.0), 0.5};
  if (mode == "ALIGN_CORNERS" && size == 1) return {1, 0, 0, last_index / 2};
  return MakeSampling(CoordinateMode::kAlignCorners, input_size, size);
}

// Resizes the input's last axes to `sizes`.
absl::StatusOr<Value> ResizeTo(OpLowering& op, const Ints& sizes, std::string_view mode,
                               const ResampleOptions& options = {}) {
  const Value& x = op.input(0);
  if (std::ssize(sizes) > x.rank())
    return InvalidArgumentError(op.DescribeInput(0), " has fewer than the ", sizes.size(),
                                " axes to resize");
  std::vector<ResizedAxis> axes;
  for (const int64_t size : sizes) {
    const int64_t axis = x.rank() - std::ssize(sizes) + std::ssize(axes);
    axes.push_back({axis, ComputeSamplingForMode(mode, x.shape[axis], size)});
  }
  return Resize(op, x, std::move(axes), options);
}

// Takes the input pixel under the centre of each output pixel. MIL does not document this, but its
// converters and their tests rely on it.
absl::StatusOr<Value> ResizeToNearest(OpLowering& op, const Ints& sizes) {
  return ResizeTo(op, sizes, "UNALIGN_CORNERS", {{Interpolation::kNearest}, NearestMode::kHalfUp});
}

absl::StatusOr<Ints> ReadTargetSizes(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t height, op.GetSize("target_size_height", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t width, op.GetSize("target_size_width", 1));
  return Ints{height, width};
}

absl::StatusOr<Ints> ComputeScaledSizes(OpLowering& op) {
  const Value& x = op.input(0);
  if (x.rank() < 3) return InvalidArgumentError(op.DescribeInput(0), " must have rank 3 or more");
  // Multiply size and scale in f32. In f64, 5 * 1.4f is 6.9999999, which would floor to 6 instead
  // of 7.
  const auto scale_axis = [&](int axis, std::string_view name) {
    const auto input_size = static_cast<double>(x.shape[x.rank() + axis]);
    return ComputeScaledSize(1, kF32.Round(input_size * kF32.Round(op.GetFloat(name))));
  };
  ABSL_ASSIGN_OR_RETURN(const int64_t height, scale_axis(-2, "scale_factor_height"));
  ABSL_ASSIGN_OR_RETURN(const int64_t width, scale_axis(-1, "scale_factor_width"));
  return Ints{height, width};
}

LoweringResult LowerUpsampleBilinear(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, ComputeScaledSizes(op));
  const bool align_corners = op.GetFlag("align_corners");
  const bool half_pixel =
      op.HasAttribute("half_pixel_centers") ? op.GetFlag("half_pixel_centers") : !align_corners;
  if (align_corners && half_pixel)
    return op.InvalidAttributeError("half_pixel_centers", "it is incompatible with align_corners");
  return ResizeTo(op, sizes,
                  align_corners ? "STRICT_ALIGN_CORNERS"
                  : half_pixel  ? "UNALIGN_CORNERS"
                                : "DEFAULT");
}

// Unlike ResizeToNearest(), takes the input pixel under the corner of each output pixel.
LoweringResult LowerUpsampleNearest(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, ComputeScaledSizes(op));
  return ResizeTo(op, sizes, "DEFAULT", {{Interpolation::kNearest}, NearestMode::kFloor});
}

LoweringResult LowerResizeNearest(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, ReadTargetSizes(op));
  return ResizeToNearest(op, sizes);
}

LoweringResult LowerResizeBilinear(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, ReadTargetSizes(op));
  return ResizeTo(op, sizes, op.GetString("sampling_mode"));
}

// A 0 in `shape` keeps the input's size on that axis.
LoweringResult LowerResize(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(Ints sizes, op.ResolvePerAxis("shape", op.GetIntList("shape").size(), 0));
  ABSL_ASSIGN_OR_RETURN(const int64_t count, op.GetSize("resized_dims", 0));
  if (count > std::ssize(sizes) || count > x.rank())
    return op.InvalidAttributeError(
        "resized_dims", absl::StrCat("it must not exceed the length of shape (", sizes.size(),
                                     ") or the input rank (", x.rank(), ")"));
  sizes.erase(sizes.begin(), sizes.end() - count);
  for (int64_t i = 0; i < count; ++i) {
    if (sizes[i] == 0) sizes[i] = x.shape[x.rank() - count + i];
  }
  if (op.AttributeEquals("interpolation_mode", "LINEAR"))
    return ResizeTo(op, sizes, op.GetString("sampling_mode"));
  if (op.AttributeEquals("sampling_mode", "DEFAULT")) return ResizeToNearest(op, sizes);
  return UnimplementedError("MIL does not define NEAREST_NEIGHBOR with ",
                            op.GetString("sampling_mode"));
}

LoweringResult LowerPad(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints pad, op.ResolvePerAxis("pad", op.GetIntList("pad").size(), 0));
  const PadMode edge = op.AttributeEquals("mode", "reflect")     ? PadMode::kReflect
                       : op.AttributeEquals("mode", "replicate") ? PadMode::kRepeat
                                                                 : PadMode::kConstant;
  return PadByPairs(op, x, x.rank() - std::ssize(pad) / 2, pad, edge,
                    MakeScalar(op, op.GetFloat("constant_val"), x.dtype));
}

LoweringResult LowerCrop(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints rows, op.ResolvePerAxis("crop_height", 2, 0));
  ABSL_ASSIGN_OR_RETURN(const Ints columns, op.ResolvePerAxis("crop_width", 2, 0));
  return PadByPairs(op, op.input(0), op.input(0).rank() - 2,
                    {-rows[0], -rows[1], -columns[0], -columns[1]});
}

OpDef MakeBlockRearrangeOp(std::string name, const char* size_attribute,
                           decltype(&DepthToSpace) rearrange, BlockOrder order) {
  return {std::move(name), {"x"}, {{size_attribute, kInt, kRequired}}, [=](OpLowering& op) {
            return rearrange(op, op.input(0), op.GetInt(size_attribute), order);
          }};
}

// SpaceToBatch() treats the channel axis as a spatial axis, so it gets block size 1 and no padding.
LoweringResult LowerBatchBlocks(OpLowering& op, bool to_batch) {
  const Ints block = Concat({1}, op.GetIntList("block_shape"));
  const Ints pairs = Concat({0, 0}, op.GetIntList(to_batch ? "paddings" : "crops"));
  return to_batch ? SpaceToBatch(op, op.input(0), block, pairs)
                  : BatchToSpace(op, op.input(0), block, pairs);
}

}  // namespace

OpTable MakeCoreMlSpatialOps() {
  const std::vector<std::string> x = {"x"};
  const AttributeDefs pool = {
      {"kernel_sizes", kInts, kRequired},
      {"strides", kInts, 1},
      {"pad_type", kString, kRequired, {"valid", "custom", "same", "same_lower"}},
      {"pad", kInts, 0},
      {"ceil_mode", kFlag, false}};
  const AttributeDefs factors = {{"scale_factor_height", kFloat, 1},
                                 {"scale_factor_width", kFloat, 1}};
  const AttributeDefs target = {{"target_size_height", kInt, 1}, {"target_size_width", kInt, 1}};
  const AttributeDef sampling = {
      "sampling_mode",
      kString,
      "DEFAULT",
      {"DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS", "UNALIGN_CORNERS"}};
  const AttributeDef block = {"block_shape", kInts, kRequired};
  OpTable table = {
      {"max_pool", x, pool,
       [](OpLowering& op) { return LowerPool(op, op.input(0), PoolKind::kMax); }},
      {"avg_pool", x, pool + AttributeDefs{{"exclude_padding_from_average", kFlag, false}},
       LowerAveragePool},
      {"l2_pool", x, pool, LowerL2Pool},
      {"upsample_bilinear", x,
       factors + AttributeDefs{{"align_corners", kFlag, true}, {"half_pixel_centers", kFlag}},
       LowerUpsampleBilinear},
      {"resize_bilinear", x, target + AttributeDefs{sampling}, LowerResizeBilinear},
      {"upsample_nearest_neighbor", x, factors, LowerUpsampleNearest},
      {"resize_nearest_neighbor", x, target, LowerResizeNearest},
      {"resize",
       x,
       {{"shape", kInts, kRequired},
        {"resized_dims", kInt, kRequired},
        {"interpolation_mode", kString, "LINEAR", {"LINEAR", "NEAREST_NEIGHBOR"}},
        sampling},
       LowerResize},
      {"pad",
       x,
       {{"pad", kInts, kRequired},
        {"mode", kString, "constant", {"constant", "reflect", "replicate"}},
        {"constant_val", kFloat, 0}},
       LowerPad},
      {"crop", x, {{"crop_height", kInts, kRequired}, {"crop_width", kInts, kRequired}}, LowerCrop},
      MakeBlockRearrangeOp("depth_to_space", "block_size", DepthToSpace, BlockOrder::kChannelLast),
      MakeBlockRearrangeOp("space_to_depth", "block_size", SpaceToDepth, BlockOrder::kChannelLast),
      MakeBlockRearrangeOp("pixel_shuffle", "upscale_factor", DepthToSpace,
                           BlockOrder::kChannelFirst),
      MakeBlockRearrangeOp("pixel_unshuffle", "downscale_factor", SpaceToDepth,
                           BlockOrder::kChannelFirst),
      {"space_to_batch",
       x,
       {block, {"paddings", kInts, kRequired}},
       [](OpLowering& op) { return LowerBatchBlocks(op, true); }},
      {"batch_to_space",
       x,
       {block, {"crops", kInts, kRequired}},
       [](OpLowering& op) { return LowerBatchBlocks(op, false); }},
  };
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
