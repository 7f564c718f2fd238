// PyTorch's views, joins and slices.

#include "server/dialects/steps/movement.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/fourier.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/views.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

LoweringResult LowerMatrixTranspose(OpLowering& op) {
  if (op.input(0).rank() > 2)
    return InvalidArgumentError(op.DescribeInput(0), " may have rank 2 at most");
  return SwapAxes(op, op.input(0), 0, -1);
}

LoweringResult LowerSqueeze(OpLowering& op) {
  const Value& x = op.input(0);
  if (!op.HasAttribute("dim") || x.rank() == 0) return Squeeze(op, x, {});
  return SqueezeUnitAxes(op, x, op.GetIntList("dim"));
}

// Inputs of shape [0] are skipped, whatever the rank of the others.
LoweringResult LowerCat(OpLowering& op) {
  std::vector<Value> parts = op.context().inputs;
  std::erase_if(parts, [](const Value& part) { return part.shape == Shape{0}; });
  if (parts.empty()) return op.input(0);
  ABSL_ASSIGN_OR_RETURN(parts, PromoteValues(op, parts));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("dim", parts[0].rank()));
  return ConcatAlong(op, parts, axis);
}

// A single size applies to every part, unless `is_list`.
LoweringResult LowerSplit(OpLowering& op, std::string_view name, bool is_list) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("dim", op.input(0).rank()));
  const Ints sizes = op.GetIntList(name);
  return sizes.size() == 1 && !is_list ? SplitBySize(op, op.input(0), axis, sizes[0])
                                       : SplitAlong(op, op.input(0), axis, sizes);
}

LoweringResult LowerChunk(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("dim", op.input(0).rank()));
  ABSL_ASSIGN_OR_RETURN(const int64_t chunks, op.GetSize("chunks", 1));
  const Value& x = op.input(0);
  if (x.shape[axis] == 0) return SplitEvenly(op, x, axis, chunks);
  return SplitBySize(op, x, axis, (x.shape[axis] + chunks - 1) / chunks);
}

// Slices `length` elements along `dim`, from the index in `start_attribute`. A negative index
// counts from the end.
absl::StatusOr<Value> NarrowInput(OpLowering& op, std::string_view start_attribute,
                                  int64_t length) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("dim", op.input(0).rank()));
  Ints begins(x.shape.size(), 0);
  Ints sizes = x.shape;
  begins[axis] = op.GetInt(start_attribute) + (op.GetInt(start_attribute) < 0 ? x.shape[axis] : 0);
  sizes[axis] = length;
  return SliceBySize(op, x, begins, sizes);
}

LoweringResult LowerNarrow(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t length, op.GetSize("length", 0));
  return NarrowInput(op, "start", length);
}

LoweringResult LowerSelect(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value y, NarrowInput(op, "index", 1));
  return Squeeze(op, y, {op.GetInt("dim")});
}

LoweringResult LowerSlice(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t step, op.GetSize("step", 1));
  return Slice(op, op.input(0),
               {{op.GetInt("dim"), op.GetInt("start"),
                 op.HasAttribute("end") ? op.GetInt("end") : SliceRange::kUnbounded, step}});
}

// slice_scatter has a step, and select_scatter an index.
LoweringResult LowerSliceScatter(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("dim", x.rank()));
  std::vector<AxisSubscript> subscripts(axis + 1);
  AxisSubscript& subscript = subscripts.back();
  if (op.HasAttribute("index")) {
    subscript = {.start = op.GetInt("index"), .drops_axis = true};
  } else {
    subscript.start = op.GetInt("start");
    if (op.HasAttribute("end")) subscript.end = op.GetInt("end");
    ABSL_ASSIGN_OR_RETURN(subscript.step, op.GetSize("step", 1));
  }
  ABSL_ASSIGN_OR_RETURN(const Value update, Cast(op, op.input(1), x.dtype));
  return UpdateSubscripts(op, x, subscripts, update);
}

// Tensor.unfold: the windows along `dimension` become a new last axis.
LoweringResult LowerSlidingWindows(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value y, AtLeastVector(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("dimension", y.rank()));
  ABSL_ASSIGN_OR_RETURN(y, ExtractFrames(op, y, axis, op.GetInt("size"), op.GetInt("step")));
  return op.input(0).rank() == 0 ? FlattenToVector(op, y) : MoveAxisTo(op, y, axis + 1, -1);
}

// Keeps the leading elements. Additional ones would be uninitialised.
LoweringResult LowerResize(OpLowering& op) {
  const Shape shape = op.GetIntList("size");
  if (!IsValidShape(shape) || ElementCount(shape) > op.input(0).size())
    return op.InvalidAttributeError("size",
                                    "it may have at most the elements of " + op.DescribeInput(0));
  return ViewWithStrides(op, op.input(0), shape, DenseStrides(shape), 0);
}

// A -1 in `size` keeps the input's size on that axis.
LoweringResult LowerExpand(OpLowering& op) {
  Shape shape = op.GetIntList("size");
  const Shape input_shape = PadToRank(op.input(0).shape, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) shape[axis] = input_shape[axis];
  }
  return BroadcastExactly(op, op.input(0), shape);
}

LoweringResult LowerTile(OpLowering& op, std::string_view name) {
  return TileAnyRank(op, op.input(0), op.GetIntList(name));
}

LoweringResult LowerRepeatInterleave(OpLowering& op) {
  const Value& x = op.input(0);
  if (op.HasAttribute("dim"))
    return RepeatInterleave(op, x, op.GetInt("dim"), op.GetInt("repeats"));
  ABSL_ASSIGN_OR_RETURN(const Value flat, Reshape(op, x, {x.size()}));
  return RepeatInterleave(op, flat, 0, op.GetInt("repeats"));
}

}  // namespace

OpTable MakeTorchMovementOps() {
  const std::vector<std::string> input = {"input"};
  const AttributeDefs slice = {
      {"dim", kAxis, 0}, {"start", kInt, 0}, {"end", kInt}, {"step", kInt, 1}};
  const AttributeDef size = {"size", kInts, kRequired};
  const AttributeDef dim = {"dim", kAxis, kRequired};
  const AttributeDef first_dim = {"dim", kAxis, 0};
  const AttributeDef dims = {"dims", kInts, kRequired};
  const AttributeDef diagonal = {"diagonal", kInt, 0};
  const auto identity = [](OpLowering& op) -> LoweringResult { return op.input(0); };
  return {
      {"clone",
       input,
       {{"memory_format", kIgnored}, {"non_blocking", kIgnored}, {"dim_order", kIgnored}},
       identity},
      {"contiguous", input, {{"memory_format", kIgnored}}, identity},
      {"reshape",
       input,
       {{"shape", kInts, kRequired}},
       [](OpLowering& op) {
         return ReshapeWithInferredDim(op, op.input(0), op.GetIntList("shape"));
       }},
      {"view",
       input,
       {{"size", kInts, kRequired}},
       [](OpLowering& op) {
         return ReshapeWithInferredDim(op, op.input(0), op.GetIntList("size"));
       }},
      {"flatten",
       input,
       {{"start_dim", kAxis, 0}, {"end_dim", kAxis, -1}},
       [](OpLowering& op) {
         return FlattenAxes(op, op.input(0), op.GetInt("start_dim"), op.GetInt("end_dim"));
       }},
      {"unflatten",
       input,
       {dim, {"sizes", kInts, kRequired}},
       [](OpLowering& op) {
         return UnflattenAxis(op, op.input(0), op.GetInt("dim"), op.GetIntList("sizes"));
       }},
      {"as_strided",
       input,
       {size, {"stride", kInts, kRequired}, {"storage_offset", kInt, 0}},
       [](OpLowering& op) {
         return ViewWithStrides(op, op.input(0), op.GetIntList("size"), op.GetIntList("stride"),
                                op.GetInt("storage_offset"));
       }},
      {"diagonal",
       input,
       {{"offset", kInt, 0}, {"dim1", kAxis, 0}, {"dim2", kAxis, 1}},
       [](OpLowering& op) {
         return ExtractDiagonal(op, op.input(0), op.GetInt("offset"), op.GetInt("dim1"),
                                op.GetInt("dim2"));
       }},
      {"aten.unfold",
       input,
       {{"dimension", kAxis, kRequired}, {"size", kInt, kRequired}, {"step", kInt, kRequired}},
       LowerSlidingWindows},
      {"resize_", input, {size, {"memory_format", kIgnored}}, LowerResize},
      {"t", input, {}, LowerMatrixTranspose},
      {"squeeze", input, {{"dim", kInts}}, LowerSqueeze},
      {"unsqueeze",
       input,
       {dim},
       [](OpLowering& op) { return Unsqueeze(op, op.input(0), {op.GetInt("dim")}); }},
      {"permute",
       input,
       {dims},
       [](OpLowering& op) { return Permute(op, op.input(0), op.GetIntList("dims")); }},
      {"transpose",
       input,
       {{"dim0", kAxis, kRequired}, {"dim1", kAxis, kRequired}},
       [](OpLowering& op) {
         return SwapAxes(op, op.input(0), op.GetInt("dim0"), op.GetInt("dim1"));
       }},
      {"cat", {"tensors..."}, {first_dim}, LowerCat},
      {"stack",
       {"tensors..."},
       {first_dim},
       [](OpLowering& op) { return Stack(op, op.context().inputs, op.GetInt("dim")); }},
      {"split",
       {"tensor"},
       {{"split_size_or_sections", kInts, kRequired}, first_dim},
       std::bind_back(LowerSplit, "split_size_or_sections", false)},
      {"aten.split",
       input,
       {{"split_size", kInts, kRequired}, first_dim},
       std::bind_back(LowerSplit, "split_size", false)},
      {"split_with_sizes",
       input,
       {{"split_sizes", kInts, kRequired}, first_dim},
       std::bind_back(LowerSplit, "split_sizes", true)},
      {"chunk", input, {{"chunks", kInt, kRequired}, first_dim}, LowerChunk},
      {"unbind",
       input,
       {first_dim},
       [](OpLowering& op) { return Unstack(op, op.input(0), op.GetInt("dim")); }},
      {"narrow",
       input,
       {dim, {"start", kInt, kRequired}, {"length", kInt, kRequired}},
       LowerNarrow},
      {"select", input, {dim, {"index", kInt, kRequired}}, LowerSelect},
      {"slice", input, slice, LowerSlice},
      {"slice_scatter", {"input", "src"}, slice, LowerSliceScatter},
      {"select_scatter", {"input", "src"}, {dim, {"index", kInt, kRequired}}, LowerSliceScatter},
      {"flip",
       input,
       {dims},
       [](OpLowering& op) -> LoweringResult {
         return op.input(0).rank() == 0 ? op.input(0)
                                        : ReverseAxes(op, op.input(0), op.GetIntList("dims"));
       }},
      {"roll",
       input,
       {{"shifts", kInts, kRequired}, {"dims", kInts, Ints()}},
       [](OpLowering& op) {
         return RollAxes(op, op.input(0), op.GetIntList("shifts"), op.GetIntList("dims"));
       }},
      {"expand", input, {size, {"implicit", kIgnored}}, LowerExpand},
      {"repeat",
       input,
       {{"repeats", kInts, kRequired}},
       [](OpLowering& op) { return LowerTile(op, "repeats"); }},
      {"tile", input, {dims}, [](OpLowering& op) { return LowerTile(op, "dims"); }},
      {"repeat_interleave",
       input,
       {{"repeats", kInt, kRequired}, {"dim", kAxis}, {"output_size", kIgnored}},
       LowerRepeatInterleave},
      {"tril",
       input,
       {diagonal},
       [](OpLowering& op) {
         return TriangularPart(op, op.input(0), op.GetInt("diagonal"), false);
       }},
      {"triu",
       input,
       {diagonal},
       [](OpLowering& op) { return TriangularPart(op, op.input(0), op.GetInt("diagonal"), true); }},
  };
}

}  // namespace verifyop::core
