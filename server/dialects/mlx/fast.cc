// The fused operators of mlx.core.fast.

#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/mlx/operators.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/attention.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/norms.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/scan.h"
#include "server/dialects/steps/views.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

LoweringResult LowerLastAxisNorm(OpLowering& op, bool centred) {
  return LayerNorm(op, op.input(0), {-1}, {op.GetFloat("eps"), centred}, op.input(1), op.input(2));
}

// The angles of a rotary embedding, in the shape [offsets, 1..., token_count, pair_count].
struct RotaryAngles {
  static absl::StatusOr<RotaryAngles> Read(OpLowering& op) {
    const Value& x = op.input(0);
    ABSL_ASSIGN_OR_RETURN(const int64_t dims, op.GetSize("dims", 2));
    if (x.rank() < 3 || dims % 2 != 0 || dims > x.shape.back()) {
      return op.InvalidAttributeError("dims", "it must be even and fit " + op.DescribeInput(0) +
                                                  ", which needs 3 or more axes");
    }
    RotaryAngles angles = {x.shape[x.rank() - 2], dims / 2, op.GetFloat("scale")};
    ABSL_RETURN_IF_ERROR(ReadTensorOrScalar(op, 1, "offset").status());
    ABSL_ASSIGN_OR_RETURN(angles.offsets, op.HasAttribute("offset") ? Floats{op.GetFloat("offset")}
                                                                    : op.ReadInputFloats(1));
    if (angles.offsets.size() != 1 && op.input(1).shape != Shape{x.shape[0]})
      return InvalidArgumentError(op.DescribeInput(1),
                                  " must have one value, or one for each batch index");
    if (op.HasAttribute("base") == op.input(2).present())
      return InvalidArgumentError(
          "exactly one of attributes.base and inputs[2] (freqs) is required");
    if (op.HasAttribute("base")) {
      angles.log_base = std::log(op.GetFloat("base"));
    } else if (op.input(2).shape == Shape{angles.pair_count}) {
      ABSL_ASSIGN_OR_RETURN(angles.divisors, op.ReadInputFloats(2));
    } else {
      return InvalidArgumentError(op.DescribeInput(2), " must have dims / 2 values");
    }
    return angles;
  }

  double GetExponent(int64_t index) const {
    return log_base * static_cast<double>(index % pair_count) / static_cast<double>(pair_count);
  }

  double ComputeAngle(int64_t index) const {
    const int64_t row = index / pair_count;
    const double position = offsets[row / token_count] + static_cast<double>(row % token_count);
    return scale * position /
           (divisors.empty() ? std::exp(GetExponent(index)) : divisors[index % pair_count]);
  }

  // Kernels compute the angle in f32 whatever the dtype, and round the frequency's exponent.
  double ComputeErrorBound(int64_t index) const {
    return (8 + (8 + 3 * std::abs(GetExponent(index))) * std::abs(ComputeAngle(index))) *
           kF32.roundoff;
  }

  int64_t token_count = 0;
  int64_t pair_count = 0;
  double scale = 1;
  double log_base = 0;
  Floats offsets;
  Floats divisors;
};

LoweringResult LowerRope(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const RotaryAngles angles, RotaryAngles::Read(op));
  Shape shape = PadToRank({angles.token_count, angles.pair_count}, op.input(0).rank());
  shape[0] = std::ssize(angles.offsets);
  const absl::StatusOr<Value> error = AddLazyConstant(
      op, shape, DType::kF32, [angles](int64_t index) { return angles.ComputeErrorBound(index); });
  const auto make_table = [&](double (*function)(double)) -> absl::StatusOr<Value> {
    ABSL_ASSIGN_OR_RETURN(const Value exact,
                          AddLazyConstant(op, shape, DType::kF64, [=](int64_t index) {
                            return function(angles.ComputeAngle(index));
                          }));
    return AllowAbsoluteError(op, exact, error);
  };
  ABSL_ASSIGN_OR_RETURN(const Value cos, make_table([](double angle) { return std::cos(angle); }));
  ABSL_ASSIGN_OR_RETURN(const Value sin, make_table([](double angle) { return std::sin(angle); }));
  return ApplyRotaryEmbedding(op, op.input(0), cos, sin, op.GetFlag("traditional"));
}

// The last query is aligned with the last key.
LoweringResult LowerAttention(OpLowering& op) {
  for (const size_t index : {0, 1, 2}) {
    if (op.input(index).rank() != 4)
      return InvalidArgumentError(op.DescribeInput(index), " must have rank 4");
  }
  AttentionParams attention = {
      op.input(0), op.input(1), op.input(2), {op.input(3)}, op.GetFloat("scale")};
  attention.sinks = op.input(4);
  attention.empty_rows_are_zero = true;
  const int64_t query_count = attention.query.shape[2];
  const int64_t key_count = attention.key.shape[2];
  const bool is_causal = op.HasAttribute("mask");
  if (is_causal || op.GetInt("window_size") != -1) {
    ABSL_ASSIGN_OR_RETURN(const int64_t window, op.GetInt("window_size") == -1
                                                    ? query_count + key_count
                                                    : op.GetSize("window_size", 1));
    ABSL_ASSIGN_OR_RETURN(attention.masks.emplace_back(),
                          MakeKeyRangeMask(op, {1, 1, query_count, key_count},
                                           [=](int64_t /*batch_index*/, int64_t query) {
                                             const int64_t key = query + key_count - query_count;
                                             return ColumnRange{key - window + 1,
                                                                key + (is_causal ? 1 : window)};
                                           }));
  }
  ABSL_ASSIGN_OR_RETURN(const AttentionParams::StageValues stages, attention.Lower(op));
  const bool ranges_have_keys = attention.masks.size() == 1 || key_count >= query_count;
  if (attention.sinks.present() || (!attention.masks[0].present() && ranges_have_keys))
    return stages.output;
  // If all of a query's keys are masked, MLX 0.32 gives the mean of the values or NaN, and later
  // sources give zeros. An index that is out of range adds 0, and leaves the result undefined.
  ABSL_ASSIGN_OR_RETURN(Value is_hidden, MakeUniformValue(op, 0, DType::kBool, {1}));
  for (const Value& mask : attention.masks) {
    if (!mask.present()) continue;
    ABSL_ASSIGN_OR_RETURN(
        is_hidden,
        Apply(op, kOr, {is_hidden, Apply(op, kEqual, {mask, IsFloat(mask.dtype) ? -kInf : 0.0})}));
  }
  ABSL_ASSIGN_OR_RETURN(Value is_empty,
                        ReduceOver(op, is_hidden, {-1}, Reduction::kMin, /*keep_dims=*/true));
  ABSL_ASSIGN_OR_RETURN(is_empty, Cast(op, is_empty, DType::kI32));
  ABSL_ASSIGN_OR_RETURN(const Value zero, MakeUniformValue(op, 0, stages.output.dtype, {1}));
  return Apply(op, kAdd, {stages.output, GatherAlong(op, zero, is_empty, 0)});
}

LoweringResult LowerCrossEntropy(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value y, SoftmaxOver(op, op.input(0), {-1}, /*logarithm=*/true));
  const Value& targets = op.input(1);
  if (targets.shape != Shape(y.shape.begin(), y.shape.end() - 1))
    return InvalidArgumentError(op.DescribeInput(1), " needs a class for each row of ",
                                op.DescribeInput(0));
  const int64_t axis = targets.rank();
  return Apply(op, kNeg, {GatherAlong(op, y, targets, axis, axis)}, DType::kF32);
}

// One token of the gated delta rule. The state is [B, heads, V, K], `q` and `k` are
// [B, heads, 1, K], and the other operands broadcast to [B, heads, V, K or 1].
absl::StatusOr<ScanResults> LowerDeltaStep(OpLowering& op, const ScanOperands& operands) {
  const Value& state = operands.states[0];
  const std::vector<Value>& token = operands.sequences;
  const auto project = [&](const absl::StatusOr<Value>& matrix,
                           const Value& row) -> absl::StatusOr<Value> {
    ABSL_RETURN_IF_ERROR(matrix.status());
    return MatMulBuilder{.x = *matrix, .w = row, .transpose_w = true}.Lower(op);
  };
  enum : uint8_t { kQuery, kKey, kValue, kDecay, kRate, kMask };
  const absl::StatusOr<Value> decayed = Apply(op, kMul, {state, token[kDecay]});
  const absl::StatusOr<Value> residual =
      Apply(op, kSub, {token[kValue], project(decayed, token[kKey])});
  absl::StatusOr<Value> next =
      Apply(op, kMulAdd, {Apply(op, kMul, {residual, token[kRate]}), token[kKey], decayed});
  absl::StatusOr<Value> output = project(next, token[kQuery]);
  if (token.size() > kMask) {
    next = Apply(op, kSelect, {token[kMask], next, state});
    output = Apply(op, kSelect, {token[kMask], output, 0.0});
  }
  ABSL_RETURN_IF_ERROR(next.status());
  ABSL_RETURN_IF_ERROR(output.status());
  return ScanResults{{*next}, {*output}};
}

LoweringResult LowerGatedDeltaUpdate(OpLowering& op) {
  const Shape& q = op.input(0).shape;
  const Shape& v = op.input(2).shape;
  if (q.size() != 4 || v.size() != 4 || q[2] == 0 || v[2] % q[2] != 0) {
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(2),
                                " must be [batch, tokens, heads, size], with the same number of "
                                "value heads for each query head");
  }
  const Shape heads = {q[0], q[1], v[2]};
  const Shape state = {q[0], v[2], v[3], q[3]};
  const bool decays_per_channel = op.input(3).rank() == 4;
  // The shape of each input, and the shape in which LowerDeltaStep() takes it after the token axis.
  const std::vector<std::pair<Shape, Shape>> shapes = {
      {q, {q[2], 1, q[3]}},
      {q, {q[2], 1, q[3]}},
      {Concat(heads, {v[3]}), {v[2], v[3], 1}},
      {decays_per_channel ? Concat(heads, {q[3]}) : heads,
       {v[2], 1, decays_per_channel ? q[3] : 1}},
      {heads, {v[2], 1, 1}},
      {state, {}},
      {{q[0], q[1]}, {1, 1, 1}}};
  constexpr size_t kStateIndex = 5;
  ScanOperands operands = {.states = {op.input(kStateIndex)}};
  for (size_t index = 0; index < shapes.size(); ++index) {
    Value x = op.input(index);
    if (x.present() && x.shape != shapes[index].first)
      return InvalidArgumentError(op.DescribeInput(index), " must have shape ",
                                  ToString(shapes[index].first));
    if (!x.present() || index == kStateIndex) continue;
    ABSL_ASSIGN_OR_RETURN(x, SwapAxes(op, x, 0, 1));
    ABSL_ASSIGN_OR_RETURN(x, Reshape(op, x, Concat({q[1], q[0]}, shapes[index].second)));
    ABSL_ASSIGN_OR_RETURN(operands.sequences.emplace_back(),
                          index < 2 ? RepeatInterleave(op, x, 2, v[2] / q[2]) : x);
  }
  ABSL_ASSIGN_OR_RETURN(operands.states[0], operands.states[0].present()
                                                ? Cast(op, operands.states[0], DType::kF32)
                                                : MakeUniformValue(op, 0, DType::kF32, state));
  ABSL_ASSIGN_OR_RETURN(const ScanResults results, Scan(op, operands, LowerDeltaStep));
  ABSL_ASSIGN_OR_RETURN(Value y, SwapAxes(op, results.outputs[0], 0, 1));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, v));
  ABSL_ASSIGN_OR_RETURN(y, Cast(op, y, op.input(0).dtype));
  return std::vector{y, results.states[0]};
}

}  // namespace

OpTable MakeMlxFastOps() {
  const AttributeDefs eps = {{"eps", kFloat, kRequired}};
  return {
      {"layer_norm", {"x", "weight?", "bias?"}, eps, std::bind_back(LowerLastAxisNorm, true)},
      {"rms_norm", {"x", "weight?"}, eps, std::bind_back(LowerLastAxisNorm, false)},
      {"rope",
       {"a", "offset?", "freqs?"},
       {{"dims", kInt, kRequired},
        {"traditional", kFlag, kRequired},
        {"base", kFloat},
        {"scale", kFloat, kRequired},
        {"offset", kFloat}},
       LowerRope},
      {"scaled_dot_product_attention",
       {"q", "k", "v", "mask?", "sinks?"},
       {{"scale", kFloat, kRequired},
        {"mask", kString, Attribute(), {"causal"}},
        {"window_size", kInt, -1},
        {"force_fused", kIgnored}},
       LowerAttention},
      {"cross_entropy", {"logits", "targets"}, {}, LowerCrossEntropy},
      {"gated_delta_update",
       {"q", "k", "v", "gamma", "beta", "initial_state?", "mask?"},
       {},
       LowerGatedDeltaUpdate},
  };
}

}  // namespace verifyop::core
