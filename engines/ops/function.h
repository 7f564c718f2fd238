// The functions that Map applies to each element.

#ifndef VERIFYOP_ENGINES_OPS_FUNCTION_H_
#define VERIFYOP_ENGINES_OPS_FUNCTION_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "engines/arithmetic.h"

namespace verifyop::core {

// Functions of the operands a, b and c, and the parameters alpha and beta.
enum class ElementwiseFunction : uint8_t {
  // One operand.
  kCast,  // a, converted to the result's dtype.
  kNeg,
  kAbs,
  kSign,
  kFloor,
  kCeil,
  kTrunc,
  kRound,      // Halves go to the even neighbour.
  kRoundAway,  // Halves go away from zero.
  kNot,
  kIsNan,
  kIsInf,
  kIsFinite,
  kSignBit,
  kBitwiseNot,
  kAffine,  // alpha * a + beta
  kSquare,
  kSqrt,
  kRsqrt,       // 1 / sqrt(a + alpha)
  kReciprocal,  // 1 / (a + alpha)
  kExp,
  kLog,  // log(a + alpha)
  kExp2,
  kExpm1,
  kLog2,
  kLog10,
  kLog1p,  // Unlike kLog with alpha = 1, kernels must be accurate near 0.
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kSinc,  // This and the following special functions are defined in special_functions.h.
  kErfcx,
  kErfInv,
  kLogNdtr,
  kNdtri,
  kLogGamma,
  kDigamma,
  kBesselJ,  // Of order alpha, which is 0 or 1.
  kBesselY,
  kBesselI,  // Times exp(-|a|) if beta is nonzero.
  kBesselK,  // Times exp(a) if beta is nonzero.
  kErfc,
  kErf,
  kTanh,
  kSigmoid,
  kRelu,
  kClamp,        // To [alpha, beta].
  kLeakyRelu,    // alpha * a below zero.
  kElu,          // alpha * (exp(a) - 1) below zero.
  kSelu,         // beta * elu(a)
  kCelu,         // alpha * (exp(a / alpha) - 1) below zero.
  kHardSigmoid,  // alpha * a + beta, clamped to [0, 1].
  kHardSwish,    // a * hard_sigmoid(a), with 1/6 and 1/2.
  kGelu,
  kGeluTanh,
  kSwish,  // a * sigmoid(alpha * a)
  kMish,
  kSoftplus,
  kSoftsign,
  // Two operands.
  kAdd,
  kSub,
  kMul,
  kMul32,  // Of integers, modulo 2^32. Map uses it for kMul where that is enough.
  kDiv,    // Integers round towards zero.
  kDivOrZero,
  kFloorDiv,
  kMod,   // Has the sign of b.
  kFmod,  // Has the sign of a.
  kPow,
  kAtan2,
  kHypot,
  kCopySign,
  kLogAddExp,        // log(exp(a) + exp(b))
  kZeta,             // Hurwitz's.
  kIncompleteGamma,  // Regularized. The upper one if alpha is nonzero.
  kBitwiseAnd,       // On two's complement integers.
  kBitwiseOr,
  kBitwiseXor,
  kShiftLeft,   // A negative b shifts every bit out, as a large one does.
  kShiftRight,  // Arithmetic.
  kGcd,
  kMin,
  kMax,
  kPRelu,  // b * a below zero.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kAnd,
  kOr,
  kXor,
  kQuantize,      // round(a) + b, clamped to [alpha, beta].
  kQuantizeAway,  // The same, with halves away from zero.
  kRequantize,    // The same, by a kernel that may be one step off.
  // Three operands.
  kMulAdd,  // a * b + c
  kSelect,  // a ? b : c
};

// `count` consecutive values of each operand. Unused entries of `values` alias the first.
struct OperandArrays {
  std::array<const double*, 3> values;
  const double* results = nullptr;
  double alpha = 0;
  double beta = 0;
  int64_t count = 0;
  double roundoff = 0;  // The unit of FunctionDef::error_in_roundoffs.
};

struct FunctionDef {
  using LoopFn = void (*)(const OperandArrays& operands, double* out);

  ElementwiseFunction function;
  std::string_view name;
  int arity;
  LoopFn evaluate;
  // The error of a correct kernel on exact operands, in roundoffs. Null if it
  // rounds nothing but its result.
  LoopFn error_in_roundoffs = nullptr;
  // The largest |derivative|, where it saves re-evaluating the function; else 0.
  double max_slope = 0;
};

const FunctionDef& GetFunctionDef(ElementwiseFunction function);

// Returns whether `function` has a boolean result.
constexpr bool IsPredicate(ElementwiseFunction function) {
  return (function >= ElementwiseFunction::kNot && function <= ElementwiseFunction::kSignBit) ||
         (function >= ElementwiseFunction::kEqual && function <= ElementwiseFunction::kXor);
}

// Returns whether kernels implement `function` with a maximum or a comparison, which may drop NaN.
bool MayDropNan(ElementwiseFunction function);

// Evaluates the textbook formula of `function` at `a`, rounding each step to `format`, if that
// formula overflows long before the result does. Otherwise returns `reference_value`.
double EvaluateNaively(ElementwiseFunction function, double a, double reference_value,
                       const FloatFormat& format);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_FUNCTION_H_
