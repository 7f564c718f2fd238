#include "engines/ops/dft.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

#include "engines/ops/deviations.h"
#include "engines/ops/fft.h"
#include "engines/ops/kernel_constants.h"

namespace verifyop::core {
namespace {

double GetPeakMagnitude(std::span<const double> values) {
  return MaxLanes(std::ssize(values), [=](int64_t k) { return std::abs(values[k]); });
}

double ComputeEuclideanNorm(std::span<const double> values) {
  const double scale = GetPowerOfTwoScale(GetPeakMagnitude(values));
  return scale * std::sqrt(SumLanes(std::ssize(values), [=](int64_t k) {
           return (values[k] / scale) * (values[k] / scale);
         }));
}

}  // namespace

Dft::Dft(int64_t row_count, DType dtype, const DftParams& params)
    : RowWisePrimitive({row_count, params.input_count() * (params.has_real_input() ? 1 : 2), dtype},
                       params.output_count() * (params.has_real_output() ? 1 : 2)),
      params_(params) {}

double Dft::work() const {
  return RowWisePrimitive::work() * std::log2(2 * static_cast<double>(params_.length));
}

void Dft::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  std::call_once(plan_built_, [&] { plan_ = std::make_shared<FftPlan>(params_.length); });
  const int64_t n = params_.length;
  // Conjugating before and after a forward transform inverts it.
  const double sign = params_.inverse ? -1 : 1;
  std::vector<FftPlan::Complex> values(n);
  for (int64_t k = 0; k < params_.input_count(); ++k)
    values[k] = params_.has_real_input() ? x[k] : FftPlan::Complex(x[2 * k], sign * x[2 * k + 1]);
  for (int64_t k = params_.input_count(); k < n; ++k) values[k] = std::conj(values[n - k]);
  if (params_.has_real_output()) {
    values[0].imag(0);
    if (n % 2 == 0) values[n / 2].imag(0);
  }
  plan_->Transform(values);
  for (int64_t k = 0; k < params_.output_count(); ++k) {
    if (params_.has_real_output()) {
      y[k] = params_.scale * values[k].real();
    } else {
      y[2 * k] = params_.scale * values[k].real();
      // A real signal's transform is real at these two frequencies.
      const bool is_real = params_.has_real_input() && 2 * k % n == 0;
      y[2 * k + 1] = is_real ? 0 : params_.scale * sign * values[k].imag();
    }
  }
}

// A kernel is either a matrix product, which has the error of a sum, or an FFT, whose stages spread
// the rounding of the largest results over the others.
void Dft::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  const ArithmeticModel& arithmetic = row.arithmetic;
  // The RMS of the coefficients: sines and cosines, doubled where a conjugate is omitted.
  const double gain = params_.scale * std::sqrt(params_.has_real_output() ? 2 : 0.5);
  const double term_norm = gain * ComputeEuclideanNorm(row.x);
  const double peak = GetPeakMagnitude(row.y);
  std::ranges::fill(errors, kInf);
  if (!std::isfinite(term_norm) || !std::isfinite(peak)) return;
  const double stage_count = std::log2(2 * static_cast<double>(params_.length));
  const double fft_error =
      kErrorPerRounding * arithmetic.sums.roundoff * (std::sqrt(stage_count) * term_norm + peak) +
      kTransformError * std::min(arithmetic.sums.roundoff / kF32.roundoff, 1.0) * term_norm;
  // Independent operand errors add up like the terms. Relative ones may all have the same sign.
  const double operand_error = gain * ComputeEuclideanNorm(row.propagated_errors);
  const double relative_error = term_norm > 0 ? operand_error / term_norm : 0;
  const double flush_error = gain * ComputeEuclideanNorm(row.errors) * kErrorPerRounding;
  const SumErrorModel model(std::ssize(row.x), /*stored_part_count=*/1, arithmetic);
  for (size_t k = 0; k < errors.size(); ++k) {
    const double magnitude =
        params_.has_real_output() ? std::abs(row.y[k]) : std::hypot(row.y[k], row.y[k ^ 1]);
    const double rounding_error = std::max(model.Evaluate(magnitude, term_norm), fft_error);
    errors[k] = std::max(CapError(rounding_error, std::max(magnitude, term_norm), row.bound_kind) +
                             kErrorPerRounding * operand_error + relative_error * magnitude,
                         flush_error);
  }
}

}  // namespace verifyop::core
