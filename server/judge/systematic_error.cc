#include "server/judge/systematic_error.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <vector>

#include "engines/blocks.h"
#include "engines/ops/deviations.h"
#include "engines/program/audit.h"

namespace verifyop::core {
namespace {

constexpr int64_t kExactSampleSize = 96;
constexpr int64_t kEstimateSampleSize = 1024;

// Tests a sample of the output. Errors are measured in units of each element's allowance.
class SystematicErrorTest {
 public:
  SystematicErrorTest(const ExpectedOutput& expectation, const Tensor& actual)
      : expectation_(expectation),
        actual_(actual),
        may_flush_(MayFlushSubnormals(expectation, actual)),
        rms_bound_(expectation.ComputeExactBounds(BoundKind::kRms, may_flush_).allowance) {}

  bool ExceedsMeanSquareBound(double mean_square) const {
    const auto exceeds_sample = [&](int64_t sample_size, double margin) {
      const double mean_square_bound = ComputeSampleMean(sample_size, [&](int64_t index) {
        return std::pow(ComputeAllowanceFraction(rms_bound_.At(index), index), 2);
      });
      return mean_square > margin * mean_square_bound &&
             mean_square > margin * mean_square_bound + 1 / CountIndependentErrors();
    };
    // A small sample passes most outputs early. A failure must be confirmed on a large one.
    return exceeds_sample(8, 0.5) && exceeds_sample(kExactSampleSize, 1);
  }

  // Returns whether the projection of the errors onto `basis` exceeds the bound on rounding bias.
  bool HasBiasAlong(const std::function<double(int64_t)>& basis) const {
    const auto weight = [&](int64_t index) {
      return basis(index) / expectation_.allowance().At(index);
    };
    // The root mean square of the part of `errors` that is in proportion to the basis.
    const auto projection = [&](int64_t sample_size, const std::function<double(int64_t)>& errors) {
      return ComputeSampleMean(sample_size,
                               [&](int64_t index) { return errors(index) * weight(index); }) /
             std::sqrt(ComputeSampleMean(
                 sample_size, [&](int64_t index) { return std::pow(weight(index), 2); }));
    };
    const double observed_bias = std::abs(projection(kEstimateSampleSize, [&](int64_t index) {
      return (actual_.At(index) - expectation_.values().At(index)) /
             expectation_.allowance().At(index);
    }));
    if (!(observed_bias > 2 * kMinRmsBoundFraction)) return false;

    // The term common to the kRms and kPerElement bounds is the bias, which does not average out.
    const Tensor allowed =
        expectation_.ComputeExactBounds(BoundKind::kPerElement, may_flush_).allowance;
    const double max_bias = projection(kExactSampleSize, [&](int64_t index) {
      const double bias_bound =
          (rms_bound_.At(index) - kRmsFraction * allowed.At(index)) / (1 - kRmsFraction);
      return std::copysign(ComputeAllowanceFraction(bias_bound, index), weight(index));
    });
    return observed_bias > max_bias + 1 / std::sqrt(CountIndependentErrors());
  }

 private:
  // Returns the mean of `f` over `sample_size` elements, skipping non-finite values.
  double ComputeSampleMean(int64_t sample_size, const std::function<double(int64_t)>& f) const {
    double total = 0;
    double count = 0;
    for (const int64_t index : SampleElementIndices({actual_.size()}, sample_size)) {
      const double value = f(index);
      if (!std::isfinite(value)) continue;
      total += value;
      ++count;
    }
    return total / count;
  }

  double ComputeAllowanceFraction(double error, int64_t index) const {
    const double allowed = expectation_.allowance().At(index);
    return allowed > 0 ? std::clamp(error / allowed, kMinRmsBoundFraction, 1.0) : 1;
  }

  // Returns the effective sample size. Equal results come from equal sums and have the same
  // rounding error, so a constant image has very few independent errors.
  double CountIndependentErrors() const {
    std::map<double, double> counts;
    double error_count = 0;
    for (const int64_t index : SampleElementIndices({actual_.size()}, kEstimateSampleSize)) {
      const double value = actual_.At(index);
      if (!std::isfinite(value) || value == expectation_.values().At(index)) continue;
      ++counts[std::abs(value)];
      ++error_count;
    }
    double squares = 0;
    for (const auto& [value, count] : counts) squares += count * count;
    return error_count == 0 ? 1 : error_count * error_count / squares;
  }

  const ExpectedOutput& expectation_;
  const Tensor& actual_;
  bool may_flush_;
  Tensor rms_bound_;
};

}  // namespace

bool HasSystematicError(const ExpectedOutput& expectation, const Tensor& actual,
                        const TensorComparison& comparison) {
  if (expectation.is_exact() || expectation.simulated() != nullptr ||
      expectation.criteria().tolerance || actual.size() == 0)
    return false;
  const double mean_square = comparison.squared_ratio_sum / static_cast<double>(actual.size());
  if (mean_square <= kMinRmsBoundFraction * kMinRmsBoundFraction) return false;
  const SystematicErrorTest test(expectation, actual);
  if (test.ExceedsMeanSquareBound(mean_square)) return true;

  // With low-precision accumulation, bias is as large as the random error, so the mean-square test
  // is sufficient.
  const ArithmeticModel arithmetic = GetArithmeticModel(expectation.criteria().precision);
  if (arithmetic.sums == arithmetic.factors ||
      mean_square <= 4 * kMinRmsBoundFraction * kMinRmsBoundFraction)
    return false;
  return test.HasBiasAlong([&](int64_t index) { return expectation.values().At(index); }) ||
         test.HasBiasAlong([&](int64_t /*index*/) { return comparison.rms; });
}

bool MayFlushSubnormals(const ExpectedOutput& expectation, const Tensor& actual) {
  constexpr int64_t kMaxScannedElements = 65536;
  const double min_normal = expectation.result_format().min_normal;
  const int64_t end = std::min(actual.size(), kMaxScannedElements);
  for (int64_t first = 0; first < end; first += kBlockSize) {
    const int64_t count = std::min(kBlockSize, end - first);
    const TensorBlock block(actual, first, count);
    // Exclude values just below `min_normal`, which may be normal values rounded by printing.
    const auto is_subnormal = [&](double x) { return x != 0 && std::abs(x) < 0.9 * min_normal; };
    if (std::any_of(block.data(), block.data() + count, is_subnormal)) return false;
  }
  return true;
}

}  // namespace verifyop::core
