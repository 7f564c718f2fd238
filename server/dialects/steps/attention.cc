#include "server/dialects/steps/attention.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum ElementwiseFunction;

// Multiplies `x` [..., heads, L, K] by `w`. The heads of `x` that share a head of `w` are stacked
// into one matrix.
absl::StatusOr<Value> AddGroupedMatMul(OpLowering& op, const Value& x, const Value& w,
                                       bool transpose_w) {
  const int64_t head_count = x.rank() < 3 ? 0 : x.shape[x.rank() - 3];
  const int64_t kv_head_count = w.rank() < 3 ? 0 : w.shape[w.rank() - 3];
  if (kv_head_count == 0 || head_count <= kv_head_count || head_count % kv_head_count != 0)
    return MatMulBuilder{.x = x, .w = w, .transpose_w = transpose_w}.Lower(op);
  const int64_t length = x.shape[x.rank() - 2];
  const Shape batch(x.shape.begin(), x.shape.end() - 3);
  ABSL_ASSIGN_OR_RETURN(
      Value y,
      Reshape(op, x,
              Concat(batch, {kv_head_count, head_count / kv_head_count * length, x.shape.back()})));
  ABSL_ASSIGN_OR_RETURN(y, (MatMulBuilder{.x = y, .w = w, .transpose_w = transpose_w}).Lower(op));
  return Reshape(
      op, y, Concat({y.shape.begin(), y.shape.end() - 3}, {head_count, length, y.shape.back()}));
}

absl::StatusOr<Value> ApplyMasks(OpLowering& op, Value scores, const AttentionParams& attention) {
  std::vector<Value> masks = attention.masks;
  if (attention.causal_offset) {
    ABSL_ASSIGN_OR_RETURN(
        masks.emplace_back(),
        MakeTriangularMask(op, scores.shape[scores.rank() - 2], scores.shape.back(),
                           *attention.causal_offset, /*upper=*/false));
  }
  for (const Value& mask : masks) {
    if (!mask.present()) continue;
    if (BroadcastShapes(scores.shape, mask.shape).value_or(Shape()) != scores.shape) {
      return InvalidArgumentError("a mask of shape ", ToString(mask.shape),
                                  " does not broadcast to the scores ", ToString(scores.shape));
    }
    // Add the mask as a bias, as most kernels do, so that a masked NaN score still propagates.
    const absl::StatusOr<Value> bias =
        IsFloat(mask.dtype) ? mask : Apply(op, kSelect, {mask, 0.0, -kInf}, scores.dtype);
    ABSL_ASSIGN_OR_RETURN(scores, Apply(op, kAdd, {scores, bias}, scores.dtype));
  }
  return scores;
}

absl::StatusOr<Value> ApplySoftcap(OpLowering& op, const Value& scores, double cap) {
  if (cap <= 0) return scores;
  return Apply(op, {kAffine, cap}, {Apply(op, kTanh, {Apply(op, {kAffine, 1 / cap}, {scores})})});
}

}  // namespace

absl::StatusOr<Value> AddSoftmaxWithSinks(OpLowering& op, const Value& logits, const Value& sinks) {
  if (!sinks.present()) return SoftmaxOver(op, logits, {-1});
  ABSL_ASSIGN_OR_RETURN(Value column, AlignToAxis(op, sinks, logits, -3));
  Shape column_shape = logits.shape;
  column_shape.back() = 1;
  ABSL_ASSIGN_OR_RETURN(column, Broadcast(op, column, column_shape));
  ABSL_ASSIGN_OR_RETURN(Value weights, ConcatAlong(op, {logits, column}, logits.rank() - 1));
  ABSL_ASSIGN_OR_RETURN(weights, SoftmaxOver(op, weights, {-1}));
  return Slice(op, weights, {{-1, 0, logits.shape.back()}});
}

absl::StatusOr<AttentionParams::StageValues> AttentionParams::Lower(OpLowering& op) const {
  for (const Value* operand : {&query, &key, &value}) {
    ABSL_RETURN_IF_ERROR(RequireFloat(*operand));
    if (operand->rank() < 2)
      return InvalidArgumentError("query, key and value must have rank 2 or more; got shape ",
                                  ToString(operand->shape));
  }
  StageValues stages;
  const double factor = scale.value_or(1 / std::sqrt(static_cast<double>(query.shape.back())));
  ABSL_ASSIGN_OR_RETURN(stages.scores,
                        Apply(op, {kAffine, factor}, {AddGroupedMatMul(op, query, key, true)}));
  ABSL_ASSIGN_OR_RETURN(stages.capped, ApplySoftcap(op, stages.scores, softcap));
  ABSL_ASSIGN_OR_RETURN(stages.masked, ApplyMasks(op, stages.capped, *this));
  Value logits = stages.masked;
  if (softmax_dtype &&
      GetFloatFormat(*softmax_dtype).roundoff > GetFloatFormat(query.dtype).roundoff) {
    ABSL_ASSIGN_OR_RETURN(logits, Cast(op, logits, *softmax_dtype));
  }
  const bool may_be_empty =
      std::ranges::any_of(masks, &Value::present) || causal_offset.value_or(0) < 0;
  Value is_empty;
  if (may_be_empty && empty_rows_are_zero) {
    // The maximum and the softmax of an empty row are undefined, so neither may reach the output.
    ABSL_ASSIGN_OR_RETURN(const Value is_masked, Apply(op, kEqual, {logits, -kInf}));
    ABSL_ASSIGN_OR_RETURN(is_empty, ReduceOver(op, is_masked, {-1}, Reduction::kMin, true));
    ABSL_ASSIGN_OR_RETURN(logits, Apply(op, kSelect, {is_empty, 0.0, logits}));
  }
  ABSL_ASSIGN_OR_RETURN(stages.weights, AddSoftmaxWithSinks(op, logits, sinks));
  ABSL_ASSIGN_OR_RETURN(stages.weights, Cast(op, stages.weights, query.dtype));
  if (is_empty.present()) {
    ABSL_ASSIGN_OR_RETURN(stages.weights, Apply(op, kSelect, {is_empty, 0.0, stages.weights}));
  }
  ABSL_ASSIGN_OR_RETURN(stages.output, AddGroupedMatMul(op, stages.weights, value, false));
  if ((may_be_empty || causal_offset) && op.nan_rule() == NanRule::kUnspecified) {
    // This clamp changes no value, but marks NaN outputs as undefined.
    ABSL_ASSIGN_OR_RETURN(stages.output, Apply(op, {kClamp, -kInf, kInf}, {stages.output}));
  }
  return stages;
}

absl::StatusOr<Value> MakeKeyRangeMask(OpLowering& op, const Shape& shape,
                                       std::function<ColumnRange(int64_t, int64_t)> get_range) {
  return AddColumnRangeMask(
      op, shape, [query_count = shape[2], get_range = std::move(get_range)](int64_t row) {
        return get_range(row / query_count, row % query_count);
      });
}

absl::StatusOr<Value> SplitHeads(OpLowering& op, const Value& x, int64_t head_count) {
  if (x.rank() != 3 || head_count < 1 || x.shape[2] % head_count != 0) {
    return InvalidArgumentError("a tensor of shape ", ToString(x.shape),
                                " is not [batch, length, heads * size] for ", head_count, " heads");
  }
  ABSL_ASSIGN_OR_RETURN(
      const Value split,
      Reshape(op, x, {x.shape[0], x.shape[1], head_count, x.shape[2] / head_count}));
  return Transpose(op, split, {0, 2, 1, 3});
}

absl::StatusOr<Value> MergeHeads(OpLowering& op, const Value& x) {
  ABSL_ASSIGN_OR_RETURN(const Value transposed, Transpose(op, x, {0, 2, 1, 3}));
  return Reshape(op, transposed, {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

absl::StatusOr<Value> ApplyRotaryEmbedding(OpLowering& op, const Value& x, const Value& cos,
                                           const Value& sin, bool interleaved) {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  const int64_t pair_count = cos.rank() > 0 ? cos.shape.back() : 0;
  ABSL_ASSIGN_OR_RETURN(const Value a, Slice(op, x,
                                             {interleaved ? SliceRange{-1, 0, 2 * pair_count, 2}
                                                          : SliceRange{-1, 0, pair_count}}));
  ABSL_ASSIGN_OR_RETURN(const Value b,
                        Slice(op, x,
                              {interleaved ? SliceRange{-1, 1, 2 * pair_count, 2}
                                           : SliceRange{-1, pair_count, 2 * pair_count}}));
  if (2 * pair_count > x.shape.back() || sin.shape != cos.shape ||
      BroadcastShapes(a.shape, cos.shape).value_or(Shape()) != a.shape) {
    return InvalidArgumentError("cosines ", ToString(cos.shape), " and sines ", ToString(sin.shape),
                                " do not fit the pairs of ", ToString(x.shape));
  }
  // Both products may be rounded, or either fused with the sum.
  const auto multiply = [&](const Value& u, const Value& v) {
    return Apply(op, kMulAdd, {u, v, 0.0});
  };
  ABSL_ASSIGN_OR_RETURN(Value real, Apply(op, kSub, {multiply(a, cos), multiply(b, sin)}, x.dtype));
  ABSL_ASSIGN_OR_RETURN(Value imaginary,
                        Apply(op, kAdd, {multiply(a, sin), multiply(b, cos)}, x.dtype));
  const int last_axis = x.rank() - 1;
  if (interleaved) {
    ABSL_ASSIGN_OR_RETURN(real, Unsqueeze(op, real, {-1}));
    ABSL_ASSIGN_OR_RETURN(imaginary, Unsqueeze(op, imaginary, {-1}));
  }
  ABSL_ASSIGN_OR_RETURN(
      Value y, ConcatAlong(op, {real, imaginary}, interleaved ? last_axis + 1 : last_axis));
  ABSL_ASSIGN_OR_RETURN(
      y, Reshape(op, y, Concat({x.shape.begin(), x.shape.end() - 1}, {2 * pair_count})));
  if (y.shape == x.shape) return y;
  ABSL_ASSIGN_OR_RETURN(const Value unrotated, Slice(op, x, {{-1, 2 * pair_count}}));
  return ConcatAlong(op, {y, unrotated}, last_axis);
}

}  // namespace verifyop::core
