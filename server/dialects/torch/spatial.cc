// PyTorch's pooling, interpolation, padding and pixel shuffles.

#include "server/dialects/steps/spatial.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/grid_sample.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/torch/operators.h"
#include "server/dialects/torch/windows.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

absl::StatusOr<Value> LowerPool(OpLowering& op, int spatial_rank, PoolKind pooling) {
  ABSL_RETURN_IF_ERROR(CheckTorchRank(op, spatial_rank));
  if (!op.HasAttribute("kernel_size")) {
    ABSL_ASSIGN_OR_RETURN(Ints sizes, op.ResolvePerAxis("output_size", spatial_rank,
                                                        -1));  // -1 or null keeps a size.
    for (int axis = 0; axis < spatial_rank; ++axis) {
      if (sizes[axis] == -1)
        sizes[axis] = op.input(0).shape[op.input(0).rank() - spatial_rank + axis];
    }
    return AdaptivePool(op, op.input(0), sizes, pooling);
  }
  ABSL_ASSIGN_OR_RETURN(const Windows windows,
                        ReadTorchWindows(op, op.input(0).shape, spatial_rank));
  if (std::ranges::any_of(windows,
                          [](const Window& window) { return window.begin > window.kernel / 2; }))
    return op.InvalidAttributeError("padding", "it may be half of kernel_size at most");
  return PoolOver(op, op.input(0), windows, pooling,
                  op.GetFlag("ceil_mode") ? PartialWindowMode::kKeptIfStartsInInput
                                          : PartialWindowMode::kDropped);
}

LoweringResult LowerMaxPool(OpLowering& op, int spatial_rank) {
  ABSL_ASSIGN_OR_RETURN(const Value y, LowerPool(op, spatial_rank, PoolKind::kMax));
  // ATen's operators have no flag, and always return the indices.
  if (op.HasAttribute("return_indices") && !op.GetFlag("return_indices") &&
      !op.IsOutputRequested(1))
    return y;
  ABSL_ASSIGN_OR_RETURN(const Value indices, LowerPool(op, spatial_rank, PoolKind::kMaxIndex));
  return std::vector{y, indices};
}

LoweringResult LowerAveragePool(OpLowering& op, int spatial_rank) {
  if (!op.HasAttribute("divisor_override")) {
    return LowerPool(op, spatial_rank,
                     op.GetFlag("count_include_pad") ? PoolKind::kMeanIncludePadding
                                                     : PoolKind::kMeanExcludePadding);
  }
  if (op.GetInt("divisor_override") == 0)
    return op.InvalidAttributeError("divisor_override", "it must not be 0");
  ABSL_ASSIGN_OR_RETURN(const Value mean, LowerPool(op, spatial_rank, PoolKind::kMeanFullKernel));
  double factor = 1 / static_cast<double>(op.GetInt("divisor_override"));
  for (const int64_t kernel_size : op.GetIntList("kernel_size"))
    factor *= static_cast<double>(kernel_size);
  return Apply(op, {ElementwiseFunction::kAffine, factor}, {mean});
}

// The output size of a resized axis, and its coordinate scale if that is not output / input size.
struct ResizeTarget {
  int64_t size = 0;
  std::optional<double> scale;
};

absl::StatusOr<std::vector<ResizeTarget>> ReadResizeTargets(OpLowering& op,
                                                            std::string_view size_name,
                                                            std::string_view scale_name) {
  const Shape spatial_dims(op.input(0).shape.begin() + 2, op.input(0).shape.end());
  if (op.HasAttribute(size_name) == op.HasAttribute(scale_name))
    return InvalidArgumentError("exactly one of attributes.", size_name, " and attributes.",
                                scale_name, " is required");
  std::vector<ResizeTarget> targets;
  if (op.HasAttribute(size_name)) {
    ABSL_ASSIGN_OR_RETURN(const Ints sizes, op.ResolvePerAxis(size_name, spatial_dims.size(), 1));
    for (const int64_t size : sizes) targets.push_back({size});
    return targets;
  }
  const auto& scales = std::get<Floats>(op.GetAttribute(scale_name));
  if (scales.size() != 1 && scales.size() != spatial_dims.size())
    return op.InvalidAttributeError(
        scale_name, absl::StrCat("this input needs ", spatial_dims.size(), " values"));
  for (size_t axis = 0; axis < spatial_dims.size(); ++axis) {
    const double scale = scales[axis % scales.size()];
    ABSL_ASSIGN_OR_RETURN(targets.emplace_back().size,
                          ComputeScaledSize(spatial_dims[axis], scale));
    if (!op.HasAttribute("recompute_scale_factor") || !op.GetFlag("recompute_scale_factor"))
      targets.back().scale = scale;
  }
  return targets;
}

struct ResizeMode {
  bool is_nearest() const { return name.starts_with("nearest"); }

  std::string_view name;  // As in interpolate.
  bool antialias = false;
};

ResizedAxis MakeResizedAxis(const OpLowering& op, const ResizeMode& mode, int64_t axis,
                            const ResizeTarget& target) {
  const CoordinateMode coordinates = mode.name == "nearest" ? CoordinateMode::kAsymmetric
                                     : !mode.is_nearest() && op.GetFlag("align_corners")
                                         ? CoordinateMode::kAlignCorners
                                         : CoordinateMode::kHalfPixel;
  ResizedAxis resized = {
      axis, MakeSampling(coordinates, op.input(0).shape[axis], target.size, target.scale)};
  if (mode.antialias) {
    // These kernels centre their filter on the half pixel even when aligning corners.
    resized.sampling.pre_offset = 0.5;
    resized.sampling.post_offset = -0.5;
    resized.filter_scale = std::max(resized.sampling.step, 1.0);
  }
  return resized;
}

LoweringResult ResizeToTargets(OpLowering& op, const ResizeMode& mode,
                               const std::vector<ResizeTarget>& targets) {
  std::vector<ResizedAxis> resized_axes;
  Shape sizes;
  for (const ResizeTarget& target : targets) {
    resized_axes.push_back(MakeResizedAxis(op, mode, 2 + std::ssize(resized_axes), target));
    sizes.push_back(target.size);
  }
  if (mode.name == "area")
    return AdaptivePool(op, op.input(0), sizes, PoolKind::kMeanExcludePadding);
  ResampleOptions options = {.drops_outside = mode.antialias};
  if (mode.name == "bicubic")
    options.filter = {Interpolation::kCubic, mode.antialias ? -0.5 : -0.75};
  if (mode.name == "nearest") options.nearest = NearestMode::kFloor;
  if (mode.is_nearest()) {
    if (mode.antialias)
      return op.InvalidAttributeError("antialias", "nearest modes have no filter");
    options.filter.interpolation = Interpolation::kNearest;
  }
  return Resize(op, op.input(0), std::move(resized_axes), options);
}

LoweringResult LowerInterpolate(OpLowering& op) {
  if (op.input(0).rank() < 3 || op.input(0).rank() > 5)
    return InvalidArgumentError(op.DescribeInput(0), " must have rank 3 to 5");
  ABSL_ASSIGN_OR_RETURN(const auto targets, ReadResizeTargets(op, "size", "scale_factor"));
  return ResizeToTargets(op, {op.GetString("mode"), op.GetFlag("antialias")}, targets);
}

// Builds one of ATen's upsample operators. Their default overloads take a scale for each axis in
// addition to output_size.
OpDef MakeUpsampleOp(std::string name, const ResizeMode& mode, size_t spatial_rank) {
  std::vector<std::string> scale_names = {"scales_d", "scales_h", "scales_w"};
  scale_names.erase(scale_names.begin(), scale_names.end() - static_cast<int64_t>(spatial_rank));
  if (spatial_rank == 1) scale_names = {"scales"};
  AttributeDefs attributes = {{"output_size", kInts}, {"scale_factors", kFloats}};
  if (!mode.is_nearest()) attributes.emplace_back("align_corners", kFlag, false);
  for (const std::string& scale_name : scale_names) attributes.emplace_back(scale_name, kFloat);
  return {
      std::move(name), {"input"}, attributes, [=](OpLowering& op) -> LoweringResult {
        if (op.input(0).shape.size() != spatial_rank + 2)
          return InvalidArgumentError(op.DescribeInput(0), " must have rank ", spatial_rank + 2);
        ABSL_ASSIGN_OR_RETURN(auto targets, ReadResizeTargets(op, "output_size", "scale_factors"));
        for (size_t axis = 0; axis < spatial_rank; ++axis) {
          if (op.HasAttribute(scale_names[axis]) && op.GetFloat(scale_names[axis]) > 0)
            targets[axis].scale = op.GetFloat(scale_names[axis]);
        }
        return ResizeToTargets(op, mode, targets);
      }};
}

// The modes of grid_sample, in the order of grid_sampler's integers.
constexpr std::array kGridModes = {"bilinear", "nearest", "bicubic"};
constexpr std::array kGridPaddingModes = {"zeros", "border", "reflection"};

LoweringResult LowerGridSample(OpLowering& op, std::string_view mode,
                               std::string_view padding_mode) {
  ABSL_RETURN_IF_ERROR(RequireFloat(op.input(0)));
  GridSampleParams params = {.x = op.input(0).shape,
                             .grid = op.input(1).shape,
                             .align_corners = op.GetFlag("align_corners")};
  if (mode == "nearest") params.filter.interpolation = Interpolation::kNearest;
  if (mode == "bicubic") params.filter.interpolation = Interpolation::kCubic;
  if (padding_mode == "border") params.pad_mode = PadMode::kRepeat;
  if (padding_mode == "reflection")
    params.pad_mode = params.align_corners ? PadMode::kReflect : PadMode::kSymmetric;
  return op.AddStep(GridSample::Create(std::move(params)), {op.input(0), op.input(1)});
}

LoweringResult LowerGridSampler(OpLowering& op) {
  for (const char* name : {"interpolation_mode", "padding_mode"}) {
    if (op.GetInt(name) < 0 || op.GetInt(name) > 2)
      return op.InvalidAttributeError(name, "it must be 0, 1 or 2");
  }
  return LowerGridSample(op, kGridModes[op.GetInt("interpolation_mode")],
                         kGridPaddingModes[op.GetInt("padding_mode")]);
}

// The attribute `name` lists (begin, end) pairs starting from the last axis.
LoweringResult PadLastAxes(OpLowering& op, std::string_view name, PadMode edge) {
  const Value& x = op.input(0);
  Ints pairs = op.GetIntList(name);
  std::ranges::reverse(pairs);
  for (size_t i = 1; i < pairs.size(); i += 2) std::swap(pairs[i - 1], pairs[i]);
  const int64_t first = x.rank() - std::ssize(pairs) / 2;
  if (edge == PadMode::kConstant)
    return PadByPairs(op, x, first, pairs, edge, MakeScalar(op, op.GetFloat("value"), x.dtype));
  if (edge != PadMode::kWrap) return PadByPairs(op, x, first, pairs, edge);
  // Negative counts crop first, and circular padding wraps the cropped tensor.
  Ints crops;
  for (int64_t& count : pairs) count -= crops.emplace_back(std::min<int64_t>(count, 0));
  ABSL_ASSIGN_OR_RETURN(const Value cropped, PadByPairs(op, x, first, crops));
  return PadByPairs(op, cropped, first, pairs, edge);
}

LoweringResult LowerPad(OpLowering& op) {
  return PadLastAxes(op, "pad",
                     op.AttributeEquals("mode", "reflect")     ? PadMode::kReflect
                     : op.AttributeEquals("mode", "replicate") ? PadMode::kRepeat
                     : op.AttributeEquals("mode", "circular")  ? PadMode::kWrap
                                                               : PadMode::kConstant);
}

LoweringResult LowerEdgePad(OpLowering& op, int spatial_rank, PadMode edge) {
  ABSL_RETURN_IF_ERROR(CheckTorchRank(op, spatial_rank));
  ABSL_RETURN_IF_ERROR(
      op.ResolvePerAxis("padding", 2 * static_cast<size_t>(spatial_rank), -kMaxElements).status());
  return PadLastAxes(op, "padding", edge);
}

// Any number of axes may precede [C, H, W].
LoweringResult LowerPixelShuffle(OpLowering& op, std::string_view factor,
                                 decltype(&DepthToSpace) shuffle) {
  const Value& x = op.input(0);
  if (x.rank() < 3) return InvalidArgumentError(op.DescribeInput(0), " must have rank 3 or more");
  const Shape batch(x.shape.begin(), x.shape.end() - 3);
  ABSL_ASSIGN_OR_RETURN(
      Value y, Reshape(op, x, Concat({ElementCount(batch)}, {x.shape.end() - 3, x.shape.end()})));
  ABSL_ASSIGN_OR_RETURN(y, shuffle(op, y, op.GetInt(factor), BlockOrder::kChannelFirst));
  return Reshape(op, y, Concat(batch, {y.shape.begin() + 1, y.shape.end()}));
}

// Builds the operators whose name contains the number of spatial axes.
OpTable MakeRankedOps(int spatial_rank) {
  const AttributeDefs window = MakePoolAttributes();
  const AttributeDef dilation = {"dilation", kInts, 1};
  const AttributeDef indices = {"return_indices", kFlag, false};
  const AttributeDef size = {"output_size", kInts, kRequired};
  const AttributeDef padding = {"padding", kInts, kRequired};
  constexpr std::array kLinearNames = {"upsample_linear", "upsample_bilinear",
                                       "upsample_trilinear"};
  AttributeDefs average = {{"count_include_pad", kFlag, true}};
  if (spatial_rank > 1) average.emplace_back("divisor_override", kInt);
  const auto make_name = [spatial_rank](const char* prefix) {
    return absl::StrCat(prefix, spatial_rank, "d");
  };
  const auto lower_max_pool = [spatial_rank](OpLowering& op) {
    return LowerMaxPool(op, spatial_rank);
  };
  return {
      {make_name("max_pool"), {"input"}, window + AttributeDefs{dilation, indices}, lower_max_pool},
      {make_name("max_pool") + "_with_indices",
       {"input"},
       window + AttributeDefs{dilation},
       lower_max_pool},
      {make_name("reflection_pad"),
       {"input"},
       {padding},
       std::bind_back(LowerEdgePad, spatial_rank, PadMode::kReflect)},
      {make_name("replication_pad"),
       {"input"},
       {padding},
       std::bind_back(LowerEdgePad, spatial_rank, PadMode::kRepeat)},
      MakeUpsampleOp(make_name("upsample_nearest"), {"nearest"}, spatial_rank),
      MakeUpsampleOp(make_name("_upsample_nearest_exact"), {"nearest-exact"}, spatial_rank),
      MakeUpsampleOp(make_name(kLinearNames[spatial_rank - 1]), {"linear"}, spatial_rank),
      {make_name("avg_pool"),
       {"input"},
       window + average,
       [spatial_rank](OpLowering& op) { return LowerAveragePool(op, spatial_rank); }},
      {make_name("adaptive_max_pool"), {"input"}, {size, indices}, lower_max_pool},
      {make_name("adaptive_avg_pool"),
       {"input"},
       {size},
       [spatial_rank](OpLowering& op) {
         return LowerPool(op, spatial_rank, PoolKind::kMeanExcludePadding);
       }},
  };
}

}  // namespace

AttributeDefs MakePoolAttributes() {
  return {{"kernel_size", kInts, kRequired},
          {"stride", kInts},
          {"padding", kInts, 0},
          {"ceil_mode", kFlag, false}};
}

OpTable MakeTorchSpatialOps() {
  const AttributeDef align = {"align_corners", kFlag, false};
  OpTable table = {
      {"interpolate",
       {"input"},
       {{"size", kInts},
        {"scale_factor", kFloats},
        {"mode",
         kString,
         "nearest",
         {"nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "area"}},
        align,
        {"recompute_scale_factor", kFlag, false},
        {"antialias", kFlag, false}},
       LowerInterpolate},
      {"grid_sample",
       {"input", "grid"},
       {{"mode", kString, "bilinear", {kGridModes.begin(), kGridModes.end()}},
        {"padding_mode", kString, "zeros", {kGridPaddingModes.begin(), kGridPaddingModes.end()}},
        align},
       [](OpLowering& op) {
         return LowerGridSample(op, op.GetString("mode"), op.GetString("padding_mode"));
       }},
      {"grid_sampler",
       {"input", "grid"},
       {{"interpolation_mode", kInt, kRequired}, {"padding_mode", kInt, kRequired}, align},
       LowerGridSampler},
      MakeUpsampleOp("upsample_bicubic2d", {"bicubic"}, 2),
      MakeUpsampleOp("_upsample_bicubic2d_aa", {"bicubic", /*antialias=*/true}, 2),
      MakeUpsampleOp("_upsample_bilinear2d_aa", {"linear", /*antialias=*/true}, 2),
      {"constant_pad_nd",
       {"input"},
       {{"pad", kInts, kRequired}, {"value", kFloat, 0}},
       std::bind_back(PadLastAxes, "pad", PadMode::kConstant)},
      {"pad",
       {"input"},
       {{"pad", kInts, kRequired},
        {"mode", kString, "constant", {"constant", "reflect", "replicate", "circular"}},
        {"value", kFloat, 0}},
       LowerPad},
      {"pixel_shuffle",
       {"input"},
       {{"upscale_factor", kInt, kRequired}},
       [](OpLowering& op) { return LowerPixelShuffle(op, "upscale_factor", DepthToSpace); }},
      {"pixel_unshuffle",
       {"input"},
       {{"downscale_factor", kInt, kRequired}},
       [](OpLowering& op) { return LowerPixelShuffle(op, "downscale_factor", SpaceToDepth); }},
  };
  return std::move(table) + MakeRankedOps(1) + MakeRankedOps(2) + MakeRankedOps(3);
}

}  // namespace verifyop::core
