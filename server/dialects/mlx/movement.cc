// MLX's views, joins, slices and indexing.

#include "server/dialects/steps/movement.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/mlx/operators.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/views.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Returns the list in attribute `name`, or `default_list` without it.
Ints ReadListOr(const OpLowering& op, std::string_view name, const Ints& default_list) {
  return op.HasAttribute(name) ? op.GetIntList(name) : default_list;
}

LoweringResult LowerTranspose(OpLowering& op) {
  Ints reversed = MakeAxisRange(0, op.input(0).rank());
  std::ranges::reverse(reversed);
  return Permute(op, op.input(0), ReadListOr(op, "axes", reversed));
}

// The axes are clamped to the rank.
LoweringResult LowerFlatten(OpLowering& op) {
  const int64_t rank = std::max(op.input(0).rank(), 1);
  return FlattenAxes(op, op.input(0), std::max(op.GetInt("start_axis"), -rank),
                     std::min(op.GetInt("end_axis"), rank - 1));
}

LoweringResult LowerConcatenate(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> parts, PromoteValues(op, op.context().inputs));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", parts[0].rank()));
  return ConcatAlong(op, parts, axis);
}

LoweringResult LowerStack(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> parts, PromoteValues(op, op.context().inputs));
  return Stack(op, parts, op.GetInt("axis"));
}

// An integer is a count of equal parts, and a list holds the indices between the parts.
LoweringResult LowerSplit(OpLowering& op) {
  const Value& x = op.input(0);
  const int64_t axis = op.GetInt("axis");
  if (const auto* count = std::get_if<int64_t>(&op.GetAttribute("indices_or_sections")))
    return SplitEvenly(op, x, axis, *count);
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t end : Concat(op.GetIntList("indices_or_sections"), {SliceRange::kUnbounded})) {
    ABSL_ASSIGN_OR_RETURN(parts.emplace_back(), Slice(op, x, {{axis, start, end}}));
    start = end;
  }
  return parts;
}

LoweringResult LowerRoll(OpLowering& op) {
  const Ints axes = ReadListOr(op, "axis", {});
  Ints shifts = op.GetIntList("shift");
  if (shifts.size() == 1 && !axes.empty()) shifts = Ints(axes.size(), shifts[0]);
  return RollAxes(op, op.input(0), shifts, axes);
}

// `pad_width` is one count, one pair for all axes, or a pair for each axis.
LoweringResult LowerPad(OpLowering& op) {
  const Value& x = op.input(0);
  const Ints widths = op.GetIntList("pad_width");
  Ints pairs(2 * x.shape.size());
  if (widths.empty() || (widths.size() > 2 && widths.size() != pairs.size()) ||
      std::ranges::min(widths) < 0) {
    return op.InvalidAttributeError(
        "pad_width", "it needs a count, a pair, or a pair for each axis, and none may be negative");
  }
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = widths[i % widths.size()];
  const PadMode mode = op.AttributeEquals("mode", "edge")        ? PadMode::kRepeat
                       : op.AttributeEquals("mode", "reflect")   ? PadMode::kReflect
                       : op.AttributeEquals("mode", "symmetric") ? PadMode::kSymmetric
                                                                 : PadMode::kConstant;
  Shape begins;
  Shape ends;
  for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? begins : ends).push_back(pairs[i]);
  // Unlike PadByPairs(), MLX reflects repeatedly if a pad exceeds the axis.
  return op.AddStep(Pad::Create(x.shape, begins, ends, mode),
                    {x, MakeScalar(op, op.GetFloat("constant_values"), x.dtype)});
}

LoweringResult LowerAsStrided(OpLowering& op) {
  const Shape shape = ReadListOr(op, "shape", op.input(0).shape);
  if (!IsValidShape(shape)) return op.InvalidAttributeError("shape", "it is negative or overflows");
  return ViewWithStrides(op, op.input(0), shape, ReadListOr(op, "strides", DenseStrides(shape)),
                         op.GetInt("offset"));
}

// inputs[0] and its attribute `axis`. Without the attribute, the input is flattened.
struct AxisOperand {
  static absl::StatusOr<AxisOperand> Read(OpLowering& op) {
    AxisOperand operand = {op.input(0)};
    if (op.HasAttribute("axis")) {
      ABSL_ASSIGN_OR_RETURN(operand.axis, op.GetAxis("axis", operand.x.rank()));
    } else {
      ABSL_ASSIGN_OR_RETURN(operand.x, FlattenToVector(op, operand.x));
    }
    return operand;
  }

  // Broadcasts `x` and `indices` against each other on all axes but `axis`. Returns the indices.
  absl::StatusOr<Value> BroadcastWith(OpLowering& op, const Value& indices) {
    if (indices.rank() != x.rank())
      return InvalidArgumentError(op.DescribeInput(1), " must have rank ", x.rank());
    Shape shape = indices.shape;
    shape[axis] = 1;
    ABSL_ASSIGN_OR_RETURN(x, Broadcast(op, x, shape));
    shape = x.shape;
    shape[axis] = 1;
    return Broadcast(op, indices, shape);
  }

  Value x;
  int64_t axis = 0;
};

LoweringResult LowerRepeat(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const AxisOperand operand, AxisOperand::Read(op));
  return RepeatInterleave(op, operand.x, operand.axis, op.GetInt("repeats"));
}

LoweringResult LowerTake(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const AxisOperand operand, AxisOperand::Read(op));
  return GatherAlong(op, operand.x, op.input(1), operand.axis);
}

LoweringResult LowerTakeAlongAxis(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(AxisOperand operand, AxisOperand::Read(op));
  ABSL_ASSIGN_OR_RETURN(const Value indices, operand.BroadcastWith(op, op.input(1)));
  return GatherElements(op, operand.x, indices, operand.axis);
}

LoweringResult LowerPutAlongAxis(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(AxisOperand operand, AxisOperand::Read(op));
  ABSL_ASSIGN_OR_RETURN(const Value indices, operand.BroadcastWith(op, op.input(1)));
  ABSL_ASSIGN_OR_RETURN(Value y, Cast(op, op.input(2), operand.x.dtype));
  ABSL_ASSIGN_OR_RETURN(y, BroadcastExactly(op, y, indices.shape));
  ABSL_ASSIGN_OR_RETURN(y, ScatterElements(op, operand.x, indices, y, operand.axis, std::nullopt));
  return op.HasAttribute("axis") ? y : Reshape(op, y, op.input(0).shape);
}

// Returns the subscripts of the slice of `sizes` that starts at inputs[index] on the attribute
// axes.
absl::StatusOr<std::vector<AxisSubscript>> ReadSliceSubscripts(OpLowering& op, size_t index,
                                                               const Shape& sizes) {
  const Shape& shape = op.input(0).shape;
  ABSL_ASSIGN_OR_RETURN(const Ints starts, op.ReadInputInts(index));
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes(op.GetIntList("axes"), std::ssize(shape)));
  if (starts.size() != axes.size())
    return op.InvalidAttributeError("axes", "it needs one value for each of start_indices");
  Ints begins(shape.size(), 0);
  for (size_t i = 0; i < axes.size(); ++i) begins[axes[i]] = starts[i];
  std::vector<AxisSubscript> subscripts;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (sizes.size() != shape.size() || sizes[axis] < 0 || begins[axis] < 0 ||
        sizes[axis] > shape[axis] - begins[axis]) {
      return InvalidArgumentError("a slice of ", ToString(Attribute(sizes)), " from ",
                                  ToString(begins), " does not fit ", op.DescribeInput(0));
    }
    subscripts.push_back({begins[axis], begins[axis] + sizes[axis]});
  }
  return subscripts;
}

LoweringResult LowerSlice(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const auto subscripts,
                        ReadSliceSubscripts(op, 1, op.GetIntList("slice_size")));
  return ApplySubscripts(op, op.input(0), subscripts);
}

LoweringResult LowerSliceUpdate(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(Value update, Cast(op, op.input(1), x.dtype));
  ABSL_ASSIGN_OR_RETURN(update, Reshape(op, update, PadToRank(update.shape, x.rank())));
  ABSL_ASSIGN_OR_RETURN(const auto subscripts, ReadSliceSubscripts(op, 2, update.shape));
  return UpdateSubscripts(op, x, subscripts, update);
}

}  // namespace

OpTable MakeMlxMovementOps() {
  const std::vector<std::string> a = {"a"};
  const AttributeDef shape = {"shape", kInts, kRequired};
  const AttributeDef axes = {"axes", kInts, kRequired};
  const AttributeDef first_axis = {"axis", kAxis, 0};
  const AttributeDef optional_axis = {"axis", kAxis};
  const AttributeDef optional_axes = {"axis", kInts};
  const AttributeDef k = {"k", kInt, 0};
  return {
      {"contiguous",
       a,
       {{"allow_col_major", kIgnored}},
       [](OpLowering& op) -> LoweringResult { return op.input(0); }},
      {"reshape",
       a,
       {shape},
       [](OpLowering& op) {
         return ReshapeWithInferredDim(op, op.input(0), op.GetIntList("shape"));
       }},
      {"flatten", a, {{"start_axis", kAxis, 0}, {"end_axis", kAxis, -1}}, LowerFlatten},
      {"unflatten",
       a,
       {{"axis", kAxis, kRequired}, shape},
       [](OpLowering& op) {
         return UnflattenAxis(op, op.input(0), op.GetInt("axis"), op.GetIntList("shape"));
       }},
      {"squeeze",
       a,
       {optional_axes},
       [](OpLowering& op) { return Squeeze(op, op.input(0), ReadListOr(op, "axis", {})); }},
      {"expand_dims",
       a,
       {{"axis", kInts, kRequired}},
       [](OpLowering& op) { return Unsqueeze(op, op.input(0), op.GetIntList("axis")); }},
      {"transpose", a, {{"axes", kInts}}, LowerTranspose},
      {"swapaxes",
       a,
       {{"axis1", kAxis, kRequired}, {"axis2", kAxis, kRequired}},
       [](OpLowering& op) {
         return SwapAxes(op, op.input(0), op.GetInt("axis1"), op.GetInt("axis2"));
       }},
      {"moveaxis",
       a,
       {{"source", kAxis, kRequired}, {"destination", kAxis, kRequired}},
       [](OpLowering& op) {
         return MoveAxisTo(op, op.input(0), op.GetInt("source"), op.GetInt("destination"));
       }},
      {"broadcast_to",
       a,
       {shape},
       [](OpLowering& op) { return BroadcastExactly(op, op.input(0), op.GetIntList("shape")); }},
      {"as_strided",
       a,
       {{"shape", kInts}, {"strides", kInts}, {"offset", kInt, 0}},
       LowerAsStrided},
      {"diagonal",
       a,
       {{"offset", kInt, 0}, {"axis1", kAxis, 0}, {"axis2", kAxis, 1}},
       [](OpLowering& op) {
         return ExtractDiagonal(op, op.input(0), op.GetInt("offset"), op.GetInt("axis1"),
                                op.GetInt("axis2"));
       }},
      {"concatenate", {"arrays..."}, {first_axis}, LowerConcatenate},
      {"stack", {"arrays..."}, {first_axis}, LowerStack},
      {"split", a, {{"indices_or_sections", kInts, kRequired}, first_axis}, LowerSplit},
      {"unstack",
       {"x"},
       {first_axis},
       [](OpLowering& op) { return Unstack(op, op.input(0), op.GetInt("axis")); }},
      {"flip",
       a,
       {optional_axes},
       [](OpLowering& op) {
         const Value& x = op.input(0);
         return ReverseAxes(op, x, ReadListOr(op, "axis", MakeAxisRange(0, x.rank())));
       }},
      {"roll", a, {{"shift", kInts, kRequired}, optional_axes}, LowerRoll},
      {"tile",
       a,
       {{"reps", kInts, kRequired}},
       [](OpLowering& op) { return TileAnyRank(op, op.input(0), op.GetIntList("reps")); }},
      {"repeat", {"array"}, {{"repeats", kInt, kRequired}, optional_axis}, LowerRepeat},
      {"pad",
       a,
       {{"pad_width", kInts, kRequired},
        {"mode", kString, "constant", {"constant", "edge", "reflect", "symmetric"}},
        {"constant_values", kFloat, 0}},
       LowerPad},
      {"tril",
       {"x"},
       {k},
       [](OpLowering& op) { return TriangularPart(op, op.input(0), op.GetInt("k"), false); }},
      {"triu",
       {"x"},
       {k},
       [](OpLowering& op) { return TriangularPart(op, op.input(0), op.GetInt("k"), true); }},
      {"take", {"a", "indices"}, {optional_axis}, LowerTake},
      {"take_along_axis", {"a", "indices"}, {{"axis", kAxis, -1}}, LowerTakeAlongAxis},
      {"put_along_axis", {"a", "indices", "values"}, {optional_axis}, LowerPutAlongAxis},
      {"slice", {"a", "start_indices"}, {axes, {"slice_size", kInts, kRequired}}, LowerSlice},
      {"slice_update", {"a", "update", "start_indices"}, {axes}, LowerSliceUpdate},
  };
}

}  // namespace verifyop::core
