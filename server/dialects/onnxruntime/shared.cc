#include "server/dialects/onnxruntime/shared.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core::onnxruntime {

absl::StatusOr<Value> AddStandardOp(OpLowering& op, std::string_view name,
                                    std::vector<Value> inputs,
                                    const std::optional<Attributes>& attributes) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> outputs,
                        op.AddOp(name, std::move(inputs), attributes));
  return outputs.front();
}

absl::StatusOr<Value> DequantizeAlong(OpLowering& op, const Value& x, const Value& scale,
                                      const Value& zero_point, int64_t axis) {
  return AddStandardOp(op, "DequantizeLinear", {x, scale, zero_point}, Attributes{{"axis", axis}});
}

absl::Status CheckInputShape(const OpLowering& op, size_t index, const Shape& shape) {
  if (!op.input(index).present() || op.input(index).shape == shape) return absl::OkStatus();
  return InvalidArgumentError(op.DescribeInput(index), " must have shape ", ToString(shape));
}

absl::StatusOr<Value> MakeIndexVector(OpLowering& op, int64_t count) {
  return AddLazyConstant(op, {count}, DType::kI64,
                         [](int64_t index) { return static_cast<double>(index); });
}

absl::StatusOr<Value> MakeConsecutivePositions(OpLowering& op, const Value& start, int64_t batch,
                                               int64_t length) {
  ABSL_ASSIGN_OR_RETURN(
      const Value positions,
      Apply(op, ElementwiseFunction::kAdd, {Reshape(op, start, {}), MakeIndexVector(op, length)}));
  return Broadcast(op, positions, {batch, length});
}

std::optional<double> GetAttentionScale(const OpLowering& op) {
  return op.GetFloat("scale") == 0 ? std::nullopt : std::optional(op.GetFloat("scale"));
}

OpOutputs KeepRequestedOutputs(const OpLowering& op, std::vector<Value> outputs) {
  outputs.resize(std::clamp<size_t>(op.context().output_dtypes.size(), 1, outputs.size()));
  return outputs;
}

}  // namespace verifyop::core::onnxruntime
