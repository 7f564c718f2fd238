// Helpers shared by the ONNX operator tables.

#ifndef VERIFYOP_SERVER_DIALECTS_ONNX_SHARED_H_
#define VERIFYOP_SERVER_DIALECTS_ONNX_SHARED_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "engines/ops/map.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/conv_matmul.h"

namespace verifyop::core::onnx {

// Converts attribute `name` from a TensorProto.DataType value to a DType.
absl::StatusOr<DType> ReadDType(const OpLowering& op, std::string_view name);

// Returns how the `saturate` attribute converts to a mini-float `dtype`.
MiniFloatRounding::Overflow GetMiniFloatOverflow(const OpLowering& op, DType dtype);

// Reads a list that later opsets moved from attribute `name` to input `index`. Returns an empty
// list if both are absent.
absl::StatusOr<Ints> ReadIntsFromAttributeOrInput(OpLowering& op, std::string_view name,
                                                  size_t index);

AttributeDef MakeAutoPadAttribute();
bool IsSamePadding(const OpLowering& op);
ExtraPadSide GetExtraPadSide(const OpLowering& op);
// Sets the windows' padding from `pads`: all begins, then all ends.
absl::Status ReadPads(OpLowering& op, Windows& windows);

AttributeDefs MakeConvAttributes();
// Adds a convolution of `x`, `w` and `bias`, configured by the Conv attributes of `op`.
absl::StatusOr<Value> AddConv(OpLowering& op, const Value& x, const Value& w, const Value& bias);

}  // namespace verifyop::core::onnx

#endif  // VERIFYOP_SERVER_DIALECTS_ONNX_SHARED_H_
