// ONNX: LinearAttention, a recurrence whose state is a matrix for each head.

#include <cmath>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/scan.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

class LinearAttentionLowering {
 public:
  explicit LinearAttentionLowering(OpLowering& op) : op_(op) {}

  LoweringResult Lower() {
    ABSL_RETURN_IF_ERROR(ReadSizes());
    ABSL_ASSIGN_OR_RETURN(const ScanOperands operands, ReadOperands());
    ABSL_ASSIGN_OR_RETURN(const ScanResults results,
                          Scan(op_, operands, [&](OpLowering& body, const ScanOperands& token) {
                            return LowerToken(body, token);
                          }));
    const double scale = op_.GetFloat("scale") != 0 ? op_.GetFloat("scale")
                                                    : 1 / std::sqrt(static_cast<double>(key_size_));
    ABSL_ASSIGN_OR_RETURN(Value y, Transpose(op_, results.outputs[0], {1, 0, 2, 3, 4}));
    ABSL_ASSIGN_OR_RETURN(y, Reshape(op_, y, {batch_, length_, ElementCount(y.shape, 2)}));
    ABSL_ASSIGN_OR_RETURN(y, Apply(op_, {kAffine, scale}, {y}, op_.input(0).dtype));
    std::vector outputs = {y, results.states[0]};
    if (results.outputs.size() > 1) {
      ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(),
                            Transpose(op_, results.outputs[1], {1, 0, 2, 3, 4}));
    }
    return OpOutputs(outputs);
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };

  absl::Status ReadSizes() {
    for (const Input index : {kQuery, kKey, kValue, kDecay, kBeta}) {
      const Value& input = op_.input(index);
      if (!input.present()) continue;
      ABSL_RETURN_IF_ERROR(RequireFloat(input));
      if (input.rank() != 3 || input.shape[2] == 0)
        return InvalidArgumentError(op_.DescribeInput(index), " must be [B, T, heads * size]");
    }
    const std::string& rule = op_.GetString("update_rule");
    if (op_.input(kDecay).present() != rule.contains("gated") ||
        op_.input(kBeta).present() != rule.contains("delta")) {
      return op_.InvalidAttributeError(
          "update_rule", "exactly the gated rules take decay, and exactly the delta rules beta");
    }
    ABSL_ASSIGN_OR_RETURN(query_heads_, op_.GetSize("q_num_heads", 1));
    ABSL_ASSIGN_OR_RETURN(key_heads_, op_.GetSize("kv_num_heads", 1));
    ABSL_ASSIGN_OR_RETURN(state_heads_,
                          op_.HasAttribute("v_num_heads") ? op_.GetSize("v_num_heads", 0) : 0);
    if (query_heads_ % key_heads_ != 0 || state_heads_ % key_heads_ != 0 ||
        (state_heads_ > 0 && query_heads_ != key_heads_)) {
      return InvalidArgumentError(
          "q_num_heads and v_num_heads must be multiples of kv_num_heads, and with v_num_heads, "
          "q_num_heads must equal kv_num_heads");
    }
    if (state_heads_ == 0) state_heads_ = key_heads_;
    batch_ = op_.input(kQuery).shape[0];
    length_ = op_.input(kQuery).shape[1];
    key_size_ = op_.input(kQuery).shape[2] / query_heads_;
    value_size_ = op_.input(kValue).shape[2] / state_heads_;
    return absl::OkStatus();
  }

  // Returns input `index` as [T, B, state heads, rows, columns]. It has `head_count` heads, which
  // adjacent state heads share.
  absl::StatusOr<Value> SplitHeads(Input index, int64_t head_count, int64_t rows, int64_t columns) {
    const Value& input = op_.input(index);
    const Shape shape = {batch_, length_, head_count, rows, columns};
    if (!IsValidShape(shape) || input.shape != Shape{batch_, length_, ElementCount(shape, 2)}) {
      return InvalidArgumentError(op_.DescribeInput(index), " does not fit ",
                                  op_.DescribeInput(kQuery), " and the numbers of heads");
    }
    ABSL_ASSIGN_OR_RETURN(Value heads, Reshape(op_, input, shape));
    ABSL_ASSIGN_OR_RETURN(heads, Transpose(op_, heads, {1, 0, 2, 3, 4}));
    return head_count == state_heads_ ? heads
                                      : RepeatInterleave(op_, heads, 2, state_heads_ / head_count);
  }

  // The sequences are the query, the key, the value, then the decay and beta if they are present.
  absl::StatusOr<ScanOperands> ReadOperands() {
    std::vector sequences = {SplitHeads(kQuery, key_heads_, query_heads_ / key_heads_, key_size_),
                             SplitHeads(kKey, key_heads_, key_size_, 1),
                             SplitHeads(kValue, state_heads_, 1, value_size_)};
    if (const Value& decay = op_.input(kDecay); decay.present()) {
      const int64_t rows = decay.shape[2] == state_heads_ ? 1 : key_size_;
      sequences.push_back(Apply(op_, kExp, {SplitHeads(kDecay, state_heads_, rows, 1)}));
    }
    if (const Value& beta = op_.input(kBeta); beta.present())
      sequences.push_back(SplitHeads(kBeta, beta.shape[2] == 1 ? 1 : state_heads_, 1, 1));
    ScanOperands operands;
    for (const absl::StatusOr<Value>& sequence : sequences) {
      ABSL_ASSIGN_OR_RETURN(operands.sequences.emplace_back(), sequence);
    }
    const Shape shape = {batch_, state_heads_, key_size_, value_size_};
    const Value& past = op_.input(kPastState);
    if (past.present() && past.shape != shape)
      return InvalidArgumentError(op_.DescribeInput(kPastState), " must be ", ToString(shape));
    ABSL_ASSIGN_OR_RETURN(
        operands.states.emplace_back(),
        past.present() ? past
                       : BroadcastScalar(op_, MakeScalar(op_, 0, op_.input(kQuery).dtype), shape));
    return operands;
  }

  absl::StatusOr<ScanResults> LowerToken(OpLowering& body, const ScanOperands& token) const {
    const Value& key = token.sequences[kKey];
    Value state = token.states[0];
    Value update = token.sequences[kValue];
    if (op_.input(kDecay).present()) {
      ABSL_ASSIGN_OR_RETURN(state, Apply(body, kMul, {state, token.sequences[kValue + 1]}));
    }
    if (op_.input(kBeta).present()) {
      const MatMulBuilder stored_value = {.x = key, .w = state, .transpose_x = true};
      ABSL_ASSIGN_OR_RETURN(update, Apply(body, kSub, {update, stored_value.Lower(body)}));
      ABSL_ASSIGN_OR_RETURN(update, Apply(body, kMul, {update, token.sequences.back()}));
    }
    ABSL_ASSIGN_OR_RETURN(
        state, Apply(body, kAdd, {state, Apply(body, kMul, {key, update})}, token.states[0].dtype));
    const MatMulBuilder output = {token.sequences[kQuery], state};
    ScanResults results = {.states = {state}};
    ABSL_ASSIGN_OR_RETURN(results.outputs.emplace_back(), output.Lower(body));
    if (op_.HasAttribute("v_num_heads") && op_.IsOutputRequested(2))
      results.outputs.push_back(state);
    return results;
  }

  OpLowering& op_;
  int64_t batch_ = 0;
  int64_t length_ = 0;
  int64_t query_heads_ = 0;
  int64_t key_heads_ = 0;
  int64_t state_heads_ = 0;
  int64_t key_size_ = 0;
  int64_t value_size_ = 0;
};

LoweringResult LowerLinearAttention(OpLowering& op) { return LinearAttentionLowering(op).Lower(); }

}  // namespace

OpTable MakeOnnxLinearAttentionOps() {
  const std::vector<std::string> inputs = {"query",       "key",    "value",
                                           "past_state?", "decay?", "beta?"};
  const AttributeDefs attributes = {
      {"chunk_size", kIgnored},
      {"kv_num_heads", kInt, kRequired},
      {"q_num_heads", kInt, kRequired},
      {"scale", kFloat, 0.0},
      {"update_rule", kString, "gated_delta", {"linear", "gated", "delta", "gated_delta"}}};
  return {
      {"LinearAttention", inputs, attributes, LowerLinearAttention, 27},
      {"LinearAttention", inputs, attributes + AttributeDefs{{"v_num_heads", kInt, 0}},
       LowerLinearAttention, 29},
  };
}

}  // namespace verifyop::core
