#include "engines/ops/sum.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "engines/ops/deviations.h"
#include "engines/simd_loops.h"

namespace verifyop::core {
namespace {

// Vector code keeps a running sum in each lane.
constexpr int64_t kLanes = 16;

// Only tf32 truncates its operands; conversions to f16 and bf16 round.
bool TruncatesFactors(const ArithmeticModel& arithmetic) { return arithmetic.factors == kTf32; }

// The error from rounding each term's two factors independently, relative to the term norm.
double GetRandomFactorError(const ArithmeticModel& arithmetic) {
  return kErrorPerRounding * std::numbers::sqrt2 * arithmetic.factors.roundoff;
}

// The error from rounding every term in the same direction, relative to the total.
double GetSystematicFactorError(const ArithmeticModel& arithmetic) {
  return (TruncatesFactors(arithmetic) ? 4 : 2) * arithmetic.factors.roundoff;
}

// Estimates the root sum of squares of the partial sums, in an unknown order. They go linearly from
// 0 to `total`, which gives the first summand, and deviate from that line by sqrt(term_count / 6) *
// term_norm on average; a bad order doubles that.
double EstimatePartialSumNorm(double term_count, double total, double term_norm) {
  return std::sqrt(term_count) *
         (std::abs(total) * std::numbers::inv_sqrt3 + 2 * term_norm / std::sqrt(6));
}

// The error from storing all but the last of `part_count` partial sums in the result's format.
double ComputeStoredPartError(int64_t part_count, double total, double term_norm,
                              const ArithmeticModel& arithmetic) {
  if (arithmetic.values.roundoff <= arithmetic.sums.roundoff) return 0;
  return kErrorPerRounding * arithmetic.values.roundoff *
         EstimatePartialSumNorm(static_cast<double>(part_count - 1), total, term_norm / 2);
}

// Returns the actual error of `sum` when `round` is applied to its factors. The errors of x and w
// are added in magnitude, because a kernel may round only one of them.
template <typename Round>
double MeasureFactorError(const SumTerms& sum, const Round& round) {
  double x_error = 0;
  double w_error = 0;
  for (size_t k = 0; k < sum.x.size(); ++k) {
    x_error += (round(sum.x[k]) - sum.x[k]) * sum.w[k];
    w_error += (round(sum.w[k]) - sum.w[k]) * sum.x[k];
  }
  return std::abs(x_error) + std::abs(w_error) + std::abs(round(sum.bias) - sum.bias);
}

// Statistics of the exact partial sums, each the maximum over the orders passed to AddOrder().
struct PartialSumStats {
  double norm = 0;  // Root sum of squares.
  double peak = 0;
  double total = 0;  // Sum of magnitudes.
  // Adding a term to a running sum rounds the term to that sum's ulp. Terms that are similar, or
  // all too small, round in the same direction while the sum stays in one binade, so their errors
  // accumulate instead of averaging out.
  double drift = 0;

  void AddOrder(std::span<const double> terms, int64_t step, double start, double scale,
                const FloatFormat& format) {
    std::array<double, 64> drifts{};  // By binade and sign.
    double running = start;
    double squares = 0;
    double magnitudes = 0;
    for (int64_t offset = 0; offset < step; ++offset) {
      for (int64_t k = offset; k < std::ssize(terms); k += step) {
        running += terms[k];
        const double ulp = format.Ulp(running);
        const uint64_t binade = (std::bit_cast<uint64_t>(ulp) >> 52) % (drifts.size() / 2);
        drifts[2 * binade + (terms[k] < 0 ? 1 : 0)] += std::rint(terms[k] / ulp) * ulp - terms[k];
        squares += (running / scale) * (running / scale);
        magnitudes += std::abs(running);
        peak = std::max(peak, std::abs(running));
      }
    }
    double total_drift = 0;
    for (const double binade_drift : drifts) total_drift += std::abs(binade_drift);
    norm = std::max(norm, scale * std::sqrt(squares));
    total = std::max(total, magnitudes);
    drift = std::max(drift, total_drift);
  }
};

// `scale` is any magnitude near the terms', to keep their squares in range.
PartialSumStats ComputePartialSumStats(const SumTerms& sum, std::span<const double> terms,
                                       double scale, const FloatFormat& format) {
  PartialSumStats partial;
  const auto add_order = [&](int64_t step) {
    partial.AddOrder(terms, step, 0, scale, format);
    if (sum.bias != 0) partial.AddOrder(terms, step, sum.bias, scale, format);
  };
  add_order(1);
  for (const int64_t step : {sum.order_strides[0], sum.order_strides[1], kLanes}) {
    if (step > 1 && step < std::ssize(terms)) add_order(step);
  }
  return partial;
}

// The error from rounding each product before it is added, which is biased for terms of one sign.
double ComputeProductDrift(std::span<const double> terms, const FloatFormat& format) {
  std::array<double, 2> by_sign{};
  for (const double term : terms) by_sign[term < 0 ? 1 : 0] += format.Round(term) - term;
  return std::abs(by_sign[0]) + std::abs(by_sign[1]);
}

// The error from flushing subnormal products and partial sums to zero.
double ComputeFlushError(std::span<const double> terms, double term_norm,
                         const FloatFormat& format) {
  const double min_normal = format.min_normal;
  double net = 0;
  double squares = 0;
  double magnitudes = 0;
  for (const double term : terms) {
    if (std::abs(term) >= min_normal) continue;
    net += term;
    squares += (term / min_normal) * (term / min_normal);
    magnitudes += std::abs(term);
  }
  // Any subset of the subnormal products may be flushed, depending on order and fusion.
  const double products =
      std::min(magnitudes, std::abs(net) + kSigmaCount / 2 * min_normal * std::sqrt(squares));
  // A random walk of n steps of size s is subnormal 1.6 * sqrt(n) * min_normal / s times.
  const auto count = static_cast<double>(terms.size());
  const double flush_count =
      std::min(count, 1 + 1.6 * std::sqrt(kLanes) * count * min_normal / term_norm);
  return products + min_normal * std::min(flush_count, kErrorPerRounding * std::sqrt(flush_count));
}

}  // namespace

double Dot(std::span<const double> x, std::span<const double> w) {
  return SumLanes(std::ssize(x), [=](int64_t k) { return x[k] * w[k]; });
}

double EvaluateSum(const SumTerms& sum) { return Dot(sum.x, sum.w) + sum.bias; }

double ComputeSumErrorBound(const SumTerms& sum, const ArithmeticModel& arithmetic,
                            BoundKind bound_kind) {
  const double total = EvaluateSum(sum);
  std::vector<double> terms(sum.x.size());
  double largest = std::abs(sum.bias);
  for (size_t k = 0; k < terms.size(); ++k) {
    terms[k] = sum.x[k] * sum.w[k];
    largest = std::max(largest, std::abs(terms[k]));
  }
  if (!std::isfinite(total) || largest == 0) return 0;
  double squares = (sum.bias / largest) * (sum.bias / largest);
  for (const double term : terms) squares += (term / largest) * (term / largest);
  const double term_norm = largest * std::sqrt(squares);

  const FloatFormat& factors = arithmetic.factors;
  const FloatFormat& sums = arithmetic.sums;
  const auto count = static_cast<double>(terms.size());
  const PartialSumStats partial = ComputePartialSumStats(sum, terms, largest, sums);

  // Random errors. The RMS bound uses the average summation order, not a bad one.
  const double order_term_norm = bound_kind == BoundKind::kRms ? term_norm / 2 : term_norm;
  const double accumulation_error =
      kErrorPerRounding * sums.roundoff *
      (std::max(partial.norm, EstimatePartialSumNorm(count, total, order_term_norm)) +
       std::sqrt(count) * sums.min_normal);
  const double random_error =
      accumulation_error +
      std::hypot(
          GetRandomFactorError(arithmetic) * term_norm,
          ComputeStoredPartError(sum.stored_part_count, std::max(std::abs(total), partial.peak / 2),
                                 term_norm, arithmetic));

  // Systematic errors. The random part of the drift is counted above.
  const double factor_error = MeasureFactorError(sum, [&](double x) { return factors.Round(x); });
  double systematic_error =
      std::max(GetSystematicFactorError(arithmetic) * std::abs(total), factor_error);
  if (TruncatesFactors(arithmetic)) {
    systematic_error = std::max(
        systematic_error, MeasureFactorError(sum, [&](double x) { return factors.Truncate(x); }));
  }
  systematic_error += std::max(
      0.0, partial.drift + ComputeProductDrift(terms, sums) - kRmsFraction * accumulation_error);
  if (arithmetic.may_truncate) systematic_error += sums.roundoff * partial.total;

  // Underflow is not capped: a correct kernel may flush a small value entirely.
  double flush_error =
      MeasureFactorError(sum, [&](double x) { return std::abs(x) < factors.min_normal ? 0 : x; });
  if (arithmetic.may_flush) flush_error += ComputeFlushError(terms, term_norm, sums);

  const double cap = kAllowanceCap * std::max({std::abs(total), term_norm, partial.peak});
  if (bound_kind == BoundKind::kUncapped)
    return random_error + std::min(systematic_error, cap) + flush_error;
  const double fraction = bound_kind == BoundKind::kRms ? kRmsFraction : 1;
  return std::min(fraction * random_error + systematic_error, cap) + flush_error;
}

double SimulateNaiveSum(const SumTerms& sum, const ArithmeticModel& arithmetic) {
  const auto store = [](const FloatFormat& format, double x) {
    return format.Overflows(x) ? std::copysign(std::numeric_limits<double>::infinity(), x)
                               : format.Round(x);
  };
  double running = 0;
  for (size_t k = 0; k < sum.x.size(); ++k) {
    const double term = store(arithmetic.factors, sum.x[k]) * store(arithmetic.factors, sum.w[k]);
    running = store(arithmetic.sums, running + term);
  }
  return store(arithmetic.values, running + sum.bias);
}

SumErrorModel::SumErrorModel(int64_t term_count, int64_t stored_part_count,
                             const ArithmeticModel& arithmetic) {
  const auto count = static_cast<double>(term_count);
  const double per_partial_sum = kErrorPerRounding * arithmetic.sums.roundoff;
  // Faster than std::hypot, and squared roundoffs cannot overflow or underflow.
  const auto add_in_quadrature = [](double a, double b) { return std::sqrt(a * a + b * b); };
  term_norm_coefficient =
      add_in_quadrature(GetRandomFactorError(arithmetic),
                        ComputeStoredPartError(stored_part_count, 0, 1, arithmetic)) +
      per_partial_sum * EstimatePartialSumNorm(count, 0, 1);
  total_coefficient =
      add_in_quadrature(GetSystematicFactorError(arithmetic),
                        ComputeStoredPartError(stored_part_count, 1, 0, arithmetic)) +
      per_partial_sum * EstimatePartialSumNorm(count, 1, 0);
  underflow = per_partial_sum * std::sqrt(count) * arithmetic.sums.min_normal;
}

}  // namespace verifyop::core
