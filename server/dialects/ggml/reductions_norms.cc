// ggml's reductions, sorts and normalisations.

#include "absl/status/status_macros.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/norms.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using ggml::MakeOp;

// Groups have the same number of channels, except that the last may have fewer.
absl::StatusOr<Value> LowerGroupNorm(OpLowering& op, const Value& a) {
  ABSL_ASSIGN_OR_RETURN(const int64_t groups, op.GetSize("n_groups", 1));
  if (a.size() == 0) return a;
  const int64_t size = (a.shape[1] + groups - 1) / groups;
  const int64_t remainder = a.shape[1] % size;
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> parts,
                        SplitAlong(op, a, 1, {a.shape[1] - remainder, remainder}));
  if (remainder == 0) parts.pop_back();
  for (Value& part : parts) {
    const int64_t count = (part.shape[1] + size - 1) / size;
    ABSL_ASSIGN_OR_RETURN(part, GroupNorm(op, part, count, op.GetFloat("eps"), {}, {}));
  }
  return ConcatAlong(op, parts, 1);
}

absl::StatusOr<Value> LowerArgMax(OpLowering& op, const Value& a) {
  return ArgExtremeAlong(op, a, -1, {.ties = TieBreak::kUnspecified, .dtype = DType::kI32});
}

absl::StatusOr<Value> LowerArgSort(OpLowering& op, const Value& a) {
  const TopKParams params = {op.HasAttribute("k") ? op.GetInt("k") : a.shape[3],
                             !op.AttributeEquals("order", "asc"), TieBreak::kUnspecified};
  return TopKAlong(op, a, -1, params, DType::kI32);
}

absl::StatusOr<Value> LowerUnorderedTopK(OpLowering& op, const Value& a) {
  const TopKParams params = {.k = op.GetInt("k"), .ties = TieBreak::kUnspecified, .sorted = false};
  return TopKAlong(op, a, -1, params, DType::kI32);
}

OpDef MakeReductionOp(std::string name, const Ints& axes, Reduction reduction) {
  return MakeOp(std::move(name), {}, [=](OpLowering& op, const Value& a) {
    return ReduceOver(op, a, axes, reduction, true);
  });
}

OpDef MakeNormOp(std::string name, bool subtract_mean) {
  return MakeOp(std::move(name), {{"eps", kFloat, kRequired}}, [=](OpLowering& op, const Value& a) {
    return NormalizeOver(op, a, {-1}, {op.GetFloat("eps"), subtract_mean});
  });
}

}  // namespace

OpTable MakeGgmlReductionNormOps() {
  const AttributeDef eps = {"eps", kFloat, kRequired};
  return {
      MakeReductionOp("sum", {0, 1, 2, 3}, Reduction::kSum),
      MakeReductionOp("sum_rows", {3}, Reduction::kSum),
      MakeReductionOp("mean", {3}, Reduction::kMean),
      MakeOp("cumsum", {},
             [](OpLowering& op, const Value& a) { return CumSumAlong(op, a, -1, false, false); }),
      MakeOp("argmax", {}, LowerArgMax),
      MakeOp("argsort", {{"order", kString, "asc", {"asc", "desc"}}}, LowerArgSort),
      MakeOp("argsort_top_k", {{"k", kInt, kRequired}}, LowerArgSort),
      MakeOp("top_k", {{"k", kInt, kRequired}}, LowerUnorderedTopK),
      MakeNormOp("norm", true),
      MakeNormOp("rms_norm", false),
      MakeOp("group_norm", {{"n_groups", kInt, kRequired}, eps}, LowerGroupNorm),
      MakeOp("l2_norm", {eps},
             [](OpLowering& op, const Value& a) {
               return L2Normalize(op, a, {-1}, op.GetFloat("eps") * op.GetFloat("eps"));
             }),
  };
}

}  // namespace verifyop::core
