#include "server/judge/allowance_check.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "engines/blocks.h"
#include "engines/program/audit.h"
#include "server/judge/systematic_error.h"
#include "server/judge/ties.h"

namespace verifyop::core {
namespace {

// An exact bound accumulates each sum in several orders.
constexpr int64_t kExactBoundCostFactor = 32;

// Passes `actual` only if it would pass with every allowance divided by `max_overestimate_factor`.
AllowanceCheckResult CheckWithApproximateReference(const ExpectedOutput& expectation,
                                                   const Tensor& actual) {
  const double max_overestimate_factor = expectation.reference().max_overestimate_factor;
  const auto has_margin = [&](const TensorComparison& comparison, double max_rms_ratio) {
    const auto element_count = static_cast<double>(comparison.diff.elements);
    return max_overestimate_factor * comparison.diff.max_error_over_allowance <= 1 &&
           max_overestimate_factor * std::sqrt(comparison.squared_ratio_sum / element_count) <=
               max_rms_ratio;
  };
  // A sample rejects most failing outputs without a full pass.
  const std::vector<int64_t> sample = SampleElementIndices({actual.size()}, 32);
  const auto gather_sample = [&](const Tensor& tensor) {
    std::vector<double> values(sample.size());
    tensor.Gather(sample, values);
    return Tensor::FromValues(DType::kF64, {std::ssize(sample)}, values);
  };
  TensorComparison comparison =
      CompareTensors(gather_sample(actual), gather_sample(expectation.values()),
                     gather_sample(expectation.allowance()), expectation.result_format(),
                     expectation.storage_format());
  if (!has_margin(comparison, 1.5 * kMinRmsBoundFraction)) return {.needs_full_reference = true};
  comparison = CompareWithExpected(expectation, actual);
  return {.comparison = comparison,
          .needs_full_reference = !has_margin(comparison, kMinRmsBoundFraction)};
}

// Recomputes outliers with exact bounds, in parallel, and stores the results in the expectation.
class OutlierRechecker {
 public:
  OutlierRechecker(ExpectedOutput& expectation, const Tensor& actual, BoundKind bound_kind,
                   AllowanceCheckResult& check_result)
      : expectation_(expectation),
        actual_(actual),
        check_result_(check_result),
        exact_(expectation.ComputeExactBounds(bound_kind, MayFlushSubnormals(expectation, actual))),
        // Enough to count a small output's failures exactly, and always to recheck the worst few.
        max_failure_count_(std::clamp<int64_t>(16384 / expectation.GetExactBoundCost(), 4, 1024)) {}

  void RecheckAll() {
    std::vector<int64_t> outliers;
    for (const int64_t index : check_result_.comparison.worst_indices) {
      if (IsOutsideAllowance(actual_.At(index), expectation_.values().At(index),
                             expectation_.allowance().At(index)))
        outliers.push_back(index);
    }
    const std::vector<int64_t> worst = outliers;
    RecheckBatch(outliers);
    for (int64_t first = 0; first < actual_.size() && !ShouldStop(); first += kBlockSize) {
      const int64_t count = std::min(kBlockSize, actual_.size() - first);
      const TensorBlock a(actual_, first, count);
      const TensorBlock y(expectation_.values(), first, count);
      const TensorBlock allowed(expectation_.allowance(), first, count);
      for (int64_t i = 0; i < count && !ShouldStop(); ++i) {
        if (!IsOutsideAllowance(a[i], y[i], allowed[i]) || std::ranges::contains(worst, first + i))
          continue;
        // Constant data repeats the same (actual, expected, allowance) triple.
        if (const auto cached = passed_cache_.find(MakeCacheKey(a[i], y[i], allowed[i]));
            cached != passed_cache_.end()) {
          expectation_.OverrideElement(first + i, cached->second[0], cached->second[1]);
          continue;
        }
        outliers.push_back(first + i);
        if (std::ssize(outliers) >= kBatchSize) RecheckBatch(outliers);
      }
    }
    RecheckBatch(outliers);
    if (confirmed_failure_count_ > 0 || IsFloat(expectation_.output().dtype) ||
        expectation_.criteria().tolerance)
      return;
    for (const int64_t index : FindDuplicateIndices(expectation_, actual_)) {
      // An infinite allowance marks an undefined result, where duplicates are permitted.
      if (std::isfinite(expectation_.allowance().At(index)))
        expectation_.OverrideElement(index, expectation_.values().At(index), 0);
    }
  }

 private:
  using CacheKey = std::array<uint64_t, 3>;
  static constexpr int64_t kBatchSize = 32;
  static constexpr size_t kMaxCacheSize = 65536;

  static CacheKey MakeCacheKey(double actual, double expected, double allowed) {
    return std::bit_cast<CacheKey>(std::array{actual, expected, allowed});
  }

  bool IsOutsideAllowance(double actual, double expected, double allowed) const {
    return ComputeErrorRatio(
               ComputeAbsError(actual, expected, allowed, expectation_.storage_format()), allowed) >
           1;
  }

  bool ShouldStop() const {
    return confirmed_failure_count_ >= max_failure_count_ ||
           expectation_.reference().options.cancelled();
  }

  // Rechecks the elements in `indices`, then clears it.
  void RecheckBatch(std::vector<int64_t>& indices) {
    std::vector<std::array<double, 2>> exact_results(indices.size());
    ForEachBlock(std::ssize(indices), kExactBoundCostFactor * expectation_.GetExactBoundCost(),
                 [&](int /*shard*/, int64_t first, int64_t count) {
                   for (int64_t i = first; i < first + count; ++i)
                     exact_results[i] = {exact_.values.At(indices[i]),
                                         exact_.allowance.At(indices[i])};
                 });
    for (size_t i = 0; i < indices.size(); ++i)
      RecordExactResult(indices[i], exact_results[i][0], exact_results[i][1]);
    indices.clear();
  }

  void RecordExactResult(int64_t index, double exact_value, double allowed) {
    const double actual = actual_.At(index);
    const double initial_value = expectation_.values().At(index);
    const double initial_allowance = expectation_.allowance().At(index);
    if (!expectation_.criteria().tolerance) {
      allowed = std::max(allowed, initial_allowance);
      if (!IsFloat(expectation_.output().dtype) && allowed > 0 && std::isfinite(allowed) &&
          !IsValidTiedIndex(expectation_, index, actual))
        allowed = 0;
      if (std::abs(initial_value - exact_value) > 2 * allowed &&
          check_result_.library_error.empty()) {
        check_result_.library_error =
            absl::StrFormat("it gives %.9g at %s where the definition gives %.9g", initial_value,
                            ToString(Unravel(index, actual_.shape())), exact_value);
      }
    }
    expectation_.OverrideElement(index, exact_value, allowed);
    if (IsOutsideAllowance(actual, exact_value, allowed)) {
      ++confirmed_failure_count_;
    } else if (IsFloat(expectation_.output().dtype) && passed_cache_.size() < kMaxCacheSize) {
      passed_cache_[MakeCacheKey(actual, initial_value, initial_allowance)] = {exact_value,
                                                                               allowed};
    }
  }

  ExpectedOutput& expectation_;
  const Tensor& actual_;
  AllowanceCheckResult& check_result_;
  ValuesAndAllowances exact_;
  int64_t max_failure_count_;
  int64_t confirmed_failure_count_ = 0;
  std::map<CacheKey, std::array<double, 2>> passed_cache_;  // {exact value, allowance}
};

}  // namespace

TensorComparison CompareWithExpected(const ExpectedOutput& expectation, const Tensor& actual) {
  return CompareTensors(actual, expectation.values(), expectation.allowance(),
                        expectation.result_format(), expectation.storage_format(),
                        expectation.GetEstimatedBoundCost());
}

AllowanceCheckResult CheckAllowance(ExpectedOutput& expectation, const Tensor& actual,
                                    BoundKind bound_kind) {
  if (expectation.reference().is_approximate())
    return CheckWithApproximateReference(expectation, actual);
  AllowanceCheckResult check_result = {.comparison = CompareWithExpected(expectation, actual)};
  if (check_result.comparison.diff.outside_allowance > 0) {
    check_result.rechecked_outliers = true;
    OutlierRechecker(expectation, actual, bound_kind, check_result).RecheckAll();
    check_result.comparison = CompareWithExpected(expectation, actual);
  }
  check_result.has_systematic_error =
      check_result.comparison.diff.outside_allowance == 0 &&
      HasSystematicError(expectation, actual, check_result.comparison);
  return check_result;
}

bool HasConfirmedFailure(const ExpectedOutput& expectation, const Tensor& actual,
                         const std::vector<int64_t>& indices, BoundKind bound_kind) {
  const ValuesAndAllowances exact = expectation.ComputeExactBounds(bound_kind, /*may_flush=*/true);
  return std::ranges::any_of(indices, [&](int64_t index) {
    const double allowed = std::max(exact.allowance.At(index), expectation.allowance().At(index));
    return ComputeErrorRatio(ComputeAbsError(actual.At(index), exact.values.At(index), allowed,
                                             expectation.storage_format()),
                             allowed) > 1;
  });
}

}  // namespace verifyop::core
