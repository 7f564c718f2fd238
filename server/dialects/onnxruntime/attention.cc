// ONNX Runtime: Attention, QAttention, MultiHeadAttention and RotaryEmbedding.

#include "server/dialects/steps/attention.h"

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/onnxruntime/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core::onnxruntime {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// The inputs that Attention, QAttention and MultiHeadAttention have in common. Each may be absent.
struct AttentionContext {
  Value padding_mask;
  Value bias;
  Value past_key;
  Value past_value;
  // If set, only this many leading rows of the past are valid, and the present has the past's size.
  std::optional<int64_t> past_length;
};

// Returns a bool tensor that broadcasts to the scores, and is true where a key is not padding.
absl::StatusOr<Value> FindUnpaddedKeys(OpLowering& op, const Value& mask, int64_t batch,
                                       int64_t key_count) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    return Apply(op, kGreater, {Unsqueeze(op, mask, mask.rank() == 2 ? Ints{1, 2} : Ints{1}), 0.0});
  }
  if (mask.rank() != 1 ||
      (mask.size() != batch && mask.size() != 2 * batch && mask.size() != 3 * batch + 2)) {
    return UnimplementedError("a padding mask of shape ", ToString(mask.shape),
                              " is not supported for a batch of ", batch);
  }
  // The vector holds each sequence's end, and then its start if the size is 2 * batch.
  const auto read_bounds = [&](int64_t first) -> absl::StatusOr<Value> {
    ABSL_ASSIGN_OR_RETURN(const Value bounds, Slice(op, mask, {{0, first, first + batch}}));
    return Reshape(op, bounds, {batch, 1, 1, 1});
  };
  ABSL_ASSIGN_OR_RETURN(const Value keys, MakeIndexVector(op, key_count));
  const absl::StatusOr<Value> before_end = Apply(op, kLess, {keys, read_bounds(0)});
  if (mask.size() != 2 * batch) return before_end;
  return Apply(op, kAnd, {before_end, Apply(op, kGreaterEqual, {keys, read_bounds(batch)})});
}

// Prepends the valid rows of `past` to `current`, and returns the present state.
absl::StatusOr<Value> PrependPast(OpLowering& op, const Value& past,
                                  std::optional<int64_t> past_length, Value& current) {
  if (!past.present()) return current;
  if (past.rank() != 4)
    return InvalidArgumentError("a past state of shape ", ToString(past.shape), " needs 4 axes");
  const int64_t length = past_length.value_or(past.shape[2]);
  if (past_length && (length < 0 || length > past.shape[2] - current.shape[2])) {
    return InvalidArgumentError("past_sequence_length is ", length, ", which leaves no room for ",
                                current.shape[2], " new rows in ", ToString(past.shape));
  }
  ABSL_ASSIGN_OR_RETURN(const Value valid_rows, Slice(op, past, {{2, 0, length}}));
  ABSL_ASSIGN_OR_RETURN(current, ConcatAlong(op, {valid_rows, current}, 2));
  if (!past_length) return current;
  ABSL_ASSIGN_OR_RETURN(const Value unused_rows, Slice(op, past, {{2, current.shape[2]}}));
  return ConcatAlong(op, {current, unused_rows}, 2);
}

// `heads` holds the query, the key and the value as [B, heads, L, E]. Returns the output, the
// present key and value, and the masked scores.
absl::StatusOr<std::vector<Value>> AddPaddedAttention(OpLowering& op,
                                                      const std::vector<Value>& heads,
                                                      const AttentionContext& context) {
  if (context.past_key.present() != context.past_value.present())
    return InvalidArgumentError("past_key and past_value must both be present or both be absent");
  AttentionParams attention = {heads[0], heads[1], heads[2], {context.bias}, GetAttentionScale(op)};
  ABSL_ASSIGN_OR_RETURN(const Value present_key,
                        PrependPast(op, context.past_key, context.past_length, attention.key));
  ABSL_ASSIGN_OR_RETURN(const Value present_value,
                        PrependPast(op, context.past_value, context.past_length, attention.value));
  const int64_t key_count = attention.key.shape[2];
  // A single query attends to every key.
  if (op.GetFlag("unidirectional") && attention.query.shape[2] > 1)
    attention.causal_offset = key_count - heads[1].shape[2];
  if (context.padding_mask.present()) {
    ABSL_ASSIGN_OR_RETURN(
        attention.masks.emplace_back(),
        Apply(op, kSelect,
              {FindUnpaddedKeys(op, context.padding_mask, attention.query.shape[0], key_count), 0.0,
               op.GetFloat("mask_filter_value")},
              DType::kF32));
  }
  ABSL_ASSIGN_OR_RETURN(const AttentionParams::StageValues stages, attention.Lower(op));
  ABSL_ASSIGN_OR_RETURN(const Value output, MergeHeads(op, stages.output));
  return std::vector{output, present_key, present_value, stages.masked};
}

// Projects `projection.x` to the query, key and value, and attends. `past` stacks the past key and
// value.
LoweringResult LowerSelfAttention(OpLowering& op, const MatMulBuilder& projection,
                                  const Value& past, AttentionContext context) {
  if (op.GetFlag("do_rotary")) return UnimplementedError("attributes.do_rotary is not supported");
  if (projection.x.rank() != 3 || projection.w.rank() != 2)
    return InvalidArgumentError(op.DescribeInput(0), " must have 3 axes, and the weights 2");
  ABSL_ASSIGN_OR_RETURN(const int64_t head_count, op.GetSize("num_heads", 1));
  ABSL_ASSIGN_OR_RETURN(const Value projected, projection.Lower(op));
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, op.HasAttribute("qkv_hidden_sizes")
                                              ? op.ResolvePerAxis("qkv_hidden_sizes", 3, 1)
                                              : Ints(3, projected.shape[2] / 3));
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> heads, SplitAlong(op, projected, 2, sizes));
  for (Value& part : heads) {
    ABSL_ASSIGN_OR_RETURN(part, SplitHeads(op, part, head_count));
  }
  if (past.present()) {
    if (past.rank() != 5 || past.shape[0] != 2)
      return InvalidArgumentError("past has shape ", ToString(past.shape),
                                  ", but must be [2, batch, heads, length, size]");
    ABSL_ASSIGN_OR_RETURN(const std::vector<Value> states, Unstack(op, past, 0));
    context.past_key = states[0];
    context.past_value = states[1];
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> outputs, AddPaddedAttention(op, heads, context));
  if (!op.IsOutputRequested(1)) return outputs[0];
  ABSL_ASSIGN_OR_RETURN(const Value present, Stack(op, {outputs[1], outputs[2]}, 0));
  return OpOutputs({outputs[0], present});
}

LoweringResult LowerProjectedAttention(OpLowering& op) {
  AttentionContext context = {.padding_mask = op.input(3), .bias = op.input(5)};
  if (op.GetFlag("past_present_share_buffer")) {
    ABSL_ASSIGN_OR_RETURN(context.past_length, op.ReadInputInt(6));
  }
  return LowerSelfAttention(op, {op.input(0), op.input(1), op.input(2)}, op.input(4), context);
}

LoweringResult LowerQuantizedAttention(OpLowering& op) {
  MatMulBuilder projection = {.bias = op.input(2)};
  ABSL_ASSIGN_OR_RETURN(projection.x, DequantizeAlong(op, op.input(0), op.input(3), op.input(6)));
  ABSL_ASSIGN_OR_RETURN(projection.w, DequantizeAlong(op, op.input(1), op.input(4), op.input(7)));
  return LowerSelfAttention(op, projection, op.input(8), {.padding_mask = op.input(5)});
}

// Splits `packed` [B, L, heads, count, E] into `count` tensors [B, heads, L, E].
absl::StatusOr<std::vector<Value>> UnpackHeads(OpLowering& op, const Value& packed) {
  ABSL_ASSIGN_OR_RETURN(const Value transposed, Transpose(op, packed, {3, 0, 2, 1, 4}));
  return Unstack(op, transposed, 0);
}

// Returns MultiHeadAttention's query, key and value as [B, heads, L, E], with their biases added.
absl::StatusOr<std::vector<Value>> ReadMultiHeadOperands(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t head_count, op.GetSize("num_heads", 1));
  const Value& bias = op.input(3);
  std::vector<Value> heads;
  int64_t bias_offset = 0;
  for (size_t index = 0; heads.size() < 3; ++index) {
    Value x = op.input(index);
    if (x.rank() == 5 && !bias.present() && x.shape[3] == 3 - std::ssize(heads)) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<Value> unpacked, UnpackHeads(op, x));
      heads.insert(heads.end(), unpacked.begin(), unpacked.end());
    } else if (x.rank() == 4 && index > 0) {
      heads.push_back(x);  // A cached projection already includes its bias.
    } else if (x.rank() == 3) {
      if (bias.present()) {
        ABSL_ASSIGN_OR_RETURN(const Value part, SliceBySize(op, bias, {bias_offset}, {x.shape[2]}));
        ABSL_ASSIGN_OR_RETURN(x, ScaleAndShift(op, x, {}, part));
        bias_offset += x.shape[2];
      }
      ABSL_ASSIGN_OR_RETURN(heads.emplace_back(), SplitHeads(op, x, head_count));
    } else {
      return InvalidArgumentError(op.DescribeInput(index),
                                  " must be [batch, length, hidden size], a key or value with 4 "
                                  "axes, or packed with 5 axes and no bias");
    }
  }
  return heads;
}

LoweringResult LowerMultiHeadAttention(OpLowering& op) {
  if (op.input(9).present()) return UnimplementedError("cache_indirection is not supported");
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> heads, ReadMultiHeadOperands(op));
  AttentionContext context = {op.input(4), op.input(5), op.input(6), op.input(7)};
  if (op.input(8).present()) {
    ABSL_ASSIGN_OR_RETURN(context.past_length, op.ReadInputInt(8));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> outputs, AddPaddedAttention(op, heads, context));
  return KeepRequestedOutputs(op, outputs);
}

LoweringResult LowerVendorRotaryEmbedding(OpLowering& op) {
  if (op.GetFlag("is_packed_batching"))
    return UnimplementedError("attributes.is_packed_batching is not supported");
  const Value& x = op.input(0);
  const Value& cos = op.input(2);
  if (x.rank() < 3 || x.rank() > 4 || cos.rank() != 2 || cos.size() == 0)
    return InvalidArgumentError(op.DescribeInput(0), " must have 3 or 4 axes, and ",
                                op.DescribeInput(2), " must be [positions, pairs]");
  Value positions = op.input(1);
  if (positions.rank() < 2) {
    ABSL_ASSIGN_OR_RETURN(
        positions, MakeConsecutivePositions(op, positions, x.shape[0], x.shape[x.rank() - 2]));
  }
  const int64_t head_count =
      op.GetInt("num_heads") != 0 ? op.GetInt("num_heads") : x.shape.back() / (2 * cos.shape[1]);
  return AddStandardOp(op, "RotaryEmbedding", {x, cos, op.input(3), positions},
                       Attributes{{"interleaved", op.GetFlag("interleaved")},
                                  {"num_heads", head_count},
                                  {"rotary_embedding_dim", op.GetInt("rotary_embedding_dim")}});
}

}  // namespace

OpTable MakeAttentionOps() {
  const AttributeDefs common = {{"mask_filter_value", kFloat, -10000.0},
                                {"num_heads", kInt, kRequired},
                                {"scale", kFloat, 0.0},
                                {"unidirectional", kFlag, false}};
  const AttributeDefs projected =
      common + AttributeDefs{{"do_rotary", kFlag, false},
                             {"past_present_share_buffer", kFlag, false},
                             {"qkv_hidden_sizes", kInts},
                             {"rotary_embedding_dim", kIgnored}};
  const AttributeDefs rotary = {{"interleaved", kFlag, false},
                                {"is_packed_batching", kFlag, false},
                                {"num_heads", kInt, 0},
                                {"rotary_embedding_dim", kInt, 0},
                                {"scale", kIgnored}};
  return {
      {"Attention",
       {"input", "weights", "bias?", "mask_index?", "past?", "attention_bias?",
        "past_sequence_length?"},
       projected,
       LowerProjectedAttention},
      WithRole(OpRole::kQuantizedKernel,
               {"QAttention",
                {"input", "weight", "bias", "input_scale", "weight_scale", "mask_index?",
                 "input_zero_point?", "weight_zero_point?", "past?"},
                projected,
                LowerQuantizedAttention}),
      {"MultiHeadAttention",
       {"query", "key?", "value?", "bias?", "key_padding_mask?", "attention_bias?", "past_key?",
        "past_value?", "past_sequence_length?", "cache_indirection?"},
       common,
       LowerMultiHeadAttention},
      {"RotaryEmbedding",
       {"input", "position_ids", "cos_cache", "sin_cache"},
       rotary,
       LowerVendorRotaryEmbedding},
  };
}

}  // namespace verifyop::core::onnxruntime
