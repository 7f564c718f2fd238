#include "engines/ops/reduce.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "engines/blocks.h"
#include "engines/ops/deviations.h"
#include "engines/ops/softmax.h"

namespace verifyop::core {
namespace {

double ComputeMin(std::span<const double> x) {
  LeafScratchBuffer negated(x.size());
  ForEachLane(std::ssize(x), [=, negated = negated.data()](int64_t k) { negated[k] = -x[k]; });
  return -ComputeMax(negated);
}

// Accumulates the exponent separately, so that only the final result can overflow.
double ComputeProduct(std::span<const double> x) {
  double fraction = 1;
  double exponent = 0;
  const auto extract_exponent = [&](double value) {
    int value_exponent = 0;
    const double mantissa = std::frexp(value, &value_exponent);
    exponent += std::isfinite(mantissa) ? value_exponent : 0;
    return mantissa;
  };
  for (const double factor : x) {
    const double product = fraction * factor;
    const bool in_range = std::abs(product) > 0x1p-500 && std::abs(product) < 0x1p500;
    fraction =
        in_range || fraction == 0 ? product : extract_exponent(fraction) * extract_exponent(factor);
  }
  return std::ldexp(fraction, static_cast<int>(std::clamp(exponent, -4096.0, 4096.0)));
}

double LogSumExp(std::span<const double> x) {
  const double largest = ComputeMax(x);
  if (!std::isfinite(largest)) return largest;
  double total = 0;
  for (const double element : x) total += std::exp(element - largest);
  return largest + std::log(total);
}

// Bounds a maximum or minimum by how far any element, within its error, can pass it.
double ComputeExtremumError(const RowErrorQuery& row, NanRule nan_rule) {
  const double y = row.y[0];
  // Kernels start from the largest finite number, and may skip NaN.
  const auto is_y = [&](double x) { return x == y; };
  if (std::isnan(y) || (std::isinf(y) && std::ranges::all_of(row.x, is_y)))
    return nan_rule == NanRule::kUnspecified ? kInf : 0;
  const auto excess = [=](int64_t k) { return row.errors[k] - std::abs(row.x[k] - y); };
  return std::max(0.0, MaxLanes(std::ssize(row.x), excess));
}

double ComputeProductError(const RowErrorQuery& row) {
  LeafScratchBuffer widened(row.x.size());
  for (size_t k = 0; k < row.x.size(); ++k) widened[k] = std::abs(row.x[k]) + row.errors[k];
  const double max_product = ComputeProduct(widened);
  const FloatFormat& format = row.arithmetic.values;
  const auto count = static_cast<double>(row.x.size());
  const double roundings = CountProductRoundings(count);
  const double error =
      max_product - std::abs(ComputeProduct(row.x)) + roundings * format.roundoff * max_product;
  return CapError(error, max_product, row.bound_kind) +
         (max_product < format.min_normal ? max_product : count * format.Ulp(0));
}

double ComputeLogSumExpError(const RowErrorQuery& row) {
  LeafScratchBuffer probabilities(row.x.size());
  const double largest = ComputeMax(row.x);
  ComputeProbabilities(row.x, largest, row.y[0], row.estimate.has_value(), probabilities);
  const double roundoff = GetInternalRoundoff(row.arithmetic);
  return ComputeExpSumError(row, probabilities, largest) + ComputeLogError(roundoff) +
         6 * roundoff * (row.y[0] - largest);
}

}  // namespace

double ComputeReduction(Reduction reduction, std::span<const double> x) {
  switch (reduction) {
    case Reduction::kSum:
      return ComputeSum(x);
    case Reduction::kMean:
      return ComputeSum(x) / static_cast<double>(x.size());
    case Reduction::kMax:
      return ComputeMax(x);
    case Reduction::kMin:
      return ComputeMin(x);
    case Reduction::kProduct:
      return ComputeProduct(x);
    case Reduction::kLogSumExp:
      break;
  }
  return LogSumExp(x);
}

double ComputeReductionError(Reduction reduction, const RowErrorQuery& row, NanRule nan_rule) {
  switch (reduction) {
    case Reduction::kSum:
      return row.ComputeSumError(row.x) + ComputeSum(row.propagated_errors);
    case Reduction::kMean:
      if (row.x.empty()) return nan_rule == NanRule::kUnspecified ? kInf : 0;
      return (row.ComputeSumError(row.x) + ComputeSum(row.propagated_errors)) /
                 static_cast<double>(row.x.size()) +
             2 * GetInternalRoundoff(row.arithmetic) * std::abs(row.y[0]);
    case Reduction::kMax:
    case Reduction::kMin:
      return ComputeExtremumError(row, nan_rule);
    case Reduction::kProduct:
      return ComputeProductError(row);
    case Reduction::kLogSumExp:
      break;
  }
  // Subtracting an infinite maximum gives NaN in some kernels.
  if (!std::isfinite(row.y[0])) return nan_rule == NanRule::kUnspecified ? kInf : 0;
  return ComputeLogSumExpError(row);
}

double SimulateNaiveReduction(Reduction reduction, std::span<const double> x,
                              const ArithmeticModel& arithmetic) {
  double y = 1;
  if (reduction == Reduction::kSum || reduction == Reduction::kMean) {
    y = SimulateNaivePlainSum(x, arithmetic) /
        (reduction == Reduction::kMean ? static_cast<double>(x.size()) : 1);
  } else if (reduction == Reduction::kProduct) {
    for (const double factor : x) y = RoundToFormat(arithmetic.sums, y * factor);
  } else if (reduction == Reduction::kLogSumExp) {
    LeafScratchBuffer exponentials(x.size());
    y = std::log(SimulateNaiveExpSum(x, arithmetic, exponentials));
  } else {
    y = ComputeReduction(reduction, x);
  }
  return RoundToFormat(arithmetic.values, y);
}

std::string_view Reduce::name() const {
  constexpr std::array kNames = {"reduce_sum", "reduce_mean",    "reduce_max",
                                 "reduce_min", "reduce_product", "reduce_log_sum_exp"};
  return kNames[static_cast<size_t>(reduction_)];
}

void Reduce::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  y[0] = ComputeReduction(reduction_, x);
  if (IsFloat(rows().dtype) || !std::isinf(y[0]) || !x.empty()) return;
  const IntegerRange range = GetIntegerRange(rows().dtype);
  y[0] = y[0] < 0 ? range.lowest : range.highest;
}

void Reduce::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  errors[0] = ComputeReductionError(reduction_, row, rows().nan_rule);
}

void Reduce::SimulateNaiveKernelRow(std::span<const double> x, const ArithmeticModel& arithmetic,
                                    std::span<double> y) const {
  y[0] = SimulateNaiveReduction(reduction_, x, arithmetic);
}

void RunningSum::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  std::partial_sum(x.begin(), x.end(), y.begin());
}

// Kernels add sequentially or as a tree. Either has the random error of a sum whose partial sums
// reach the running peak; a sequential sum may also drift.
void RunningSum::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  const ArithmeticModel arithmetic = ToPlainSumArithmetic(row.arithmetic);
  const int64_t count = std::ssize(errors);
  // A power of two that keeps the squares in range.
  const double norm_scale = GetPowerOfTwoScale(MaxLanes(
      count, [=](int64_t i) { return std::abs(row.x[i]) <= kF64.max ? std::abs(row.x[i]) : 0.0; }));
  const double inverse_scale = 1 / norm_scale;
  const SumErrorModel zero_term_model(0, /*stored_part_count=*/1, arithmetic);
  const SumErrorModel one_term_model(1, /*stored_part_count=*/1, arithmetic);
  double peak = 0;
  double squares = 0;
  double propagated_error = 0;
  double simulated_sum = 0;
  double drift = 0;
  for (int64_t i = 0; i < count; ++i) {
    peak = std::max(peak, std::abs(row.y[i]));
    squares += (row.x[i] * inverse_scale) * (row.x[i] * inverse_scale);
    propagated_error += row.propagated_errors[i] +
                        (std::abs(row.x[i]) < arithmetic.values.min_normal ? row.errors[i] : 0);
    simulated_sum = arithmetic.sums.Round(simulated_sum + arithmetic.values.Round(row.x[i]));
    drift = std::max(drift, std::abs(simulated_sum - row.y[i]));
    const double term_norm = norm_scale * std::sqrt(squares);
    // Apart from operand rounding, the error grows as the square root of the term count.
    const double operand_error = zero_term_model.Evaluate(peak, term_norm);
    const double random_error =
        operand_error + std::sqrt(static_cast<double>(i + 1)) *
                            (one_term_model.Evaluate(peak, term_norm) - operand_error);
    const double scale = std::max(peak, term_norm);
    errors[i] =
        CapError(random_error + std::min(drift, kAllowanceCap * scale), scale, row.bound_kind) +
        propagated_error;
  }
}

void RunningSum::SimulateNaiveKernelRow(std::span<const double> x,
                                        const ArithmeticModel& arithmetic,
                                        std::span<double> y) const {
  double running = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    running = RoundToFormat(arithmetic.sums, running + x[i]);
    y[i] = RoundToFormat(arithmetic.values, running);
  }
}

}  // namespace verifyop::core
