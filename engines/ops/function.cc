#include "engines/ops/function.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "engines/blocks.h"
#include "engines/ops/kernel_constants.h"
#include "engines/ops/rounding.h"
#include "engines/ops/special_functions.h"

namespace verifyop::core {
namespace {

using enum ElementwiseFunction;
using std::abs;

// The operands and parameters for one element. `y`, the result, and `roundoff` are set only for
// error formulas.
struct Args {
  double a, b, c, alpha, beta, y, roundoff;
};

template <typename F>
void ApplyToArrays(const OperandArrays& operands, double* out) {
  const double* a = operands.values[0];
  const double* b = operands.values[1];
  const double* c = operands.values[2];
  const double* y = operands.results != nullptr ? operands.results : a;
  const Args shared = {
      .alpha = operands.alpha, .beta = operands.beta, .roundoff = operands.roundoff};
  ForEachLane(operands.count, [=](int64_t i) {
    out[i] = F{}(Args{a[i], b[i], c[i], shared.alpha, shared.beta, y[i], shared.roundoff});
  });
}

template <typename F>
constexpr FunctionDef::LoopFn MakeLoop(F /*formula*/) {
  return [](const OperandArrays& operands, double* out) { ApplyToArrays<F>(operands, out); };
}

// Returns the absolute error of a logarithm, in units of `roundoff`, however small its result.
double GetLogErrorFloor(double roundoff) { return ComputeLogError(roundoff) / roundoff; }

// Min, Max and Clamp propagate a NaN in any operand.
double Min(double a, double b) { return b < a || std::isnan(b) ? b : a; }
double Max(double a, double b) { return b > a || std::isnan(b) ? b : a; }
double Clamp(double x, double low, double high) { return Min(Max(x, low), high); }

double BoolToDouble(bool condition) { return condition ? 1 : 0; }
double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return Max(x, 0) + std::log1p(std::exp(-abs(x))); }
double Elu(double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }

double GeluTanh(double x) { return x * Sigmoid(2 * kRootTwoOverPi * (x + kGeluCubic * x * x * x)); }

double Mod(double a, double b) {
  const double remainder = std::fmod(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

int64_t ToInteger(double x) { return abs(x) < 0x1p63 ? static_cast<int64_t>(x) : 0; }
int ToShiftCount(double x) { return x >= 0 && x < 64 ? static_cast<int>(x) : 64; }

double Mul32(double a, double b) {
  return static_cast<uint32_t>(ToInteger(a)) * static_cast<uint32_t>(ToInteger(b));
}

double LogAddExp(double a, double b) {
  return Max(a, b) + (a == b ? std::numbers::ln2 : std::log1p(std::exp(-abs(a - b))));
}

// Applies exp(|x|) in two halves, because it overflows before the result does.
double BesselI(double order, double x) {
  const double root = std::exp(abs(x) / 2);
  return ScaledBesselI(order, x) * root * root;
}

// Builds the loop of `F`, a binary function of integers.
template <typename F>
constexpr FunctionDef::LoopFn MakeIntegerLoop(F /*formula*/) {
  return MakeLoop([](Args p) { return static_cast<double>(F{}(ToInteger(p.a), ToInteger(p.b))); });
}

bool IsPowerOfTwo(double x) { return kF64.Ulp(x) == 2 * kF64.roundoff * abs(x); }

// GPUs specify 2.5 ulp for quotients and roots.
constexpr auto kQuotientError = MakeLoop([](Args p) { return 5 * abs(p.y); });
// GPUs specify up to 6 ulp for the other functions of the C library.
constexpr auto kLibraryError = MakeLoop([](Args p) { return 12 * abs(p.y); });
// Kernels compute exp2(a * log2(e)), which rounds the product.
constexpr auto kExpError = MakeLoop([](Args p) { return (10 + 2 * abs(p.a)) * abs(p.y); });
constexpr auto kLogError =
    MakeLoop([](Args p) { return 6 * abs(p.y) + GetLogErrorFloor(p.roundoff); });
// Shaders compute the inverse hyperbolic functions as the logarithm of a value near 1.
constexpr auto kInverseHyperbolicError = MakeLoop([](Args p) { return 10 * abs(p.y) + 4; });
// Reflection and recurrence formulas cancel near the roots.
constexpr auto kGammaError = MakeLoop([](Args p) { return 12 * abs(p.y) + 16; });
// The phase of the oscillation is rounded.
constexpr auto kBesselError =
    MakeLoop([](Args p) { return 12 * abs(p.y) + 2 * std::sqrt(abs(p.a)) + 16; });
constexpr auto kModifiedBesselError =
    MakeLoop([](Args p) { return (16 + (p.beta == 0 ? 2 * abs(p.a) : 0)) * abs(p.y); });
// Polynomial and rational approximations have an absolute error, not a relative one. In f16 they
// are exact to the last bit, and only the formula's few roundings of values near 1 remain.
double GetSaturatingErrorFloor(double roundoff) { return roundoff == kF16.roundoff ? 5 : 12; }
constexpr auto kSaturatingError =
    MakeLoop([](Args p) { return 4 * abs(p.y) + GetSaturatingErrorFloor(p.roundoff); });
// The usual polynomial for erf cancels.
constexpr auto kErfError = MakeLoop([](Args p) { return 4 * abs(p.y) + 12; });
// For a times a saturating function.
constexpr auto kGatedError = MakeLoop(
    [](Args p) { return 4 * abs(p.y) + 4 * abs(p.a) + GetSaturatingErrorFloor(p.roundoff); });
// Range reduction rounds the argument.
constexpr auto kPeriodicError = MakeLoop([](Args p) { return 4 * abs(p.y) + 4 * abs(p.a) + 8; });
constexpr auto kNegativeSlopeError = MakeLoop([](Args p) { return p.a < 0 ? 2 * abs(p.y) : 0.0; });
// exp(a) - 1 cancels.
constexpr auto kEluError = MakeLoop([](Args p) {
  return 2 * abs(p.y) + (p.a < 0 ? 12 * abs(p.alpha) * Max(abs(p.beta), 1) : 0.0);
});
// Kernels compute a - b * floor(a / b).
constexpr auto kRemainderError = MakeLoop([](Args p) { return 2 * abs(p.a) + abs(p.y); });

// clang-format off
constexpr auto kFunctions = std::to_array<FunctionDef>({
  {kCast, "cast", 1, MakeLoop([](Args p) { return p.a; })},
  {kNeg, "neg", 1, MakeLoop([](Args p) { return -p.a; })},
  {kAbs, "abs", 1, MakeLoop([](Args p) { return abs(p.a); })},
  {kSign, "sign", 1, MakeLoop([](Args p) { return p.a > 0 ? 1.0 : p.a < 0 ? -1.0 : p.a; })},
  {kFloor, "floor", 1, MakeLoop([](Args p) { return std::floor(p.a); })},
  {kCeil, "ceil", 1, MakeLoop([](Args p) { return std::ceil(p.a); })},
  {kTrunc, "trunc", 1, MakeLoop([](Args p) { return std::trunc(p.a); })},
  {kRound, "round", 1, MakeLoop([](Args p) { return std::rint(p.a); })},
  {kRoundAway, "round_away", 1, MakeLoop([](Args p) { return std::round(p.a); })},
  {kNot, "not", 1, MakeLoop([](Args p) { return BoolToDouble(p.a == 0); })},
  {kIsNan, "is_nan", 1, MakeLoop([](Args p) { return BoolToDouble(std::isnan(p.a)); })},
  {kIsInf, "is_inf", 1, MakeLoop([](Args p) { return BoolToDouble(std::isinf(p.a)); })},
  {kIsFinite, "is_finite", 1, MakeLoop([](Args p) { return BoolToDouble(std::isfinite(p.a)); })},
  {kSignBit, "sign_bit", 1,
      MakeLoop([](Args p) { return BoolToDouble(std::copysign(1.0, p.a) < 0); })},
  {kBitwiseNot, "bitwise_not", 1, MakeLoop([](Args p) { return -1 - p.a; })},
  {kAffine, "affine", 1, MakeLoop([](Args p) { return p.alpha * p.a + p.beta; }),
      MakeLoop([](Args p) { return 3 * abs(p.alpha * p.a) + abs(p.beta); })},
  {kSquare, "square", 1, MakeLoop([](Args p) { return p.a * p.a; })},
  {kSqrt, "sqrt", 1, MakeLoop([](Args p) { return std::sqrt(p.a); }), kQuotientError},
  {kRsqrt, "rsqrt", 1,
      MakeLoop([](Args p) { return 1 / std::sqrt(p.alpha == 0 ? p.a : p.a + p.alpha); }),
      kQuotientError},
  {kReciprocal, "reciprocal", 1,
      MakeLoop([](Args p) { return 1 / (p.alpha == 0 ? p.a : p.a + p.alpha); }),
      kQuotientError},
  {kExp, "exp", 1, MakeLoop([](Args p) { return std::exp(p.a); }), kExpError},
  {kLog, "log", 1, MakeLoop([](Args p) { return std::log(p.a + p.alpha); }), kLogError},
  {kExp2, "exp2", 1, MakeLoop([](Args p) { return std::exp2(p.a); }), kExpError},
  {kExpm1, "expm1", 1, MakeLoop([](Args p) { return std::expm1(p.a); }),
      MakeLoop([](Args p) { return (10 + 2 * Max(p.a, 0)) * abs(p.y); })},
  {kLog2, "log2", 1, MakeLoop([](Args p) { return std::log2(p.a); }), kLogError},
  {kLog10, "log10", 1, MakeLoop([](Args p) { return std::log10(p.a); }), kLogError},
  {kLog1p, "log1p", 1, MakeLoop([](Args p) { return std::log1p(p.a); }), kLibraryError},
  {kSin, "sin", 1, MakeLoop([](Args p) { return std::sin(p.a); }), kPeriodicError, 1},
  {kCos, "cos", 1, MakeLoop([](Args p) { return std::cos(p.a); }), kPeriodicError, 1},
  // Range reduction rounds the argument, and the slope is 1 + y^2.
  {kTan, "tan", 1, MakeLoop([](Args p) { return std::tan(p.a); }),
      MakeLoop([](Args p) {
        return 10 * abs(p.y) + Min(2 * abs(p.a) * (1 + p.y * p.y),
                                   kAllowanceCap * (1 + abs(p.y)) / p.roundoff);
      })},
  // Kernels compute each of these two as pi / 2 minus the other.
  {kAsin, "asin", 1, MakeLoop([](Args p) { return std::asin(p.a); }),
      MakeLoop([](Args p) { return 8 * abs(p.y) + 4; })},
  {kAcos, "acos", 1, MakeLoop([](Args p) { return std::acos(p.a); }),
      MakeLoop([](Args p) { return 8 * p.y + 4; })},
  {kAtan, "atan", 1, MakeLoop([](Args p) { return std::atan(p.a); }), kLibraryError},
  // Shaders compute (exp(a) - exp(-a)) / 2, which cancels.
  {kSinh, "sinh", 1, MakeLoop([](Args p) { return std::sinh(p.a); }),
      MakeLoop([](Args p) { return (10 + 2 * abs(p.a)) * abs(p.y) + 4; })},
  {kCosh, "cosh", 1, MakeLoop([](Args p) { return std::cosh(p.a); }), kExpError},
  {kAsinh, "asinh", 1, MakeLoop([](Args p) { return std::asinh(p.a); }), kInverseHyperbolicError},
  {kAcosh, "acosh", 1, MakeLoop([](Args p) { return std::acosh(p.a); }), kInverseHyperbolicError},
  {kAtanh, "atanh", 1, MakeLoop([](Args p) { return std::atanh(p.a); }), kInverseHyperbolicError},
  // The product pi * a is rounded.
  {kSinc, "sinc", 1, MakeLoop([](Args p) { return Sinc(p.a); }),
      MakeLoop([](Args p) { return 8 * abs(p.y) + 3; })},
  // This and the other functions with a factor of exp(+-a^2) round the square.
  {kErfcx, "erfcx", 1, MakeLoop([](Args p) { return Erfcx(p.a); }),
      MakeLoop([](Args p) { return (12 + (p.a < 0 ? 2 * p.a * p.a : 0)) * p.y; })},
  // Newton's method solves for a rounded erf(y), whose slope is near exp(-y^2).
  {kErfInv, "erf_inv", 1, MakeLoop([](Args p) { return ErfInv(p.a); }),
      MakeLoop([](Args p) { return 10 * abs(p.y) + abs(p.a) * std::exp(p.y * p.y); })},
  {kLogNdtr, "log_ndtr", 1, MakeLoop([](Args p) { return LogNdtr(p.a); }),
      MakeLoop([](Args p) { return (12 + (p.a > 0 ? 3 * p.a * p.a : 0)) * abs(p.y); })},
  {kNdtri, "ndtri", 1, MakeLoop([](Args p) { return Ndtri(p.a); }),
      MakeLoop([](Args p) { return 12 * abs(p.y) + 2; })},
  {kLogGamma, "log_gamma", 1, MakeLoop([](Args p) { return LogGamma(p.a); }), kGammaError},
  {kDigamma, "digamma", 1, MakeLoop([](Args p) { return Digamma(p.a); }), kGammaError},
  // POSIX defines jn and yn.
  {kBesselJ, "bessel_j", 1,
      MakeLoop([](Args p) { return jn(p.alpha == 0 ? 0 : 1, p.a); }), kBesselError},
  {kBesselY, "bessel_y", 1,
      MakeLoop([](Args p) { return yn(p.alpha == 0 ? 0 : 1, p.a); }), kBesselError},
  {kBesselI, "bessel_i", 1,
      MakeLoop([](Args p) { return (p.beta == 0 ? BesselI : ScaledBesselI)(p.alpha, p.a); }),
      kModifiedBesselError},
  {kBesselK, "bessel_k", 1,
      MakeLoop([](Args p) {
        return ScaledBesselK(p.alpha, p.a) * (p.beta == 0 ? std::exp(-p.a) : 1);
      }), kModifiedBesselError},
  {kErfc, "erfc", 1, MakeLoop([](Args p) { return std::erfc(p.a); }),
      MakeLoop([](Args p) { return (12 + (p.a > 0 ? 2 * p.a * p.a : 0)) * p.y; })},
  {kErf, "erf", 1, MakeLoop([](Args p) { return std::erf(p.a); }), kErfError, 1.13},
  {kTanh, "tanh", 1, MakeLoop([](Args p) { return std::tanh(p.a); }), kSaturatingError, 1},
  {kSigmoid, "sigmoid", 1, MakeLoop([](Args p) { return Sigmoid(p.a); }), kSaturatingError, 0.25},
  {kRelu, "relu", 1, MakeLoop([](Args p) { return p.a < 0 ? 0.0 : p.a; })},
  {kClamp, "clamp", 1, MakeLoop([](Args p) { return Clamp(p.a, p.alpha, p.beta); })},
  {kLeakyRelu, "leaky_relu", 1, MakeLoop([](Args p) { return p.a < 0 ? p.alpha * p.a : p.a; }),
      kNegativeSlopeError},
  {kElu, "elu", 1, MakeLoop([](Args p) { return Elu(p.a, p.alpha); }), kEluError},
  {kSelu, "selu", 1, MakeLoop([](Args p) { return p.beta * Elu(p.a, p.alpha); }), kEluError},
  {kCelu, "celu", 1,
      MakeLoop([](Args p) { return p.a < 0 ? p.alpha * std::expm1(p.a / p.alpha) : p.a; }),
      kEluError},
  {kHardSigmoid, "hard_sigmoid", 1,
      MakeLoop([](Args p) { return Clamp(p.alpha * p.a + p.beta, 0, 1); }),
      MakeLoop([](Args p) { return 3 * p.y + 4 * abs(p.beta); })},
  {kHardSwish, "hard_swish", 1, MakeLoop([](Args p) { return p.a * Clamp(p.a / 6 + 0.5, 0, 1); }),
      MakeLoop([](Args p) { return 4 * abs(p.y) + 2 * Min(abs(p.a), 3); })},
  {kGelu, "gelu", 1,
      MakeLoop([](Args p) { return p.a * std::erfc(-p.a / std::numbers::sqrt2) / 2; }),
      kGatedError, 1.13},
  {kGeluTanh, "gelu_tanh", 1, MakeLoop([](Args p) { return GeluTanh(p.a); }), kGatedError, 1.13},
  {kSwish, "swish", 1,
      MakeLoop([](Args p) { return p.a * Sigmoid(p.alpha * p.a); }), kGatedError, 1.1},
  {kMish, "mish", 1,
      MakeLoop([](Args p) { return p.a * std::tanh(Softplus(p.a)); }), kGatedError, 1.1},
  // An f32 kernel may split off a multiple of log 2 and add it back, which cancels down to -87.
  {kSoftplus, "softplus", 1, MakeLoop([](Args p) { return Softplus(p.a); }),
      MakeLoop([](Args p) {
        return 4 * p.y + 4 + GetLogErrorFloor(p.roundoff) +
               std::clamp(-p.a, 0.0, 87.0) * std::min(kF32.roundoff / p.roundoff, 1.0);
      }), 1},
  {kSoftsign, "softsign", 1, MakeLoop([](Args p) { return p.a / (1 + abs(p.a)); }),
      MakeLoop([](Args p) { return 6 * abs(p.y); })},

  {kAdd, "add", 2, MakeLoop([](Args p) { return p.a + p.b; })},
  {kSub, "sub", 2, MakeLoop([](Args p) { return p.a - p.b; })},
  {kMul, "mul", 2, MakeLoop([](Args p) { return p.a * p.b; })},
  {kMul32, "mul", 2, MakeLoop([](Args p) { return Mul32(p.a, p.b); })},
  {kDiv, "div", 2, MakeLoop([](Args p) { return p.a / p.b; }),
      MakeLoop([](Args p) { return IsPowerOfTwo(p.b) ? 0.0 : 5 * abs(p.y); })},
  {kDivOrZero, "div_or_zero", 2,
      MakeLoop([](Args p) { return p.b == 0 ? 0.0 : p.a / p.b; }), kQuotientError},
  {kFloorDiv, "floor_div", 2, MakeLoop([](Args p) { return std::floor(p.a / p.b); })},
  {kMod, "mod", 2, MakeLoop([](Args p) { return Mod(p.a, p.b); }), kRemainderError},
  {kFmod, "fmod", 2, MakeLoop([](Args p) { return std::fmod(p.a, p.b); }), kRemainderError},
  // Kernels compute exp2(b * log2(a)).
  {kPow, "pow", 2, MakeLoop([](Args p) { return std::pow(p.a, p.b); }),
      MakeLoop([](Args p) {
        return (10 + 2 * abs(p.b) + 3 * abs(std::log(abs(p.y)))) * abs(p.y);
      })},
  {kAtan2, "atan2", 2, MakeLoop([](Args p) { return std::atan2(p.a, p.b); }), kLibraryError},
  {kHypot, "hypot", 2, MakeLoop([](Args p) { return std::hypot(p.a, p.b); }), kQuotientError},
  {kCopySign, "copy_sign", 2, MakeLoop([](Args p) { return std::copysign(p.a, p.b); })},
  {kLogAddExp, "log_add_exp", 2, MakeLoop([](Args p) { return LogAddExp(p.a, p.b); }), kLogError},
  // Each base b + k is rounded.
  {kZeta, "zeta", 2, MakeLoop([](Args p) { return HurwitzZeta(p.a, p.b); }),
      MakeLoop([](Args p) {
        const double reflection_error =
            Min(ComputeZetaReflectionError(p.a, p.b, Min(p.roundoff, kF32.roundoff)),
                kMaxZetaReflectionError);
        const double largest_term = p.b < 0 ? std::pow(abs(std::remainder(p.b, 1)), -p.a) : 0;
        return (12 + 2 * p.a) * abs(p.y) + reflection_error / p.roundoff * largest_term;
      })},
  // Kernels round the exponent of b^a exp(-b) / gamma(a), in f32 or wider, and subtract one tail
  // from 1.
  {kIncompleteGamma, "incomplete_gamma", 2,
      MakeLoop([](Args p) { return IncompleteGamma(p.a, p.b, p.alpha != 0); }),
      MakeLoop([](Args p) {
        const double tail = Min(p.y, 1 - p.y) * Min(kF32.roundoff / p.roundoff, 1);
        const double exponent = p.a * abs(std::log(p.b)) + p.b + abs(LogGamma(p.a));
        return 12 * p.y + (tail > 0 ? 4 * (exponent + 4) * tail : 0);
      })},
  {kBitwiseAnd, "bitwise_and", 2, MakeIntegerLoop(std::bit_and())},
  {kBitwiseOr, "bitwise_or", 2, MakeIntegerLoop(std::bit_or())},
  {kBitwiseXor, "bitwise_xor", 2, MakeIntegerLoop(std::bit_xor())},
  {kShiftLeft, "shift_left", 2,
      MakeLoop([](Args p) { return std::ldexp(p.a, ToShiftCount(p.b)); })},
  {kShiftRight, "shift_right", 2,
      MakeLoop([](Args p) { return std::floor(std::ldexp(p.a, -ToShiftCount(p.b))); })},
  {kGcd, "gcd", 2, MakeIntegerLoop([](int64_t a, int64_t b) { return std::gcd(a, b); })},
  {kMin, "min", 2, MakeLoop([](Args p) { return Min(p.a, p.b); })},
  {kMax, "max", 2, MakeLoop([](Args p) { return Max(p.a, p.b); })},
  {kPRelu, "prelu", 2, MakeLoop([](Args p) { return p.a < 0 ? p.b * p.a : p.a; })},
  {kEqual, "equal", 2, MakeLoop([](Args p) { return BoolToDouble(p.a == p.b); })},
  {kNotEqual, "not_equal", 2, MakeLoop([](Args p) { return BoolToDouble(p.a != p.b); })},
  {kLess, "less", 2, MakeLoop([](Args p) { return BoolToDouble(p.a < p.b); })},
  {kLessEqual, "less_equal", 2, MakeLoop([](Args p) { return BoolToDouble(p.a <= p.b); })},
  {kGreater, "greater", 2, MakeLoop([](Args p) { return BoolToDouble(p.a > p.b); })},
  {kGreaterEqual, "greater_equal", 2, MakeLoop([](Args p) { return BoolToDouble(p.a >= p.b); })},
  {kAnd, "and", 2, MakeLoop([](Args p) { return BoolToDouble(p.a != 0 && p.b != 0); })},
  {kOr, "or", 2, MakeLoop([](Args p) { return BoolToDouble(p.a != 0 || p.b != 0); })},
  {kXor, "xor", 2, MakeLoop([](Args p) { return BoolToDouble((p.a != 0) != (p.b != 0)); })},
  {kQuantize, "quantize", 2,
      MakeLoop([](Args p) { return Clamp(std::rint(p.a) + p.b, p.alpha, p.beta); })},
  {kQuantizeAway, "quantize", 2,
      MakeLoop([](Args p) { return Clamp(std::round(p.a) + p.b, p.alpha, p.beta); })},
  {kRequantize, "requantize", 2,
      MakeLoop([](Args p) { return Clamp(std::rint(p.a) + p.b, p.alpha, p.beta); })},

  // Kernels may fold other terms into c, which rounds it again.
  {kMulAdd, "mul_add", 3, MakeLoop([](Args p) { return p.a * p.b + p.c; }),
      MakeLoop([](Args p) { return 2 * abs(p.a * p.b) + abs(p.c); })},
  {kSelect, "select", 3, MakeLoop([](Args p) { return p.a != 0 ? p.b : p.c; })},
});
// clang-format on

static_assert(kFunctions.back().function == kSelect &&
                  kFunctions.size() == static_cast<size_t>(kSelect) + 1 &&
                  std::ranges::is_sorted(kFunctions, {}, &FunctionDef::function),
              "one row for each ElementwiseFunction, in order");

}  // namespace

const FunctionDef& GetFunctionDef(ElementwiseFunction function) {
  return kFunctions[static_cast<size_t>(function)];
}

bool MayDropNan(ElementwiseFunction function) {
  constexpr std::array kNanDroppingFunctions = {kSign, kRelu, kClamp, kHardSigmoid, kMin, kMax};
  return std::ranges::contains(kNanDroppingFunctions, function);
}

double EvaluateNaively(ElementwiseFunction function, double a, double reference_value,
                       const FloatFormat& format) {
  const auto store = [&](double x) { return RoundToFormat(format, x); };
  const auto softplus = [&] { return store(std::log(store(1 + store(std::exp(a))))); };
  const auto tanh = [&](double x) {
    const double exponential = store(std::exp(2 * x));
    return store(store(exponential - 1) / store(exponential + 1));
  };
  switch (function) {
    case kSoftplus:
      return softplus();
    case kTanh:
      return tanh(a);
    case kMish:
      return a * tanh(softplus());
    case kGeluTanh:
      return a / 2 * store(1 + tanh(store(kRootTwoOverPi * (a + kGeluCubic * store(a * a * a)))));
    default:
      return reference_value;
  }
}

}  // namespace verifyop::core
