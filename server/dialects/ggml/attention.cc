// ggml's softmax and attention, and the operators that build their masks and biases.

#include "server/dialects/steps/attention.h"

#include <bit>
#include <cmath>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;
using ggml::MakeOp;
using ggml::ReadInput;
using ggml::ReadInputOfShape;
using ggml::ReshapeResult;
using ggml::WithQuantizedInputs;

// ALiBi's slope for each head, as [heads, 1, 1].
absl::StatusOr<Value> MakeAlibiSlopes(OpLowering& op, int64_t heads, double max_bias) {
  const auto power_of_two_heads = static_cast<double>(std::bit_floor(static_cast<uint64_t>(heads)));
  const auto slope = [=](int64_t index) {
    const auto head = static_cast<double>(index);
    return std::exp2(-max_bias *
                     (head < power_of_two_heads ? head + 1 : head - power_of_two_heads + 0.5) /
                     power_of_two_heads);
  };
  // Kernels compute pow(rounded base, head + 1), so the relative error grows with the head index.
  const auto error = [=](int64_t index) {
    return (8 + 2 * static_cast<double>(index)) * kF32.roundoff * slope(index);
  };
  ABSL_ASSIGN_OR_RETURN(const Value exact, AddLazyConstant(op, {heads, 1, 1}, DType::kF64, slope));
  ABSL_ASSIGN_OR_RETURN(const Value bound, AddLazyConstant(op, {heads, 1, 1}, DType::kF32, error));
  return AllowAbsoluteError(op, exact, bound);
}

// Returns the mask inputs[index], which may have extra rows, tiled over heads and batches.
absl::StatusOr<Value> ReadMask(OpLowering& op, size_t index, const Shape& scores_shape) {
  ABSL_ASSIGN_OR_RETURN(Value mask, ReadInput(op, index));
  if (!mask.present()) return mask;
  ABSL_RETURN_IF_ERROR(RequireFloat(mask));
  if (mask.shape[3] != scores_shape[3] || mask.shape[2] < scores_shape[2])
    return InvalidArgumentError(
        op.DescribeInput(index),
        " must have the columns and at least the rows of the scores, of shape ",
        ToString(scores_shape));
  ABSL_ASSIGN_OR_RETURN(mask, Slice(op, mask, {{2, 0, scores_shape[2]}}));
  return ggml::RepeatToShape(op, mask, scores_shape);
}

absl::StatusOr<Value> ApplyAlibiSlopes(OpLowering& op, const Value& mask, int64_t heads) {
  if (!mask.present() || !(op.GetFloat("max_bias") > 0)) return mask;
  return Apply(op, kMul, {mask, MakeAlibiSlopes(op, heads, op.GetFloat("max_bias"))}, DType::kF32);
}

LoweringResult LowerSoftMaxExt(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value x, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(Value bias, ReadMask(op, 1, x.shape));
  ABSL_ASSIGN_OR_RETURN(bias, ApplyAlibiSlopes(op, bias, x.shape[1]));
  ABSL_ASSIGN_OR_RETURN(const Value sinks, Reshape(op, op.input(2), {x.shape[1]}));
  ABSL_ASSIGN_OR_RETURN(x, Apply(op, {kAffine, op.GetFloat("scale")}, {x}));
  ABSL_ASSIGN_OR_RETURN(x, ScaleAndShift(op, x, {}, bias));
  return AddSoftmaxWithSinks(op, x, sinks);
}

// Returns the keys or values inputs[index]. With `rows` [batch, keys], all batches share one cache,
// and each selects its own rows. A negative row is padding, which the mask excludes.
absl::StatusOr<Value> ReadCache(OpLowering& op, size_t index, const Value& rows) {
  if (!rows.present()) return ReadInput(op, index);
  ABSL_ASSIGN_OR_RETURN(Value cache, ReadInput(op, index, 3));
  ABSL_ASSIGN_OR_RETURN(const Value valid_rows, Apply(op, kMax, {rows, 0.0}));
  ABSL_ASSIGN_OR_RETURN(cache, GatherAlong(op, cache, valid_rows, 1));
  return Transpose(op, cache, {1, 0, 2, 3});
}

// Looks up the bias of each score. inputs[6] is [batch * queries, heads, bins], and inputs[7] holds
// the bins, as [batch * queries, keys].
absl::StatusOr<Value> ReadIndexedBias(OpLowering& op, const Shape& scores_shape) {
  if (!op.input(7).present()) return InvalidArgumentError("bias needs inputs[7] (bias_idxs)");
  ABSL_ASSIGN_OR_RETURN(Value bias, ReadInput(op, 6, 3));
  ABSL_ASSIGN_OR_RETURN(const Value bins, ReadInput(op, 7, 2));
  if (bias.shape[1] != scores_shape[1] || bins.shape[1] != scores_shape[3])
    return InvalidArgumentError(op.DescribeInput(6), " and ", op.DescribeInput(7),
                                " do not fit the scores, of shape ", ToString(scores_shape));
  ABSL_ASSIGN_OR_RETURN(bias, GatherAlong(op, bias, bins, 2, 1, /*wraps_negative=*/false));
  ABSL_ASSIGN_OR_RETURN(bias, Reshape(op, bias, PermuteDims(scores_shape, {0, 2, 1, 3})));
  return Transpose(op, bias, {0, 2, 1, 3});
}

// The result is [batch, queries, heads, size].
LoweringResult LowerFlashAttention(OpLowering& op) {
  AttentionParams attention = {.scale = op.GetFloat("scale"),
                               .softcap = std::abs(op.GetFloat("logit_softcap")),
                               .empty_rows_are_zero = true};
  ABSL_ASSIGN_OR_RETURN(const Value query, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value rows, ReadInput(op, 5, 2));
  ABSL_ASSIGN_OR_RETURN(attention.key, ReadCache(op, 1, rows));
  ABSL_ASSIGN_OR_RETURN(attention.value, ReadCache(op, 2, rows));
  const Shape& q = query.shape;
  const Shape scores_shape = {q[0], q[1], q[2], attention.key.shape[2]};
  ABSL_ASSIGN_OR_RETURN(attention.sinks, ReadInputOfShape(op, 4, {q[1]}));
  ABSL_ASSIGN_OR_RETURN(Value mask, ReadMask(op, 3, scores_shape));
  if (op.input(6).present()) {
    ABSL_ASSIGN_OR_RETURN(mask, Apply(op, kAdd, {mask, ReadIndexedBias(op, scores_shape)}));
  }
  ABSL_ASSIGN_OR_RETURN(attention.masks.emplace_back(), ApplyAlibiSlopes(op, mask, q[1]));
  ABSL_ASSIGN_OR_RETURN(attention.query, ggml::AllowActivationRounding(op, query, 1));
  // GPU kernels dequantize the values to f16, too.
  if (ggml::GetBlockFormat(op, 2) != BlockFormat::kNone && attention.key.dtype == DType::kF32)
    op.SetFactorFormat(kF16);
  ABSL_ASSIGN_OR_RETURN(const AttentionParams::StageValues stages, attention.Lower(op));
  return Transpose(op, stages.output, {0, 2, 1, 3});
}

// Scores each key for each token: the weighted sum over heads of relu(q . k), plus the mask.
LoweringResult LowerLightningIndexer(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value q, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(Value k, ReadInput(op, 1));
  const int64_t batch = q.shape[0];
  const int64_t tokens = q.shape[1];
  const int64_t heads = q.shape[2];
  const int64_t keys = k.shape[1];
  if (k.shape != Shape{batch, keys, 1, q.shape[3]})
    return InvalidArgumentError(op.DescribeInput(1),
                                " must have one head, and the batch and head size of inputs[0]");
  const Shape shape = {batch, 1, tokens, keys};
  ABSL_ASSIGN_OR_RETURN(Value weights, ReadInputOfShape(op, 2, {batch, 1, tokens, heads}));
  ABSL_ASSIGN_OR_RETURN(const Value mask, ReadMask(op, 3, shape));
  ABSL_ASSIGN_OR_RETURN(weights, Reshape(op, weights, {batch, tokens, 1, heads}));
  ABSL_ASSIGN_OR_RETURN(k, Reshape(op, k, {batch, 1, keys, q.shape[3]}));
  op.SetFactorFormat(ggml::GetBlockFormat(op, 1) == BlockFormat::kNone ? GetFloatFormat(k.dtype)
                                                                       : kF16);
  ABSL_ASSIGN_OR_RETURN(
      Value y, Apply(op, kRelu, {MatMulBuilder{.x = q, .w = k, .transpose_w = true}.Lower(op)}));
  ABSL_ASSIGN_OR_RETURN(y, (MatMulBuilder{.x = weights, .w = y}).Lower(op));
  return Apply(op, kAdd, {Reshape(op, y, shape), mask}, DType::kF32);
}

// Returns `indices` with -1 in place of each that is outside [0, size). After PadAxisEnd(), -1
// selects the padding.
absl::StatusOr<Value> ReplaceInvalidIndices(OpLowering& op, const Value& indices, int64_t size) {
  const absl::StatusOr<Value> is_valid =
      Apply(op, kAnd,
            {Apply(op, kGreaterEqual, {indices, 0.0}),
             Apply(op, kLess, {indices, static_cast<double>(size)})});
  return Apply(op, kSelect, {is_valid, indices, -1.0}, indices.dtype);
}

absl::StatusOr<Value> PadAxisEnd(OpLowering& op, const Value& x, int64_t axis, double fill) {
  return PadByPairs(op, x, axis, {0, 1}, PadMode::kConstant, MakeScalar(op, fill, x.dtype));
}

// Returns the columns that each row of top_k_mask keeps. Some may be out of range.
absl::StatusOr<Value> ListKeptColumns(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value picks, ReadInput(op, 1));
  ABSL_ASSIGN_OR_RETURN(Value scores, ReadInput(op, 2));
  ABSL_ASSIGN_OR_RETURN(Value blocks, ReadInput(op, 3, 2));
  ABSL_ASSIGN_OR_RETURN(const Value extra, ReadInput(op, 4));
  if (scores.present()) {
    ABSL_ASSIGN_OR_RETURN(picks, ReplaceInvalidIndices(op, picks, scores.shape[3]));
    ABSL_ASSIGN_OR_RETURN(scores, PadAxisEnd(op, scores, 3, -kInf));
    const absl::StatusOr<Value> is_live =
        Apply(op, kGreater, {GatherElements(op, scores, picks, 3), -kInf});
    ABSL_ASSIGN_OR_RETURN(picks, Apply(op, kSelect, {is_live, picks, -1.0}, picks.dtype));
  }
  if (blocks.present()) {
    ABSL_ASSIGN_OR_RETURN(picks, ReplaceInvalidIndices(op, picks, blocks.shape[0]));
    ABSL_ASSIGN_OR_RETURN(blocks, PadAxisEnd(op, blocks, 0, -1));
    ABSL_ASSIGN_OR_RETURN(picks, GatherAlong(op, blocks, picks, 0));
    const Shape s = picks.shape;
    ABSL_ASSIGN_OR_RETURN(picks, Reshape(op, picks, {s[0], s[1], s[2], s[3] * s[4]}));
  }
  return extra.present() ? ConcatAlong(op, {picks, extra}, 3) : picks;
}

LoweringResult LowerTopKMask(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value mask, ReadInput(op, 0));
  ABSL_RETURN_IF_ERROR(RequireFloat(mask));
  ABSL_ASSIGN_OR_RETURN(Value columns, ListKeptColumns(op));
  const int64_t width = mask.shape[3];
  ABSL_ASSIGN_OR_RETURN(columns, ReplaceInvalidIndices(op, columns, width));
  const Shape rows(columns.shape.begin(), columns.shape.end() - 1);
  ABSL_ASSIGN_OR_RETURN(Value is_kept,
                        Broadcast(op, MakeScalar(op, 0, DType::kI8), Concat(rows, {width + 1})));
  ABSL_ASSIGN_OR_RETURN(const Value ones,
                        Broadcast(op, MakeScalar(op, 1, DType::kI8), columns.shape));
  ABSL_ASSIGN_OR_RETURN(is_kept, ScatterElements(op, is_kept, columns, ones, 3, std::nullopt));
  return Apply(op, kSelect,
               {Slice(op, is_kept, {{3, 0, width}}),
                ggml::RepeatToShape(op, mask, Concat(rows, {width})), -kInf},
               mask.dtype);
}

// a has a row for each distance. The result is [queries, keys, row length].
LoweringResult LowerGetRelativePositions(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0, 2));
  ABSL_ASSIGN_OR_RETURN(const int64_t size, op.GetSize("kh", 1));
  if (op.GetInt("qh") != size || a.shape[0] != 2 * size - 1)
    return op.InvalidAttributeError(
        "kh", "it must equal qh, and " + op.DescribeInput(0) + " must have 2 * kh - 1 rows");
  ABSL_ASSIGN_OR_RETURN(const Value rows,
                        AddLazyConstant(op, {1, size, size}, DType::kI64, [size](int64_t i) {
                          const int64_t row = i / size - i % size + size - 1;
                          return static_cast<double>(row);
                        }));
  return GatherAlong(op, a, rows, 0);
}

// a is [batch, queries, size * size]. pw and ph are [batch, query rows, query columns, size], and
// are added along the width and the height of each query's keys.
LoweringResult LowerAddRelativePositions(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value pw, ReadInput(op, 1));
  ABSL_ASSIGN_OR_RETURN(const Value ph, ReadInputOfShape(op, 2, pw.shape));
  const int64_t size = pw.shape[3];
  if (pw.size() == 0 || !IsValidShape(Concat(pw.shape, {size})))
    return InvalidArgumentError(op.DescribeInput(1), " is empty or too large");
  const Shape shape = {pw.shape[0], pw.shape[1] * pw.shape[2], size * size};
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInputOfShape(op, 0, shape));
  const int64_t queries = pw.size() / size;
  std::vector<Value> terms;
  for (const auto& [x, dims] : {std::pair{a, Shape{queries, size, size}},
                                {pw, {queries, 1, size}},
                                {ph, {queries, size, 1}}}) {
    ABSL_ASSIGN_OR_RETURN(const Value term, Reshape(op, x, dims));
    ABSL_ASSIGN_OR_RETURN(terms.emplace_back(), Broadcast(op, term, {queries, size, size}));
  }
  // A reduction, because the order of the two additions varies.
  ABSL_ASSIGN_OR_RETURN(Value y, Stack(op, terms, -1));
  ABSL_ASSIGN_OR_RETURN(y, ReduceOver(op, y, {-1}, Reduction::kSum, false));
  return ReshapeResult(op, y, shape);
}

}  // namespace

OpTable MakeGgmlAttentionOps() {
  const AttributeDefs scale_and_bias = {{"scale", kFloat, 1}, {"max_bias", kFloat, 0}};
  return {
      MakeOp("soft_max", {},
             [](OpLowering& op, const Value& a) { return SoftmaxOver(op, a, {-1}); }),
      {"soft_max_ext", {"a", "mask?", "sinks?"}, scale_and_bias, LowerSoftMaxExt},
      WithQuantizedInputs({"flash_attn_ext",
                           {"q", "k", "v", "mask?", "sinks?", "kv_rows?", "bias?", "bias_idxs?"},
                           scale_and_bias + AttributeDefs{{"logit_softcap", kFloat, 0}},
                           LowerFlashAttention}),
      WithQuantizedInputs(
          {"lightning_indexer", {"q", "k", "weights", "mask"}, {}, LowerLightningIndexer}),
      {"top_k_mask", {"mask", "top_k", "score?", "blocks?", "extra?"}, {}, LowerTopKMask},
      {"get_rel_pos",
       {"a"},
       {{"qh", kInt, kRequired}, {"kh", kInt, kRequired}},
       LowerGetRelativePositions},
      {"add_rel_pos", {"a", "pw", "ph"}, {}, LowerAddRelativePositions},
  };
}

}  // namespace verifyop::core
