// ggml's hyper-connections, which replace a residual connection with several mixed streams.

#include <cstdint>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/scan.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;
using ggml::ReadInput;
using ggml::ReadInputOfShape;
using ggml::ReshapeResult;

absl::StatusOr<Value> DivideBySum(OpLowering& op, const Value& x, int64_t axis, double epsilon) {
  return Apply(op, kDiv,
               {x, Apply(op, kAdd, {ReduceOver(op, x, {axis}, Reduction::kSum, true), epsilon})});
}

// Makes each token's matrix [source, destination] nearly doubly stochastic, by Sinkhorn's method.
LoweringResult LowerStreamMixing(OpLowering& op) {
  constexpr int64_t kStreams = 4;
  constexpr int64_t kFirstLogit = 2 * kStreams;
  constexpr int64_t kRowLength = kFirstLogit + kStreams * kStreams;
  ABSL_ASSIGN_OR_RETURN(const Value mixes, ReadInput(op, 0, 2));
  ABSL_ASSIGN_OR_RETURN(const Value scales, ReadInput(op, 1, 1));
  ABSL_ASSIGN_OR_RETURN(const Value base, ReadInputOfShape(op, 2, {kRowLength}));
  ABSL_ASSIGN_OR_RETURN(const int64_t iteration_count, op.GetSize("n_iter", 1));
  if (mixes.shape[1] != kRowLength || scales.size() < 3)
    return InvalidArgumentError(op.DescribeInput(0), " must have rows of ", kRowLength, ", and ",
                                op.DescribeInput(1), " at least 3 elements");
  const double epsilon = op.GetFloat("eps");
  ABSL_ASSIGN_OR_RETURN(Value y,
                        Apply(op, kMulAdd,
                              {Slice(op, mixes, {{1, kFirstLogit}}), Slice(op, scales, {{0, 2, 3}}),
                               Slice(op, base, {{0, kFirstLogit}})}));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, {1, mixes.shape[0], kStreams, kStreams}));
  ABSL_ASSIGN_OR_RETURN(y, Apply(op, kAdd, {SoftmaxOver(op, y, {3}), epsilon}));
  ABSL_ASSIGN_OR_RETURN(y, DivideBySum(op, y, 2, epsilon));
  if (iteration_count == 1) return y;

  ABSL_ASSIGN_OR_RETURN(const Value iterations,
                        AddLazyConstant(op, {iteration_count - 1}, DType::kF32,
                                        [](int64_t /*index*/) { return 0.0; }));
  const auto normalize = [&](OpLowering& body,
                             const ScanOperands& operands) -> absl::StatusOr<ScanResults> {
    ABSL_ASSIGN_OR_RETURN(Value matrix, DivideBySum(body, operands.states[0], 3, epsilon));
    ABSL_ASSIGN_OR_RETURN(matrix, DivideBySum(body, matrix, 2, epsilon));
    return ScanResults{.states = {matrix}};
  };
  ABSL_ASSIGN_OR_RETURN(const ScanResults results, Scan(op, {{y}, {iterations}}, normalize));
  return results.states[0];
}

// x is [tokens, streams, features], and the weights [tokens, streams].
LoweringResult LowerStreamSum(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadInput(op, 0, 3));
  ABSL_ASSIGN_OR_RETURN(Value weights, ReadInputOfShape(op, 1, {x.shape[0], x.shape[1]}));
  ABSL_ASSIGN_OR_RETURN(weights, Unsqueeze(op, weights, {1}));
  ABSL_ASSIGN_OR_RETURN(const Value y, (MatMulBuilder{.x = weights, .w = x}).Lower(op));
  return ReshapeResult(op, y, {x.shape[0], x.shape[2]}, x.dtype);
}

LoweringResult LowerGatedStreamSum(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadInput(op, 0, 3));
  ABSL_ASSIGN_OR_RETURN(const Value gate, ReadInputOfShape(op, 1, x.shape));
  ABSL_ASSIGN_OR_RETURN(Value y, Apply(op, kMul, {x, Apply(op, kSigmoid, {gate})}));
  ABSL_ASSIGN_OR_RETURN(y, Apply(op, {kAffine, op.GetFloat("scale")},
                                 {ReduceOver(op, y, {1}, Reduction::kSum, false)}));
  return ReshapeResult(op, y, y.shape, x.dtype);
}

// Adds a multiple of x to each stream of the residual, after comb has mixed the streams.
LoweringResult LowerStreamUpdate(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value residual, ReadInput(op, 1, 3));
  const int64_t tokens = residual.shape[0];
  const int64_t streams = residual.shape[1];
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadInputOfShape(op, 0, {tokens, residual.shape[2]}));
  ABSL_ASSIGN_OR_RETURN(const Value post, ReadInputOfShape(op, 2, {tokens, streams}));
  ABSL_ASSIGN_OR_RETURN(const Value comb, ReadInputOfShape(op, 3, {tokens, streams, streams}));
  ABSL_ASSIGN_OR_RETURN(const Value update,
                        Apply(op, kMul, {Unsqueeze(op, x, {1}), Unsqueeze(op, post, {2})}));
  const MatMulBuilder mixing = {.x = comb, .w = residual, .bias = update, .transpose_x = true};
  ABSL_ASSIGN_OR_RETURN(const Value y,
                        comb.present() ? mixing.Lower(op) : Apply(op, kAdd, {residual, update}));
  return ReshapeResult(op, y, y.shape, residual.dtype);
}

}  // namespace

OpTable MakeGgmlHyperConnectionOps() {
  return {
      {"dsv4_hc_comb",
       {"mixes", "scale", "base"},
       {{"eps", kFloat, kRequired}, {"n_iter", kInt, kRequired}},
       LowerStreamMixing},
      {"dsv4_hc_pre", {"x", "weights"}, {}, LowerStreamSum},
      {"dsv4_hc_pre_gated", {"x", "gate"}, {{"scale", kFloat, 1}}, LowerGatedStreamSum},
      {"dsv4_hc_post", {"x", "residual", "post", "comb?"}, {}, LowerStreamUpdate},
  };
}

}  // namespace verifyop::core
