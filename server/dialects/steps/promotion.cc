#include "server/dialects/steps/promotion.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/complex.h"

namespace verifyop::core {

using enum ElementwiseFunction;

DType PromoteDTypes(DType a, DType b) {
  if (IsComplex(a) || IsComplex(b))
    return GetComplexDType(PromoteDTypes(GetComponentDType(a), GetComponentDType(b)));
  const auto get_rank = [](DType dtype) {
    return std::tuple(IsFloat(dtype), dtype != DType::kBool, GetBitWidth(dtype),
                      !IsSignedInteger(dtype));
  };
  if (get_rank(a) < get_rank(b)) std::swap(a, b);
  if (IsFloat(a)) return a != b && get_rank(a) == get_rank(b) ? DType::kF32 : a;
  if (IsSignedInteger(a) || !IsSignedInteger(b)) return a;
  return a == DType::kU8    ? DType::kI16
         : a == DType::kU16 ? DType::kI32
         : a == DType::kU32 ? DType::kI64
                            : DType::kF32;
}

absl::StatusOr<Value> PromoteToFloat(OpLowering& op, const Value& x) {
  return IsFloat(x.dtype) || IsComplex(x.dtype) ? x : Cast(op, x, DType::kF32);
}

absl::StatusOr<std::vector<Value>> PromoteValues(OpLowering& op, std::vector<Value> values) {
  DType dtype = values[0].dtype;
  for (const Value& value : values) dtype = PromoteDTypes(dtype, value.dtype);
  for (Value& value : values) {
    ABSL_ASSIGN_OR_RETURN(value, Cast(op, value, dtype));
  }
  return values;
}

absl::StatusOr<ElementwiseOperand> ReadTensorOrScalar(OpLowering& op, size_t index,
                                                      std::string_view name) {
  if (op.input(index).present() == op.HasAttribute(name))
    return InvalidArgumentError("give ", name, " either as inputs[", index, "] or as an attribute");
  return op.HasAttribute(name) ? ElementwiseOperand(op.GetFloat(name))
                               : ElementwiseOperand(op.input(index));
}

OpDef MakeFloatResultOp(std::string name, std::string input, const ElementwiseFormula& formula) {
  return {std::move(name), {std::move(input)}, {}, [formula](OpLowering& op) {
            return Apply(op, formula, {PromoteToFloat(op, op.input(0))});
          }};
}

bool HasComplexForm(ElementwiseFunction function) {
  return std::ranges::contains(std::array{kAdd, kSub, kMul, kDiv}, function);
}

absl::StatusOr<Value> ApplyComplex(OpLowering& op, ElementwiseFunction function, const Value& a,
                                   const Value& b) {
  ABSL_ASSIGN_OR_RETURN(const ComplexParts x, SplitComplex(op, a));
  ABSL_ASSIGN_OR_RETURN(ComplexParts y, SplitComplex(op, b));
  const DType dtype = GetComponentDType(PromoteDTypes(a.dtype, b.dtype));
  const auto apply = [&](ElementwiseFunction part_function, const ElementwiseOperand& u,
                         const ElementwiseOperand& v) {
    return Apply(op, part_function, {u, v}, dtype);
  };
  if (function == kAdd || function == kSub) {
    return MakeComplex(op, apply(function, x.real, y.real),
                       apply(function, x.imaginary, y.imaginary));
  }
  if (!IsComplex(b.dtype))
    return MakeComplex(op, apply(function, x.real, b), apply(function, x.imaginary, b));
  if (function == kDiv) {
    // Divides by the modulus twice, because its square may overflow.
    const absl::StatusOr<Value> modulus = apply(kHypot, y.real, y.imaginary);
    ABSL_ASSIGN_OR_RETURN(y.real, apply(kDiv, apply(kDiv, y.real, modulus), modulus));
    ABSL_ASSIGN_OR_RETURN(
        y.imaginary, apply(kDiv, apply(kDiv, Apply(op, kNeg, {y.imaginary}), modulus), modulus));
  }
  // Both products may be rounded, or either fused with the sum.
  const auto multiply = [&](const Value& u, const Value& v) {
    return Apply(op, kMulAdd, {u, v, 0.0}, dtype);
  };
  return MakeComplex(op, apply(kSub, multiply(x.real, y.real), multiply(x.imaginary, y.imaginary)),
                     apply(kAdd, multiply(x.real, y.imaginary), multiply(x.imaginary, y.real)));
}

OpTable MakeComplexPartOps(const std::string& input) {
  using PartFunction = absl::StatusOr<Value> (*)(OpLowering&, const ComplexParts&);
  const auto make_op = [&](const char* name, PartFunction function) {
    return WithComplexInputs({name, {input}, {}, [function](OpLowering& op) -> LoweringResult {
                                ABSL_ASSIGN_OR_RETURN(const ComplexParts z,
                                                      SplitComplex(op, op.input(0)));
                                return function(op, z);
                              }});
  };
  return {
      make_op("abs",
              [](OpLowering& op, const ComplexParts& z) {
                return IsComplex(op.input(0).dtype) ? Apply(op, kHypot, {z.real, z.imaginary})
                                                    : Apply(op, kAbs, {z.real});
              }),
      make_op("real",
              [](OpLowering& /*op*/, const ComplexParts& z) -> absl::StatusOr<Value> {
                return z.real;
              }),
      make_op("imag",
              [](OpLowering& /*op*/, const ComplexParts& z) -> absl::StatusOr<Value> {
                return z.imaginary;
              }),
      make_op("conj",
              [](OpLowering& op, const ComplexParts& z) -> absl::StatusOr<Value> {
                if (!IsComplex(op.input(0).dtype)) return z.real;
                return MakeComplex(op, z.real, Apply(op, kNeg, {z.imaginary}));
              }),
  };
}

}  // namespace verifyop::core
