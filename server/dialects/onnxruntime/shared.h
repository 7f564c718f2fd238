// The tables of ONNX Runtime's operators, with unprefixed names, and the helpers that they share.

#ifndef VERIFYOP_SERVER_DIALECTS_ONNXRUNTIME_SHARED_H_
#define VERIFYOP_SERVER_DIALECTS_ONNXRUNTIME_SHARED_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core::onnxruntime {

OpTable MakeAttentionOps();
OpTable MakeFusedOps();
OpTable MakeGroupQueryAttentionOps();
OpTable MakeNormOps();
OpTable MakePackedWeightOps();
OpTable MakeQuantizedOps();
OpTable MakeStatefulOps();

// Returns the first output of OpLowering::AddOp().
absl::StatusOr<Value> AddStandardOp(OpLowering& op, std::string_view name,
                                    std::vector<Value> inputs,
                                    const std::optional<Attributes>& attributes = {});

// `scale` and `zero_point` are scalars, or vectors along `axis`. `zero_point` may be absent.
absl::StatusOr<Value> DequantizeAlong(OpLowering& op, const Value& x, const Value& scale,
                                      const Value& zero_point, int64_t axis = -1);

// Returns an error if input `index` is present and does not have `shape`.
absl::Status CheckInputShape(const OpLowering& op, size_t index, const Shape& shape);

// Returns 0, 1, ..., `count` - 1.
absl::StatusOr<Value> MakeIndexVector(OpLowering& op, int64_t count);

// Returns [batch, length] positions that count up from the one-element `start`.
absl::StatusOr<Value> MakeConsecutivePositions(OpLowering& op, const Value& start, int64_t batch,
                                               int64_t length);

// Returns the attention's `scale` attribute, for which 0 means the default.
std::optional<double> GetAttentionScale(const OpLowering& op);

// Keeps the first of `outputs`, and the later ones that the caller lists.
OpOutputs KeepRequestedOutputs(const OpLowering& op, std::vector<Value> outputs);

}  // namespace verifyop::core::onnxruntime

#endif  // VERIFYOP_SERVER_DIALECTS_ONNXRUNTIME_SHARED_H_
