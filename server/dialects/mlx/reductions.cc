// MLX's reductions, scans, sorts and softmax.

#include "server/dialects/steps/reductions.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/mlx/operators.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/statistics.h"
#include "server/dialects/steps/views.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Returns the attribute `axis` as a list, or all axes without it.
Ints ReadReducedAxes(const OpLowering& op) {
  return op.HasAttribute("axis") ? op.GetIntList("axis") : MakeAxisRange(0, op.input(0).rank());
}

// Sums and products of narrow integers have 32 bits.
DType GetAccumulatorDType(DType dtype) {
  if (IsFloat(dtype) || SizeOf(dtype) >= 4) return dtype;
  return dtype == DType::kBool || IsSignedInteger(dtype) ? DType::kI32 : DType::kU32;
}

LoweringResult LowerReduction(OpLowering& op, Reduction reduction) {
  Value x = op.input(0);
  if (reduction == Reduction::kSum || reduction == Reduction::kProduct) {
    ABSL_ASSIGN_OR_RETURN(x, Cast(op, x, GetAccumulatorDType(x.dtype)));
  } else if (reduction == Reduction::kMean || reduction == Reduction::kLogSumExp) {
    ABSL_ASSIGN_OR_RETURN(x, PromoteToFloat(op, x));
  }
  return ReduceOver(op, x, ReadReducedAxes(op), reduction, op.GetFlag("keepdims"));
}

absl::StatusOr<Value> LowerVariance(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, PromoteToFloat(op, op.input(0)));
  const int64_t correction = op.GetInt(op.HasAttribute("correction") ? "correction" : "ddof");
  return VarianceOver(op, x, ReadReducedAxes(op), static_cast<double>(correction),
                      op.GetFlag("keepdims"));
}

// With `ord`, two axes select a matrix norm.
LoweringResult LowerNorm(OpLowering& op) {
  const Ints axes = ReadReducedAxes(op);
  const bool has_order = op.HasAttribute("ord") && !op.AttributeEquals("ord", "fro");
  if (has_order && axes.size() != 1)
    return UnimplementedError("attributes.ord is supported only for vectors, or as \"fro\"");
  ABSL_ASSIGN_OR_RETURN(const Value x, PromoteToFloat(op, op.input(0)));
  return VectorNormOver(op, x, axes, has_order ? op.GetFloat("ord") : 2, op.GetFlag("keepdims"));
}

LoweringResult LowerArgExtreme(OpLowering& op, bool largest) {
  return ArgExtremeAlongOrFlat(op, op.input(0), "axis",
                               {largest, TieBreak::kFirst, op.GetFlag("keepdims"), DType::kU32});
}

// Without `axis`, the input is flattened.
LoweringResult LowerScan(OpLowering& op, Reduction reduction) {
  const bool has_axis = op.HasAttribute("axis");
  ABSL_ASSIGN_OR_RETURN(Value x, has_axis ? op.input(0) : FlattenToVector(op, op.input(0)));
  const bool counts_flags = x.dtype == DType::kBool && reduction == Reduction::kSum;
  ABSL_ASSIGN_OR_RETURN(
      x, reduction == Reduction::kLogSumExp
             ? PromoteToFloat(op, x)
             : Cast(op, x, GetDTypeAttribute(op, "dtype", counts_flags ? DType::kI32 : x.dtype)));
  // The kernels keep the running value in the result's dtype.
  op.SetSumFormat(GetFloatFormat(x.dtype));
  return AccumulateAlong(op, x, has_axis ? op.GetInt("axis") : 0, reduction,
                         !op.GetFlag("inclusive"), op.GetFlag("reverse"));
}

// A partition's order is unspecified, so only that of a sort is a MATCH.
LoweringResult LowerSort(OpLowering& op, bool returns_indices) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", x.rank()));
  const bool is_partition = op.HasAttribute("kth");
  if (is_partition && (op.GetInt("kth") < -x.shape[axis] || op.GetInt("kth") >= x.shape[axis]))
    return op.InvalidAttributeError("kth", "it is outside the axis of " + op.DescribeInput(0));
  return TopKAlong(
      op, x, axis,
      {.k = x.shape[axis], .largest = false, .sorted = !is_partition, .indices = returns_indices},
      DType::kU32);
}

// The order is unspecified, and ascending on the GPU.
LoweringResult LowerTopK(OpLowering& op) {
  const int64_t axis = op.GetInt("axis");
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      TopKAlong(op, op.input(0), axis, {.k = op.GetInt("k"), .sorted = false, .indices = false}));
  return Reverse(op, y, axis);
}

OpDef MakeSoftmaxOp(std::string name, std::string input, const AttributeDefs& attributes,
                    bool logarithm) {
  return {std::move(name),
          {std::move(input)},
          attributes,
          [logarithm](OpLowering& op) -> LoweringResult {
            ABSL_ASSIGN_OR_RETURN(const Value x, PromoteToFloat(op, op.input(0)));
            return SoftmaxOver(op, x, ReadReducedAxes(op), logarithm);
          }};
}

}  // namespace

OpTable MakeMlxReductionOps() {
  const std::vector<std::string> a = {"a"};
  const AttributeDef keepdims = {"keepdims", kFlag, false};
  const AttributeDefs axes = {{"axis", kInts}, keepdims};
  const AttributeDefs variance = axes + AttributeDefs{{"ddof", kInt, 0}, {"correction", kInt}};
  const AttributeDefs scan = {
      {"axis", kAxis}, {"reverse", kFlag, false}, {"inclusive", kFlag, true}};
  const AttributeDefs typed_scan =
      scan + AttributeDefs{{"dtype", kString, Attribute(), GetDTypeChoices()}};
  const AttributeDef last_axis = {"axis", kAxis, -1};
  const AttributeDef kth = {"kth", kInt, kRequired};
  OpTable table = {
      {"var", a, variance, LowerVariance},
      {"std", a, variance, [](OpLowering& op) { return Apply(op, kSqrt, {LowerVariance(op)}); }},
      {"norm", a, axes + AttributeDefs{{"ord", kFloat, Attribute(), {"fro"}}}, LowerNorm},
      {"argmax", a, {{"axis", kAxis}, keepdims}, std::bind_back(LowerArgExtreme, true)},
      {"argmin", a, {{"axis", kAxis}, keepdims}, std::bind_back(LowerArgExtreme, false)},
      {"cumsum", a, typed_scan, std::bind_back(LowerScan, Reduction::kSum)},
      {"cumprod", a, typed_scan, std::bind_back(LowerScan, Reduction::kProduct)},
      {"logcumsumexp", a, scan, std::bind_back(LowerScan, Reduction::kLogSumExp)},
      {"sort", a, {last_axis}, std::bind_back(LowerSort, false)},
      {"argsort", a, {last_axis}, std::bind_back(LowerSort, true)},
      {"partition", a, {kth, last_axis}, std::bind_back(LowerSort, false)},
      {"argpartition", a, {kth, last_axis}, std::bind_back(LowerSort, true)},
      {"topk", a, {{"k", kInt, kRequired}, last_axis}, LowerTopK},
      MakeSoftmaxOp("softmax", "a", {{"axis", kInts}, {"precise", kIgnored}}, false),
      MakeSoftmaxOp("nn.softmax", "x", {last_axis}, false),
      MakeSoftmaxOp("log_softmax", "x", {last_axis}, true),
  };
  for (const auto& [name, reduction] : {std::pair{"sum", Reduction::kSum},
                                        {"prod", Reduction::kProduct},
                                        {"mean", Reduction::kMean},
                                        {"max", Reduction::kMax},
                                        {"min", Reduction::kMin},
                                        {"logsumexp", Reduction::kLogSumExp}})
    table.push_back({name, a, axes, std::bind_back(LowerReduction, reduction)});
  for (const bool requires_all : {false, true}) {
    table.push_back({requires_all ? "all" : "any", a, axes, [requires_all](OpLowering& op) {
                       return TestNonZeroOver(op, op.input(0), ReadReducedAxes(op), requires_all,
                                              op.GetFlag("keepdims"));
                     }});
  }
  return table;
}

}  // namespace verifyop::core
