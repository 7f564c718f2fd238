// ONNX: reductions, ArgMax, ArgMin, TopK and cumulative reductions.

#include "server/dialects/steps/reductions.h"

#include <functional>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

using ReduceFunction =
    std::function<absl::StatusOr<Value>(OpLowering&, const Ints& axes, bool keep_dims)>;

ReduceFunction MakeReducer(Reduction reduction) {
  return [=](OpLowering& op, const Ints& axes, bool keep_dims) {
    return ReduceOver(op, op.input(0), axes, reduction, keep_dims);
  };
}

ReduceFunction MakeNormReducer(double p) {
  return [=](OpLowering& op, const Ints& axes, bool keep_dims) {
    return NormOver(op, op.input(0), axes, p, keep_dims);
  };
}

absl::StatusOr<Value> ReduceSumOfSquares(OpLowering& op, const Ints& axes, bool keep_dims) {
  ABSL_ASSIGN_OR_RETURN(const Value squares,
                        Apply(op, ElementwiseFunction::kSquare, {op.input(0)}));
  return ReduceOver(op, squares, axes, Reduction::kSum, keep_dims);
}

absl::StatusOr<Value> ReduceLogSum(OpLowering& op, const Ints& axes, bool keep_dims) {
  return Apply(op, ElementwiseFunction::kLog,
               {ReduceOver(op, op.input(0), axes, Reduction::kSum, keep_dims)});
}

// Adds two rows: `axes` is an attribute before `axes_input_opset`, and an input from then on.
void AddReductionRows(OpTable& table, const char* name, const ReduceFunction& reducer,
                      int axes_input_opset = 18) {
  const auto lower = [reducer](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(Ints axes, onnx::ReadIntsFromAttributeOrInput(op, "axes", 1));
    const bool noop = op.HasAttribute("noop_with_empty_axes") && op.GetFlag("noop_with_empty_axes");
    if (axes.empty() && !noop) axes = MakeAxisRange(0, op.input(0).rank());
    return reducer(op, axes, op.GetFlag("keepdims"));
  };
  const AttributeDef keepdims = {"keepdims", kFlag, true};
  table.push_back({name, {"data"}, {{"axes", kInts}, keepdims}, lower, 1});
  table.push_back({name,
                   {"data", "axes?"},
                   {keepdims, {"noop_with_empty_axes", kFlag, false}},
                   lower,
                   axes_input_opset});
}

OpDef MakeArgExtremeOp(const char* name, bool largest) {
  const auto lower = [largest](OpLowering& op) -> LoweringResult {
    const TieBreak ties = op.GetFlag("select_last_index") ? TieBreak::kLast : TieBreak::kFirst;
    return ArgExtremeAlong(op, op.input(0), op.GetInt("axis"),
                           {largest, ties, op.GetFlag("keepdims")});
  };
  const AttributeDefs attributes = {
      {"axis", kAxis, 0}, {"keepdims", kFlag, true}, {"select_last_index", kFlag, false}};
  return {name, {"data"}, attributes, lower, 1};
}

LoweringResult LowerTopK(OpLowering& op) {
  TopKParams params = {
      .largest = op.GetFlag("largest"), .sorted = op.GetFlag("sorted"), .indices = false};
  ABSL_ASSIGN_OR_RETURN(params.k, op.ReadInputInt(1));
  ABSL_ASSIGN_OR_RETURN(const Value values, TopKAlong(op, op.input(0), op.GetInt("axis"), params));
  params.indices = true;
  ABSL_ASSIGN_OR_RETURN(const Value indices, TopKAlong(op, op.input(0), op.GetInt("axis"), params));
  return OpOutputs({values, indices});
}

OpDef MakeCumulativeOp(const char* name, Reduction reduction, int since_opset) {
  const auto lower = [reduction](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.ReadInputInt(1));
    return AccumulateAlong(op, op.input(0), axis, reduction, op.GetFlag("exclusive"),
                           op.GetFlag("reverse"));
  };
  const AttributeDefs attributes = {{"exclusive", kFlag, false}, {"reverse", kFlag, false}};
  return {name, {"x", "axis"}, attributes, lower, since_opset};
}

LoweringResult LowerLogCumSumExp(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RequireFloat(op.input(0)));
  return AccumulateAlong(op, op.input(0), op.GetInt("axis"), Reduction::kLogSumExp);
}

}  // namespace

OpTable MakeOnnxReductionOps() {
  const AttributeDefs top_k = {
      {"axis", kAxis, -1}, {"largest", kFlag, true}, {"sorted", kFlag, true}};
  OpTable table = {
      MakeArgExtremeOp("ArgMax", true),
      MakeArgExtremeOp("ArgMin", false),
      MakeCumulativeOp("CumProd", Reduction::kProduct, 26),
      MakeCumulativeOp("CumSum", Reduction::kSum, 11),
      {"LogCumSumExp", {"X"}, {{"axis", kAxis, 0}}, LowerLogCumSumExp, 29},
      {"TopK", {"X", "K"}, top_k, LowerTopK, 10},
  };
  AddReductionRows(table, "ReduceL1", MakeNormReducer(1));
  AddReductionRows(table, "ReduceL2", MakeNormReducer(2));
  AddReductionRows(table, "ReduceLogSum", ReduceLogSum);
  AddReductionRows(table, "ReduceLogSumExp", MakeReducer(Reduction::kLogSumExp));
  AddReductionRows(table, "ReduceMax", MakeReducer(Reduction::kMax));
  AddReductionRows(table, "ReduceMean", MakeReducer(Reduction::kMean));
  AddReductionRows(table, "ReduceMin", MakeReducer(Reduction::kMin));
  AddReductionRows(table, "ReduceProd", MakeReducer(Reduction::kProduct));
  AddReductionRows(table, "ReduceSum", MakeReducer(Reduction::kSum), 13);
  AddReductionRows(table, "ReduceSumSquare", ReduceSumOfSquares);
  return table;
}

}  // namespace verifyop::core
