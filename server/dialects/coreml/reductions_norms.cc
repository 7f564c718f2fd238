// Core ML's MIL: reductions, softmax, normalisations and attention.

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/attention.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/norms.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

Ints ReadAxes(const OpLowering& op) {
  return op.HasAttribute("axes") ? op.GetIntList("axes") : MakeAxisRange(0, op.input(0).rank());
}

// Defines an operator that computes post_function(reduction(pre_function(x))).
OpDef MakeReductionOp(std::string name, Reduction reduction,
                      std::optional<ElementwiseFunction> pre_function = {},
                      std::optional<ElementwiseFunction> post_function = {}) {
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(Value y,
                          pre_function ? Apply(op, *pre_function, {op.input(0)}) : op.input(0));
    ABSL_ASSIGN_OR_RETURN(y, ReduceOver(op, y, ReadAxes(op), reduction, op.GetFlag("keep_dims")));
    return post_function ? Apply(op, *post_function, {y}) : y;
  };
  return {std::move(name), {"x"}, {{"axes", kInts}, {"keep_dims", kFlag, false}}, lower};
}

// MIL does not specify which index is returned for ties.
OpDef MakeArgExtremeOp(std::string name, bool largest) {
  return {std::move(name),
          {"x"},
          {{"axis", kAxis, -1},
           {"keep_dims", kFlag, false},
           {"output_dtype", kString, "int32", {"int32", "uint16"}}},
          [largest](OpLowering& op) {
            return ArgExtremeAlong(op, op.input(0), op.GetInt("axis"),
                                   {largest, TieBreak::kUnspecified, op.GetFlag("keep_dims"),
                                    GetDTypeAttribute(op, "output_dtype", {})});
          }};
}

LoweringResult LowerTopK(OpLowering& op) {
  TopKParams params = {op.GetInt("k"), !op.GetFlag("ascending"), TieBreak::kUnspecified,
                       op.GetFlag("sort")};
  if (op.GetFlag("return_indices")) {
    return TopKValuesAndIndices(op, op.input(0), op.GetInt("axis"), params,
                                GetDTypeAttribute(op, "output_indices_dtype", {}));
  }
  params.indices = false;
  return TopKAlong(op, op.input(0), op.GetInt("axis"), params);
}

LoweringResult LowerArgsort(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", x.rank()));
  return TopKAlong(op, x, axis, {x.shape[axis], !op.GetFlag("ascending"), TieBreak::kUnspecified},
                   DType::kI32);
}

LoweringResult LowerLayerNorm(OpLowering& op) {
  return LayerNorm(op, op.input(0), ReadAxes(op), {op.GetFloat("epsilon")}, op.input(1),
                   op.input(2));
}

LoweringResult LowerInstanceNorm(OpLowering& op) {
  const Value& x = op.input(0);
  if (x.rank() < 3) return InvalidArgumentError(op.DescribeInput(0), " must have rank 3 or more");
  return GroupNorm(op, x, x.shape[1], op.GetFloat("epsilon"), op.input(1), op.input(2));
}

LoweringResult LowerL2Norm(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Value squares, Apply(op, kSquare, {x}));
  const absl::StatusOr<Value> sum = ReduceOver(op, squares, {-3, -2, -1}, Reduction::kSum, true);
  return Apply(op, kMul, {x, Apply(op, {kRsqrt, op.GetFloat("epsilon")}, {sum})});
}

// A window of even size has its extra channel before the centre, as in PyTorch.
LoweringResult LowerLocalResponseNorm(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t size, op.GetSize("size", 1));
  return LocalResponseNormParams{size, size / 2, op.GetFloat("alpha"), op.GetFloat("beta"),
                                 op.GetFloat("k")}
      .Lower(op, op.input(0), 1);
}

LoweringResult LowerAttention(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(
      const AttentionParams::StageValues stages,
      (AttentionParams{op.input(0), op.input(1), op.input(2), {op.input(3)}}).Lower(op));
  return stages.output;
}

}  // namespace

OpTable MakeCoreMlReductionNormOps() {
  const AttributeDef axis = {"axis", kAxis, -1};
  const AttributeDef ascending = {"ascending", kFlag, false};
  const AttributeDef epsilon = {"epsilon", kFloat, 1e-5};
  OpTable table = {
      MakeReductionOp("reduce_sum", Reduction::kSum),
      MakeReductionOp("reduce_mean", Reduction::kMean),
      MakeReductionOp("reduce_max", Reduction::kMax),
      MakeReductionOp("reduce_min", Reduction::kMin),
      MakeReductionOp("reduce_prod", Reduction::kProduct),
      MakeReductionOp("reduce_log_sum_exp", Reduction::kLogSumExp),
      MakeReductionOp("reduce_l1_norm", Reduction::kSum, kAbs),
      MakeReductionOp("reduce_l2_norm", Reduction::kSum, kSquare, kSqrt),
      MakeReductionOp("reduce_sum_square", Reduction::kSum, kSquare),
      MakeReductionOp("reduce_log_sum", Reduction::kSum, std::nullopt, kLog),
      MakeArgExtremeOp("reduce_argmax", true),
      MakeArgExtremeOp("reduce_argmin", false),
      {"topk",
       {"x"},
       {{"k", kInt, 1},
        axis,
        ascending,
        {"sort", kFlag, true},
        {"return_indices", kFlag, true},
        {"output_indices_dtype", kString, "int32", {"int32", "uint16"}}},
       LowerTopK},
      {"argsort", {"x"}, {axis, ascending}, LowerArgsort},
      {"cumsum",
       {"x"},
       {{"axis", kAxis, 0}, {"exclusive", kFlag, false}, {"reverse", kFlag, false}},
       [](OpLowering& op) {
         return CumSumAlong(op, op.input(0), op.GetInt("axis"), op.GetFlag("exclusive"),
                            op.GetFlag("reverse"));
       }},
      {"softmax",
       {"x"},
       {axis},
       [](OpLowering& op) { return SoftmaxOver(op, op.input(0), {op.GetInt("axis")}); }},
      {"layer_norm", {"x", "gamma?", "beta?"}, {{"axes", kInts}, epsilon}, LowerLayerNorm},
      {"instance_norm", {"x", "gamma?", "beta?"}, {epsilon}, LowerInstanceNorm},
      {"batch_norm",
       {"x", "mean", "variance", "gamma?", "beta?"},
       {epsilon},
       [](OpLowering& op) {
         return BatchNormParams{op.input(1), op.input(2), op.input(3), op.input(4),
                                op.GetFloat("epsilon")}
             .Lower(op, op.input(0), 1);
       }},
      {"l2_norm", {"x"}, {{"epsilon", kFloat, 1e-6}}, LowerL2Norm},
      {"local_response_norm",
       {"x"},
       {{"size", kInt, kRequired},
        {"alpha", kFloat, 1e-4},
        {"beta", kFloat, 0.75},
        {"k", kFloat, 1}},
       LowerLocalResponseNorm},
      {"scaled_dot_product_attention", {"query", "key", "value", "attn_mask?"}, {}, LowerAttention},
  };
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
