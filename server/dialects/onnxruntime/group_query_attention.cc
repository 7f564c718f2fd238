// ONNX Runtime: GroupQueryAttention, with its rotary embedding and its key-value cache.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/onnxruntime/shared.h"
#include "server/dialects/steps/attention.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/quantize.h"

namespace verifyop::core::onnxruntime {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// The indices of the operator's inputs. The query's, key's and value's variants are consecutive.
namespace gqa_input {
constexpr size_t kPastKey = 3;
constexpr size_t kLastPositions = 5;
constexpr size_t kTotalLength = 6;
constexpr size_t kCos = 7;
constexpr size_t kSin = 8;
constexpr size_t kPositionIds = 9;
constexpr size_t kBias = 10;
constexpr size_t kSinks = 11;
constexpr size_t kKeyScale = 12;
constexpr size_t kQueryNorm = 14;
}  // namespace gqa_input

// The absolute token positions of one batch entry.
struct SequencePositions {
  int64_t first_past = 0;     // Of row 0 of the past cache.
  int64_t first_present = 0;  // Of row 0 of the present cache.
  int64_t first_query = 0;
  int64_t first_new_key = 0;
  int64_t end = 0;  // After the last token that is not padding.
};

struct CacheLayout {
  // Returns the row that holds `position` in the concatenation of the past cache and the new rows.
  int64_t GetSourceRow(const SequencePositions& sequence, int64_t position) const {
    return position < sequence.first_new_key ? position - sequence.first_past
                                             : past_capacity + position - sequence.first_new_key;
  }
  // Returns the position of the attended key `index`. Padding repeats the last key.
  int64_t GetKeyPosition(int64_t batch_index, int64_t index) const {
    return std::min(sequences[batch_index].first_past + index, sequences[batch_index].end - 1);
  }

  std::vector<SequencePositions> sequences;
  int64_t past_capacity = 0;
  int64_t present_capacity = 0;
  int64_t new_key_count = 0;
  int64_t key_count = 0;  // The most keys that a batch entry attends to.
  bool is_first_prompt = false;
};

// Returns how many of the first `token_count` tokens a sliding-window cache has evicted. When full,
// it evicts all tokens that are outside the window.
int64_t CountEvictedTokens(const OpLowering& op, int64_t capacity, int64_t token_count) {
  if (!op.GetFlag("sliding_window_cache") || token_count <= capacity) return 0;
  const int64_t step = capacity - op.GetInt("local_window_size") + 1;
  return (token_count - capacity + step - 1) / step * step;
}

absl::StatusOr<CacheLayout> ReadCacheLayout(OpLowering& op, const Value& query, const Value& key) {
  const Value& past = op.input(gqa_input::kPastKey);
  const int64_t query_count = query.shape[2];
  ABSL_ASSIGN_OR_RETURN(const Ints last_positions, op.ReadInputInts(gqa_input::kLastPositions));
  ABSL_ASSIGN_OR_RETURN(const int64_t total_length, op.ReadInputInt(gqa_input::kTotalLength));
  if (std::ssize(last_positions) != query.shape[0] || total_length > INT32_MAX)
    return InvalidArgumentError("seqlens_k must have one value for each of the ", query.shape[0],
                                " batch entries, and total_sequence_length must fit in int32");
  if (past.present() && past.rank() != 4)
    return InvalidArgumentError(op.DescribeInput(gqa_input::kPastKey), " must have 4 axes");
  CacheLayout layout = {.past_capacity = past.present() ? past.shape[2] : 0,
                        .new_key_count = key.shape[2],
                        .is_first_prompt = total_length == query_count};
  const bool evicts = op.GetFlag("sliding_window_cache");
  const int64_t window = op.GetInt("local_window_size");
  if (evicts && (window < 1 || window > layout.past_capacity))
    return op.InvalidAttributeError("local_window_size",
                                    "a sliding-window cache needs 1 to its capacity");
  layout.present_capacity = std::max(layout.past_capacity, evicts ? 0 : total_length);
  for (const int64_t last_position : last_positions) {
    SequencePositions sequence = {.end = last_position + 1};
    // A first prompt is padded on the right.
    if (!layout.is_first_prompt) sequence.first_query = sequence.end - query_count;
    // Without new keys, the operator reads another layer's cache.
    sequence.first_new_key = layout.new_key_count == 0 ? sequence.end : sequence.first_query;
    sequence.first_past = CountEvictedTokens(op, layout.past_capacity, sequence.first_new_key);
    sequence.first_present = CountEvictedTokens(op, layout.past_capacity, sequence.end);
    if (last_position < 0 || last_position >= total_length || sequence.first_query < 0 ||
        sequence.first_new_key - sequence.first_past > layout.past_capacity ||
        sequence.end - sequence.first_new_key > layout.new_key_count) {
      return InvalidArgumentError("seqlens_k holds ", last_position, ", which does not fit ",
                                  query_count, " queries, ", layout.new_key_count, " new keys, ",
                                  layout.past_capacity, " past keys and total_sequence_length ",
                                  total_length);
    }
    layout.key_count = std::max(layout.key_count, sequence.end - sequence.first_past);
    layout.sequences.push_back(sequence);
  }
  return layout;
}

// Returns the [batch, width] tensor of `get_index(layout, batch_index, column)`.
absl::StatusOr<Value> MakeBatchIndices(
    OpLowering& op, const CacheLayout& layout, int64_t width,
    std::function<int64_t(const CacheLayout&, int64_t, int64_t)> get_index) {
  return AddLazyConstant(
      op, {std::ssize(layout.sequences), width}, DType::kI64,
      [layout, width, get_index = std::move(get_index)](int64_t index) {
        return static_cast<double>(get_index(layout, index / width, index % width));
      });
}

// Returns the query, key and value as [B, heads, L, E].
absl::StatusOr<std::vector<Value>> ReadGroupedOperands(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t head_count, op.GetSize("num_heads", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t kv_head_count, op.GetSize("kv_num_heads", 1));
  if (head_count % kv_head_count != 0)
    return op.InvalidAttributeError("kv_num_heads", "it must divide num_heads");
  const Ints head_counts = {head_count, kv_head_count, kv_head_count};
  if (!op.input(1).present() && !op.input(2).present()) {
    ABSL_ASSIGN_OR_RETURN(const Value packed,
                          SplitHeads(op, op.input(0), head_count + 2 * kv_head_count));
    return SplitAlong(op, packed, 1, head_counts);
  }
  std::vector<Value> heads(3);
  for (size_t i = 0; i < heads.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(heads[i], SplitHeads(op, op.input(i), head_counts[i]));
  }
  if (heads[1].shape != heads[2].shape || heads[1].shape[0] != heads[0].shape[0])
    return InvalidArgumentError(op.DescribeInput(1), " and ", op.DescribeInput(2),
                                " must have the same shape, and the query's batch size");
  return heads;
}

absl::StatusOr<Value> ReadRotaryPositions(OpLowering& op, const CacheLayout& layout,
                                          int64_t query_count) {
  const Value& position_ids = op.input(gqa_input::kPositionIds);
  if (!position_ids.present()) {
    return MakeBatchIndices(op, layout, query_count,
                            [](const CacheLayout& cache, int64_t batch_index, int64_t query) {
                              return cache.sequences[batch_index].first_query + query;
                            });
  }
  if (!layout.is_first_prompt) return position_ids;
  ABSL_ASSIGN_OR_RETURN(const Value first_id, Slice(op, position_ids, {{0, 0, 1}, {1, 0, 1}}));
  return MakeConsecutivePositions(op, first_id, std::ssize(layout.sequences), query_count);
}

// Applies the optional RMS normalization and rotary embedding to `x`, the query or the key.
absl::StatusOr<Value> NormalizeAndRotate(OpLowering& op, Value x, const Value& norm_weight,
                                         const CacheLayout& layout) {
  if (x.size() == 0) return x;
  if (norm_weight.present()) {
    ABSL_ASSIGN_OR_RETURN(x,
                          AddStandardOp(op, "RMSNormalization", {x, norm_weight},
                                        Attributes{{"epsilon", op.GetFloat("qk_norm_epsilon")}}));
  }
  if (!op.GetFlag("do_rotary")) return x;
  const Value& cos = op.input(gqa_input::kCos);
  if (cos.rank() != 2)
    return InvalidArgumentError("do_rotary needs a cos_cache of shape [positions, pairs]");
  ABSL_ASSIGN_OR_RETURN(const Value positions, ReadRotaryPositions(op, layout, x.shape[2]));
  return AddStandardOp(op, "RotaryEmbedding", {x, cos, op.input(gqa_input::kSin), positions},
                       Attributes{{"interleaved", op.GetFlag("rotary_interleaved")},
                                  {"rotary_embedding_dim", 2 * cos.shape[1]}});
}

// Appends `rows`, the new keys (`cache_index` 0) or values (1), to their cache. Replaces `rows` by
// those that the queries attend to, and returns the present cache.
absl::StatusOr<Value> UpdateCache(OpLowering& op, size_t cache_index, const CacheLayout& layout,
                                  Value& rows) {
  const Value& past = op.input(gqa_input::kPastKey + cache_index);
  const DType float_dtype = rows.dtype;
  if (layout.past_capacity > 0 && !past.present())
    return InvalidArgumentError("past_key and past_value must both be present or both be absent");
  ABSL_RETURN_IF_ERROR(
      CheckInputShape(op, gqa_input::kPastKey + cache_index,
                      {rows.shape[0], rows.shape[1], layout.past_capacity, rows.shape[3]}));
  Value scale;
  if (!op.AttributeEquals(cache_index == 0 ? "k_quant_type" : "v_quant_type", "NONE")) {
    scale = op.input(gqa_input::kKeyScale + cache_index);
    if (!scale.present())
      return InvalidArgumentError("a quantized cache needs k_scale and v_scale");
    ABSL_ASSIGN_OR_RETURN(
        scale,
        Reshape(op, scale, scale.size() == 1 ? Shape() : Shape{rows.shape[1], 1, rows.shape[3]}));
    // The kernels multiply by the scale's reciprocal.
    ABSL_ASSIGN_OR_RETURN(rows, Apply(op, kMul, {rows, Apply(op, kReciprocal, {scale})}));
    ABSL_ASSIGN_OR_RETURN(rows,
                          Apply(op, {kQuantize, INT8_MIN, INT8_MAX}, {rows, 0.0}, DType::kI8));
  }
  if (past.present()) {
    ABSL_ASSIGN_OR_RETURN(rows, ConcatAlong(op, {past, rows}, 2));
  }
  // An unused row is zero in a new buffer and unchanged in a shared one, so it gets an index that
  // is out of range, which leaves it undefined.
  ABSL_ASSIGN_OR_RETURN(
      const Value present_indices,
      MakeBatchIndices(op, layout, layout.present_capacity,
                       [](const CacheLayout& cache, int64_t batch_index, int64_t row) {
                         const SequencePositions& sequence = cache.sequences[batch_index];
                         return cache.GetSourceRow(sequence, sequence.first_present + row);
                       }));
  ABSL_ASSIGN_OR_RETURN(const Value present, GatherAlong(op, rows, present_indices, 2, 1));
  ABSL_ASSIGN_OR_RETURN(
      const Value key_indices,
      MakeBatchIndices(op, layout, layout.key_count,
                       [](const CacheLayout& cache, int64_t batch_index, int64_t key) {
                         return cache.GetSourceRow(cache.sequences[batch_index],
                                                   cache.GetKeyPosition(batch_index, key));
                       }));
  ABSL_ASSIGN_OR_RETURN(rows, GatherAlong(op, rows, key_indices, 2, 1));
  if (scale.present()) {
    ABSL_ASSIGN_OR_RETURN(rows, Dequantize(op, rows, {scale}, float_dtype));
  }
  return present;
}

// Returns attention_bias, whose columns are absolute positions, for the attended keys.
absl::StatusOr<Value> ReadPositionBias(OpLowering& op, const CacheLayout& layout) {
  Value bias = op.input(gqa_input::kBias);
  if (!bias.present()) return bias;
  const auto exceeds_bias = [&](const SequencePositions& sequence) {
    return sequence.end > bias.shape[3];
  };
  if (bias.rank() != 4 || std::ranges::any_of(layout.sequences, exceeds_bias))
    return InvalidArgumentError(op.DescribeInput(gqa_input::kBias),
                                " must be [batch, heads, queries, total_sequence_length]");
  ABSL_ASSIGN_OR_RETURN(bias, Broadcast(op, bias, {std::ssize(layout.sequences), 1, 1, 1}));
  ABSL_ASSIGN_OR_RETURN(const Value columns, MakeBatchIndices(op, layout, layout.key_count,
                                                              &CacheLayout::GetKeyPosition));
  return GatherAlong(op, bias, columns, 3, 1);
}

absl::StatusOr<Value> MakeVisibilityMask(OpLowering& op, const CacheLayout& layout,
                                         int64_t query_count) {
  ABSL_ASSIGN_OR_RETURN(const int64_t window, op.GetSize("local_window_size", -1));
  const auto get_range = [sequences = layout.sequences, window, is_causal = op.GetFlag("causal")](
                             int64_t batch_index, int64_t query) {
    const SequencePositions& sequence = sequences[batch_index];
    const int64_t end =
        (is_causal ? std::min(sequence.first_query + query + 1, sequence.end) : sequence.end) -
        sequence.first_past;
    return ColumnRange{window < 0 ? 0 : end - window, end};
  };
  return MakeKeyRangeMask(op, {std::ssize(layout.sequences), 1, query_count, layout.key_count},
                          get_range);
}

LoweringResult LowerGroupQueryAttention(OpLowering& op) {
  const Value& past_key = op.input(gqa_input::kPastKey);
  if (!op.AttributeEquals("k_quant_type", "NONE") &&
      (op.GetInt("kv_cache_bit_width") != 8 ||
       (past_key.present() && past_key.dtype != DType::kI8)))
    return UnimplementedError("a quantized cache is supported only as int8");
  if (op.GetInt("qk_output") != 0)
    return UnimplementedError("attributes.qk_output is not supported");
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> heads, ReadGroupedOperands(op));
  ABSL_ASSIGN_OR_RETURN(const CacheLayout layout, ReadCacheLayout(op, heads[0], heads[1]));
  AttentionParams attention = {.value = heads[2],
                               .scale = GetAttentionScale(op),
                               .softcap = op.GetFloat("softcap"),
                               .sinks = op.input(gqa_input::kSinks)};
  if (!attention.sinks.present() && op.GetInt("smooth_softmax") == 1)
    attention.sinks = op.AddConstant(Tensor::FromValues(heads[0].dtype, {}, {0}));
  ABSL_ASSIGN_OR_RETURN(attention.query,
                        NormalizeAndRotate(op, heads[0], op.input(gqa_input::kQueryNorm), layout));
  ABSL_ASSIGN_OR_RETURN(
      attention.key, NormalizeAndRotate(op, heads[1], op.input(gqa_input::kQueryNorm + 1), layout));
  ABSL_ASSIGN_OR_RETURN(const Value present_key, UpdateCache(op, 0, layout, attention.key));
  ABSL_ASSIGN_OR_RETURN(const Value present_value, UpdateCache(op, 1, layout, attention.value));
  ABSL_ASSIGN_OR_RETURN(attention.masks.emplace_back(), ReadPositionBias(op, layout));
  ABSL_ASSIGN_OR_RETURN(attention.masks.emplace_back(),
                        MakeVisibilityMask(op, layout, heads[0].shape[2]));
  ABSL_ASSIGN_OR_RETURN(const AttentionParams::StageValues stages, attention.Lower(op));
  ABSL_ASSIGN_OR_RETURN(const Value output, MergeHeads(op, stages.output));
  return KeepRequestedOutputs(op, {output, present_key, present_value});
}

}  // namespace

OpTable MakeGroupQueryAttentionOps() {
  const std::vector<std::string> quantization_types = {"NONE", "PER_TENSOR", "PER_CHANNEL"};
  const AttributeDefs attributes = {{"causal", kFlag, true},
                                    {"do_rotary", kFlag, false},
                                    {"k_quant_type", kString, "NONE", quantization_types},
                                    {"kv_cache_bit_width", kInt, 0},
                                    {"kv_num_heads", kInt, kRequired},
                                    {"local_window_size", kInt, -1},
                                    {"num_heads", kInt, kRequired},
                                    {"qk_norm_epsilon", kFloat, double{1e-6F}},
                                    {"qk_output", kInt, 0},
                                    {"rotary_interleaved", kFlag, false},
                                    {"scale", kFloat, 0.0},
                                    {"sliding_window_cache", kFlag, false},
                                    {"smooth_softmax", kInt, -1},
                                    {"softcap", kFloat, 0.0},
                                    {"v_quant_type", kString, "NONE", quantization_types}};
  return {{"GroupQueryAttention",
           {"query", "key?", "value?", "past_key?", "past_value?", "seqlens_k",
            "total_sequence_length", "cos_cache?", "sin_cache?", "position_ids?", "attention_bias?",
            "head_sink?", "k_scale?", "v_scale?", "q_norm_weight?", "k_norm_weight?"},
           attributes,
           LowerGroupQueryAttention}};
}

}  // namespace verifyop::core::onnxruntime
