// Keras's softmax, normalisation and attention layers.

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/keras/layers.h"
#include "server/dialects/steps/attention.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/norms.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Returns one value per entry of `has_weight`, taken from the inputs from `first_index` on, and
// absent where the entry is false. Callers may omit a weight that the layer lacks, as get_weights()
// does, or pass it as an absent input.
absl::StatusOr<std::vector<Value>> ReadWeights(const OpLowering& op,
                                               const std::vector<bool>& has_weight,
                                               size_t first_index = 1) {
  std::vector<Value> provided;
  for (size_t i = first_index; i < op.context().inputs.size(); ++i) {
    if (op.input(i).present()) provided.push_back(op.input(i));
  }
  const int64_t expected_count = std::ranges::count(has_weight, true);
  if (std::ssize(provided) != expected_count)
    return InvalidArgumentError("the layer config requires ", expected_count, " weights, but ",
                                provided.size(), " are given");
  std::vector<Value> weights;
  weights.reserve(has_weight.size());
  size_t next = 0;
  for (const bool is_present : has_weight)
    weights.push_back(is_present ? provided[next++] : Value());
  return weights;
}

absl::StatusOr<int64_t> ReadChannelAxis(const OpLowering& op) {
  if (op.GetIntList("axis").size() != 1)
    return op.InvalidAttributeError("axis", "it must be one axis");
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes(op.GetIntList("axis"), op.input(0).rank()));
  return axes[0];
}

LoweringResult LowerBatchNorm(OpLowering& op) {
  if (op.GetFlag("renorm")) return UnimplementedError("batch renormalisation is not supported");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadChannelAxis(op));
  ABSL_ASSIGN_OR_RETURN(const auto w,
                        ReadWeights(op, {op.GetFlag("scale"), op.GetFlag("center"), true, true}));
  return BatchNormParams{w[2], w[3], w[0], w[1], op.GetFloat("epsilon")}.Lower(op, op.input(0),
                                                                               axis);
}

// Despite its name, rms_scaling divides by the standard deviation.
LoweringResult LowerLayerNorm(OpLowering& op) {
  const Value& x = op.input(0);
  const Ints axes = op.GetIntList("axis");
  const bool rms = op.GetFlag("rms_scaling");
  ABSL_ASSIGN_OR_RETURN(
      const auto w, ReadWeights(op, {rms || op.GetFlag("scale"), !rms && op.GetFlag("center")}));
  if (!rms) return LayerNorm(op, x, axes, {op.GetFloat("epsilon")}, w[0], w[1]);
  const absl::StatusOr<Value> factor =
      NormalizeOver(op, x, axes, {.epsilon = op.GetFloat("epsilon"), .factor_only = true});
  return Apply(op, ElementwiseFunction::kMul,
               {Apply(op, ElementwiseFunction::kMul, {x, factor}), AlignToAxes(op, w[0], x, axes)});
}

LoweringResult LowerGroupNorm(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadChannelAxis(op));
  if (axis == 0) return op.InvalidAttributeError("axis", "it must not be the batch axis");
  ABSL_ASSIGN_OR_RETURN(const auto w, ReadWeights(op, {op.GetFlag("scale"), op.GetFlag("center")}));
  Ints order = MakeAxisRange(0, x.rank());
  std::swap(order[1], order[axis]);
  ABSL_ASSIGN_OR_RETURN(Value y, Transpose(op, x, order));
  const int64_t groups = op.GetInt("groups") == -1 ? x.shape[axis] : op.GetInt("groups");
  ABSL_ASSIGN_OR_RETURN(y, GroupNorm(op, y, groups, op.GetFloat("epsilon"), w[0], w[1]));
  return Transpose(op, y, order);
}

LoweringResult LowerUnitNorm(OpLowering& op) {
  return L2Normalize(op, op.input(0), op.GetIntList("axis"), IsKeras2(op) ? 1e-12 : 1e-24);
}

// Projects x [B, T, D] with `kernel` [D, heads, size] to [B, heads, T, size].
absl::StatusOr<Value> ProjectToHeads(OpLowering& op, const Value& x, const Value& kernel,
                                     const Value& bias, std::string_view size_attribute) {
  if (x.rank() != 3 || kernel.rank() != 3)
    return InvalidArgumentError(ToString(x.shape), " and its kernel ", ToString(kernel.shape),
                                " must have rank 3");
  ABSL_RETURN_IF_ERROR(CheckMatchesWeights(op, "num_heads", {kernel.shape[1]}));
  ABSL_RETURN_IF_ERROR(CheckMatchesWeights(op, size_attribute, {kernel.shape[2]}));
  const int64_t width = ElementCount(kernel.shape, 1);
  MatMulBuilder product = {.x = x};
  ABSL_ASSIGN_OR_RETURN(product.w, Reshape(op, kernel, {kernel.shape[0], width}));
  ABSL_ASSIGN_OR_RETURN(product.bias, Reshape(op, bias, {width}));
  ABSL_ASSIGN_OR_RETURN(Value y, product.Lower(op));
  ABSL_ASSIGN_OR_RETURN(y,
                        Reshape(op, y, {x.shape[0], x.shape[1], kernel.shape[1], kernel.shape[2]}));
  return Transpose(op, y, {0, 2, 1, 3});
}

LoweringResult LowerMultiHeadAttention(OpLowering& op) {
  if (op.GetFlag("use_gate") || op.HasAttribute("sliding_window") ||
      (op.HasAttribute("attention_axes") && op.GetIntList("attention_axes") != Ints{1}))
    return UnimplementedError(
        "gates, sliding windows and other attention_axes than 1 are not supported");
  const bool use_bias = op.GetFlag("use_bias");
  ABSL_ASSIGN_OR_RETURN(
      const auto w,
      ReadWeights(op, {true, use_bias, true, use_bias, true, use_bias, true, use_bias}, 4));
  const Value& mask = op.input(3);
  AttentionParams attention;
  ABSL_ASSIGN_OR_RETURN(attention.query, ProjectToHeads(op, op.input(0), w[0], w[1], "key_dim"));
  ABSL_ASSIGN_OR_RETURN(attention.key, ProjectToHeads(op, op.input(op.input(2).present() ? 2 : 1),
                                                      w[2], w[3], "key_dim"));
  ABSL_ASSIGN_OR_RETURN(attention.value, ProjectToHeads(op, op.input(1), w[4], w[5], "value_dim"));
  if (mask.present()) {
    ABSL_ASSIGN_OR_RETURN(const Value bool_mask, Cast(op, mask, DType::kBool));
    ABSL_ASSIGN_OR_RETURN(attention.masks.emplace_back(),
                          mask.rank() == 3 ? Unsqueeze(op, bool_mask, {1}) : bool_mask);
  }
  if (op.GetFlag("use_causal_mask")) attention.causal_offset = 0;
  ABSL_ASSIGN_OR_RETURN(const AttentionParams::StageValues stages, attention.Lower(op));
  ABSL_ASSIGN_OR_RETURN(const Value heads, Transpose(op, stages.output, {0, 2, 1, 3}));
  if (w[6].rank() != 3)
    return InvalidArgumentError("the output kernel ", ToString(w[6].shape), " must have rank 3");
  ABSL_RETURN_IF_ERROR(CheckMatchesWeights(op, "output_shape", {w[6].shape[2]}));
  const int64_t width = ElementCount(heads.shape, 2);
  MatMulBuilder output = {.bias = w[7]};
  ABSL_ASSIGN_OR_RETURN(output.x, Reshape(op, heads, {heads.shape[0], heads.shape[1], width}));
  ABSL_ASSIGN_OR_RETURN(output.w, Reshape(op, w[6], {width, w[6].shape[2]}));
  return output.Lower(op);
}

OpDef MakeMultiHeadAttentionOp() {
  OpDef op_def = {"MultiHeadAttention",
                  {"query", "value", "key?", "attention_mask?"},
                  AttributeDefs{{"num_heads", kInt},
                                {"key_dim", kInt},
                                {"value_dim", kInt},
                                {"use_bias", kFlag, true},
                                {"use_causal_mask", kFlag, false},
                                {"output_shape", kInts},
                                {"attention_axes", kInts},
                                {"use_gate", kFlag, false},
                                {"sliding_window", kInt}} +
                      MakeTrainingAttributes({"kernel", "bias"}),
                  LowerMultiHeadAttention};
  for (const char* name :
       {"dropout", "seed", "query_shape", "key_shape", "value_shape", "softmax_robust_masking"})
    op_def.attributes.emplace_back(name, kIgnored);
  for (const char* projection : {"query", "key", "value", "output"})
    op_def.inputs.insert(op_def.inputs.end(), {absl::StrCat(projection, "_kernel?"),
                                               absl::StrCat(projection, "_bias?")});
  return op_def;
}

}  // namespace

OpTable MakeKerasReductionNormOps() {
  const AttributeDef axis = {"axis", kInts, -1};
  const AttributeDefs norm =
      AttributeDefs{
          axis, {"epsilon", kFloat, 1e-3}, {"center", kFlag, true}, {"scale", kFlag, true}} +
      MakeTrainingAttributes({"beta", "gamma"});
  AttributeDefs batch = {{"renorm", kFlag, false}};
  for (const char* name : {"momentum", "synchronized", "renorm_clipping", "renorm_momentum",
                           "moving_mean_initializer", "moving_variance_initializer"})
    batch.emplace_back(name, kIgnored);
  return WithCommonLayerAttributes({
      {"Softmax",
       {"inputs"},
       {axis, {"robust_masking", kIgnored}},
       [](OpLowering& op) { return SoftmaxOver(op, op.input(0), op.GetIntList("axis")); }},
      {"BatchNormalization",
       {"inputs", "gamma?", "beta?", "moving_mean?", "moving_variance?"},
       norm + batch,
       LowerBatchNorm},
      {"LayerNormalization",
       {"inputs", "gamma?", "beta?"},
       norm + AttributeDefs{{"rms_scaling", kFlag, false}},
       LowerLayerNorm},
      {"GroupNormalization",
       {"inputs", "gamma?", "beta?"},
       norm + AttributeDefs{{"groups", kInt, 32}},
       LowerGroupNorm},
      {"RMSNormalization",
       {"inputs", "scale"},
       {axis, {"epsilon", kFloat, 1e-6}},
       [](OpLowering& op) {
         return LayerNorm(op, op.input(0), op.GetIntList("axis"), {op.GetFloat("epsilon"), false},
                          op.input(1), {});
       }},
      {"UnitNormalization", {"inputs"}, {axis, {"keras_version", kString}}, LowerUnitNorm},
      MakeMultiHeadAttentionOp(),
  });
}

}  // namespace verifyop::core
