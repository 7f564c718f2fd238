// Attention and rotary position embedding, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_ATTENTION_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_ATTENTION_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {

// softmax(mask(cap(scale * query key^T))) value
struct AttentionParams {
  struct StageValues {
    Value scores;  // Scaled.
    Value capped;
    Value masked;
    Value weights;
    Value output;
  };

  Value query;  // [..., heads, L, E]
  // [..., heads, S, E] and [..., heads, S, V]. If they have fewer heads than `query`, each head
  // is shared by a group of consecutive query heads.
  Value key;
  Value value;
  // Each broadcasts to [..., heads, L, S]. A float mask is added to the scores. Any other mask
  // excludes the keys at which it is zero.
  std::vector<Value> masks;
  std::optional<double> scale;  // By default 1 / sqrt(E).
  // If given, query i attends to the keys up to i + causal_offset.
  std::optional<int64_t> causal_offset;
  double softcap = 0;                  // If above 0, scores become softcap * tanh(score / softcap).
  Value sinks;                         // See AddSoftmaxWithSinks().
  std::optional<DType> softmax_dtype;  // By default the query's.
  // Whether a query with every key masked produces zeros. Otherwise its output is undefined.
  bool empty_rows_are_zero = false;

  absl::StatusOr<StageValues> Lower(OpLowering& op) const;
};

// Computes the softmax over the last axis of `logits` [..., heads, L, S]. `sinks`, if present,
// holds one more logit for each head, which joins only the denominator.
absl::StatusOr<Value> AddSoftmaxWithSinks(OpLowering& op, const Value& logits, const Value& sinks);

// Returns a bool mask of `shape`, which is [batch, 1, queries, keys], that is true within
// `get_range(batch_index, query_index)`.
absl::StatusOr<Value> MakeKeyRangeMask(OpLowering& op, const Shape& shape,
                                       std::function<ColumnRange(int64_t, int64_t)> get_range);

// Convert between [B, L, heads * E] and [B, heads, L, E].
absl::StatusOr<Value> SplitHeads(OpLowering& op, const Value& x, int64_t head_count);
absl::StatusOr<Value> MergeHeads(OpLowering& op, const Value& x);

// Rotates pairs among the first 2 * P elements of x's last axis. `cos` and `sin`
// broadcast to [..., P]. Pair i is (2i, 2i + 1) if `interleaved`, else (i, i + P).
absl::StatusOr<Value> ApplyRotaryEmbedding(OpLowering& op, const Value& x, const Value& cos,
                                           const Value& sin, bool interleaved);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_ATTENTION_H_
