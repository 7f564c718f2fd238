// ggml's views, joins, padding, pooling and scaling.

#include "server/dialects/steps/movement.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/images.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/spatial.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using ggml::kRank;
using ggml::MakeNumberedAttributes;
using ggml::MakeOp;
using ggml::ReadInput;
using ggml::ReadNumberedAttributes;
using ggml::WithQuantizedInputs;

// Defines an operator that applies `step` to a and the shape of b. b's values are not read.
OpDef MakeShapeLikeOp(
    std::string name,
    std::function<absl::StatusOr<Value>(OpLowering&, const Value&, const Shape&)> step) {
  OpDef op_def =
      MakeOp(std::move(name), {},
             [step = std::move(step)](OpLowering& op, const Value& a) -> absl::StatusOr<Value> {
               ABSL_ASSIGN_OR_RETURN(const Value b, ReadInput(op, 1));
               return step(op, a, b.shape);
             });
  op_def.inputs.emplace_back("b");
  op_def.shape_only_inputs = {1};
  return op_def;
}

// axis0 to axis3 give the destination of each input axis, not the source of each output axis.
absl::StatusOr<Value> LowerPermute(OpLowering& op, const Value& a) {
  const Ints targets = ReadNumberedAttributes(op, "axis");
  if (!std::ranges::is_permutation(targets, MakeAxisRange(0, kRank)))
    return InvalidArgumentError("attributes.axis0 to axis3 must be a permutation of 0 to 3");
  Ints order(kRank);
  for (size_t axis = 0; axis < kRank; ++axis)
    order[kRank - 1 - targets[axis]] = static_cast<int64_t>(axis);
  return Transpose(op, a, order);
}

LoweringResult LowerConcat(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value b, ReadInput(op, 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t ggml_axis, op.GetAxis("dim", kRank));
  return ConcatAlong(op, {a, b}, 3 - ggml_axis);
}

absl::StatusOr<Value> LowerRoll(OpLowering& op, const Value& a) {
  const Ints shifts = ReadNumberedAttributes(op, "shift");
  Value y = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    ABSL_ASSIGN_OR_RETURN(y, shifts[axis] == 0 ? y : Roll(op, y, axis, shifts[axis]));
  }
  return y;
}

// Splits an image [H, W, C], padded with zeros, into windows [count, w, w, C].
LoweringResult LowerWindowPartition(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value y, ReadInput(op, 0, 3));
  ABSL_ASSIGN_OR_RETURN(const int64_t size, op.GetSize("w", 1));
  const Shape x = y.shape;
  const int64_t rows = (x[0] + size - 1) / size;
  const int64_t columns = (x[1] + size - 1) / size;
  ABSL_ASSIGN_OR_RETURN(y, PadByPairs(op, y, 0, {0, rows * size - x[0], 0, columns * size - x[1]}));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, {rows, size, columns, size, x[2]}));
  ABSL_ASSIGN_OR_RETURN(y, Transpose(op, y, {0, 2, 1, 3, 4}));
  return Reshape(op, y, {rows * columns, size, size, x[2]});
}

absl::StatusOr<Value> LowerWindowUnpartition(OpLowering& op, const Value& a) {
  ABSL_ASSIGN_OR_RETURN(const int64_t size, op.GetSize("w", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t height, op.GetSize("h0", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t width, op.GetSize("w0", 1));
  if (a.shape[1] != size || a.shape[2] != size)
    return op.InvalidAttributeError("w", "it must be the window size of " + op.DescribeInput(0));
  const int64_t rows = (height + size - 1) / size;
  const int64_t columns = (width + size - 1) / size;
  ABSL_ASSIGN_OR_RETURN(Value y, Reshape(op, a, {rows, columns, size, size, a.shape[3]}));
  ABSL_ASSIGN_OR_RETURN(y, Transpose(op, y, {0, 2, 1, 3, 4}));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, {1, rows * size, columns * size, a.shape[3]}));
  return Slice(op, y, {{1, 0, height}, {2, 0, width}});
}

// If `extended`, the operator pads both ends of each axis (lpN, rpN); otherwise only the end (pN).
OpDef MakePadOp(std::string name, bool extended, PadMode edge) {
  return MakeOp(
      std::move(name),
      extended ? MakeNumberedAttributes("lp", 0) + MakeNumberedAttributes("rp", 0)
               : MakeNumberedAttributes("p", 0),
      [=](OpLowering& op, const Value& a) {
        const Ints begins = extended ? ReadNumberedAttributes(op, "lp") : Ints(kRank, 0);
        return op.AddStep(
            Pad::Create(a.shape, begins, ReadNumberedAttributes(op, extended ? "rp" : "p"), edge),
            {a});
      });
}

// pool_2d's pads are floats: a pad of 0.5 adds one element at the end and none at the beginning.
absl::StatusOr<Value> LowerPool(OpLowering& op, const Value& a, int spatial_rank) {
  Windows windows(spatial_rank);
  for (int ggml_axis = 0; ggml_axis < spatial_rank; ++ggml_axis) {
    Window& window = windows[spatial_rank - 1 - ggml_axis];
    ABSL_ASSIGN_OR_RETURN(window.kernel, op.GetSize(absl::StrCat("k", ggml_axis), 1));
    ABSL_ASSIGN_OR_RETURN(window.stride, op.GetSize(absl::StrCat("s", ggml_axis), 1));
    const std::string name = absl::StrCat("p", ggml_axis);
    const double pad = spatial_rank == 2 ? op.GetFloat(name) : static_cast<double>(op.GetInt(name));
    if (!(pad >= 0 && pad < 0x1p40))
      return op.InvalidAttributeError(name, "it must be from 0 to 2^40");
    window.begin = static_cast<int64_t>(pad);
    window.end = static_cast<int64_t>(2 * pad) - window.begin;
  }
  const PoolKind mean =
      spatial_rank == 2 ? PoolKind::kMeanFullKernel : PoolKind::kMeanExcludePadding;
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      PoolOver(op, a, windows, op.AttributeEquals("op", "max") ? PoolKind::kMax : mean));
  return Cast(op, y, DType::kF32);
}

// Axes 0 and 1 always use nearest-neighbour sampling, whatever `mode` is.
absl::StatusOr<Value> LowerInterpolate(OpLowering& op, const Value& a, const Shape& shape) {
  const Interpolation interpolation = ParseInterpolation(op.GetString("mode"));
  const bool antialias = op.GetFlag("antialias") && interpolation == Interpolation::kLinear;
  if (antialias && op.GetFlag("align_corners"))
    return UnimplementedError("antialias together with align_corners is not supported");
  std::vector<ResizedAxis> nearest_axes;
  std::vector<ResizedAxis> interpolated_axes;
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    const bool interpolates = axis >= 2 && interpolation != Interpolation::kNearest;
    const bool aligned = axis >= 2 && op.GetFlag("align_corners");
    const CoordinateMode coordinates = aligned        ? CoordinateMode::kAlignCorners
                                       : interpolates ? CoordinateMode::kHalfPixel
                                                      : CoordinateMode::kAsymmetric;
    const AxisSampling sampling = MakeSampling(coordinates, a.shape[axis], shape[axis]);
    (interpolates ? interpolated_axes : nearest_axes)
        .push_back({axis, sampling, interpolates && antialias ? std::max(sampling.step, 1.0) : 1});
  }
  ABSL_ASSIGN_OR_RETURN(
      const Value y, Resize(op, a, nearest_axes, {{Interpolation::kNearest}, NearestMode::kFloor}));
  return Resize(op, y, interpolated_axes, {.filter = {interpolation}, .drops_outside = antialias});
}

absl::StatusOr<Value> LowerUpscale(OpLowering& op, const Value& a) {
  ABSL_ASSIGN_OR_RETURN(const int64_t factor, op.GetSize("scale_factor", 1));
  Shape shape = a.shape;
  for (const size_t axis : {2, 3}) {
    ABSL_ASSIGN_OR_RETURN(shape[axis], ComputeScaledSize(shape[axis], static_cast<double>(factor)));
  }
  return LowerInterpolate(op, a, shape);
}

OpDef MakePoolOp(int spatial_rank) {
  AttributeDefs attributes = {{"op", kString, kRequired, {"max", "avg"}}};
  for (int ggml_axis = 0; ggml_axis < spatial_rank; ++ggml_axis) {
    attributes.emplace_back(absl::StrCat("k", ggml_axis), kInt, kRequired);
    attributes.emplace_back(absl::StrCat("s", ggml_axis), kInt, kRequired);
    attributes.emplace_back(absl::StrCat("p", ggml_axis), spatial_rank == 2 ? kFloat : kInt, 0);
  }
  return MakeOp(
      absl::StrCat("pool_", spatial_rank, "d"), attributes,
      [spatial_rank](OpLowering& op, const Value& a) { return LowerPool(op, a, spatial_rank); });
}

}  // namespace

OpTable MakeGgmlMovementOps() {
  const AttributeDefs sizes = MakeNumberedAttributes("ne", 1);
  const AttributeDefs scaling = {{"mode", kString, "nearest", {"nearest", "bilinear", "bicubic"}},
                                 {"align_corners", kFlag, false},
                                 {"antialias", kFlag, false}};
  const auto identity = [](OpLowering& /*op*/, const Value& a) { return a; };
  const auto reshape = [](OpLowering& op, const Value& a, const Shape& shape) {
    return Reshape(op, a, shape);
  };
  const auto repeat = [](OpLowering& op, const Value& a, const Shape& shape) {
    return ggml::RepeatToShape(op, a, shape, /*allow_broadcast=*/false);
  };
  const auto with_target_shape = [](auto step) {
    return [step](OpLowering& op, const Value& a) -> absl::StatusOr<Value> {
      const Shape shape = ReadNumberedAttributes(op, "ne");
      if (!IsValidShape(shape))
        return InvalidArgumentError("the shape ", ToString(shape), " is not valid");
      return step(op, a, shape);
    };
  };
  return {
      WithQuantizedInputs(MakeOp("cont", {}, identity)),
      WithQuantizedInputs(MakeOp("cont_4d", sizes, with_target_shape(reshape))),
      WithQuantizedInputs(MakeOp("dup", {}, identity)),
      MakeShapeLikeOp("reshape", reshape),
      MakeShapeLikeOp("repeat", repeat),
      MakeOp("reshape_4d", sizes, with_target_shape(reshape)),
      MakeOp("repeat_4d", sizes, with_target_shape(repeat)),
      MakeOp("permute",
             {{"axis0", kAxis, 0}, {"axis1", kAxis, 1}, {"axis2", kAxis, 2}, {"axis3", kAxis, 3}},
             LowerPermute),
      MakeOp("transpose", {},
             [](OpLowering& op, const Value& a) { return Transpose(op, a, {0, 1, 3, 2}); }),
      WithQuantizedInputs({"concat", {"a", "b"}, {{"dim", kAxis, kRequired}}, LowerConcat}),
      MakeOp("roll", MakeNumberedAttributes("shift", 0), LowerRoll),
      {"win_part", {"a"}, {{"w", kInt, kRequired}}, LowerWindowPartition},
      MakeOp("win_unpart",
             {{"w0", kInt, kRequired}, {"h0", kInt, kRequired}, {"w", kInt, kRequired}},
             LowerWindowUnpartition),
      MakePadOp("pad", false, PadMode::kConstant),
      MakePadOp("pad_ext", true, PadMode::kConstant),
      MakePadOp("pad_circular", false, PadMode::kWrap),
      MakePadOp("pad_ext_circular", true, PadMode::kWrap),
      MakeOp("pad_reflect_1d", {{"p0", kInt, 0}, {"p1", kInt, 0}},
             [](OpLowering& op, const Value& a) {
               return PadByPairs(op, a, 3, {op.GetInt("p0"), op.GetInt("p1")}, PadMode::kReflect);
             }),
      MakePoolOp(1),
      MakePoolOp(2),
      MakeOp("interpolate", sizes + scaling, with_target_shape(LowerInterpolate)),
      MakeOp("upscale", AttributeDefs{{"scale_factor", kInt, kRequired}} + scaling, LowerUpscale),
  };
}

}  // namespace verifyop::core
