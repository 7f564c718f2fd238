// ONNX: pooling and unpooling.

#include <algorithm>
#include <functional>
#include <optional>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/spatial.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

absl::StatusOr<Windows> ReadPoolWindows(OpLowering& op) {
  const Value& x = op.input(0);
  if (x.rank() < 3) return InvalidArgumentError(op.DescribeInput(0), " must be [N, C, spatial...]");
  const size_t spatial_rank = x.rank() - 2;
  ABSL_ASSIGN_OR_RETURN(const Ints kernel, op.ResolvePerAxis("kernel_shape", spatial_rank, 1));
  ABSL_ASSIGN_OR_RETURN(const Ints strides, op.ResolvePerAxis("strides", spatial_rank, 1));
  ABSL_ASSIGN_OR_RETURN(const Ints dilations, op.HasAttribute("dilations")
                                                  ? op.ResolvePerAxis("dilations", spatial_rank, 1)
                                                  : Ints(spatial_rank, 1));
  ABSL_ASSIGN_OR_RETURN(Windows windows, MakeWindows(x.shape, kernel, strides, dilations));
  ABSL_RETURN_IF_ERROR(onnx::ReadPads(op, windows));
  for (size_t axis = 0; axis < spatial_rank && onnx::IsSamePadding(op); ++axis)
    windows[axis].PadSame(x.shape[axis + 2], onnx::GetExtraPadSide(op));
  return windows;
}

absl::StatusOr<Value> AddPooling(OpLowering& op, const Value& x, PoolKind pooling) {
  ABSL_ASSIGN_OR_RETURN(const Windows windows, ReadPoolWindows(op));
  const bool ceil_mode = op.GetFlag("ceil_mode") && !onnx::IsSamePadding(op);
  return PoolOver(
      op, x, windows, pooling,
      ceil_mode ? PartialWindowMode::kKeptIfStartsInInput : PartialWindowMode::kDropped);
}

// Returns MaxPool's flat indices into the whole input. With storage_order = 1, the spatial axes
// are column-major.
absl::StatusOr<Value> AddMaxPoolIndices(OpLowering& op) {
  const Shape& x = op.input(0).shape;
  ABSL_ASSIGN_OR_RETURN(Value indices, AddPooling(op, op.input(0), PoolKind::kMaxIndex));
  const Shape spatial_dims(x.begin() + 2, x.end());
  const int64_t plane_size = ElementCount(spatial_dims);
  if (op.GetFlag("storage_order")) {
    const auto column_major = [spatial_dims](int64_t index) {
      int64_t column_major_index = 0;
      for (size_t axis = spatial_dims.size(); axis-- > 0; index /= spatial_dims[axis])
        column_major_index = column_major_index * spatial_dims[axis] + index % spatial_dims[axis];
      return static_cast<double>(column_major_index);
    };
    ABSL_ASSIGN_OR_RETURN(const Value table,
                          AddLazyConstant(op, {plane_size}, DType::kI64, column_major));
    ABSL_ASSIGN_OR_RETURN(indices, GatherAlong(op, table, indices, 0));
  }
  const absl::StatusOr<Value> plane_offsets = AddLazyConstant(
      op, Concat({x[0], x[1]}, Ints(spatial_dims.size(), 1)), DType::kI64,
      [plane_size](int64_t index) { return static_cast<double>(index * plane_size); });
  return Apply(op, ElementwiseFunction::kAdd, {indices, plane_offsets});
}

LoweringResult LowerMaxPool(OpLowering& op) {
  std::vector<Value> outputs;
  ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(), AddPooling(op, op.input(0), PoolKind::kMax));
  if (op.IsOutputRequested(1)) {
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(), AddMaxPoolIndices(op));
  }
  return OpOutputs(outputs);
}

LoweringResult LowerAveragePool(OpLowering& op) {
  return AddPooling(op, op.input(0),
                    op.GetFlag("count_include_pad") ? PoolKind::kMeanIncludePadding
                                                    : PoolKind::kMeanExcludePadding);
}

LoweringResult LowerLpPool(OpLowering& op) {
  using enum ElementwiseFunction;
  ABSL_ASSIGN_OR_RETURN(const int64_t order, op.GetSize("p", 1));
  const auto p = static_cast<double>(order);
  ABSL_ASSIGN_OR_RETURN(const Value powers, Apply(op, kPow, {Apply(op, kAbs, {op.input(0)}), p}));
  ABSL_ASSIGN_OR_RETURN(const Value mean, AddPooling(op, powers, PoolKind::kMeanFullKernel));
  double tap_count = 1;
  for (const int64_t size : op.GetIntList("kernel_shape")) tap_count *= static_cast<double>(size);
  return Apply(op, kPow, {Apply(op, kMul, {mean, tap_count}), 1 / p});
}

LoweringResult LowerGlobalLpPool(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  return NormOver(op, x, MakeAxisRange(2, x.rank()), static_cast<double>(op.GetInt("p")), true);
}

// Returns zeros of `shape`, with the first input's elements at the row-major indices in the second.
absl::StatusOr<Value> ScatterIntoZeros(OpLowering& op, const Shape& shape) {
  const Value& x = op.input(0);
  if (op.input(1).shape != x.shape)
    return InvalidArgumentError(op.DescribeInput(1), " must have the shape of X");
  ABSL_ASSIGN_OR_RETURN(Value y, BroadcastScalar(op, MakeScalar(op, 0, x.dtype), shape));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, {y.size()}));
  ABSL_ASSIGN_OR_RETURN(const Value updates, Reshape(op, x, {x.size()}));
  ABSL_ASSIGN_OR_RETURN(const Value indices, Reshape(op, op.input(1), {x.size()}));
  ABSL_ASSIGN_OR_RETURN(y, ScatterElements(op, y, indices, updates, 0, std::nullopt));
  return Reshape(op, y, shape);
}

LoweringResult LowerMaxUnpool(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Windows windows, ReadPoolWindows(op));
  Shape inferred = op.input(0).shape;
  for (size_t axis = 2; axis < inferred.size(); ++axis) {
    const Window& window = windows[axis - 2];
    if (!IsValidShape({inferred[axis], window.stride}))
      return op.InvalidAttributeError("strides", "the output's size overflows");
    inferred[axis] = window.GetCoveredSize(inferred[axis]) - window.begin - window.end;
  }
  if (!op.input(2).present()) return ScatterIntoZeros(op, inferred);
  ABSL_ASSIGN_OR_RETURN(const Shape shape, op.ReadInputInts(2));
  if (shape.size() != inferred.size())
    return InvalidArgumentError(op.DescribeInput(2), " must have a size for each axis of X");
  if (shape == inferred || !std::ranges::equal(shape, inferred, std::greater_equal()))
    return ScatterIntoZeros(op, shape);
  if (op.SelectInterpretation({"ONNX does not say which shape the indices refer to",
                               {{"indexes into output_shape"},
                                {"indexes into the inferred shape, and pads the end"}}}) == 0)
    return ScatterIntoZeros(op, shape);
  ABSL_ASSIGN_OR_RETURN(const Value y, ScatterIntoZeros(op, inferred));
  Ints pads;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    pads.insert(pads.end(), {0, shape[axis] - inferred[axis]});
  return PadByPairs(op, y, 0, pads);
}

OpDef MakeGlobalPoolOp(const char* name, Reduction reduction) {
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    return ReduceOver(op, op.input(0), MakeAxisRange(2, op.input(0).rank()), reduction, true);
  };
  return {name, {"X"}, {}, lower, 1};
}

}  // namespace

OpTable MakeOnnxPoolingOps() {
  const AttributeDefs pool = {onnx::MakeAutoPadAttribute(), {"ceil_mode", kFlag, false},
                              {"dilations", kInts, 1},      {"kernel_shape", kInts, kRequired},
                              {"pads", kInts, 0},           {"strides", kInts, 1}};
  const AttributeDefs average = {{"count_include_pad", kFlag, false}};
  const AttributeDefs order = {{"p", kInt, 2}};
  const AttributeDefs unpool = {
      {"kernel_shape", kInts, kRequired}, {"pads", kInts, 0}, {"strides", kInts, 1}};
  const AttributeDefs max = {{"storage_order", kFlag, false}};
  return {
      {"AveragePool", {"X"}, pool + average, LowerAveragePool, 1},
      {"MaxPool", {"X"}, pool + max, LowerMaxPool, 1},
      {"LpPool", {"X"}, pool + order, LowerLpPool, 2},
      {"MaxUnpool", {"X", "I", "output_shape?"}, unpool, LowerMaxUnpool, 9},
      {"GlobalLpPool", {"X"}, order, LowerGlobalLpPool, 2},
      MakeGlobalPoolOp("GlobalAveragePool", Reduction::kMean),
      MakeGlobalPoolOp("GlobalMaxPool", Reduction::kMax),
  };
}

}  // namespace verifyop::core
