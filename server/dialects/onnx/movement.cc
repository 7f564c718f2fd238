// ONNX: operators that reshape, slice, concatenate and pad.

#include "server/dialects/steps/movement.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/copy.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using onnx::ReadIntsFromAttributeOrInput;

LoweringResult LowerIdentity(OpLowering& op) { return OpOutputs(op.input(0)); }

LoweringResult LowerDropout(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t training, op.input(2).present() ? op.ReadInputInt(2) : 0);
  if (training != 0)
    return UnimplementedError("training_mode is true, which makes the output random");
  if (!op.IsOutputRequested(1)) return OpOutputs(x);
  // Before opset 12, the specification leaves the mask undefined in inference mode.
  const Value mask_value =
      op.AddConstant(Tensor::FromValues(op.opset() < 10 ? x.dtype : DType::kBool, {}, {1}),
                     {.absolute = op.opset() < 12 ? 1.0 : 0.0});
  ABSL_ASSIGN_OR_RETURN(const Value mask, Broadcast(op, mask_value, x.shape));
  return OpOutputs({x, mask});
}

LoweringResult LowerReshape(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(Shape shape, op.ReadInputInts(1));
  for (size_t axis = 0; axis < std::min(shape.size(), x.shape.size()); ++axis) {
    if (shape[axis] == 0 && !op.GetFlag("allowzero")) shape[axis] = x.shape[axis];
  }
  return ReshapeWithInferredDim(op, x, shape);
}

LoweringResult LowerFlatten(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        op.GetInt("axis") == x.rank() ? x.rank() : op.GetAxis("axis", x.rank()));
  return Reshape(
      op, x,
      {ElementCount({x.shape.begin(), x.shape.begin() + axis}), ElementCount(x.shape, axis)});
}

LoweringResult LowerSqueeze(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadIntsFromAttributeOrInput(op, "axes", 1));
  return Squeeze(op, op.input(0), axes);
}

LoweringResult LowerUnsqueeze(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadIntsFromAttributeOrInput(op, "axes", 1));
  return Unsqueeze(op, op.input(0), axes);
}

LoweringResult LowerTranspose(OpLowering& op) {
  Ints order = MakeAxisRange(0, op.input(0).rank());
  std::ranges::reverse(order);
  return Permute(op, op.input(0), op.HasAttribute("perm") ? op.GetIntList("perm") : order);
}

LoweringResult LowerConcat(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", op.input(0).rank()));
  return ConcatAlong(op, op.context().inputs, axis);
}

// Without `split`, produces one equal part per output, except that the last may be smaller.
LoweringResult LowerSplit(OpLowering& op) {
  constexpr int64_t kMaxSplitOutputs = 4096;
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", x.rank()));
  ABSL_ASSIGN_OR_RETURN(Ints sizes, ReadIntsFromAttributeOrInput(op, "split", 1));
  if (sizes.empty()) {
    const int64_t part_count = op.HasAttribute("num_outputs")
                                   ? op.GetInt("num_outputs")
                                   : std::ssize(op.context().output_dtypes);
    if (part_count < 1 || part_count > kMaxSplitOutputs)
      return InvalidArgumentError("split, num_outputs or the outputs sent must give 1 to ",
                                  kMaxSplitOutputs, " parts");
    sizes.assign(part_count, (x.shape[axis] + part_count - 1) / part_count);
    sizes.back() = x.shape[axis] - sizes.back() * (part_count - 1);
  }
  return SplitAlong(op, x, axis, sizes);
}

LoweringResult LowerSlice(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints starts, ReadIntsFromAttributeOrInput(op, "starts", 1));
  ABSL_ASSIGN_OR_RETURN(const Ints ends, ReadIntsFromAttributeOrInput(op, "ends", 2));
  ABSL_ASSIGN_OR_RETURN(Ints axes, ReadIntsFromAttributeOrInput(op, "axes", 3));
  ABSL_ASSIGN_OR_RETURN(Ints steps, ReadIntsFromAttributeOrInput(op, "steps", 4));
  if (axes.empty()) axes = MakeAxisRange(0, std::ssize(starts));
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    return InvalidArgumentError("starts, ends, axes and steps must have the same length; got ",
                                starts.size(), ", ", ends.size(), ", ", axes.size(), " and ",
                                steps.size());
  ABSL_ASSIGN_OR_RETURN(axes, ResolveAxes(axes, op.input(0).rank()));
  std::vector<SliceRange> ranges;
  for (size_t i = 0; i < starts.size(); ++i) {
    // Unlike in Python, a backward slice that starts before index 0 includes element 0.
    const int64_t start = std::max(starts[i], -op.input(0).shape[axes[i]]);
    ranges.push_back({axes[i], start, ends[i], steps[i]});
  }
  return Slice(op, op.input(0), ranges);
}

LoweringResult LowerExpand(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Shape shape, op.ReadInputInts(1));
  return Broadcast(op, op.input(0), shape);
}

LoweringResult LowerTile(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints repeats, op.ReadInputInts(1));
  return Tile(op, op.input(0), repeats);
}

PadMode ReadPadMode(const OpLowering& op) {
  if (op.AttributeEquals("mode", "reflect")) return PadMode::kReflect;
  if (op.AttributeEquals("mode", "edge")) return PadMode::kRepeat;
  return op.AttributeEquals("mode", "wrap") ? PadMode::kWrap : PadMode::kConstant;
}

// Negative pads crop first, so positive pads reflect or wrap the cropped tensor.
LoweringResult LowerPad(OpLowering& op) {
  Value x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints pads, ReadIntsFromAttributeOrInput(op, "pads", 1));
  ABSL_ASSIGN_OR_RETURN(Ints axes,
                        op.input(3).present() ? op.ReadInputInts(3) : MakeAxisRange(0, x.rank()));
  ABSL_ASSIGN_OR_RETURN(axes, ResolveAxes(axes, x.rank()));
  if (pads.size() != 2 * axes.size())
    return InvalidArgumentError("pads has ", pads.size(), " values, but ", axes.size(),
                                " axes need two each");
  Value fill = op.HasAttribute("value")
                   ? op.AddConstant(Tensor::FromValues(x.dtype, {}, {op.GetFloat("value")}))
                   : op.input(2);
  if (fill.size() > 1) return InvalidArgumentError(op.DescribeInput(2), " must be a scalar");
  if (fill.size() == 0) fill = {};

  const auto add_pad = [&](int64_t min_pad, int64_t max_pad, PadMode edge) {
    Shape begins(x.shape.size());
    Shape ends(x.shape.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      begins[axes[i]] = std::clamp(pads[i], min_pad, max_pad);
      ends[axes[i]] = std::clamp(pads[axes.size() + i], min_pad, max_pad);
    }
    return op.AddStep(Pad::Create(x.shape, begins, ends, edge), {x, fill});
  };
  const PadMode edge = ReadPadMode(op);
  if (edge == PadMode::kConstant || std::ranges::all_of(pads, [](int64_t pad) { return pad >= 0; }))
    return add_pad(-SliceRange::kUnbounded, SliceRange::kUnbounded, edge);
  ABSL_ASSIGN_OR_RETURN(x, add_pad(-SliceRange::kUnbounded, 0, PadMode::kConstant));
  return add_pad(0, SliceRange::kUnbounded, edge);
}

LoweringResult LowerCenterCropPad(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, op.ReadInputInts(1));
  ABSL_ASSIGN_OR_RETURN(
      const Ints axes,
      ResolveAxes(op.HasAttribute("axes") ? op.GetIntList("axes") : MakeAxisRange(0, x.rank()),
                  x.rank()));
  if (sizes.size() != axes.size() || !IsValidShape(sizes))
    return InvalidArgumentError("shape is ", ToString(sizes), ", but must hold ", axes.size(),
                                " sizes");
  Ints pads(2 * x.shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t total = sizes[i] - x.shape[axes[i]];
    pads[2 * axes[i]] = total / 2;
    pads[2 * axes[i] + 1] = total - total / 2;
  }
  return PadByPairs(op, x, 0, pads);
}

BlockOrder ReadBlockOrder(const OpLowering& op) {
  return op.AttributeEquals("mode", "CRD") ? BlockOrder::kChannelFirst : BlockOrder::kChannelLast;
}

LoweringResult LowerDepthToSpace(OpLowering& op) {
  return DepthToSpace(op, op.input(0), op.GetInt("blocksize"), ReadBlockOrder(op));
}

LoweringResult LowerSpaceToDepth(OpLowering& op) {
  return SpaceToDepth(op, op.input(0), op.GetInt("blocksize"), ReadBlockOrder(op));
}

LoweringResult LowerOptionalHasElement(OpLowering& op) {
  return OpOutputs(MakeScalar(op, op.input(0).present() ? 1 : 0, DType::kBool));
}

}  // namespace

OpTable MakeOnnxMovementOps() {
  const AttributeDef axis = {"axis", kAxis, 0};
  const AttributeDef block = {"blocksize", kInt, kRequired};
  const AttributeDef edge = {"mode", kString, "constant", {"constant", "reflect", "edge", "wrap"}};
  const AttributeDefs slice = {
      {"axes", kInts}, {"ends", kInts, kRequired}, {"starts", kInts, kRequired}};
  const AttributeDefs pad = {edge, {"pads", kInts, kRequired}, {"value", kFloat, 0.0}};
  const AttributeDefs depth = {block, {"mode", kString, "DCR", {"DCR", "CRD"}}};
  return {
      {"CenterCropPad", {"input_data", "shape"}, {{"axes", kInts}}, LowerCenterCropPad, 18},
      {"Concat", {"inputs..."}, {{"axis", kAxis, kRequired}}, LowerConcat, 4},
      {"DepthToSpace", {"input"}, depth, LowerDepthToSpace, 1},
      {"Dropout", {"data"}, {{"ratio", kIgnored}}, LowerDropout, 7},
      {"Dropout", {"data", "ratio?", "training_mode?"}, {{"seed", kIgnored}}, LowerDropout, 12},
      {"Expand", {"input", "shape"}, {}, LowerExpand, 8},
      {"Flatten", {"input"}, {{"axis", kAxis, 1}}, LowerFlatten, 1},
      {"Identity", {"input"}, {}, LowerIdentity, 1},
      {"OptionalGetElement", {"input"}, {}, LowerIdentity, 18},
      WithShapeOnlyInputs({0}, {"OptionalHasElement", {"input?"}, {}, LowerOptionalHasElement, 18}),
      {"Pad", {"data"}, pad, LowerPad, 2},
      {"Pad", {"data", "pads", "constant_value?", "axes?"}, {edge}, LowerPad, 11},
      {"Reshape", {"data", "shape"}, {{"allowzero", kFlag, false}}, LowerReshape, 5},
      {"Slice", {"data"}, slice, LowerSlice, 1},
      {"Slice", {"data", "starts", "ends", "axes?", "steps?"}, {}, LowerSlice, 10},
      {"SpaceToDepth", {"input"}, {block}, LowerSpaceToDepth, 1},
      {"SpaceToDepth", {"input"}, depth, LowerSpaceToDepth, 28},
      {"Split", {"input"}, {axis, {"split", kInts}}, LowerSplit, 2},
      {"Split", {"input", "split?"}, {axis, {"num_outputs", kInt}}, LowerSplit, 13},
      {"Squeeze", {"data"}, {{"axes", kInts}}, LowerSqueeze, 1},
      {"Squeeze", {"data", "axes?"}, {}, LowerSqueeze, 13},
      {"Tile", {"input", "repeats"}, {}, LowerTile, 6},
      {"Transpose", {"data"}, {{"perm", kInts}}, LowerTranspose, 1},
      {"Unsqueeze", {"data"}, {{"axes", kInts, kRequired}}, LowerUnsqueeze, 1},
      {"Unsqueeze", {"data", "axes"}, {}, LowerUnsqueeze, 13},
  };
}

}  // namespace verifyop::core
