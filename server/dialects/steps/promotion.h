// The type promotion that PyTorch and MLX share, and arithmetic that also takes complex operands.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_PROMOTION_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_PROMOTION_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/elementwise.h"

namespace verifyop::core {

// Returns the narrowest dtype that holds the values of both, except that any float dtype absorbs
// an integer one.
DType PromoteDTypes(DType a, DType b);

// Casts an integer or bool `x` to f32.
absl::StatusOr<Value> PromoteToFloat(OpLowering& op, const Value& x);
// Casts `values`, which must not be empty, to their promoted dtype.
absl::StatusOr<std::vector<Value>> PromoteValues(OpLowering& op, std::vector<Value> values);

// Returns the operand given either as the tensor inputs[index] or as the scalar attribute `name`.
absl::StatusOr<ElementwiseOperand> ReadTensorOrScalar(OpLowering& op, size_t index,
                                                      std::string_view name);

// Builds the row of a unary operator that returns floats even for an integer input.
OpDef MakeFloatResultOp(std::string name, std::string input, const ElementwiseFormula& formula);

// Returns whether ApplyComplex() takes `function`: kAdd, kSub, kMul or kDiv.
bool HasComplexForm(ElementwiseFunction function);
// Either operand may be real. The result is complex.
absl::StatusOr<Value> ApplyComplex(OpLowering& op, ElementwiseFunction function, const Value& a,
                                   const Value& b);

// Builds the rows abs, real, imag and conj, which take a real or a complex `input`.
OpTable MakeComplexPartOps(const std::string& input);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_PROMOTION_H_
