// ONNX: classification losses.

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

absl::Status ValidateLossShapes(const OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RequireFloat(op.input(0)));
  Shape shape = op.input(0).shape;
  if (shape.size() < 2) return InvalidArgumentError(op.DescribeInput(0), " must be [N, C, ...]");
  if (op.input(2).present() && op.input(2).shape != Shape{shape[1]})
    return InvalidArgumentError(op.DescribeInput(2), " must have one value for each class");
  shape.erase(shape.begin() + 1);
  if (op.input(1).shape != shape)
    return InvalidArgumentError(op.DescribeInput(1), " must have the shape ", ToString(shape));
  return absl::OkStatus();
}

absl::StatusOr<Value> AddLikelihoodLoss(OpLowering& op, const Value& log_probabilities) {
  const DType dtype = log_probabilities.dtype;
  // Without the attribute, the ignored index is one that no valid label has.
  const auto ignored_index = static_cast<double>(
      op.HasAttribute("ignore_index") ? op.GetInt("ignore_index") : log_probabilities.shape[1] + 1);
  ABSL_ASSIGN_OR_RETURN(const Value is_counted, Apply(op, kNotEqual, {op.input(1), ignored_index}));
  const auto zero_if_ignored = [&](const ElementwiseOperand& values, DType result_dtype) {
    return Apply(op, kSelect, {is_counted, values, 0.0}, result_dtype);
  };
  ABSL_ASSIGN_OR_RETURN(const Value labels, zero_if_ignored(op.input(1), DType::kI64));
  ABSL_ASSIGN_OR_RETURN(const Value indices, Unsqueeze(op, labels, {1}));
  ABSL_ASSIGN_OR_RETURN(Value losses, GatherElements(op, log_probabilities, indices, 1));
  ABSL_ASSIGN_OR_RETURN(losses, Apply(op, kNeg, {Squeeze(op, losses, {1})}));
  ElementwiseOperand weights = 1.0;
  if (op.input(2).present()) {
    weights = GatherAlong(op, op.input(2), labels, 0);
    ABSL_ASSIGN_OR_RETURN(losses, Apply(op, kMul, {losses, weights}));
  }
  ABSL_ASSIGN_OR_RETURN(losses, zero_if_ignored(losses, dtype));
  if (op.AttributeEquals("reduction", "none")) return losses;

  const auto sum_all = [&](const Value& terms) {
    return ReduceOver(op, terms, MakeAxisRange(0, terms.rank()), Reduction::kSum, false);
  };
  if (op.AttributeEquals("reduction", "sum")) return sum_all(losses);
  ABSL_ASSIGN_OR_RETURN(const Value counted_weights,
                        zero_if_ignored(weights, op.input(2).present() ? dtype : DType::kI64));
  return Apply(op, kDiv, {sum_all(losses), sum_all(counted_weights)});
}

LoweringResult LowerLikelihoodLoss(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(ValidateLossShapes(op));
  return AddLikelihoodLoss(op, op.input(0));
}

LoweringResult LowerCrossEntropyLoss(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(ValidateLossShapes(op));
  ABSL_ASSIGN_OR_RETURN(const Value log_probabilities,
                        SoftmaxOver(op, op.input(0), {1}, /*logarithm=*/true));
  ABSL_ASSIGN_OR_RETURN(const Value loss, AddLikelihoodLoss(op, log_probabilities));
  return op.IsOutputRequested(1) ? OpOutputs({loss, log_probabilities}) : OpOutputs(loss);
}

}  // namespace

OpTable MakeOnnxLossOps() {
  const AttributeDefs loss = {{"ignore_index", kInt},
                              {"reduction", kString, "mean", {"none", "sum", "mean"}}};
  return {
      {"NegativeLogLikelihoodLoss", {"input", "target", "weight?"}, loss, LowerLikelihoodLoss, 12},
      {"SoftmaxCrossEntropyLoss",
       {"scores", "labels", "weights?"},
       loss,
       LowerCrossEntropyLoss,
       12},
  };
}

}  // namespace verifyop::core
