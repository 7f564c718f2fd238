#include "engines/ops/running_reduction.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "engines/ops/deviations.h"

namespace verifyop::core {

void RunningProduct::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  const bool wraps = !IsFloat(rows().dtype) && SizeOf(rows().dtype) <= 4;
  const auto to_bits = [](double value) {
    return static_cast<uint32_t>(static_cast<int64_t>(value));
  };
  double product = 1;
  for (size_t i = 0; i < x.size(); ++i)
    y[i] = product = wraps ? to_bits(product) * to_bits(x[i]) : product * x[i];
}

void RunningProduct::ComputeErrorBoundRow(const RowErrorQuery& row,
                                          std::span<double> errors) const {
  const FloatFormat& format = row.arithmetic.values;
  double operand_error = 0;
  bool has_overflowed = false;
  for (size_t i = 0; i < errors.size(); ++i) {
    const double previous = i == 0 ? 1 : std::abs(row.y[i - 1]);
    const double magnitude = std::abs(row.y[i]);
    operand_error = operand_error * (std::abs(row.x[i]) + row.errors[i]) + previous * row.errors[i];
    // A product that is flushed to zero stays zero.
    if (magnitude < format.min_normal) operand_error = std::max(operand_error, magnitude);
    errors[i] =
        CapError(CountProductRoundings(static_cast<double>(i)) * format.roundoff * magnitude,
                 magnitude, row.bound_kind) +
        operand_error;
    if (has_overflowed) errors[i] = kInf;
    has_overflowed = has_overflowed || format.Overflows(magnitude);
  }
}

void RunningLogSumExp::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  double total = -kInf;
  for (size_t i = 0; i < x.size(); ++i) {
    // Equal infinities have no difference.
    const double distance = total == x[i] ? 0 : std::abs(total - x[i]);
    y[i] = total = std::max(total, x[i]) + std::log1p(std::exp(-distance));
  }
}

// Each step rounds the running result, and passes on the earlier errors with their weight in it.
void RunningLogSumExp::ComputeErrorBoundRow(const RowErrorQuery& row,
                                            std::span<double> errors) const {
  const double roundoff = GetInternalRoundoff(row.arithmetic);
  const FloatFormat& sums = row.arithmetic.sums;
  double operand_error = 0;
  double random_error = 0;
  double absorbed = 0;  // The increments that are too small to change the running result.
  for (size_t i = 0; i < errors.size(); ++i) {
    const double y = row.y[i];
    errors[i] = 0;
    if (!std::isfinite(y)) continue;
    const double increment = i == 0 ? kInf : y - row.y[i - 1];
    const double weight = std::exp(-increment);
    operand_error = weight * operand_error + (1 - weight) * row.errors[i];
    random_error =
        std::hypot(weight * random_error, kErrorPerRounding * sums.roundoff * (std::abs(y) + 1));
    absorbed = weight * absorbed + (increment < sums.Ulp(y) ? increment : 0);
    errors[i] = operand_error + CapError(random_error + absorbed + ComputeLogError(roundoff) +
                                             2 * roundoff * std::abs(y),
                                         std::max(std::abs(y), 1.0), row.bound_kind);
  }
}

}  // namespace verifyop::core
