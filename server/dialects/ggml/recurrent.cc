// ggml's recurrences. In all but solve_tri, each head of each sequence has a matrix as its state,
// and the result packs the outputs of all tokens and then the final states.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/scan.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;
using ggml::ReadInput;
using ggml::ReadInputOfShape;
using ggml::ReshapeResult;

using ValueOrError = absl::StatusOr<Value>;

// Steps on a batch of matrices and vectors. They accept errors, so that calls can nest.
ValueOrError AsRow(OpLowering& op, const Value& vector) { return Unsqueeze(op, vector, {-2}); }
ValueOrError AsColumn(OpLowering& op, const Value& vector) { return Unsqueeze(op, vector, {-1}); }

ValueOrError MultiplyOuter(OpLowering& op, const Value& column, const Value& row) {
  return Apply(op, kMul, {AsColumn(op, column), AsRow(op, row)});
}

ValueOrError MultiplyMatrices(OpLowering& op, const ValueOrError& a, const ValueOrError& b) {
  ABSL_RETURN_IF_ERROR(a.status());
  ABSL_RETURN_IF_ERROR(b.status());
  return MatMulBuilder{.x = *a, .w = *b}.Lower(op);
}

absl::StatusOr<ScanResults> MakeTokenResults(const ValueOrError& state,
                                             const ValueOrError& output) {
  ABSL_RETURN_IF_ERROR(state.status());
  ABSL_RETURN_IF_ERROR(output.status());
  return ScanResults{{*state}, {*output}};
}

struct TokenScan {
  // Returns the state after each of the last `count` tokens, newest first, and sets `outputs`.
  absl::StatusOr<std::vector<Value>> Run(OpLowering& op, int64_t count = 1) {
    const int64_t token_count = inputs[0].shape[1];
    if (token_count == 0 || state.size() == 0)
      return InvalidArgumentError(
          "there must be at least one token, and the state must not be empty");
    std::vector<Value> states = {state};
    std::vector<Value> parts;
    for (int64_t first = 0, end = std::max<int64_t>(token_count - count, 0) + 1;
         first < token_count; first = end++) {
      ScanOperands operands = {.states = {states.back()}, .constants = constants};
      for (const Value& input : inputs) {
        ABSL_ASSIGN_OR_RETURN(const Value tokens, Slice(op, input, {{1, first, end}}));
        ABSL_ASSIGN_OR_RETURN(operands.sequences.emplace_back(),
                              Transpose(op, tokens, {1, 0, 2, 3}));
      }
      ABSL_ASSIGN_OR_RETURN(const ScanResults results, Scan(op, operands, step));
      states.push_back(results.states[0]);
      parts.push_back(results.outputs[0]);
    }
    ABSL_ASSIGN_OR_RETURN(outputs, ConcatAlong(op, parts, 0));
    ABSL_ASSIGN_OR_RETURN(outputs, Transpose(op, outputs, {1, 0, 2, 3, 4}));
    return std::vector(states.rbegin(), states.rend() - 1);
  }

  // Returns `outputs` and then `states`, in rows of `row_length`, or in one row if that is 0.
  ValueOrError Pack(OpLowering& op, std::vector<Value> states, int64_t row_length) const {
    states.insert(states.begin(), outputs);
    for (Value& part : states) {
      ABSL_ASSIGN_OR_RETURN(part, Reshape(op, part, {part.size()}, DType::kF32));
    }
    ABSL_ASSIGN_OR_RETURN(const Value y, ConcatAlong(op, states, 0));
    return ReshapeResult(op, y,
                         row_length == 0 ? y.shape : Shape{y.size() / row_length, row_length});
  }

  // Packs the outputs and as many states as the attribute K gives, or one. ggml does not write the
  // states that would precede the first token.
  ValueOrError RunAndPack(OpLowering& op, int64_t row_length) {
    constexpr int64_t kMaxStateCount = 64;
    const int64_t count = op.HasAttribute("K") ? op.GetInt("K") : 1;
    if (count < 1 || count > kMaxStateCount)
      return op.InvalidAttributeError("K", absl::StrCat("it must be from 1 to ", kMaxStateCount));
    ABSL_ASSIGN_OR_RETURN(std::vector<Value> states, Run(op, count));
    if (std::ssize(states) < count) {
      // An index that is out of range makes the result undefined.
      ABSL_ASSIGN_OR_RETURN(Value undefined, Unsqueeze(op, state, {0}));
      ABSL_ASSIGN_OR_RETURN(undefined,
                            GatherAlong(op, undefined, MakeScalar(op, 1, DType::kI64), 0));
      states.resize(count, undefined);
    }
    return Pack(op, std::move(states), row_length);
  }

  // Returns the next state, and the token's output as a row or a column.
  absl::StatusOr<ScanResults> (*step)(OpLowering& body, const ScanOperands& operands);
  Value state;                // [sequences, heads, rows, columns]
  std::vector<Value> inputs;  // Each is [sequences, tokens, heads, size].
  std::vector<Value> constants;
  Value outputs;
};

// Mamba: S = S * exp(dt A) + dt x B, and y = S C.
absl::StatusOr<ScanResults> StepSelectiveScan(OpLowering& op, const ScanOperands& operands) {
  const std::vector<Value>& token = operands.sequences;  // dt, dt * x, B, C
  const ValueOrError decay =
      Apply(op, kExp, {Apply(op, kMul, {AsRow(op, token[0]), AsRow(op, operands.constants[0])})});
  const ValueOrError state =
      Apply(op, kMulAdd, {operands.states[0], decay, MultiplyOuter(op, token[1], token[2])});
  return MakeTokenResults(state, MultiplyMatrices(op, state, AsColumn(op, token[3])));
}

LoweringResult LowerSsmScan(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value states, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadInput(op, 1));
  const Shape heads_shape(x.shape.begin(), x.shape.end() - 1);
  const int64_t heads = x.shape[2];
  ABSL_ASSIGN_OR_RETURN(Value dt, ReadInputOfShape(op, 2, heads_shape));
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 3, 2));
  ABSL_ASSIGN_OR_RETURN(const Value b, ReadInput(op, 4));
  ABSL_ASSIGN_OR_RETURN(const Value c, ReadInputOfShape(op, 5, b.shape));
  ABSL_ASSIGN_OR_RETURN(const Value ids, ReadInput(op, 6, 1));
  const int64_t groups = b.shape[2];
  const int64_t size = states.shape[3];
  TokenScan scan = {.step = StepSelectiveScan, .constants = {a}};
  ABSL_ASSIGN_OR_RETURN(scan.state, GatherAlong(op, states, ids, 0, 0, /*wraps_negative=*/false));
  if (scan.state.shape != Shape{x.shape[0], heads, x.shape[3], size})
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(6),
                                " must give a state for each head of ", op.DescribeInput(1));
  if (a.shape != Shape{heads, 1} && a.shape != Shape{heads, size})
    return InvalidArgumentError(op.DescribeInput(3), " must have ", heads, " rows of 1 or ", size);
  if (groups == 0 || heads % groups != 0 || b.shape != Shape{x.shape[0], x.shape[1], groups, size})
    return InvalidArgumentError(op.DescribeInput(4), " must be [sequences, tokens, groups, ", size,
                                "], and the groups must divide the ", heads, " heads");
  ABSL_ASSIGN_OR_RETURN(dt, Apply(op, kSoftplus, {AsColumn(op, dt)}));
  scan.inputs = {dt};
  ABSL_ASSIGN_OR_RETURN(scan.inputs.emplace_back(), Apply(op, kMul, {dt, x}));
  for (const Value& grouped : {b, c}) {
    ABSL_ASSIGN_OR_RETURN(scan.inputs.emplace_back(),
                          RepeatInterleave(op, grouped, 2, heads / groups));
  }
  return scan.RunAndPack(op, 0);
}

// RWKV-6: y = r (S + u k v), and then S = w S + k v.
absl::StatusOr<ScanResults> StepRwkv6(OpLowering& op, const ScanOperands& operands) {
  const std::vector<Value>& token = operands.sequences;  // k, v, r, w
  const Value& state = operands.states[0];
  const ValueOrError update = MultiplyOuter(op, token[0], token[1]);
  const ValueOrError boosted =
      Apply(op, kMulAdd, {update, AsColumn(op, operands.constants[0]), state});
  return MakeTokenResults(Apply(op, kMulAdd, {state, AsColumn(op, token[3]), update}),
                          MultiplyMatrices(op, AsRow(op, token[2]), boosted));
}

// Gated linear attention: S = g S + k v, and y = q S.
absl::StatusOr<ScanResults> StepGatedAttention(OpLowering& op, const ScanOperands& operands) {
  const std::vector<Value>& token = operands.sequences;  // k, v, q, g
  const ValueOrError state =
      Apply(op, kMulAdd,
            {operands.states[0], AsColumn(op, token[3]), MultiplyOuter(op, token[0], token[1])});
  return MakeTokenResults(state, MultiplyMatrices(op, AsRow(op, token[2]), state));
}

// RWKV-7: S = S w + v k + (S a) b, and y = S r.
absl::StatusOr<ScanResults> StepRwkv7(OpLowering& op, const ScanOperands& operands) {
  const std::vector<Value>& token = operands.sequences;  // r, w, k, v, a, b
  const Value& previous = operands.states[0];
  const ValueOrError state = Apply(
      op, kMulAdd,
      {MultiplyMatrices(op, previous, AsColumn(op, token[4])), AsRow(op, token[5]),
       Apply(op, kMulAdd, {previous, AsRow(op, token[1]), MultiplyOuter(op, token[3], token[2])})});
  return MakeTokenResults(state, MultiplyMatrices(op, state, AsColumn(op, token[0])));
}

// Reads the inputs `indices`, each [tokens, heads, size] with the tokens of one sequence after
// another, and the state that follows them, which has a row for each sequence.
absl::Status ReadLinearAttentionInputs(OpLowering& op, const Ints& indices, TokenScan& scan) {
  const size_t state_index = indices.back() + 1;
  ABSL_ASSIGN_OR_RETURN(const Value first, ReadInput(op, 0, 3));
  ABSL_ASSIGN_OR_RETURN(const Value state, ReadInput(op, state_index, 2));
  const int64_t sequences = state.shape[0];
  const Shape& s = first.shape;
  if (sequences == 0 || s[0] % sequences != 0)
    return InvalidArgumentError("the rows of ", op.DescribeInput(state_index),
                                " must divide the tokens of ", op.DescribeInput(0));
  ABSL_ASSIGN_OR_RETURN(scan.state, Reshape(op, state, {sequences, s[1], s[2], s[2]}));
  for (const int64_t index : indices) {
    ABSL_ASSIGN_OR_RETURN(const Value input, ReadInputOfShape(op, index, s));
    ABSL_ASSIGN_OR_RETURN(scan.inputs.emplace_back(),
                          Reshape(op, input, {sequences, s[0] / sequences, s[1], s[2]}));
  }
  return absl::OkStatus();
}

int64_t GetChannelCount(const Value& state) { return state.shape[1] * state.shape[2]; }

LoweringResult LowerRwkv6(OpLowering& op) {
  TokenScan scan = {.step = StepRwkv6};
  ABSL_RETURN_IF_ERROR(ReadLinearAttentionInputs(op, {0, 1, 2, 4}, scan));
  ABSL_ASSIGN_OR_RETURN(scan.constants.emplace_back(),
                        Reshape(op, op.input(3), {scan.state.shape[1], scan.state.shape[2]}));
  return scan.RunAndPack(op, GetChannelCount(scan.state));
}

LoweringResult LowerGatedLinearAttention(OpLowering& op) {
  TokenScan scan = {.step = StepGatedAttention};
  ABSL_RETURN_IF_ERROR(ReadLinearAttentionInputs(op, {0, 1, 2, 3}, scan));
  Value& query = scan.inputs[2];
  ABSL_ASSIGN_OR_RETURN(query, Apply(op, {kAffine, op.GetFloat("scale")}, {query}));
  return scan.RunAndPack(op, GetChannelCount(scan.state));
}

LoweringResult LowerRwkv7(OpLowering& op) {
  TokenScan scan = {.step = StepRwkv7};
  ABSL_RETURN_IF_ERROR(ReadLinearAttentionInputs(op, {0, 1, 2, 3, 4, 5}, scan));
  return scan.RunAndPack(op, GetChannelCount(scan.state));
}

// The gated delta rule: S = S exp(g), then S = S + beta (v - S k) k, and y = S q / sqrt(size).
absl::StatusOr<ScanResults> StepGatedDelta(OpLowering& op, const ScanOperands& operands) {
  const std::vector<Value>& token = operands.sequences;  // q, k, v, g, beta
  const ValueOrError decayed =
      Apply(op, kMul, {operands.states[0], Apply(op, kExp, {AsRow(op, token[3])})});
  const ValueOrError residual = Apply(
      op, kSub, {AsColumn(op, token[2]), MultiplyMatrices(op, decayed, AsColumn(op, token[1]))});
  const ValueOrError state =
      Apply(op, kMulAdd,
            {Apply(op, kMul, {residual, AsColumn(op, token[4])}), AsRow(op, token[1]), decayed});
  const double scale = 1 / std::sqrt(static_cast<double>(token[0].shape.back()));
  return MakeTokenResults(
      state, Apply(op, {kAffine, scale}, {MultiplyMatrices(op, state, AsColumn(op, token[0]))}));
}

// Returns the queries or keys inputs[index] in `shape`. Their heads are tiled, and each of their
// sequences serves consecutive sequences of the values.
ValueOrError ReadSharedHeads(OpLowering& op, size_t index, const Shape& shape) {
  ABSL_ASSIGN_OR_RETURN(Value x, ReadInput(op, index));
  if (x.size() == 0 || shape[0] % x.shape[0] != 0 || x.shape[1] != shape[1] ||
      x.shape[3] != shape[3])
    return InvalidArgumentError(op.DescribeInput(index), " does not fit values of shape ",
                                ToString(shape));
  ABSL_ASSIGN_OR_RETURN(x, RepeatInterleave(op, x, 0, shape[0] / x.shape[0]));
  return ggml::RepeatToShape(op, x, shape, /*allow_broadcast=*/false);
}

absl::StatusOr<TokenScan> ReadGatedDeltaInputs(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value v, ReadInput(op, 2));
  const Shape& s = v.shape;
  ABSL_ASSIGN_OR_RETURN(const Value q, ReadSharedHeads(op, 0, s));
  ABSL_ASSIGN_OR_RETURN(const Value k, ReadSharedHeads(op, 1, s));
  const bool has_scalar_gate = op.input(3).size() != v.size();
  ABSL_ASSIGN_OR_RETURN(const Value g,
                        ReadInputOfShape(op, 3, {s[0], s[1], s[2], has_scalar_gate ? 1 : s[3]}));
  ABSL_ASSIGN_OR_RETURN(const Value beta, ReadInputOfShape(op, 4, {s[0], s[1], s[2], 1}));
  ABSL_ASSIGN_OR_RETURN(const Value state, ReadInputOfShape(op, 5, {s[0], s[2], s[3], s[3]}));
  return TokenScan{StepGatedDelta, state, {q, k, v, g, beta}};
}

LoweringResult LowerGatedDeltaNet(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(TokenScan scan, ReadGatedDeltaInputs(op));
  return scan.RunAndPack(op, GetChannelCount(scan.state));
}

// Returns the state of `scan` after the first n_rep pending tokens of each sequence. The others are
// replaced by zeros, which leave the state unchanged.
ValueOrError ReplayPendingTokens(OpLowering& op, TokenScan scan) {
  if (!op.input(7).present() || !op.input(8).present() || !op.input(9).present())
    return InvalidArgumentError("pend_k needs pend_v, pend_gb and n_rep");
  ABSL_ASSIGN_OR_RETURN(const Value v, ReadInput(op, 7));
  const Shape s = {scan.state.shape[0], v.shape[1], scan.state.shape[1], scan.state.shape[2]};
  if (v.shape != s)
    return InvalidArgumentError(op.DescribeInput(7), " must have the shape ", ToString(s));
  ABSL_ASSIGN_OR_RETURN(const Value k, ReadSharedHeads(op, 6, s));
  ABSL_ASSIGN_OR_RETURN(const Value gates,
                        ReadInputOfShape(op, 8, {s[0], 2 * s[1], s[2], scan.inputs[3].shape[3]}));
  ABSL_ASSIGN_OR_RETURN(const Value g, Slice(op, gates, {{1, 0, s[1]}}));
  ABSL_ASSIGN_OR_RETURN(const Value beta, Slice(op, gates, {{1, s[1]}, {3, 0, 1}}));
  const ValueOrError is_replayed =
      Apply(op, kLess,
            {AddLazyConstant(op, {s[1], 1, 1}, DType::kI32,
                             [](int64_t token) { return static_cast<double>(token); }),
             Reshape(op, op.input(9), {s[0], 1, 1, 1})});
  scan.inputs = {k, k, v, g, beta};
  for (Value& input : scan.inputs) {
    ABSL_ASSIGN_OR_RETURN(input, Apply(op, kSelect, {is_replayed, input, 0.0}, input.dtype));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> states, scan.Run(op));
  return states[0];
}

// With `keep`, the result holds the state from before the new tokens.
LoweringResult LowerGatedDeltaNetExt(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(TokenScan scan, ReadGatedDeltaInputs(op));
  if (op.input(6).present()) {
    ABSL_ASSIGN_OR_RETURN(scan.state, ReplayPendingTokens(op, scan));
  } else if (op.GetFlag("keep")) {
    return op.InvalidAttributeError("keep", "it needs pending tokens");
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> states, scan.Run(op));
  return scan.Pack(op, {op.GetFlag("keep") ? scan.state : states[0]}, GetChannelCount(scan.state));
}

// Forward substitution, for row i: x = (b - a X) / a[i], which is then written to row i of X.
absl::StatusOr<ScanResults> StepSubstitution(OpLowering& op, const ScanOperands& operands) {
  const std::vector<Value>& row = operands.sequences;  // a below the diagonal, a[i], b, one-hot i
  const Value& solution = operands.states[0];
  const ValueOrError known = MultiplyMatrices(op, AsRow(op, row[0]), solution);
  const ValueOrError x =
      Apply(op, kDiv, {Apply(op, kSub, {AsRow(op, row[2]), known}), AsRow(op, row[1])});
  return MakeTokenResults(Apply(op, kSelect, {AsColumn(op, row[3]), x, solution}), x);
}

LoweringResult LowerSolveTri(OpLowering& op) {
  if (!op.GetFlag("left") || !op.GetFlag("lower") || op.GetFlag("uni"))
    return InvalidArgumentError(
        "ggml requires attributes.left and lower to be true, and uni false");
  ABSL_ASSIGN_OR_RETURN(const Value b, ReadInput(op, 1));
  const Shape& s = b.shape;
  const int64_t size = s[2];
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInputOfShape(op, 0, {s[0], s[1], size, size}));
  ABSL_ASSIGN_OR_RETURN(const Value below, TriangularPart(op, a, -1, /*upper=*/false));
  const Shape strides = DenseStrides(a.shape);
  ABSL_ASSIGN_OR_RETURN(const Value diagonal,
                        AddStridedView(op, a, {s[0], s[1], size, 1},
                                       {strides[0], strides[1], size + 1, 1}, {0, 1, 2, 3}));
  ABSL_ASSIGN_OR_RETURN(const Value identity,
                        AddLazyConstant(op, {1, 1, size, size}, DType::kBool,
                                        [size](int64_t i) { return i % (size + 1) == 0 ? 1 : 0; }));
  TokenScan scan = {.step = StepSubstitution};
  ABSL_ASSIGN_OR_RETURN(scan.state, Broadcast(op, MakeScalar(op, 0, b.dtype), s));
  for (const Value& matrix : {below, diagonal, b, identity}) {
    ABSL_ASSIGN_OR_RETURN(scan.inputs.emplace_back(), Transpose(op, matrix, {0, 2, 1, 3}));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> states, scan.Run(op));
  return states[0];
}

}  // namespace

OpTable MakeGgmlRecurrentOps() {
  const AttributeDefs state_count = {{"K", kInt, 1}};
  return {
      {"ssm_scan", {"s", "x", "dt", "A", "B", "C", "ids"}, state_count, LowerSsmScan},
      {"rwkv_wkv6", {"k", "v", "r", "tf", "td", "state"}, {}, LowerRwkv6},
      {"rwkv_wkv7", {"r", "w", "k", "v", "a", "b", "state"}, {}, LowerRwkv7},
      {"gated_linear_attn",
       {"k", "v", "q", "g", "state"},
       {{"scale", kFloat, 1}},
       LowerGatedLinearAttention},
      {"gated_delta_net", {"q", "k", "v", "g", "beta", "state"}, state_count, LowerGatedDeltaNet},
      {"gated_delta_net_ext",
       {"q", "k", "v", "g", "beta", "state", "pend_k?", "pend_v?", "pend_gb?", "n_rep?"},
       {{"keep", kFlag, false}},
       LowerGatedDeltaNetExt},
      {"solve_tri",
       {"a", "b"},
       {{"left", kFlag, true}, {"lower", kFlag, true}, {"uni", kFlag, false}},
       LowerSolveTri},
  };
}

}  // namespace verifyop::core
