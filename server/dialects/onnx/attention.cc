// ONNX: Attention and RotaryEmbedding.

#include "server/dialects/steps/attention.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/copy.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Returns input `index` as [B, heads, L, E].
absl::StatusOr<Value> ReadHeadInput(OpLowering& op, size_t index,
                                    std::string_view head_count_attribute) {
  const Value& x = op.input(index);
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || !op.HasAttribute(head_count_attribute))
    return InvalidArgumentError(op.DescribeInput(index),
                                " must have 4 axes, or 3 and the attribute ", head_count_attribute);
  ABSL_ASSIGN_OR_RETURN(const int64_t head_count, op.GetSize(head_count_attribute, 1));
  return SplitHeads(op, x, head_count);
}

absl::StatusOr<Value> RestoreInputLayout(OpLowering& op, const Value& y) {
  return op.input(0).rank() == 4 ? y : MergeHeads(op, y);
}

// Appends input `index` (K or V) to past_key or past_value, if present.
absl::StatusOr<Value> ConcatWithPast(OpLowering& op, size_t index) {
  ABSL_ASSIGN_OR_RETURN(const Value current, ReadHeadInput(op, index, "kv_num_heads"));
  const Value& past = op.input(index + 3);
  if (!past.present()) return current;
  if (past.rank() != 4)
    return InvalidArgumentError(op.DescribeInput(index + 3), " must have 4 axes");
  return ConcatAlong(op, {past, current}, 2);
}

// Integer masks are additive, like float masks. Keys beyond the mask's length are masked out.
absl::StatusOr<Value> ReadAttentionMask(OpLowering& op, int64_t key_count) {
  Value mask = op.input(3);
  if (!mask.present()) return mask;
  const bool is_additive = mask.dtype != DType::kBool;
  if (is_additive && !IsFloat(mask.dtype)) {
    ABSL_ASSIGN_OR_RETURN(mask, Cast(op, mask, DType::kF32));
  }
  if (mask.rank() == 0 || mask.shape.back() >= key_count) return mask;
  Shape ends(mask.shape.size());
  ends.back() = key_count - mask.shape.back();
  const Value masked_value =
      op.AddConstant(Tensor::FromValues(mask.dtype, {}, {is_additive ? -kInf : 0}));
  return op.AddStep(Pad::Create(mask.shape, Shape(ends.size()), ends), {mask, masked_value});
}

// Returns the number of keys that a query may attend to on one side of its own position.
absl::StatusOr<int64_t> ReadWindowSize(const OpLowering& op, std::string_view name) {
  constexpr int64_t kUnbounded = int64_t{1} << 60;
  if (!op.HasAttribute(name) || op.GetInt(name) == -1) return kUnbounded;
  return op.GetSize(name, -1);
}

// Masks the keys that is_causal, the window or nonpad_kv_seqlen exclude. The queries come after
// past_key, or else are the last of the keys that nonpad_kv_seqlen counts.
absl::Status AddPositionMask(OpLowering& op, AttentionParams& attention) {
  const int64_t query_count = attention.query.shape[2];
  const int64_t key_count = attention.key.shape[2];
  ABSL_ASSIGN_OR_RETURN(const int64_t left, ReadWindowSize(op, "left_window_size"));
  ABSL_ASSIGN_OR_RETURN(int64_t right, ReadWindowSize(op, "right_window_size"));
  if (op.GetFlag("is_causal")) right = 0;
  const int64_t past_count = op.input(4).present() ? op.input(4).shape[2] : 0;
  const bool has_lengths = op.input(6).present();
  if (!has_lengths && left >= past_count + query_count) {
    if (right < key_count) attention.causal_offset = past_count + right;
    return absl::OkStatus();
  }
  Ints lengths = {key_count};
  if (has_lengths) {
    if (op.input(4).present())
      return InvalidArgumentError("nonpad_kv_seqlen cannot be combined with past_key");
    ABSL_ASSIGN_OR_RETURN(lengths, op.ReadInputInts(6));
  }
  const auto get_range = [=](int64_t batch, int64_t query) {
    const int64_t position = query + (has_lengths ? lengths[batch] - query_count : past_count);
    return ColumnRange{position - left, std::min(position + right + 1, lengths[batch])};
  };
  ABSL_ASSIGN_OR_RETURN(
      attention.masks.emplace_back(),
      MakeKeyRangeMask(op, {std::ssize(lengths), 1, query_count, key_count}, get_range));
  return absl::OkStatus();
}

LoweringResult LowerAttention(OpLowering& op) {
  if (op.input(4).present() != op.input(5).present())
    return InvalidArgumentError("past_key and past_value must both be present or both be absent");
  AttentionParams attention = {.softcap = op.GetFloat("softcap"), .empty_rows_are_zero = true};
  ABSL_ASSIGN_OR_RETURN(attention.query, ReadHeadInput(op, 0, "q_num_heads"));
  ABSL_ASSIGN_OR_RETURN(attention.key, ConcatWithPast(op, 1));
  ABSL_ASSIGN_OR_RETURN(attention.value, ConcatWithPast(op, 2));
  ABSL_ASSIGN_OR_RETURN(attention.masks.emplace_back(),
                        ReadAttentionMask(op, attention.key.shape[2]));
  ABSL_RETURN_IF_ERROR(AddPositionMask(op, attention));
  if (op.HasAttribute("scale")) attention.scale = op.GetFloat("scale");
  if (op.HasAttribute("softmax_precision")) {
    ABSL_ASSIGN_OR_RETURN(attention.softmax_dtype, onnx::ReadDType(op, "softmax_precision"));
  }
  const int64_t mode = op.GetInt("qk_matmul_output_mode");
  if (mode < 0 || mode > 3)
    return op.InvalidAttributeError("qk_matmul_output_mode", "it must be from 0 to 3");

  ABSL_ASSIGN_OR_RETURN(const AttentionParams::StageValues stages, attention.Lower(op));
  ABSL_ASSIGN_OR_RETURN(const Value y, RestoreInputLayout(op, stages.output));
  const std::array stage_by_mode = {stages.scores, stages.capped, stages.masked, stages.weights};
  return OpOutputs({y, attention.key, attention.value, stage_by_mode[mode]});
}

// Returns the cos or sin cache at input `index` as [B, 1, L, pair_count].
absl::StatusOr<Value> ReadRotaryCache(OpLowering& op, size_t index, int64_t pair_count) {
  Value cache = op.input(index);
  const bool has_position_ids = op.input(3).present();
  if (cache.rank() != (has_position_ids ? 2 : 3) || cache.shape.back() != pair_count) {
    return InvalidArgumentError(op.DescribeInput(index), " must be [",
                                has_position_ids ? "positions" : "batch, length", ", ", pair_count,
                                "]");
  }
  if (has_position_ids) {
    ABSL_ASSIGN_OR_RETURN(cache, GatherAlong(op, cache, op.input(3), 0));
  }
  return Unsqueeze(op, cache, {-3});
}

LoweringResult LowerRotaryEmbedding(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadHeadInput(op, 0, "num_heads"));
  ABSL_ASSIGN_OR_RETURN(const int64_t rotary_dim, op.GetSize("rotary_embedding_dim", 0));
  const int64_t pair_count = (rotary_dim > 0 ? rotary_dim : x.shape[3]) / 2;
  ABSL_ASSIGN_OR_RETURN(const Value cos, ReadRotaryCache(op, 1, pair_count));
  ABSL_ASSIGN_OR_RETURN(const Value sin, ReadRotaryCache(op, 2, pair_count));
  ABSL_ASSIGN_OR_RETURN(const Value y,
                        ApplyRotaryEmbedding(op, x, cos, sin, op.GetFlag("interleaved")));
  return RestoreInputLayout(op, y);
}

}  // namespace

OpTable MakeOnnxAttentionOps() {
  const AttributeDefs attention = {{"is_causal", kFlag, false}, {"kv_num_heads", kInt},
                                   {"q_num_heads", kInt},       {"qk_matmul_output_mode", kInt, 0},
                                   {"scale", kFloat},           {"softcap", kFloat, 0.0},
                                   {"softmax_precision", kInt}};
  const AttributeDefs rotary = {
      {"interleaved", kFlag, false}, {"num_heads", kInt}, {"rotary_embedding_dim", kInt, 0}};
  const AttributeDefs window = {{"left_window_size", kInt, -1}, {"right_window_size", kInt, -1}};
  const std::vector<std::string> inputs = {
      "Q", "K", "V", "attn_mask?", "past_key?", "past_value?", "nonpad_kv_seqlen?"};
  return {
      {"Attention", inputs, attention, LowerAttention, 23},
      {"Attention", inputs, attention + window, LowerAttention, 25},
      {"RotaryEmbedding",
       {"X", "cos_cache", "sin_cache", "position_ids?"},
       rotary,
       LowerRotaryEmbedding,
       23},
  };
}

}  // namespace verifyop::core
