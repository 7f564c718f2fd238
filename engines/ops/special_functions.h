// The float64 special functions that libc++ lacks. Each takes bounded time for any argument, and
// returns NaN outside its domain.

#ifndef VERIFYOP_ENGINES_OPS_SPECIAL_FUNCTIONS_H_
#define VERIFYOP_ENGINES_OPS_SPECIAL_FUNCTIONS_H_

namespace verifyop::core {

// sin(pi x) / (pi x)
double Sinc(double x);

// exp(x^2) erfc(x)
double Erfcx(double x);
double ErfInv(double y);
// The logarithm and the inverse of the standard normal distribution function.
double LogNdtr(double x);
double Ndtri(double probability);

// log|gamma(x)|. Unlike std::lgamma, it writes no global variable.
double LogGamma(double x);
double Digamma(double x);
// The sum of (q + k)^-s over k >= 0.
double HurwitzZeta(double s, double q);
// Returns the error, relative to the largest term, of a kernel that computes it by reflection for a
// negative `q`, and so rounds pi * q. It is infinite at a pole.
double ComputeZetaReflectionError(double s, double q, double roundoff);
// So close to a pole that this error can be larger, the result is undefined.
inline constexpr double kMaxZetaReflectionError = 0x1p-5;
// The regularized incomplete gamma function: Q(a, x) if `is_upper`, else P(a, x).
double IncompleteGamma(double a, double x, bool is_upper);

// The modified Bessel functions of `order` 0 or 1, as exp(-|x|) I(x) and exp(x) K(x).
double ScaledBesselI(double order, double x);
double ScaledBesselK(double order, double x);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_SPECIAL_FUNCTIONS_H_
