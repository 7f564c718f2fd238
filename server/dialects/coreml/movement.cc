// Core ML's MIL: reshaping, joins, slices, gathers and scatters.

#include "server/dialects/steps/movement.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

absl::StatusOr<int64_t> ReadAxis(const OpLowering& op) {
  return op.GetAxis("axis", op.input(0).rank());
}

// A 0 in `shape` copies the input's size, with both shapes aligned at their last axis.
LoweringResult LowerReshape(OpLowering& op) {
  const Shape& input_shape = op.input(0).shape;
  Shape shape = op.GetIntList("shape");
  for (size_t offset_from_end = 1; offset_from_end <= shape.size(); ++offset_from_end) {
    int64_t& size = shape[shape.size() - offset_from_end];
    if (size == 0)
      size = offset_from_end <= input_shape.size()
                 ? input_shape[input_shape.size() - offset_from_end]
                 : 1;
  }
  return ReshapeWithInferredDim(op, op.input(0), std::move(shape));
}

// The new shape is a Python slice of each reference tensor's shape.
LoweringResult LowerReshapeLike(OpLowering& op) {
  const size_t count = op.context().inputs.size() - 1;
  ABSL_ASSIGN_OR_RETURN(const Ints begins, op.ResolvePerAxis("begins", count, -int64_t{kMaxRank}));
  ABSL_ASSIGN_OR_RETURN(const Ints ends, op.ResolvePerAxis("ends", count, -int64_t{kMaxRank}));
  ABSL_ASSIGN_OR_RETURN(const Ints end_masks, op.ResolvePerAxis("end_masks", count, 0));
  Shape shape;
  for (size_t i = 0; i < count; ++i) {
    const Shape& reference = op.input(i + 1).shape;
    const int64_t rank = std::ssize(reference);
    const auto resolve = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    for (int64_t axis = resolve(begins[i]); axis < (end_masks[i] != 0 ? rank : resolve(ends[i]));
         ++axis)
      shape.push_back(reference[axis]);
  }
  return ReshapeWithInferredDim(op, op.input(0), std::move(shape));
}

LoweringResult LowerFlatten(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        op.GetInt("axis") == x.rank() ? x.rank() : ReadAxis(op));
  return Reshape(
      op, x,
      {ElementCount({x.shape.begin(), x.shape.begin() + axis}), ElementCount(x.shape, axis)});
}

LoweringResult LowerSqueeze(OpLowering& op) {
  if (!op.HasAttribute("axes")) return Squeeze(op, op.input(0), {});
  return SqueezeUnitAxes(op, op.input(0), op.GetIntList("axes"));
}

LoweringResult LowerConcat(OpLowering& op) {
  std::vector<Value> parts = op.context().inputs;
  for (Value& part : parts) {
    if (part.rank() > 0) continue;
    ABSL_ASSIGN_OR_RETURN(part, Reshape(op, part, {1}));
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", parts[0].rank()));
  if (!op.GetFlag("interleave")) return ConcatAlong(op, parts, axis);
  ABSL_ASSIGN_OR_RETURN(const Value stacked, Stack(op, parts, axis + 1));
  Shape shape = parts[0].shape;
  shape[axis] *= std::ssize(parts);
  return Reshape(op, stacked, shape);
}

LoweringResult LowerSplit(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadAxis(op));
  if (op.HasAttribute("split_sizes")) {
    const Ints sizes = op.GetIntList("split_sizes");
    if (op.HasAttribute("num_splits") && op.GetInt("num_splits") != std::ssize(sizes))
      return op.InvalidAttributeError("num_splits",
                                      absl::StrCat("split_sizes has length ", sizes.size()));
    return SplitAlong(op, op.input(0), axis, sizes);
  }
  if (!op.HasAttribute("num_splits"))
    return InvalidArgumentError("attributes.num_splits or attributes.split_sizes is required");
  return SplitEvenly(op, op.input(0), axis, op.GetInt("num_splits"));
}

absl::StatusOr<std::vector<AxisSubscript>> ReadSubscripts(const OpLowering& op) {
  const Value& x = op.input(0);
  std::vector<Ints> lists;
  for (const char* name : {"begin", "end", "stride", "begin_mask", "end_mask", "squeeze_mask"}) {
    Ints& list = lists.emplace_back(op.GetIntList(name));
    if (std::holds_alternative<int64_t>(op.GetAttribute(name)))
      list = Ints(x.shape.size(), list[0]);
    if (list.size() != x.shape.size())
      return op.InvalidAttributeError(name,
                                      "it needs a value for each axis of " + op.DescribeInput(0));
  }
  std::vector<AxisSubscript> subscripts;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    AxisSubscript& subscript = subscripts.emplace_back(AxisSubscript{.step = lists[2][axis]});
    if (lists[3][axis] == 0) subscript.start = lists[0][axis];
    if (lists[4][axis] == 0) subscript.end = lists[1][axis];
    subscript.drops_axis = lists[5][axis] != 0;
  }
  return subscripts;
}

LoweringResult LowerSliceByIndex(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<AxisSubscript> subscripts, ReadSubscripts(op));
  return ApplySubscripts(op, op.input(0), subscripts);
}

LoweringResult LowerSliceUpdate(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<AxisSubscript> subscripts, ReadSubscripts(op));
  return UpdateSubscripts(op, op.input(0), subscripts, op.input(1));
}

LoweringResult LowerSliceBySize(OpLowering& op) {
  const Value& x = op.input(0);
  Ints begins = op.GetIntList("begin");
  for (size_t axis = 0; axis < std::min(begins.size(), x.shape.size()); ++axis) {
    if (begins[axis] < 0) begins[axis] += x.shape[axis];
  }
  return SliceBySize(op, x, begins, op.GetIntList("size"));
}

LoweringResult LowerReverse(OpLowering& op) {
  const Value& x = op.input(0);
  return ReverseAxes(op, x,
                     op.HasAttribute("axes") ? op.GetIntList("axes") : MakeAxisRange(0, x.rank()));
}

LoweringResult LowerGather(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadAxis(op));
  return GatherAlong(op, op.input(0), op.input(1), axis, op.GetInt("batch_dims"));
}

LoweringResult LowerGatherAlongAxis(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadAxis(op));
  return GatherElements(op, op.input(0), op.input(1), axis);
}

// Combines inputs[2] into inputs[0] as `mode` specifies. `indices` are those of ScatterElements()
// if the operator has an axis, and otherwise those of ScatterNd().
absl::StatusOr<Value> ScatterByMode(OpLowering& op, const Value& indices) {
  using enum ElementwiseFunction;
  const Value& data = op.input(0);
  const auto scatter = [&](const absl::StatusOr<Value>& x, const absl::StatusOr<Value>& updates,
                           std::optional<Reduction> reduction) -> absl::StatusOr<Value> {
    if (!x.ok() || !updates.ok()) return x.ok() ? updates : x;
    if (!op.HasAttribute("axis")) return ScatterNd(op, *x, indices, *updates, reduction);
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadAxis(op));
    return ScatterElements(op, *x, indices, *updates, axis, reduction);
  };
  const std::string& mode = op.GetString("mode");
  const Value& updates = op.input(2);
  if (mode == "add") return scatter(data, updates, Reduction::kSum);
  if (mode == "sub") return scatter(data, Apply(op, kNeg, {updates}), Reduction::kSum);
  if (mode == "mul") return scatter(data, updates, Reduction::kProduct);
  if (mode == "max") return scatter(data, updates, Reduction::kMax);
  if (mode == "min") return scatter(data, updates, Reduction::kMin);
  if (mode == "update") return scatter(data, updates, std::nullopt);
  const absl::StatusOr<Value> ones = BroadcastScalar(op, MakeScalar(op, 1, data.dtype), data.shape);
  return Apply(op, kDiv, {data, scatter(ones, updates, Reduction::kProduct)});
}

// Each index selects a whole slice along the axis.
LoweringResult LowerScatter(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadAxis(op));
  if (op.input(1).rank() != 1)
    return InvalidArgumentError(op.DescribeInput(1), " must be a vector");
  Shape shape = op.input(0).shape;
  shape[axis] = op.input(1).size();
  ABSL_ASSIGN_OR_RETURN(
      Value indices,
      Reshape(op, op.input(1), Concat({shape[axis]}, Ints(shape.size() - axis - 1, 1))));
  ABSL_ASSIGN_OR_RETURN(indices, Broadcast(op, indices, shape));
  return ScatterByMode(op, indices);
}

}  // namespace

OpTable MakeCoreMlMovementOps() {
  const std::vector<std::string> x = {"x"};
  const std::vector<std::string> scatter_inputs = {"data", "indices", "updates"};
  const AttributeDef axis = {"axis", kAxis, kRequired};
  const AttributeDef first_axis = {"axis", kAxis, 0};
  const AttributeDef begin = {"begin", kInts, kRequired};
  const AttributeDef batch = {"batch_dims", kInt, 0};
  const AttributeDef validate = {"validate_indices", kIgnored};
  const AttributeDef mode = {
      "mode", kString, "add", {"update", "add", "sub", "mul", "div", "max", "min"}};
  const AttributeDefs subscripts = {begin,
                                    {"end", kInts, kRequired},
                                    {"stride", kInts, 1},
                                    {"begin_mask", kInts, 0},
                                    {"end_mask", kInts, 0},
                                    {"squeeze_mask", kInts, 0}};
  // MIL's tensors have at most 5 axes, so more reference tensors than that add none.
  const std::vector<int> reference_inputs = {1, 2, 3, 4, 5};
  OpTable table = {
      {"identity", x, {}, [](OpLowering& op) -> LoweringResult { return op.input(0); }},
      WithShapeOnlyInputs({0}, {"shape",
                                x,
                                {},
                                [](OpLowering& op) -> LoweringResult {
                                  return MakeShapeTensor(op, op.input(0), DType::kI32);
                                }}),
      {"reshape", x, {{"shape", kInts, kRequired}}, LowerReshape},
      WithShapeOnlyInputs(reference_inputs, {"reshape_like",
                                             {"x", "ref_tensors..."},
                                             {{"begins", kInts, kRequired},
                                              {"ends", kInts, kRequired},
                                              {"end_masks", kInts, kRequired}},
                                             LowerReshapeLike}),
      {"flatten2d", x, {{"axis", kAxis, 1}}, LowerFlatten},
      {"squeeze", x, {{"axes", kInts}}, LowerSqueeze},
      {"expand_dims",
       x,
       {{"axes", kInts, kRequired}},
       [](OpLowering& op) { return Unsqueeze(op, op.input(0), op.GetIntList("axes")); }},
      {"transpose",
       x,
       {{"perm", kInts, kRequired}},
       [](OpLowering& op) { return Permute(op, op.input(0), op.GetIntList("perm")); }},
      {"concat", {"values..."}, {axis, {"interleave", kFlag, false}}, LowerConcat},
      {"stack",
       {"values..."},
       {axis},
       [](OpLowering& op) { return Stack(op, op.context().inputs, op.GetInt("axis")); }},
      {"split", x, {{"num_splits", kInt}, {"split_sizes", kInts}, axis}, LowerSplit},
      {"slice_by_index", x, subscripts, LowerSliceByIndex},
      {"slice_update", {"x", "update"}, subscripts, LowerSliceUpdate},
      {"slice_by_size", x, {begin, {"size", kInts, kRequired}}, LowerSliceBySize},
      {"reverse", x, {{"axes", kInts}}, LowerReverse},
      {"reverse_sequence",
       {"x", "lengths"},
       {{"seq_axis", kAxis, 0}, {"batch_axis", kAxis, 0}},
       [](OpLowering& op) {
         return ReverseSequences(op, op.input(0), op.input(1), op.GetInt("seq_axis"),
                                 op.GetInt("batch_axis"));
       }},
      {"tile",
       x,
       {{"reps", kInts, kRequired}},
       [](OpLowering& op) { return Tile(op, op.input(0), op.GetIntList("reps")); }},
      {"band_part",
       x,
       {{"lower", kInt, -1}, {"upper", kInt, -1}},
       [](OpLowering& op) {
         return BandPart(op, op.input(0), op.GetInt("lower"), op.GetInt("upper"));
       }},
      {"gather", {"x", "indices"}, {first_axis, batch, validate}, LowerGather},
      {"gather_along_axis", {"x", "indices"}, {first_axis, validate}, LowerGatherAlongAxis},
      {"gather_nd",
       {"x", "indices"},
       {batch, validate},
       [](OpLowering& op) {
         return GatherNd(op, op.input(0), op.input(1), op.GetInt("batch_dims"));
       }},
      {"scatter_along_axis",
       scatter_inputs,
       {first_axis, mode, validate},
       [](OpLowering& op) { return ScatterByMode(op, op.input(1)); }},
      {"scatter", scatter_inputs, {first_axis, mode, validate}, LowerScatter},
      {"scatter_nd",
       scatter_inputs,
       {mode, validate},
       [](OpLowering& op) { return ScatterByMode(op, op.input(1)); }},
  };
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
