// Formula numbers refer to NIST's Digital Library of Mathematical Functions.

#include "engines/ops/special_functions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "engines/arithmetic.h"
#include "engines/ops/rounding.h"

namespace verifyop::core {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double kOutsideDomain = std::numeric_limits<double>::quiet_NaN();
// The asymptotic series reach float64 accuracy from this argument on.
constexpr double kAsymptoticThreshold = 25;
// The Bernoulli numbers B(2), B(4), ...
constexpr std::array kBernoulliNumbers = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                          5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

// Sums a series that starts at 1, and whose term k is term k - 1 times `get_ratio(k)`.
double SumSeries(const auto& get_ratio) {
  double sum = 1;
  double term = 1;
  for (int k = 1; std::abs(term) > kF64.roundoff * std::abs(sum); ++k) {
    term *= get_ratio(static_cast<double>(k));
    sum += term;
  }
  return sum;
}

// Reduces the argument exactly, so that the result is accurate near every integer.
double SinPi(double x) {
  const double reduced = std::remainder(x, 2);
  return std::copysign(std::sin(pi * std::min(std::abs(reduced), 1 - std::abs(reduced))), reduced);
}

// Solves erfc(x) = y for y in [0, 1], by Newton's method on the logarithms.
double ErfcInv(double y) {
  if (y == 0) return kInf;
  double x = std::sqrt(-std::log(y));
  for (int iteration = 0; iteration < 7; ++iteration) {
    const double scaled = Erfcx(x);
    x += (std::log(scaled) - x * x - std::log(y)) * scaled / (2 * inv_sqrtpi);
  }
  return x;
}

// Returns log(gamma(x)) minus Stirling's approximation, for a large x (5.11.1).
double ComputeStirlingError(double x) {
  double sum = 0;
  for (int k = 1; const double bernoulli : kBernoulliNumbers) {
    sum += bernoulli / (2 * k * (2 * k - 1) * std::pow(x, 2 * k - 1));
    ++k;
  }
  return sum;
}

// Returns a log(a / x) + x - a, without the cancellation of that formula.
double ComputeGammaExponent(double a, double x) {
  const double offset = (x - a) / a;
  if (std::abs(offset) > 0.5) return a * (offset - std::log(x / a));
  return a * offset * offset / 2 * SumSeries([&](double k) { return -offset * (k + 1) / (k + 2); });
}

// Returns x^a exp(-x) / gamma(a).
double ComputeGammaPrefactor(double a, double x) {
  if (a < kAsymptoticThreshold) return std::exp(a * std::log(x) - x - LogGamma(a));
  return std::sqrt(a / (2 * pi)) * std::exp(-ComputeGammaExponent(a, x) - ComputeStirlingError(a));
}

// Returns Q(a, x) / ComputeGammaPrefactor(a, x) for x >= a + 1, by Lentz's method (8.9.2).
double EvaluateGammaFraction(double a, double x) {
  double numerator_ratio = kInf;
  double denominator_ratio = 1 / (x + 1 - a);
  double fraction = denominator_ratio;
  for (int k = 1;; ++k) {
    const double coefficient = k * (a - k);
    denominator_ratio = 1 / (x + 2 * k + 1 - a + coefficient * denominator_ratio);
    numerator_ratio = x + 2 * k + 1 - a + coefficient / numerator_ratio;
    const double factor = numerator_ratio * denominator_ratio;
    fraction *= factor;
    if (!(std::abs(factor - 1) > 16 * kF64.roundoff)) return fraction;
  }
}

// The asymptotic series of K at x, which is that of I at -x (10.40.1, 10.40.2).
double SumBesselAsymptote(double order, double x) {
  return SumSeries(
      [&](double k) { return (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x); });
}

}  // namespace

double Sinc(double x) { return x == 0 ? 1 : SinPi(x) / (pi * x); }

double Erfcx(double x) {
  if (x >= kAsymptoticThreshold)  // 7.12.1
    return inv_sqrtpi / x * SumSeries([&](double k) { return (0.5 - k) / (x * x); });
  return std::exp(x * x) * std::erfc(x);
}

double ErfInv(double y) {
  if (std::abs(y) > 0.5) return std::copysign(ErfcInv(1 - std::abs(y)), y);
  double x = y;
  for (int iteration = 0; iteration < 5; ++iteration)
    x -= (std::erf(x) - y) * std::exp(x * x) / (2 * inv_sqrtpi);
  return x;
}

double LogNdtr(double x) {
  if (x < -1) return std::log(Erfcx(-x / sqrt2) / 2) - x * x / 2;
  return std::log1p(-std::erfc(x / sqrt2) / 2);
}

double Ndtri(double probability) {
  return sqrt2 * (probability < 0.25 ? -ErfcInv(2 * probability) : ErfInv(2 * probability - 1));
}

double LogGamma(double x) {
  if (std::isinf(x)) return kInf;
  if (std::abs(x) < kF64.roundoff) return -std::log(std::abs(x));
  if (x < 0) return std::log(pi / std::abs(SinPi(x))) - LogGamma(1 - x);
  if (x < kAsymptoticThreshold) return std::log(std::tgamma(x));
  return (x - 0.5) * std::log(x) - x + std::log(2 * pi) / 2 + ComputeStirlingError(x);
}

double Digamma(double x) {
  if (x < 0) {
    if (x == std::trunc(x)) return kOutsideDomain;
    return Digamma(1 - x) - pi / std::tan(pi * std::remainder(x, 1));
  }
  double sum = 0;
  while (x < kAsymptoticThreshold) sum += 1 / x++;
  for (int k = 1; const double bernoulli : kBernoulliNumbers) {  // 5.11.2
    sum += bernoulli / (2 * k * std::pow(x, 2 * k));
    ++k;
  }
  return std::log(x) - 0.5 / x - sum;
}

double HurwitzZeta(double s, double q) {
  if (!(s > 1)) return s == 1 ? kInf : kOutsideDomain;
  if (q <= 0) {
    if (q == std::floor(q)) return kInf;
    // The terms with a negative base are a difference of two tails.
    return HurwitzZeta(s, q - std::floor(q)) +
           std::pow(-1, s) * (HurwitzZeta(s, std::ceil(q) - q) - HurwitzZeta(s, 1 - q));
  }
  double sum = 0;
  for (int k = 0; k < kAsymptoticThreshold; ++k) sum += std::pow(q++, -s);
  // Euler-Maclaurin summation of the tail (25.11.43).
  sum += std::pow(q, 1 - s) / (s - 1) + std::pow(q, -s) / 2;
  double factor = s * std::pow(q, -s - 1) / 2;
  for (size_t k = 1; k <= kBernoulliNumbers.size() && factor > 0; ++k) {
    const auto n = static_cast<double>(2 * k);
    sum += kBernoulliNumbers[k - 1] * factor;
    factor *= (s + n - 1) * (s + n) / ((n + 1) * (n + 2) * q * q);
  }
  return sum;
}

double ComputeZetaReflectionError(double s, double q, double roundoff) {
  return q < 0 && std::isfinite(q) ? 4 * roundoff * s * (1 - q) / std::abs(std::remainder(q, 1))
                                   : 0;
}

double IncompleteGamma(double a, double x, bool is_upper) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == kInf))) return kOutsideDomain;
  if (a == 0 || x == kInf) return is_upper ? 0 : 1;
  if (x == 0 || a == kInf) return is_upper ? 1 : 0;
  // The series and the fraction take O(sqrt(a)) terms, so a large `a` uses Temme's expansion
  // (8.12.4), whose first term has a relative error below 1e-9 there.
  if (a > 1e5) {
    const double exponent = ComputeGammaExponent(a, x);
    const double eta = std::copysign(std::sqrt(2 * exponent / a), x - a);
    const double correction = std::abs(eta) < 1e-4 ? eta / 12 - 1.0 / 3 : a / (x - a) - 1 / eta;
    const double sign = is_upper ? 1 : -1;
    return std::erfc(sign * eta * std::sqrt(a / 2)) / 2 +
           sign * correction * std::exp(-exponent) / std::sqrt(2 * pi * a);
  }
  const bool computes_upper = x >= a + 1;
  const double tail = ComputeGammaPrefactor(a, x) *
                      (computes_upper ? EvaluateGammaFraction(a, x)
                                      : SumSeries([&](double k) { return x / (a + k); }) / a);
  return computes_upper == is_upper ? tail : 1 - tail;
}

double ScaledBesselI(double order, double x) {
  const double magnitude = std::abs(x);
  if (magnitude >= kAsymptoticThreshold) {
    return std::pow(std::copysign(1.0, x), order) * SumBesselAsymptote(order, -magnitude) /
           std::sqrt(2 * pi * magnitude);
  }
  return std::exp(-magnitude) * std::pow(x / 2, order) *  // 10.25.2
         SumSeries([&](double k) { return x * x / (4 * k * (k + order)); });
}

double ScaledBesselK(double order, double x) {
  if (!(x > 0)) return x == 0 ? kInf : kOutsideDomain;
  if (x < kF64.roundoff) return order == 0 ? std::log(2 / x) - std::numbers::egamma : 1 / x;
  if (x >= kAsymptoticThreshold) return std::sqrt(pi / (2 * x)) * SumBesselAsymptote(order, x);
  // The trapezoidal rule converges exponentially on the integral 10.32.9.
  constexpr double kStepSize = 0.125;
  double sum = 0.5;
  double term = 1;
  for (int k = 1; term > kF64.roundoff * sum; ++k) {
    const double t = k * kStepSize;
    term = std::exp(-2 * x * std::pow(std::sinh(t / 2), 2)) * std::cosh(order * t);
    sum += term;
  }
  return kStepSize * sum;
}

}  // namespace verifyop::core
