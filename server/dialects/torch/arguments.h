// Arguments that several families of PyTorch's operators share.

#ifndef VERIFYOP_SERVER_DIALECTS_TORCH_ARGUMENTS_H_
#define VERIFYOP_SERVER_DIALECTS_TORCH_ARGUMENTS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/elementwise.h"

namespace verifyop::core {

// The attribute `dtype`, which may also name a complex or an 8-bit float dtype.
AttributeDef MakeDTypeAttribute();
// `dtype`, and the attributes that only select where and how a result is stored.
AttributeDefs MakeTensorOptions();

// Returns the dtype of the caller's first output, or `default_dtype` if it sent none. An attribute
// does not record whether it was 2 or 2.0, which decides the dtype in PyTorch.
DType GetRequestedDType(const OpLowering& op, DType default_dtype);

// Returns the dtype of an arithmetic result from `a` and the operand that ReadTensorOrScalar()
// reads. A number or a scalar tensor affects it only if it is of a higher category.
DType GetResultDType(const OpLowering& op, const Value& a, size_t index, std::string_view name);

// Returns the attribute `dim` as an axis of inputs[0]. A scalar has one axis for this purpose.
absl::StatusOr<int64_t> ReadDim(const OpLowering& op);

// Returns the axes in `dim`, or all axes if it is absent or empty. A scalar has no axes, but
// accepts a `dim` of 0 or -1.
absl::StatusOr<Ints> ReadDims(const OpLowering& op);

// Returns the axes of inputs[index] that the attribute `normalized_shape` covers.
absl::StatusOr<Ints> ReadNormalizedAxes(const OpLowering& op, size_t index);

// Builds the row of a binary operator whose second operand is inputs[1] or the attribute `other`.
// `lower` receives the two operands, and their result dtype.
using BinaryLowering = std::function<absl::StatusOr<Value>(OpLowering&, const Value&,
                                                           const ElementwiseOperand&, DType)>;
OpDef MakeTensorOrScalarOp(std::string name, BinaryLowering lower,
                           const AttributeDefs& attributes = {},
                           const std::string& other = "other");

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_TORCH_ARGUMENTS_H_
