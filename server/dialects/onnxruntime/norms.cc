// ONNX Runtime: normalisations with fused residual sums, embeddings and activations.

#include "server/dialects/steps/norms.h"

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/onnxruntime/shared.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core::onnxruntime {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Returns 1 / sqrt(variance + epsilon) over `axes` of `x`, as f32.
absl::StatusOr<Value> AddInverseDeviation(OpLowering& op, const Value& x, const Ints& axes,
                                          NormalizeParams params) {
  params.factor_only = true;
  ABSL_ASSIGN_OR_RETURN(const Value factor, NormalizeOver(op, x, axes, params));
  return Cast(op, factor, DType::kF32);
}

LoweringResult LowerSimplifiedLayerNorm(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Value y, AddStandardOp(op, "RMSNormalization", {x, op.input(1)}));
  if (!op.IsOutputRequested(1)) return y;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", x.rank()));
  ABSL_ASSIGN_OR_RETURN(
      const Value factor,
      AddInverseDeviation(op, x, MakeAxisRange(axis, x.rank()), {op.GetFloat("epsilon"), false}));
  return OpOutputs({y, factor});
}

// The simplified form does not subtract the mean, and has no input `beta`.
LoweringResult LowerSkipLayerNorm(OpLowering& op, bool subtract_mean) {
  ABSL_ASSIGN_OR_RETURN(Value sum, ScaleAndShift(op, op.input(0), {}, op.input(1)));
  ABSL_ASSIGN_OR_RETURN(sum, ScaleAndShift(op, sum, {}, op.input(subtract_mean ? 4 : 3)));
  const NormalizeParams params = {op.GetFloat("epsilon"), subtract_mean};
  ABSL_ASSIGN_OR_RETURN(const Value y, LayerNorm(op, sum, {-1}, params, op.input(2),
                                                 subtract_mean ? op.input(3) : Value()));
  if (!op.IsOutputRequested(1)) return y;
  ABSL_ASSIGN_OR_RETURN(const Value factor, AddInverseDeviation(op, sum, {-1}, params));
  ABSL_ASSIGN_OR_RETURN(Value mean, subtract_mean
                                        ? ReduceOver(op, sum, {-1}, Reduction::kMean, true)
                                        : AddLazyConstant(op, factor.shape, DType::kF32,
                                                          [](int64_t /*index*/) { return 0.0; }));
  ABSL_ASSIGN_OR_RETURN(mean, Cast(op, mean, DType::kF32));
  return KeepRequestedOutputs(op, {y, mean, factor, sum});
}

// Returns the rows of the table at input `table_index` that `ids` select.
absl::StatusOr<Value> LookUpEmbedding(OpLowering& op, size_t table_index, const Value& ids) {
  if (op.input(table_index).rank() != 2)
    return InvalidArgumentError(op.DescribeInput(table_index), " must have 2 axes");
  return GatherAlong(op, op.input(table_index), ids, 0, 0, /*wraps_negative=*/false);
}

// Returns the number of ones in each row of the mask, or zeros if there is no mask.
absl::StatusOr<Value> CountUnmaskedTokens(OpLowering& op) {
  const Value& mask = op.input(7);
  if (!mask.present())
    return AddLazyConstant(op, {op.input(0).shape[0]}, DType::kI32,
                           [](int64_t /*index*/) { return 0.0; });
  ABSL_ASSIGN_OR_RETURN(const Value ones,
                        Apply(op, kCast, {Apply(op, kEqual, {mask, 1.0})}, DType::kI32));
  return ReduceOver(op, ones, {1}, Reduction::kSum, false);
}

LoweringResult LowerEmbedLayerNorm(OpLowering& op) {
  const Value& ids = op.input(0);
  if (ids.rank() != 2) return InvalidArgumentError(op.DescribeInput(0), " must be [batch, length]");
  ABSL_RETURN_IF_ERROR(CheckInputShape(op, 1, ids.shape));
  ABSL_RETURN_IF_ERROR(CheckInputShape(op, 7, ids.shape));
  ABSL_ASSIGN_OR_RETURN(Value sum, LookUpEmbedding(op, 2, ids));
  ABSL_ASSIGN_OR_RETURN(const Value positions,
                        op.input(8).present() ? op.input(8) : MakeIndexVector(op, ids.shape[1]));
  ABSL_ASSIGN_OR_RETURN(Value term, LookUpEmbedding(op, 3, positions));
  ABSL_ASSIGN_OR_RETURN(sum, ScaleAndShift(op, sum, {}, term));
  if (op.input(1).present()) {
    ABSL_ASSIGN_OR_RETURN(term, LookUpEmbedding(op, 4, op.input(1)));
    ABSL_ASSIGN_OR_RETURN(sum, ScaleAndShift(op, sum, {}, term));
  }
  ABSL_ASSIGN_OR_RETURN(
      const Value y, LayerNorm(op, sum, {-1}, {op.GetFloat("epsilon")}, op.input(5), op.input(6)));
  ABSL_ASSIGN_OR_RETURN(const Value token_counts, CountUnmaskedTokens(op));
  return KeepRequestedOutputs(op, {y, token_counts, sum});
}

LoweringResult LowerActivatedGroupNorm(OpLowering& op) {
  Value y = op.input(0);
  if (y.rank() != 4) return InvalidArgumentError(op.DescribeInput(0), " must have 4 axes");
  ABSL_ASSIGN_OR_RETURN(const int64_t groups, op.GetSize("groups", 1));
  const bool channels_last = op.GetFlag("channels_last");
  ABSL_ASSIGN_OR_RETURN(y, channels_last ? ToChannelsFirst(op, y) : y);
  ABSL_ASSIGN_OR_RETURN(y,
                        GroupNorm(op, y, groups, op.GetFloat("epsilon"), op.input(1), op.input(2)));
  ABSL_ASSIGN_OR_RETURN(y, op.GetFlag("activation") ? Apply(op, {kSwish, 1}, {y}) : y);
  return channels_last ? ToChannelsLast(op, y) : y;
}

}  // namespace

OpTable MakeNormOps() {
  const AttributeDef epsilon = {"epsilon", kFloat, double{1e-5F}};
  const AttributeDef bert_epsilon = {"epsilon", kFloat, double{1e-12F}};
  return {
      {"SimplifiedLayerNormalization",
       {"X", "scale"},
       {{"axis", kAxis, -1}, epsilon, {"stash_type", kInt, 1}},
       LowerSimplifiedLayerNorm},
      {"SkipLayerNormalization",
       {"input", "skip", "gamma", "beta?", "bias?"},
       {bert_epsilon},
       [](OpLowering& op) { return LowerSkipLayerNorm(op, true); }},
      {"SkipSimplifiedLayerNormalization",
       {"input", "skip", "gamma", "bias?"},
       {bert_epsilon},
       [](OpLowering& op) { return LowerSkipLayerNorm(op, false); }},
      {"EmbedLayerNormalization",
       {"input_ids", "segment_ids?", "word_embedding", "position_embedding", "segment_embedding?",
        "gamma", "beta", "mask?", "position_ids?"},
       {bert_epsilon, {"mask_index_type", kIgnored}},
       LowerEmbedLayerNorm},
      {"GroupNorm",
       {"X", "gamma", "beta"},
       {{"activation", kFlag, kRequired},
        {"channels_last", kFlag, true},
        epsilon,
        {"groups", kInt, kRequired}},
       LowerActivatedGroupNorm},
  };
}

}  // namespace verifyop::core::onnxruntime
