#include "engines/program/integers.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/blocks.h"
#include "engines/ops/rounding.h"
#include "engines/program/slices.h"

namespace verifyop::core {

absl::StatusOr<Tensor> RunWithDigitSplitting(const SumOfProducts& sum, TensorSpan inputs,
                                             Engine& engine) {
  constexpr double kMaxExactF32Integer = 0x1p24;
  constexpr int kMaxDigits = 8;
  const double max_abs_x = ComputeMagnitudeStats(inputs[0]).max_abs;
  const double headroom =
      kMaxExactF32Integer - (inputs.size() > 2 ? ComputeMagnitudeStats(inputs[2]).max_abs : 0);
  const double max_gain =
      static_cast<double>(sum.fan_in()) * ComputeMagnitudeStats(inputs[1]).max_abs;
  const double base = GetPowerOfTwoScale(std::max(headroom / std::max(max_gain, 1.0), 1.0));
  if (base < 2 || max_abs_x >= std::min(std::pow(base, kMaxDigits), kMaxExactF32Integer)) {
    return UnimplementedError(
        "integer inputs with max abs(x) = ", max_abs_x, " and fan_in = ", sum.fan_in(),
        " cannot be summed exactly in f32 with at most ", kMaxDigits, " digits");
  }

  std::vector<Tensor> operands(inputs.begin(), inputs.end());
  std::vector<Tensor> digit_sums;
  do {
    const double digit_weight = std::pow(base, static_cast<double>(digit_sums.size()));
    const auto extract_digit = [inverse_weight = 1 / digit_weight, base,
                                inverse_base = 1 / base](double x) {
      return std::trunc(x * inverse_weight) - base * std::trunc(x * inverse_weight * inverse_base);
    };
    operands[0] = MapElements(inputs[0], extract_digit);
    ABSL_ASSIGN_OR_RETURN(digit_sums.emplace_back(),
                          RunInSlices(sum, operands, engine, DType::kF32));
    operands.resize(2);  // The bias is added once.
  } while (max_abs_x >= std::pow(base, static_cast<double>(digit_sums.size())));

  return Materialize(DType::kF64, sum.shape(), 1, [&](int64_t first, std::span<double> values) {
    const int64_t count = std::ssize(values);
    digit_sums.back().Read(first, values);
    for (size_t digit = digit_sums.size() - 1; digit-- > 0;) {
      const TensorBlock digit_sum(digit_sums[digit], first, count);
      ForEachLane(count, [=, digit_sum = digit_sum.data()](int64_t i) {
        values[i] = base * values[i] + digit_sum[i];
      });
    }
  });
}

}  // namespace verifyop::core
