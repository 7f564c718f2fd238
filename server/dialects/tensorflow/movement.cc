// TensorFlow's reshaping, joins, slices, padding, gathers and scatters.

#include "server/dialects/steps/movement.h"

#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/tensorflow/graph.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Defines an operator that applies `step` to inputs[0], with inputs[1] as an integer parameter.
template <typename Step>
OpDef MakeOneParameterOp(std::string name, std::string parameter, Step step) {
  return {std::move(name),
          {"input", std::move(parameter)},
          {},
          [step](OpLowering& op) -> LoweringResult {
            ABSL_ASSIGN_OR_RETURN(const Ints values, op.ReadInputInts(1));
            return step(op, op.input(0), values);
          }};
}

// Like MakeOneParameterOp(), with inputs[2] as a second integer parameter.
OpDef MakeTwoParameterOp(std::string name, std::string first, std::string second,
                         decltype(&SliceBySize) step) {
  return {std::move(name),
          {"input", std::move(first), std::move(second)},
          {},
          [step](OpLowering& op) -> LoweringResult {
            ABSL_ASSIGN_OR_RETURN(const Ints first_values, op.ReadInputInts(1));
            ABSL_ASSIGN_OR_RETURN(const Ints second_values, op.ReadInputInts(2));
            return step(op, op.input(0), first_values, second_values);
          }};
}

absl::StatusOr<int64_t> ReadAxisInput(OpLowering& op, size_t index, const Value& x) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.ReadInputInt(index));
  return ResolveAxis(axis, x.rank());
}

absl::StatusOr<Value> BroadcastTo(OpLowering& op, const Value& x, const Shape& shape) {
  if (!IsValidShape(shape))
    return InvalidArgumentError("the shape ", ToString(Attribute(shape)), " is not valid");
  ABSL_ASSIGN_OR_RETURN(Value y, Broadcast(op, x, shape));
  if (y.shape == shape) return y;
  return InvalidArgumentError(ToString(x.shape), " does not broadcast to ", ToString(shape));
}

LoweringResult LowerConcat(OpLowering& op) {
  std::vector<Value> parts = op.context().inputs;
  if (parts.size() < 2)
    return InvalidArgumentError("the inputs must be the values, and then the axis");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadAxisInput(op, parts.size() - 1, parts[0]));
  parts.pop_back();
  return ConcatAlong(op, parts, axis);
}

// TFLite reuses Split and SplitV, but names the attribute `num_splits`.
std::string_view GetSplitCountAttributeName(const OpLowering& op) {
  return op.HasAttribute("num_splits") ? "num_splits" : "num_split";
}

LoweringResult LowerSplit(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.ReadInputInt(0));
  return SplitEvenly(op, op.input(1), axis, op.GetInt(GetSplitCountAttributeName(op)));
}

// One of `size_splits` may be -1, which takes the remainder of the axis.
LoweringResult LowerSplitV(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(Ints sizes, op.ReadInputInts(1));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadAxisInput(op, 2, x));
  if (op.GetInt(GetSplitCountAttributeName(op)) != std::ssize(sizes))
    return op.InvalidAttributeError(GetSplitCountAttributeName(op),
                                    "it differs from the length of " + op.DescribeInput(1));
  int64_t remaining = x.shape[axis];
  for (const int64_t size : sizes) remaining -= std::clamp<int64_t>(size, 0, remaining);
  if (const auto inferred = std::ranges::find(sizes, -1); inferred != sizes.end())
    *inferred = remaining;
  return SplitAlong(op, x, axis, sizes);
}

LoweringResult LowerUnpack(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> parts, Unstack(op, op.input(0), op.GetInt("axis")));
  if (op.HasAttribute("num") && op.GetInt("num") != std::ssize(parts))
    return op.InvalidAttributeError(
        "num", absl::StrCat(op.DescribeInput(0), " unpacks into ", parts.size(), " tensors"));
  return parts;
}

LoweringResult LowerStridedSlice(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints begins, op.ReadInputInts(1));
  ABSL_ASSIGN_OR_RETURN(Ints ends, op.ReadInputInts(2));
  ABSL_ASSIGN_OR_RETURN(const Ints steps, op.ReadInputInts(3));
  const size_t count = begins.size();
  if (ends.size() != count || steps.size() != count || count > 2 * kMaxRank)
    return InvalidArgumentError("begin, end and strides must have the same length, at most ",
                                2 * kMaxRank, "; got ", count, ", ", ends.size(), " and ",
                                steps.size());
  const auto mask = [&](std::string_view name) {
    return static_cast<uint64_t>(op.GetInt(name)) & ((uint64_t{1} << count) - 1);
  };
  const uint64_t ellipsis = mask("ellipsis_mask");
  const uint64_t new_axis_bits = mask("new_axis_mask") & ~ellipsis;
  if (std::popcount(ellipsis) > 1)
    return op.InvalidAttributeError("ellipsis_mask", "only one bit may be set");
  const int64_t ellipsis_rank =
      op.input(0).rank() - std::ssize(begins) + std::popcount(new_axis_bits | ellipsis);
  std::vector<AxisSubscript> subscripts;
  Ints new_axes;
  for (size_t i = 0; i < count; ++i) {
    const auto is_bit_set = [i](uint64_t bits) { return (bits >> i & 1) != 0; };
    if (is_bit_set(new_axis_bits)) new_axes.push_back(std::ssize(subscripts));
    subscripts.resize(subscripts.size() +
                      (is_bit_set(ellipsis) ? std::max<int64_t>(ellipsis_rank, 0) : 1));
    if (is_bit_set(new_axis_bits | ellipsis)) continue;
    // With TFLite's `offset` option, `end` is relative to `begin`.
    if (op.HasAttribute("offset") && op.GetFlag("offset"))
      ends[i] += std::min(begins[i], kMaxElements);
    AxisSubscript& subscript = subscripts.back();
    subscript = {begins[i], ends[i], steps[i], is_bit_set(mask("shrink_axis_mask"))};
    if (is_bit_set(mask("begin_mask")) && !subscript.drops_axis) subscript.start.reset();
    if (is_bit_set(mask("end_mask"))) subscript.end.reset();
  }
  ABSL_ASSIGN_OR_RETURN(const Value x, Unsqueeze(op, op.input(0), new_axes));
  return ApplySubscripts(op, x, subscripts);
}

LoweringResult LowerPad(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints pairs, op.ReadInputInts(1));
  if (std::ssize(pairs) != int64_t{2} * op.input(0).rank() ||
      std::ranges::any_of(pairs, [](int64_t pad) { return pad < 0; }))
    return InvalidArgumentError(op.DescribeInput(1),
                                " needs two non-negative counts for each axis of ",
                                op.DescribeInput(0));
  const PadMode edge = op.AttributeEquals("mode", "REFLECT")     ? PadMode::kReflect
                       : op.AttributeEquals("mode", "SYMMETRIC") ? PadMode::kSymmetric
                                                                 : PadMode::kConstant;
  return PadByPairs(op, op.input(0), 0, pairs, edge, op.input(2));
}

OpDef MakeBlockRearrangeOp(std::string name, decltype(&DepthToSpace) rearrange) {
  const auto lower = [rearrange](OpLowering& op) -> LoweringResult {
    if (op.input(0).rank() != 4)
      return InvalidArgumentError(op.DescribeInput(0), " must have rank 4");
    const bool channels_last = IsChannelsLast(op);
    ABSL_ASSIGN_OR_RETURN(Value y, channels_last ? ToChannelsFirst(op, op.input(0)) : op.input(0));
    ABSL_ASSIGN_OR_RETURN(y, rearrange(op, y, op.GetInt("block_size"), BlockOrder::kChannelLast));
    return channels_last ? ToChannelsLast(op, y) : y;
  };
  return {std::move(name),
          {"input"},
          {{"block_size", kInt, kRequired}, MakeDataFormatAttribute()},
          lower};
}

// The axis is inputs[2] in TensorFlow, and the option `axis` in TFLite.
LoweringResult LowerGather(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.HasAttribute("axis") ? op.GetAxis("axis", x.rank())
                                                                    : ReadAxisInput(op, 2, x));
  const int64_t batch = op.GetInt("batch_dims");
  return GatherAlong(op, x, op.input(1), axis, batch < 0 ? batch + op.input(1).rank() : batch,
                     /*wraps_negative=*/false);
}

LoweringResult LowerScatterNd(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints shape, op.ReadInputInts(2));
  ABSL_ASSIGN_OR_RETURN(const Value zeros,
                        BroadcastScalar(op, MakeScalar(op, 0, op.input(1).dtype), shape));
  return ScatterNd(op, zeros, op.input(0), op.input(1), Reduction::kSum);
}

OpDef MakeScatterOp(std::string name, std::optional<Reduction> reduction) {
  return {std::move(name),
          {"tensor", "indices", "updates"},
          {{"bad_indices_policy", kIgnored}},
          [=](OpLowering& op) {
            return ScatterNd(op, op.input(0), op.input(1), op.input(2), reduction);
          }};
}

LoweringResult LowerFill(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints shape, op.ReadInputInts(0));
  return BroadcastScalar(op, op.input(1), shape);
}

LoweringResult LowerBroadcastArgs(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints a, op.ReadInputInts(0));
  ABSL_ASSIGN_OR_RETURN(const Ints b, op.ReadInputInts(1));
  ABSL_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(a, b));
  return MakeShapeTensor(op, {.shape = shape}, op.input(0).dtype);
}

LoweringResult LowerRange(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const double start, op.ReadInputFloat(0));
  ABSL_ASSIGN_OR_RETURN(const double limit, op.ReadInputFloat(1));
  ABSL_ASSIGN_OR_RETURN(const double delta, op.ReadInputFloat(2));
  return MakeRange(op, start, limit, delta, op.input(0).dtype);
}

LoweringResult LowerBandPart(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t num_lower, op.ReadInputInt(1));
  ABSL_ASSIGN_OR_RETURN(const int64_t num_upper, op.ReadInputInt(2));
  return BandPart(op, op.input(0), num_lower, num_upper);
}

}  // namespace

OpTable MakeTensorFlowMovementOps() {
  const AttributeDef axis = {"axis", kAxis, 0};
  const AttributeDef count = {"num_split", kInt, kRequired};
  const AttributeDef policy = {"bad_indices_policy", kIgnored};
  AttributeDefs masks;
  for (const char* kind : {"begin", "end", "ellipsis", "new_axis", "shrink_axis"})
    masks.emplace_back(absl::StrCat(kind, "_mask"), kInt, 0);
  return WithNodeDefAttributes({
      {"IdentityN",
       {"input..."},
       {},
       [](OpLowering& op) -> LoweringResult { return OpOutputs(op.context().inputs); }},
      {"Identity", {"input"}, {}, [](OpLowering& op) -> LoweringResult { return op.input(0); }},
      WithShapeOnlyInputs({0}, {"Shape",
                                {"input"},
                                {{"out_type", kString, "int32", {"int32", "int64"}}},
                                [](OpLowering& op) -> LoweringResult {
                                  return MakeShapeTensor(op, op.input(0),
                                                         GetDTypeAttribute(op, "out_type", {}));
                                }}),
      WithShapeOnlyInputs({0}, {"Rank",
                                {"input"},
                                {},
                                [](OpLowering& op) -> LoweringResult {
                                  return MakeScalar(op, op.input(0).rank(), DType::kI32);
                                }}),
      WithShapeOnlyInputs({0}, {"ZerosLike",
                                {"x"},
                                {},
                                [](OpLowering& op) {
                                  return BroadcastScalar(op, MakeScalar(op, 0, op.input(0).dtype),
                                                         op.input(0).shape);
                                }}),
      {"BroadcastArgs", {"s0", "s1"}, {}, LowerBroadcastArgs},
      {"Squeeze",
       {"input"},
       {{"squeeze_dims", kInts, Ints()}},
       [](OpLowering& op) { return Squeeze(op, op.input(0), op.GetIntList("squeeze_dims")); }},
      MakeOneParameterOp("Reshape", "shape", ReshapeWithInferredDim),
      MakeOneParameterOp("ExpandDims", "axis", Unsqueeze),
      MakeOneParameterOp("Transpose", "perm", Permute),
      MakeOneParameterOp("Tile", "multiples", Tile),
      MakeOneParameterOp("BroadcastTo", "shape", BroadcastTo),
      MakeOneParameterOp("ReverseV2", "axis", ReverseAxes),
      MakeTwoParameterOp("Slice", "begin", "size", SliceBySize),
      MakeTwoParameterOp("SpaceToBatchND", "block_shape", "paddings", SpaceToBatch),
      MakeTwoParameterOp("BatchToSpaceND", "block_shape", "crops", BatchToSpace),
      MakeBlockRearrangeOp("DepthToSpace", DepthToSpace),
      MakeBlockRearrangeOp("SpaceToDepth", SpaceToDepth),
      {"StridedSlice", {"input", "begin", "end", "strides"}, masks, LowerStridedSlice},
      {"ConcatV2", {"values_then_axis..."}, {}, LowerConcat},
      {"Pack",
       {"values..."},
       {axis},
       [](OpLowering& op) { return Stack(op, op.context().inputs, op.GetInt("axis")); }},
      {"Unpack", {"value"}, {{"num", kInt}, axis}, LowerUnpack},
      {"Split", {"axis", "value"}, {count}, LowerSplit},
      {"SplitV", {"value", "size_splits", "axis"}, {count}, LowerSplitV},
      {"Pad", {"input", "paddings"}, {}, LowerPad},
      {"PadV2", {"input", "paddings", "constant_values"}, {}, LowerPad},
      {"MirrorPad",
       {"input", "paddings"},
       {{"mode", kString, kRequired, {"REFLECT", "SYMMETRIC"}}},
       LowerPad},
      {"GatherV2", {"params", "indices", "axis"}, {{"batch_dims", kInt, 0}}, LowerGather},
      {"GatherNd",
       {"params", "indices"},
       {policy},
       [](OpLowering& op) { return GatherNd(op, op.input(0), op.input(1)); }},
      {"ScatterNd", {"indices", "updates", "shape"}, {policy}, LowerScatterNd},
      MakeScatterOp("TensorScatterUpdate", std::nullopt),
      MakeScatterOp("TensorScatterAdd", Reduction::kSum),
      {"Fill", {"dims", "value"}, {{"index_type", kIgnored}}, LowerFill},
      {"Range", {"start", "limit", "delta"}, {}, LowerRange},
      {"MatrixBandPart",
       {"input", "num_lower", "num_upper"},
       {{"Tindex", kIgnored}},
       LowerBandPart},
  });
}

}  // namespace verifyop::core
