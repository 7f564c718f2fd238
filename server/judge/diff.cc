#include "server/judge/diff.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <limits>
#include <span>
#include <utility>

#include "engines/blocks.h"

namespace verifyop::core {
namespace {

constexpr size_t kMaxWorstElements = 8;
constexpr int64_t kAllowanceSamplingPeriod = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct DiffSums {
  double errors = 0;
  double error_squares = 0;
  double actual_squares = 0;
  double expected_squares = 0;
  double products = 0;
  double ratio_squares = 0;
  double outside_count = 0;
  double nonzero = 0;
  double max_error = 0;
  double max_relative = 0;
  double max_ulp = 0;
  double max_ratio = 0;
  double peak = 0;
};

// NOLINTBEGIN(readability-isolate-declaration): OpenMP reduces plain variables only.

// Also stores each error / allowance in `ratios`. `max_relative` is the largest relative error so
// far. Uses two loops, because one would need more registers than AVX2 has.
DiffSums ComputeDiffSums(const double* actual, const double* expected, const double* allowed,
                         int64_t count, const FloatFormat result, double max_relative,
                         double* ratios) {
  DiffSums sums = RunVectorized([=]() -> DiffSums {
    double errors = 0, error_squares = 0, actual_squares = 0, expected_squares = 0, products = 0;
    double ratio_squares = 0, max_ratio = 0;
#pragma omp simd reduction(+ : errors, error_squares, actual_squares, expected_squares, products, \
                               ratio_squares) reduction(max : max_ratio)
    for (int64_t i = 0; i < count; ++i) {
      // Reading the allowance only where it is used makes GCC keep the sums in memory.
      const double a = actual[i], y = expected[i], allowance = allowed[i];
      const double error = std::abs(a - y);
      const double ratio = error / (error == 0 ? 1.0 : allowance);
      ratios[i] = ratio;
      errors += error;
      error_squares += error * error;
      actual_squares += a * a;
      expected_squares += y * y;
      products += a * y;
      ratio_squares += ratio * ratio;
      max_ratio = SimdMax(ratio, max_ratio);
    }

    double max_error = 0, max_ulp = 0, peak = 0;
    int64_t nonzero = 0, larger_relative_count = 0;
#pragma omp simd reduction(+ : nonzero, larger_relative_count) \
    reduction(max : max_error, max_ulp, peak)
    for (int64_t i = 0; i < count; ++i) {
      const double error = std::abs(actual[i] - expected[i]);
      const double magnitude = std::abs(expected[i]);
      nonzero += magnitude == 0 ? 0 : 1;
      larger_relative_count += error <= max_relative * magnitude ? 0 : 1;
      max_error = SimdMax(error, max_error);
      max_ulp = SimdMax(result.ToUlps(error, magnitude), max_ulp);
      peak = SimdMax(magnitude, peak);
    }
    return {.errors = errors,
            .error_squares = error_squares,
            .actual_squares = actual_squares,
            .expected_squares = expected_squares,
            .products = products,
            .ratio_squares = ratio_squares,
            .nonzero = static_cast<double>(nonzero),
            .max_error = max_error,
            .max_relative = larger_relative_count > 0 ? kInfinity : max_relative,
            .max_ulp = max_ulp,
            .max_ratio = max_ratio,
            .peak = peak};
  });
  // Few blocks need the next two passes.
  if (sums.max_relative == kInfinity) {
    sums.max_relative = MaxLanes(count, [=](int64_t i) {
      return std::abs(actual[i] - expected[i]) /
             (expected[i] == 0 ? kInfinity : std::abs(expected[i]));
    });
  }
  if (sums.max_ratio >= 1 || std::isnan(sums.ratio_squares)) {
    sums.outside_count = SumLanes(count, [=](int64_t i) {
      return std::abs(actual[i] - expected[i]) <= allowed[i] ? 0.0 : 1.0;
    });
  }
  return sums;
}

// Equivalent to ComputeDiffSums() when `actual` and `expected` both equal `values`, all finite.
DiffSums ComputeSumsForEqualBlock(const double* values, int64_t count) {
  return RunVectorized([=]() -> DiffSums {
    double squares = 0, peak = 0;
    int64_t nonzero = 0;
#pragma omp simd reduction(+ : squares, nonzero) reduction(max : peak)
    for (int64_t i = 0; i < count; ++i) {
      squares += values[i] * values[i];
      nonzero += values[i] == 0 ? 0 : 1;
      peak = SimdMax(std::abs(values[i]), peak);
    }
    return {.actual_squares = squares,
            .expected_squares = squares,
            .products = squares,
            .nonzero = static_cast<double>(nonzero),
            .peak = peak};
  });
}

// NOLINTEND(readability-isolate-declaration)

struct DiffAccumulator : DiffSums {
  int64_t non_finite_count = 0;
  int64_t nan_disagreements = 0;
  int64_t infinity_disagreements = 0;
  int64_t overflowed_elements = 0;
  int64_t compared_block_count = 0;
  // Sums of squares over a sample of the blocks whose allowances were read.
  double allowance_squares = 0;
  double allowance_value_squares = 0;
  std::vector<std::pair<double, int64_t>> worst;  // Ratio and index, worst first.

  double GetWorstThreshold() const {
    return worst.size() < kMaxWorstElements ? 0 : worst.back().first;
  }

  void UpdateWorst(double ratio, int64_t index) {
    if (ratio <= GetWorstThreshold()) return;
    worst.emplace(
        std::ranges::upper_bound(worst, ratio, std::greater(), &std::pair<double, int64_t>::first),
        ratio, index);
    if (worst.size() > kMaxWorstElements) worst.pop_back();
  }

  void Add(const DiffSums& other) {
    for (double DiffSums::* field :
         {&DiffSums::errors, &DiffSums::error_squares, &DiffSums::actual_squares,
          &DiffSums::expected_squares, &DiffSums::products, &DiffSums::ratio_squares,
          &DiffSums::outside_count, &DiffSums::nonzero}) {
      this->*field += other.*field;
    }
    for (double DiffSums::* field : {&DiffSums::max_error, &DiffSums::max_relative,
                                     &DiffSums::max_ulp, &DiffSums::max_ratio, &DiffSums::peak}) {
      this->*field = std::max(this->*field, other.*field);
    }
  }

  void Merge(const DiffAccumulator& other) {
    Add(other);
    non_finite_count += other.non_finite_count;
    nan_disagreements += other.nan_disagreements;
    infinity_disagreements += other.infinity_disagreements;
    overflowed_elements += other.overflowed_elements;
    allowance_squares += other.allowance_squares;
    allowance_value_squares += other.allowance_value_squares;
    for (const auto& [ratio, index] : other.worst) UpdateWorst(ratio, index);
  }

  // Counts a pair that contains a NaN or an infinity. The sums exclude such pairs.
  void AddNonFinitePair(double actual, double expected, double ratio, int64_t index) {
    ++non_finite_count;
    if (ratio == 0 && std::isinf(actual) && std::isfinite(expected)) ++overflowed_elements;
    if (ratio == 0) return;
    ++(std::isnan(actual) != std::isnan(expected) ? nan_disagreements : infinity_disagreements);
    Add({.ratio_squares = kInfinity, .outside_count = 1, .max_ratio = kInfinity});
    UpdateWorst(ratio, index);
  }
};

double ComputeDecibels(double signal, double noise) {
  return noise == 0 ? kInfinity : 10 * std::log10(signal / noise);
}

void DeriveMetricsFromTotals(Diff& diff) {
  const Diff::Totals& total = diff.totals;
  const auto finite_count = static_cast<double>(std::max<int64_t>(total.finite_count, 1));
  const double norms = std::sqrt(total.actual_squares) * std::sqrt(total.expected_squares);
  const double cosine_of_zeros = total.errors == 0 ? 1 : 0;
  diff.mean_abs_error = total.errors / finite_count;
  diff.rmse = std::sqrt(total.error_squares / finite_count);
  diff.nmse = total.error_squares == 0 ? 0 : total.error_squares / total.expected_squares;
  diff.cosine = norms == 0 ? cosine_of_zeros : std::clamp(total.products / norms, -1.0, 1.0);
  diff.snr_db = ComputeDecibels(total.expected_squares, total.error_squares);
  diff.psnr_db = ComputeDecibels(total.peak * total.peak, total.error_squares / finite_count);
  AddOverflowedElements(std::exchange(diff.overflowed_elements, 0), diff);
}

Diff MakeDiff(const DiffAccumulator& total, int64_t element_count) {
  Diff diff = {
      .elements = element_count,
      .outside_allowance = static_cast<int64_t>(total.outside_count),
      .nan_disagreements = total.nan_disagreements,
      .infinity_disagreements = total.infinity_disagreements,
      .overflowed_elements = total.overflowed_elements,
      .max_abs_error = total.max_error,
      .max_rel_error = total.max_relative,
      .max_ulp = total.max_ulp,
      .max_error_over_allowance = total.max_ratio,
      .totals = {element_count - total.non_finite_count, total.errors, total.error_squares,
                 total.actual_squares, total.expected_squares, total.products, total.peak},
  };
  DeriveMetricsFromTotals(diff);
  return diff;
}

}  // namespace

void MergeDiff(const Diff& part, Diff& diff) {
  for (int64_t Diff::* count : {&Diff::elements, &Diff::outside_allowance, &Diff::nan_disagreements,
                                &Diff::infinity_disagreements, &Diff::overflowed_elements})
    diff.*count += part.*count;
  for (double Diff::* maximum : {&Diff::max_abs_error, &Diff::max_rel_error, &Diff::max_ulp,
                                 &Diff::max_error_over_allowance})
    diff.*maximum = std::max(diff.*maximum, part.*maximum);
  using Totals = Diff::Totals;
  for (double Totals::* sum : {&Totals::errors, &Totals::error_squares, &Totals::actual_squares,
                               &Totals::expected_squares, &Totals::products})
    diff.totals.*sum += part.totals.*sum;
  diff.totals.finite_count += part.totals.finite_count;
  diff.totals.peak = std::max(diff.totals.peak, part.totals.peak);
  DeriveMetricsFromTotals(diff);

  diff.worst.append_range(part.worst);
  std::ranges::stable_sort(diff.worst, std::greater(), [](const ElementDiff& element) {
    const double error = std::abs(element.actual - element.expected);
    return std::isnan(error) ? kInfinity : ComputeErrorRatio(error, element.allowed);
  });
  diff.worst.resize(std::min(diff.worst.size(), kMaxWorstElements));
}

void AddOverflowedElements(int64_t count, Diff& diff) {
  if (count == 0) return;
  diff.overflowed_elements += count;
  diff.cosine = 0;
  diff.snr_db = diff.psnr_db = -kInfinity;
}

bool HasIsolatedOutliers(const TensorComparison& comparison) {
  constexpr double kOutlierFactor = 20;
  const Diff& diff = comparison.diff;
  const int64_t outlier_count =
      std::min<int64_t>(std::ssize(diff.worst), comparison.nonzero_count / 4);
  // Exact data with a single rounded value also has an isolated error, of at most 1 ULP.
  if (outlier_count == 0 || diff.max_ulp <= 1) return false;
  double squares = comparison.squared_ratio_sum;
  for (const ElementDiff& element : std::span(diff.worst).first(outlier_count)) {
    squares -= std::pow(
        ComputeErrorRatio(std::abs(element.actual - element.expected), element.allowed), 2);
  }
  const double remaining_rms = std::sqrt(
      std::max(squares, 0.0) / static_cast<double>(comparison.nonzero_count - outlier_count));
  return diff.max_error_over_allowance > kOutlierFactor * remaining_rms;
}

double ComputeAbsError(double actual, double expected, double allowed,
                       const FloatFormat& storage_format) {
  if (std::isfinite(actual) && std::isfinite(expected)) return std::abs(actual - expected);
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  const bool overflowed = std::isinf(actual) && actual * expected > 0 &&
                          storage_format.Overflows(std::abs(expected) + allowed);
  return overflowed ? 0 : kInfinity;
}

TensorComparison CompareTensors(const Tensor& actual, const Tensor& expected,
                                const Tensor& allowance, const FloatFormat& result_format,
                                const FloatFormat& storage_format, int64_t allowance_cost) {
  // The largest GetWorstThreshold() of any shard. A smaller ratio cannot be among the overall
  // worst.
  std::atomic<double> shared_threshold = 0;
  const Tensor absent;
  const auto add_block = [&](DiffAccumulator& accumulator, int64_t first, int64_t count) {
    TensorBlock a(actual, first, count);
    TensorBlock y(expected, first, count);
    // An allowance can be costly to compute, and equal elements need none. The first block's are
    // always read, for `relative_allowance`.
    const bool equal = first > 0 && std::memcmp(a.data(), y.data(), count * sizeof(double)) == 0;
    if (equal) {
      const DiffSums sums = ComputeSumsForEqualBlock(y.data(), count);
      if (std::isfinite(sums.products)) return accumulator.Add(sums);
    }
    const TensorBlock allowed(equal ? absent : allowance, first, count);
    alignas(32) std::array<double, kBlockSize> ratios;
    DiffSums sums = ComputeDiffSums(a.data(), y.data(), allowed.data(), count, result_format,
                                    accumulator.max_relative, ratios.data());
    if (!std::isfinite(sums.errors)) {
      for (int64_t i = 0; i < count; ++i) {
        if (std::isfinite(a[i]) && std::isfinite(y[i])) continue;
        accumulator.AddNonFinitePair(
            a[i], y[i],
            ComputeErrorRatio(ComputeAbsError(a[i], y[i], allowed[i], storage_format), allowed[i]),
            first + i);
        a[i] = y[i] = 0;
      }
      sums = ComputeDiffSums(a.data(), y.data(), allowed.data(), count, result_format,
                             accumulator.max_relative, ratios.data());
    }
    accumulator.Add(sums);
    if (!equal && accumulator.compared_block_count++ % kAllowanceSamplingPeriod == 0) {
      accumulator.allowance_squares += SumLanes(
          count, [allowed = allowed.data()](int64_t i) { return allowed[i] * allowed[i]; });
      accumulator.allowance_value_squares += sums.expected_squares;
    }
    const double threshold = shared_threshold;
    if (sums.max_ratio < threshold || sums.max_ratio <= accumulator.GetWorstThreshold()) return;
    for (int64_t i = 0; i < count; ++i) {
      if (ratios[i] >= threshold) accumulator.UpdateWorst(ratios[i], first + i);
    }
    shared_threshold = std::max(shared_threshold.load(), accumulator.GetWorstThreshold());
  };
  const auto total = FoldBlocks<DiffAccumulator>(expected.size(), add_block,
                                                 GetRowLength(expected.shape()), allowance_cost);

  TensorComparison comparison = {
      .diff = MakeDiff(total, expected.size()),
      .squared_ratio_sum = total.ratio_squares,
      .nonzero_count = static_cast<int64_t>(total.nonzero),
      .peak = total.peak,
      .rms = std::sqrt(total.expected_squares /
                       static_cast<double>(std::max<int64_t>(expected.size(), 1))),
      .relative_allowance = total.allowance_value_squares > 0
                                ? std::sqrt(total.allowance_squares / total.allowance_value_squares)
                                : 0,
  };
  for (const auto& [ratio, index] : total.worst) {
    comparison.worst_indices.push_back(index);
    comparison.diff.worst.push_back({Unravel(index, expected.shape()), actual.At(index),
                                     expected.At(index), allowance.At(index)});
  }
  return comparison;
}

}  // namespace verifyop::core
