// PyTorch's reductions, sorts, softmax and attention.

#include "server/dialects/steps/reductions.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/attention.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/statistics.h"
#include "server/dialects/steps/views.h"
#include "server/dialects/torch/arguments.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Casts inputs[0] to the attribute `dtype`. By default floats keep their dtype and integers become
// i64.
absl::StatusOr<Value> CastInputForAccumulation(OpLowering& op) {
  const Value& x = op.input(0);
  return Cast(op, x, GetDTypeAttribute(op, "dtype", IsFloat(x.dtype) ? x.dtype : DType::kI64));
}

absl::StatusOr<Value> LowerReduction(OpLowering& op, Reduction reduction) {
  const bool is_min_or_max = reduction == Reduction::kMax || reduction == Reduction::kMin;
  ABSL_ASSIGN_OR_RETURN(Value x, is_min_or_max ? op.input(0) : CastInputForAccumulation(op));
  if (reduction == Reduction::kMean) {
    ABSL_RETURN_IF_ERROR(RequireFloat(x));
  }
  if (reduction == Reduction::kLogSumExp && !IsFloat(x.dtype)) {
    ABSL_ASSIGN_OR_RETURN(x, Cast(op, x, DType::kF32));
  }
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadDims(op));
  return ReduceOver(op, x, axes, reduction, op.GetFlag("keepdim"));
}

absl::StatusOr<Value> LowerArgExtreme(OpLowering& op, bool largest) {
  return ArgExtremeAlongOrFlat(op, op.input(0), "dim",
                               {largest, TieBreak::kFirst, op.GetFlag("keepdim")});
}

LoweringResult LowerMinOrMax(OpLowering& op, bool largest) {
  ABSL_ASSIGN_OR_RETURN(const Value values,
                        LowerReduction(op, largest ? Reduction::kMax : Reduction::kMin));
  if (!op.HasAttribute("dim")) return values;
  ABSL_ASSIGN_OR_RETURN(const Value indices, LowerArgExtreme(op, largest));
  return std::vector{values, indices};
}

// Returns the values and the indices. A scalar counts as one element.
absl::StatusOr<std::vector<Value>> RankAlongDim(OpLowering& op, const TopKParams& params) {
  ABSL_ASSIGN_OR_RETURN(const Value x, AtLeastVector(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> outputs,
                        TopKValuesAndIndices(op, x, op.GetInt("dim"), params));
  for (Value& output : outputs) {
    ABSL_ASSIGN_OR_RETURN(output, op.input(0).rank() == 0 ? Reshape(op, output, {}) : output);
  }
  return outputs;
}

LoweringResult LowerTopK(OpLowering& op) {
  return RankAlongDim(
      op, {op.GetInt("k"), op.GetFlag("largest"), TieBreak::kUnspecified, op.GetFlag("sorted")});
}

LoweringResult LowerSort(OpLowering& op, bool with_values) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadDim(op));
  const TopKParams params = {x.rank() == 0 ? 1 : x.shape[axis], op.GetFlag("descending"),
                             op.GetFlag("stable") ? TieBreak::kFirst : TieBreak::kUnspecified};
  if (with_values) return RankAlongDim(op, params);
  return x.rank() == 0 ? MakeScalar(op, 0, DType::kI64) : TopKAlong(op, x, axis, params);
}

LoweringResult LowerCumulative(OpLowering& op, Reduction reduction) {
  ABSL_ASSIGN_OR_RETURN(const Value x, CastInputForAccumulation(op));
  if (reduction == Reduction::kLogSumExp) {
    ABSL_RETURN_IF_ERROR(RequireFloat(x));
  }
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadDims(op));
  return axes.empty() ? x : AccumulateAlong(op, x, axes[0], reduction);
}

// An empty `dim` reduces no axis here. The result is u8 for a u8 input.
LoweringResult LowerLogicalReduction(OpLowering& op, bool requires_all) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints axes, op.HasAttribute("dim") && op.GetIntList("dim").empty()
                                             ? Ints()
                                             : ReadDims(op));
  ABSL_ASSIGN_OR_RETURN(const Value y,
                        TestNonZeroOver(op, x, axes, requires_all, op.GetFlag("keepdim")));
  return x.dtype == DType::kU8 ? Cast(op, y, x.dtype) : y;
}

absl::StatusOr<Value> LowerVariance(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadDims(op));
  const double correction = op.HasAttribute("correction") ? op.GetFloat("correction")
                            : op.GetFlag("unbiased")      ? 1
                                                          : 0;
  return VarianceOver(op, op.input(0), axes, correction, op.GetFlag("keepdim"));
}

LoweringResult LowerVarianceAndMean(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value variance, LowerVariance(op));
  ABSL_ASSIGN_OR_RETURN(const Value mean, LowerReduction(op, Reduction::kMean));
  return std::vector{variance, mean};
}

LoweringResult LowerNorm(OpLowering& op, std::string_view order_attribute) {
  ABSL_ASSIGN_OR_RETURN(const Value x, CastInputForAccumulation(op));
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadDims(op));
  const double order =
      op.AttributeEquals(order_attribute, "fro") ? 2 : op.GetFloat(order_attribute);
  return VectorNormOver(op, x, axes, order, op.GetFlag("keepdim"));
}

absl::StatusOr<Value> LowerSoftmax(OpLowering& op, bool logarithm) {
  const bool widens = op.HasAttribute("half_to_float") && op.GetFlag("half_to_float");
  ABSL_ASSIGN_OR_RETURN(const Value x,
                        widens ? Cast(op, op.input(0), DType::kF32) : CastInputForAccumulation(op));
  ABSL_ASSIGN_OR_RETURN(Ints axes, ReadDims(op));
  if (!op.HasAttribute("dim") && x.rank() > 0) axes = {x.rank() == 1 || x.rank() == 3 ? 0 : 1};
  return SoftmaxOver(op, x, axes, logarithm);
}

// Rows that are entirely -infinity give zeros.
LoweringResult LowerSafeSoftmax(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadDims(op));
  const absl::StatusOr<Value> is_masked = Apply(
      op, kEqual, {ReduceOver(op, op.input(0), axes, Reduction::kMax, /*keep_dims=*/true), -kInf});
  return Apply(op, kSelect, {is_masked, 0.0, LowerSoftmax(op, /*logarithm=*/false)});
}

// The fused kernel also returns each query's log-sum-exp.
LoweringResult LowerAttention(OpLowering& op, bool returns_log_sum_exp) {
  if (op.GetFloat("dropout_p") != 0)
    return op.InvalidAttributeError("dropout_p", "a random result has no reference");
  AttentionParams attention = {op.input(0), op.input(1), op.input(2), {op.input(3)}};
  attention.empty_rows_are_zero = true;
  if (op.HasAttribute("scale")) attention.scale = op.GetFloat("scale");
  if (op.GetFlag("is_causal")) attention.causal_offset = 0;
  ABSL_ASSIGN_OR_RETURN(const AttentionParams::StageValues stages, attention.Lower(op));
  if (!returns_log_sum_exp) return stages.output;
  const absl::StatusOr<Value> total =
      ReduceOver(op, stages.masked, {-1}, Reduction::kLogSumExp, /*keep_dims=*/false);
  ABSL_ASSIGN_OR_RETURN(
      const Value log_sum_exp,
      Apply(op, kSelect, {Apply(op, kEqual, {total, -kInf}), 0.0, total}, DType::kF32));
  return std::vector{stages.output, log_sum_exp};
}

}  // namespace

OpTable MakeTorchReductionOps() {
  const std::vector<std::string> input = {"input"};
  const AttributeDef keepdim = {"keepdim", kFlag, false};
  const AttributeDefs dims = {{"dim", kInts}, keepdim};
  const AttributeDefs dim = {{"dim", kAxis}, keepdim};
  const AttributeDefs dtype_attribute = {{"dtype", kString, Attribute(), GetDTypeChoices()}};
  const AttributeDefs required_dim = {{"dim", kAxis, kRequired}};
  const AttributeDefs variance =
      dims + AttributeDefs{{"unbiased", kFlag, true}, {"correction", kFloat}};
  const std::vector<std::string> attention_inputs = {"query", "key", "value", "attn_mask?"};
  const AttributeDefs attention = {{"dropout_p", kFloat, 0},
                                   {"is_causal", kFlag, false},
                                   {"scale", kFloat},
                                   {"enable_gqa", kIgnored}};
  const AttributeDefs sort_attributes = {
      {"dim", kAxis, -1}, {"descending", kFlag, false}, {"stable", kFlag, false}};
  const auto make_reduction_op = [&](const char* name, Reduction kind,
                                     const AttributeDefs& attributes) {
    return OpDef{name, input, attributes,
                 [kind](OpLowering& op) { return LowerReduction(op, kind); }};
  };
  OpTable table = {
      make_reduction_op("sum", Reduction::kSum, dims + dtype_attribute),
      make_reduction_op("mean", Reduction::kMean, dims + dtype_attribute),
      make_reduction_op("prod", Reduction::kProduct, dim + dtype_attribute),
      make_reduction_op("amax", Reduction::kMax, dims),
      make_reduction_op("amin", Reduction::kMin, dims),
      make_reduction_op("logsumexp", Reduction::kLogSumExp, dims),
      {"norm", input, dims + AttributeDefs{{"p", kFloat, 2, {"fro"}}} + dtype_attribute,
       [](OpLowering& op) { return LowerNorm(op, "p"); }},
      {"vector_norm",
       {"x"},
       dims + AttributeDefs{{"ord", kFloat, 2}} + dtype_attribute,
       [](OpLowering& op) { return LowerNorm(op, "ord"); }},
      {"cumsum", input, required_dim + dtype_attribute,
       std::bind_back(LowerCumulative, Reduction::kSum)},
      {"cumprod", input, required_dim + dtype_attribute,
       std::bind_back(LowerCumulative, Reduction::kProduct)},
      {"logcumsumexp", input, required_dim, std::bind_back(LowerCumulative, Reduction::kLogSumExp)},
      {"all", input, dims, std::bind_back(LowerLogicalReduction, true)},
      {"any", input, dims, std::bind_back(LowerLogicalReduction, false)},
      {"var", input, variance, LowerVariance},
      {"std", input, variance,
       [](OpLowering& op) { return Apply(op, kSqrt, {LowerVariance(op)}); }},
      {"var_mean", input, variance, LowerVarianceAndMean},
      {"_safe_softmax", input, required_dim + dtype_attribute, LowerSafeSoftmax},
      {"topk",
       input,
       {{"k", kInt, kRequired},
        {"dim", kAxis, -1},
        {"largest", kFlag, true},
        {"sorted", kFlag, true}},
       LowerTopK},
      {"scaled_dot_product_attention", attention_inputs, attention,
       std::bind_back(LowerAttention, false)},
      {"_scaled_dot_product_flash_attention_for_cpu", attention_inputs, attention,
       std::bind_back(LowerAttention, true)},
  };
  for (const bool is_first_variant : {true, false}) {
    table.push_back(
        {is_first_variant ? "max" : "min", input, dim,
         [is_first_variant](OpLowering& op) { return LowerMinOrMax(op, is_first_variant); }});
    table.push_back(
        {is_first_variant ? "argmax" : "argmin", input, dim,
         [is_first_variant](OpLowering& op) { return LowerArgExtreme(op, is_first_variant); }});
    table.push_back(
        {is_first_variant ? "sort" : "argsort", input, sort_attributes,
         [is_first_variant](OpLowering& op) { return LowerSort(op, is_first_variant); }});
    table.push_back(
        {is_first_variant ? "log_softmax" : "softmax", input,
         AttributeDefs{{"dim", kAxis}, {"half_to_float", kFlag, false}} + dtype_attribute,
         [is_first_variant](OpLowering& op) { return LowerSoftmax(op, is_first_variant); }});
  }
  return table;
}

}  // namespace verifyop::core
