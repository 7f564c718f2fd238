#include "engines/ops/softmax.h"

#include <algorithm>
#include <cmath>

#include "engines/blocks.h"

namespace verifyop::core {
namespace {

// The relative error of exp(x - largest): that of x, the exponential's own, and
// rounding the difference and its product with log2(e).
inline double ComputeExpTermError(double x, double error, double largest, double roundoff) {
  const double gap = largest - x;
  return gap <= kF64.max ? error + roundoff * (6 + 3 * gap) : 0.0;
}

}  // namespace

double ComputeExpSumError(const RowErrorQuery& row, std::span<const double> probabilities,
                          double largest) {
  const int64_t count = std::ssize(probabilities);
  // Kernels sum terms that are scaled so that the largest is 1.
  const double scale = 1 / ComputeMax(probabilities);
  LeafScratchBuffer terms(count);
  ForEachLane(count, [=, terms = terms.data()](int64_t k) { terms[k] = probabilities[k] * scale; });
  const double roundoff = GetInternalRoundoff(row.arithmetic);
  return row.ComputeSumError(terms) / scale + SumLanes(count, [=](int64_t k) {
           return probabilities[k] *
                  ComputeExpTermError(row.x[k], row.errors[k], largest, roundoff);
         });
}

void ComputeProbabilities(std::span<const double> x, double largest, double log_total,
                          bool approximate, std::span<double> probabilities) {
  if (!approximate) {
    for (size_t k = 0; k < x.size(); ++k) probabilities[k] = std::exp(x[k] - log_total);
    return;
  }
  // (1 + d / 256)^256 vectorises, unlike exp(d). The cutoff at -64 avoids subnormals.
  ForEachLane(std::ssize(x), [=, max_output = std::exp(largest - log_total)](int64_t k) {
    const auto fourth_power = [](double base) { return (base * base) * (base * base); };
    const double base = x[k] - largest > -64 ? 1 + (x[k] - largest) / 256 : 0.0;
    probabilities[k] = max_output * fourth_power(fourth_power(fourth_power(fourth_power(base))));
  });
}

double SimulateNaiveExpSum(std::span<const double> x, const ArithmeticModel& arithmetic,
                           std::span<double> terms) {
  for (size_t k = 0; k < x.size(); ++k) terms[k] = RoundToFormat(arithmetic.values, std::exp(x[k]));
  return SimulateNaivePlainSum(terms, arithmetic);
}

void Softmax::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  const double largest = ComputeMax(x);
  for (size_t i = 0; i < x.size(); ++i) y[i] = std::exp(x[i] - largest);
  const double total = ComputeSum(y);
  const double log_total = std::log(total);
  for (size_t i = 0; i < x.size(); ++i)
    y[i] = logarithm_ ? x[i] - largest - log_total : y[i] / total;
}

void Softmax::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  const double largest = ComputeMax(row.x);
  if (!std::isfinite(largest)) {
    std::ranges::fill(errors, rows().nan_rule == NanRule::kUnspecified ? kInf : 0);
    return;
  }
  const double roundoff = GetInternalRoundoff(row.arithmetic);
  const int64_t count = std::ssize(errors);
  const double max_output = ComputeMax(row.y);
  if (logarithm_) {
    LeafScratchBuffer probabilities(count);
    ComputeProbabilities(row.y, max_output, 0, row.estimate.has_value(), probabilities);
    // Some kernels subtract largest + log(sum) as one number.
    const double common_error = ComputeExpSumError(row, probabilities, largest) +
                                ComputeLogError(roundoff) +
                                roundoff * (std::min(std::abs(largest), 64.0) - 6 * max_output);
    const double cap = CapError(kInf, 1, row.bound_kind);
    return ForEachLane(count, [=](int64_t i) {
      errors[i] = SimdMin(cap, common_error + row.errors[i]) + 2 * roundoff * std::abs(row.y[i]);
    });
  }
  const double sum_error =
      ComputeExpSumError(row, row.y, largest) + 4 * roundoff;  // Plus the division.
  const double cap = CapError(kInf, max_output, row.bound_kind);
  const double underflow = row.arithmetic.values.min_normal * max_output;
  ForEachLane(count, [=](int64_t i) {
    const double x = row.x[i];
    const double y = row.y[i];
    // A term's error partly cancels, since it is in the sum too.
    const double relative =
        (1 - 2 * y) * ComputeExpTermError(x, row.errors[i], largest, roundoff) + sum_error;
    errors[i] =
        SimdMin(y > 0 ? y * relative * (1 + relative) : 0.0, cap) + (x > -kInf ? underflow : 0.0);
  });
}

void Softmax::SimulateNaiveKernelRow(std::span<const double> x, const ArithmeticModel& arithmetic,
                                     std::span<double> y) const {
  const double total = SimulateNaiveExpSum(x, arithmetic, y);
  for (double& element : y) {
    element = RoundToFormat(arithmetic.values, element / total);
    if (logarithm_) element = RoundToFormat(arithmetic.values, std::log(element));
  }
}

}  // namespace verifyop::core
