// ONNX Runtime: the two operators of a gated delta layer, which ONNX later made standard.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/onnxruntime/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/attention.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core::onnxruntime {
namespace {

using enum AttributeType;

absl::Status RejectStateWindow(const OpLowering& op) {
  if (op.GetInt("state_window") == 0) return absl::OkStatus();
  return UnimplementedError("attributes.state_window is not supported");
}

// The query and the key may have fewer heads than the state. The standard operator gets one copy
// of such a head for each of the consecutive state heads that share it.
LoweringResult LowerVendorLinearAttention(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RejectStateWindow(op));
  ABSL_ASSIGN_OR_RETURN(const int64_t query_heads, op.GetSize("q_num_heads", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t state_heads, op.GetSize("kv_num_heads", 1));
  std::vector<Value> inputs = op.context().inputs;
  if (inputs[0].rank() != 3 || inputs[1].rank() != 3 || inputs[0].shape[2] < query_heads)
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                " must be [batch, tokens, heads * size]");
  const int64_t key_size = inputs[0].shape[2] / query_heads;
  for (size_t index = 0; index < 2; ++index) {
    Value& x = inputs[index];
    const int64_t head_count = x.shape[2] / key_size;
    if (head_count == 0 || head_count >= state_heads) continue;
    ABSL_ASSIGN_OR_RETURN(x, SplitHeads(op, x, head_count));
    ABSL_ASSIGN_OR_RETURN(x, RepeatInterleave(op, x, 1, state_heads / head_count));
    ABSL_ASSIGN_OR_RETURN(x, MergeHeads(op, x));
    if (state_heads % head_count != 0)
      return op.InvalidAttributeError("kv_num_heads", "the query's and key's heads must divide it");
  }
  return op.AddOp("LinearAttention", inputs,
                  Attributes{{"q_num_heads", std::max(query_heads, state_heads)},
                             {"kv_num_heads", state_heads},
                             {"scale", op.GetFloat("scale")},
                             {"update_rule", op.GetString("update_rule")}});
}

LoweringResult LowerVendorCausalConv(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RejectStateWindow(op));
  std::vector<Value> inputs = op.context().inputs;
  if (op.GetInt("ndim") != 1 || inputs[0].rank() != 3)
    return UnimplementedError("only an input with 3 axes, and ndim 1, are supported");
  if (!op.GetFlag("channels_last")) return op.AddOp("CausalConvWithState", inputs);
  for (const size_t index : {0, 3}) {
    if (op.input(index).rank() != 3) continue;
    ABSL_ASSIGN_OR_RETURN(inputs[index], ToChannelsFirst(op, inputs[index]));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> outputs, op.AddOp("CausalConvWithState", inputs));
  for (Value& output : outputs) {
    ABSL_ASSIGN_OR_RETURN(output, ToChannelsLast(op, output));
  }
  return OpOutputs(outputs);
}

}  // namespace

OpTable MakeStatefulOps() {
  return {
      {"LinearAttention",
       {"query", "key", "value", "past_state?", "decay?", "beta?"},
       {{"chunk_size", kIgnored},
        {"kv_num_heads", kInt, kRequired},
        {"q_num_heads", kInt, kRequired},
        {"scale", kFloat, 0.0},
        {"state_window", kInt, 0},
        {"update_rule", kString, "gated_delta", {"linear", "gated", "delta", "gated_delta"}}},
       LowerVendorLinearAttention},
      {"CausalConvWithState",
       {"input", "weight", "bias?", "past_state?"},
       {{"activation", kString, "none", {"none", "silu", "swish"}},
        {"channels_last", kFlag, false},
        {"dilation", kInt, 1},
        {"ndim", kInt, 1},
        {"state_window", kInt, 0}},
       LowerVendorCausalConv},
  };
}

}  // namespace verifyop::core::onnxruntime
