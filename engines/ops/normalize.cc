#include "engines/ops/normalize.h"

#include <algorithm>
#include <cmath>

#include "engines/blocks.h"
#include "engines/ops/kernel_constants.h"

namespace verifyop::core {
namespace {

double ComputeMean(std::span<const double> x) {
  return ComputeSum(x) / static_cast<double>(x.size());
}

void ComputeSquaredDeviations(double centre, std::span<const double> x, std::span<double> squares) {
  ForEachLane(std::ssize(x), [=](int64_t k) { squares[k] = (x[k] - centre) * (x[k] - centre); });
}

struct RowMoments {
  RowMoments(std::span<const double> x, bool centred)
      : mean(centred ? ComputeMean(x) : 0),
        variance(
            SumLanes(std::ssize(x),
                     [x, centre = mean](int64_t k) { return (x[k] - centre) * (x[k] - centre); }) /
            static_cast<double>(x.size())) {}

  double mean;
  double variance;
};

// Returns the error of the mean of the squared deviations from `centre`, which is `mean_square`.
double ComputeMeanSquareError(const RowErrorQuery& row, double centre, double mean_square) {
  const auto count = static_cast<double>(row.x.size());
  if (row.estimate) {
    // A long row does not fit the cache, so its squares are not stored.
    const double term_norm = std::sqrt(SumLanes(std::ssize(row.x), [x = row.x, centre](int64_t k) {
      const double square = (x[k] - centre) * (x[k] - centre);
      return square * square;
    }));
    const double total = mean_square * count;
    if (std::isfinite(term_norm))
      return CapError(row.estimate->Evaluate(total, term_norm), total, row.bound_kind) / count;
  }
  LeafScratchBuffer squares(row.x.size());
  ComputeSquaredDeviations(centre, row.x, squares);
  return row.ComputeSumError(squares) / count;
}

// The error of variance + epsilon.
double ComputeVarianceError(const RowErrorQuery& row, const RowMoments& moments, double mean_error,
                            const NormalizeParams& params) {
  const double mean = moments.mean;
  const double operand_error = SumLanes(std::ssize(row.x), [=](int64_t k) {
    return row.errors[k] * (2 * std::abs(row.x[k] - mean) + row.errors[k]);
  });
  const double two_pass =
      ComputeMeanSquareError(row, mean, moments.variance) + mean_error * mean_error;
  double one_pass = 0;
  if (params.centred) {
    one_pass = std::min(ComputeMeanSquareError(row, 0, moments.variance + mean * mean) +
                            2 * std::abs(mean) * mean_error,
                        std::max(kOnePassFraction * (moments.variance + params.epsilon),
                                 kOnePassFactor * two_pass));
  }
  return std::max(two_pass, one_pass) + operand_error / static_cast<double>(row.x.size()) +
         ComputeOperandError(params.epsilon, true, 0, row.arithmetic.sums);
}

}  // namespace

void Normalize::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  const RowMoments moments(x, params_.centred);
  const double factor = 1 / std::sqrt(moments.variance + params_.epsilon);
  for (size_t i = 0; i < y.size(); ++i)
    y[i] = params_.factor_only ? factor : (x[i] - moments.mean) * factor;
}

void Normalize::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  const RowMoments moments(row.x, params_.centred);
  const double roundoff = GetInternalRoundoff(row.arithmetic);
  const double mean_rounding =
      params_.centred ? row.ComputeSumError(row.x) / static_cast<double>(row.x.size()) : 0;
  const double regularized_variance = moments.variance + params_.epsilon;
  const double relative_variance_error =
      ComputeVarianceError(row, moments, mean_rounding, params_) / regularized_variance;
  const double factor = 1 / std::sqrt(regularized_variance);
  const double relative =
      (relative_variance_error < 1 ? 1 / std::sqrt(1 - relative_variance_error) - 1 : kF32.max) +
      6 * roundoff;
  if (params_.factor_only) {
    errors[0] = CapError(relative * factor, factor, row.bound_kind);
    return;
  }
  // Kernels that fold the mean into the bias round x * factor and mean * factor.
  const double shift = params_.centred ? mean_rounding + ComputeMean(row.propagated_errors) +
                                             4 * roundoff * std::abs(moments.mean)
                                       : 0;
  const double cap = CapError(kInf, 1, row.bound_kind);
  ForEachLane(std::ssize(errors), [=](int64_t i) {
    const double magnitude = std::abs(row.y[i]);
    errors[i] = SimdMin(cap * SimdMax(magnitude, 1),
                        (row.errors[i] + shift) * factor + relative * magnitude);
  });
}

void Normalize::SimulateNaiveKernelRow(std::span<const double> x, const ArithmeticModel& arithmetic,
                                       std::span<double> y) const {
  const auto store = [&](double value) { return RoundToFormat(arithmetic.sums, value); };
  const auto count = static_cast<double>(x.size());
  const double mean = params_.centred ? store(SimulateNaivePlainSum(x, arithmetic) / count) : 0;
  LeafScratchBuffer squares(x.size());
  ComputeSquaredDeviations(0, x, squares);
  ArithmeticModel square_arithmetic = arithmetic;
  square_arithmetic.values = arithmetic.sums;
  const double variance =
      store(store(SimulateNaivePlainSum(squares, square_arithmetic) / count) - store(mean * mean));
  const double factor = store(1 / std::sqrt(store(variance + store(params_.epsilon))));
  for (size_t i = 0; i < y.size(); ++i)
    y[i] = RoundToFormat(arithmetic.values,
                         params_.factor_only ? factor : store(x[i] - mean) * factor);
}

}  // namespace verifyop::core
