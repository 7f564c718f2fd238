// TFLite's builtins that come from StableHLO, and for which LiteRT has a kernel that takes no
// subgraph.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/window.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/tflite/builtins.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Reads parameter input `index`, which must have a value for each axis of inputs[0].
absl::StatusOr<Ints> ReadPerAxisInput(OpLowering& op, size_t index) {
  ABSL_ASSIGN_OR_RETURN(Ints values, op.ReadInputInts(index));
  if (std::ssize(values) == op.input(0).rank()) return values;
  return InvalidArgumentError(op.DescribeInput(index), " needs a value for each axis of ",
                              op.DescribeInput(0));
}

// Each start index is clamped, so that the whole update lies within the operand.
LoweringResult LowerDynamicUpdateSlice(OpLowering& op) {
  const Value& x = op.input(0);
  const Value& update = op.input(1);
  ABSL_ASSIGN_OR_RETURN(const Ints starts, ReadPerAxisInput(op, 2));
  std::vector<AxisSubscript> subscripts;
  subscripts.reserve(starts.size());
  for (int axis = 0; axis < std::min(x.rank(), update.rank()); ++axis) {
    const int64_t start =
        std::max<int64_t>(std::min(starts[axis], x.shape[axis] - update.shape[axis]), 0);
    subscripts.push_back({start, start + update.shape[axis]});
  }
  return UpdateSubscripts(op, x, subscripts, update);
}

// Places the elements of `x` `dilations` apart, with the scalar `fill` between them.
absl::StatusOr<Value> Dilate(OpLowering& op, const Value& x, const Ints& dilations,
                             const Value& fill) {
  Shape shape = x.shape;
  std::vector<AxisSubscript> subscripts;
  subscripts.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (dilations[axis] < 1 || dilations[axis] > kMaxElements / std::max<int64_t>(shape[axis], 1))
      return InvalidArgumentError("the dilations ", ToString(Attribute(dilations)),
                                  " must be positive and not overflow");
    shape[axis] = std::max<int64_t>((shape[axis] - 1) * dilations[axis] + 1, 0);
    subscripts.push_back({.step = dilations[axis]});
  }
  ABSL_ASSIGN_OR_RETURN(const Value filled, BroadcastScalar(op, fill, shape));
  return UpdateSubscripts(op, filled, subscripts, x);
}

LoweringResult LowerDilate(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints dilations, ReadPerAxisInput(op, 1));
  return Dilate(op, op.input(0), dilations, op.input(2));
}

// Negative edge padding crops, after the interior padding.
LoweringResult LowerStableHloPad(OpLowering& op) {
  const size_t rank = op.input(0).shape.size();
  ABSL_ASSIGN_OR_RETURN(const Ints low, op.ResolvePerAxis("edge_padding_low", rank, -kMaxElements));
  ABSL_ASSIGN_OR_RETURN(const Ints high,
                        op.ResolvePerAxis("edge_padding_high", rank, -kMaxElements));
  ABSL_ASSIGN_OR_RETURN(Ints dilations, op.ResolvePerAxis("interior_padding", rank, 0));
  Ints pairs;
  for (size_t axis = 0; axis < rank; ++axis) {
    pairs.insert(pairs.end(), {low[axis], high[axis]});
    ++dilations[axis];
  }
  ABSL_ASSIGN_OR_RETURN(const Value dilated, Dilate(op, op.input(0), dilations, op.input(1)));
  return PadByPairs(op, dilated, 0, pairs, PadMode::kConstant, op.input(1));
}

struct WindowFunction {
  std::string_view name;
  Reduction reduction;
  ElementwiseFunction combine;
};

constexpr auto kWindowFunctions = std::to_array<WindowFunction>({
    {"ADD", Reduction::kSum, kAdd},
    {"MUL", Reduction::kProduct, kMul},
    {"MINIMUM", Reduction::kMin, kMin},
    {"MAXIMUM", Reduction::kMax, kMax},
    {"ALL", Reduction::kMin, kAnd},
    {"ANY", Reduction::kMax, kOr},
});

// Reduces one axis at a time, so that no step holds every element of every window.
LoweringResult LowerReduceWindow(OpLowering& op) {
  const WindowFunction& function =
      *std::ranges::find(kWindowFunctions, op.GetString("reduce_function"), &WindowFunction::name);
  Value y = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, ReadPerAxisInput(op, 2));
  ABSL_ASSIGN_OR_RETURN(const Ints strides, ReadPerAxisInput(op, 3));
  ABSL_ASSIGN_OR_RETURN(const Ints dilations, ReadPerAxisInput(op, 4));
  for (int axis = 0; axis < y.rank(); ++axis) {
    const Window window = {sizes[axis], strides[axis], dilations[axis]};
    ABSL_RETURN_IF_ERROR(window.Validate(y.shape[axis]));
    Shape view_sizes = Concat(y.shape, {window.kernel});
    Shape view_strides = DenseStrides(y.shape);
    view_sizes[axis] = window.GetOutputSize(y.shape[axis]);
    view_strides.push_back(view_strides[axis] * std::min(window.dilation, y.shape[axis]));
    view_strides[axis] *= std::min(window.stride, y.shape[axis]);
    ABSL_ASSIGN_OR_RETURN(
        y, AddStridedView(op, y, view_sizes, view_strides, MakeAxisRange(0, y.rank() + 1)));
    ABSL_ASSIGN_OR_RETURN(y, ReduceOver(op, y, {-1}, function.reduction, false));
  }
  return Apply(op, function.combine, {y, Reshape(op, op.input(1), {})}, y.dtype);
}

// Returns the offset in inputs[0] of the start of each slice of `slice_sizes`. The start indices
// are clamped, so that every slice lies within the operand.
absl::StatusOr<Value> ComputeSliceStarts(OpLowering& op, const Ints& slice_sizes) {
  const Value& x = op.input(0);
  Value indices = op.input(1);
  if (op.GetInt("index_vector_dim") == indices.rank()) {
    ABSL_ASSIGN_OR_RETURN(indices, Unsqueeze(op, indices, {-1}));
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t vector_axis, op.GetAxis("index_vector_dim", indices.rank()));
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes(op.GetIntList("start_index_map"), x.rank()));
  if (std::ssize(axes) != indices.shape[vector_axis] || !IsInteger(indices.dtype))
    return op.InvalidAttributeError(
        "start_index_map",
        "it needs an axis for each integer of a vector in " + op.DescribeInput(1));
  const auto make_per_component = [&](const Ints& per_axis) {
    const Ints values = PermuteDims(per_axis, axes);
    const Value vector = op.AddConstant(
        Tensor::FromValues(DType::kI64, {std::ssize(values)}, {values.begin(), values.end()}));
    return AlignToAxis(op, vector, indices, vector_axis);
  };
  Ints limits = x.shape;
  for (size_t axis = 0; axis < limits.size(); ++axis) limits[axis] -= slice_sizes[axis];
  const absl::StatusOr<Value> clamped =
      Apply(op, kMin, {Apply(op, kMax, {indices, 0.0}), make_per_component(limits)});
  ABSL_ASSIGN_OR_RETURN(const Value terms,
                        Apply(op, kMul, {clamped, make_per_component(DenseStrides(x.shape))}));
  return ReduceOver(op, terms, {vector_axis}, Reduction::kSum, false);
}

// The axes `offset_dims` of the result run within a slice, and the others select the slice.
LoweringResult LowerStableHloGather(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, op.ResolvePerAxis("slice_sizes", x.shape.size(), 0));
  ABSL_ASSIGN_OR_RETURN(Value slice, MakeIota(op, x.shape));
  ABSL_ASSIGN_OR_RETURN(slice, SliceBySize(op, slice, Ints(sizes.size(), 0), sizes));
  if (const Ints collapsed = op.GetIntList("collapsed_slice_dims"); !collapsed.empty()) {
    ABSL_ASSIGN_OR_RETURN(slice, Squeeze(op, slice, collapsed));
  }
  ABSL_ASSIGN_OR_RETURN(const Value starts, ComputeSliceStarts(op, sizes));
  const Ints offset_axes = op.GetIntList("offset_dims");
  if (std::ssize(offset_axes) != slice.rank() || !std::ranges::is_sorted(offset_axes) ||
      (!offset_axes.empty() && offset_axes[0] < 0))
    return op.InvalidAttributeError("offset_dims",
                                    absl::StrCat("it must be ", slice.rank(), " sorted axes"));
  Ints batch_axes = MakeAxisRange(0, starts.rank() + slice.rank());
  std::erase_if(batch_axes, [&](int64_t axis) { return std::ranges::contains(offset_axes, axis); });
  ABSL_ASSIGN_OR_RETURN(
      const Value offsets,
      Apply(op, kAdd, {Unsqueeze(op, starts, offset_axes), Unsqueeze(op, slice, batch_axes)}));
  ABSL_ASSIGN_OR_RETURN(const Value flat, Reshape(op, x, {x.size()}));
  return GatherAlong(op, flat, offsets, 0);
}

}  // namespace

OpTable MakeTfLiteStableHloOps() {
  std::vector<std::string> function_names;
  function_names.reserve(kWindowFunctions.size());
  for (const WindowFunction& function : kWindowFunctions)
    function_names.emplace_back(function.name);
  const OpTable selecting_ops = {
      {"DYNAMIC_UPDATE_SLICE", {"operand", "update", "start_indices"}, {}, LowerDynamicUpdateSlice},
      {"DILATE", {"input", "dilations", "padding_value"}, {}, LowerDilate},
      {"STABLEHLO_PAD",
       {"operand", "padding_value"},
       {{"edge_padding_low", kInts, kRequired},
        {"edge_padding_high", kInts, kRequired},
        {"interior_padding", kInts, kRequired}},
       LowerStableHloPad},
      {"STABLEHLO_GATHER",
       {"operand", "start_indices"},
       {{"offset_dims", kInts, Ints()},
        {"collapsed_slice_dims", kInts, Ints()},
        {"start_index_map", kInts, kRequired},
        {"index_vector_dim", kInt, 0},
        {"slice_sizes", kInts, kRequired},
        {"indices_are_sorted", kIgnored}},
       LowerStableHloGather},
  };
  OpTable computing_ops = {
      {"REDUCE_WINDOW",
       {"input", "init_value", "window_shape", "window_strides", "window_dilations"},
       {{"reduce_function", kString, kRequired, function_names}},
       LowerReduceWindow}};
  for (const auto& [name, function] : {std::pair{"STABLEHLO_ADD", kAdd},
                                       {"STABLEHLO_MULTIPLY", kMul},
                                       {"STABLEHLO_MAXIMUM", kMax},
                                       {"STABLEHLO_MINIMUM", kMin},
                                       {"STABLEHLO_AND", kBitwiseAnd},
                                       {"STABLEHLO_SHIFT_LEFT", kShiftLeft}})
    computing_ops.push_back(MakeElementwiseOp(name, {"lhs", "rhs"}, function));
  return WithQuantizationSupport(selecting_ops, OutputValueKind::kSelected) + computing_ops;
}

}  // namespace verifyop::core
