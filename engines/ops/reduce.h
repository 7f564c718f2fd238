// Folds along the last axis: reductions and running sums.

#ifndef VERIFYOP_ENGINES_OPS_REDUCE_H_
#define VERIFYOP_ENGINES_OPS_REDUCE_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "engines/ops/row_wise.h"

namespace verifyop::core {

enum class Reduction : uint8_t { kSum, kMean, kMax, kMin, kProduct, kLogSumExp };

constexpr bool IsExtremum(Reduction reduction) {
  return reduction == Reduction::kMax || reduction == Reduction::kMin;
}

// Reduces `x`. If it is empty, kMean returns NaN and the others return their identity.
double ComputeReduction(Reduction reduction, std::span<const double> x);
double ComputeReductionError(Reduction reduction, const RowErrorQuery& row, NanRule nan_rule);
double SimulateNaiveReduction(Reduction reduction, std::span<const double> x,
                              const ArithmeticModel& arithmetic);

// Reduces [rows, length] to [rows, 1].
class Reduce final : public RowWisePrimitive {
 public:
  Reduce(const RowSpec& rows, Reduction reduction)
      : RowWisePrimitive(rows, 1), reduction_(reduction) {}

  Reduction reduction() const { return reduction_; }
  std::string_view name() const override;
  bool rounds_sum() const override { return !IsExtremum(reduction_); }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;
  void SimulateNaiveKernelRow(std::span<const double> x, const ArithmeticModel& arithmetic,
                              std::span<double> y) const override;

  Reduction reduction_;
};

// y[i] = x[0] + ... + x[i].
class RunningSum final : public RowWisePrimitive {
 public:
  explicit RunningSum(const RowSpec& rows) : RowWisePrimitive(rows, rows.length) {}

  std::string_view name() const override { return "running_sum"; }
  bool rounds_sum() const override { return true; }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;
  void SimulateNaiveKernelRow(std::span<const double> x, const ArithmeticModel& arithmetic,
                              std::span<double> y) const override;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_REDUCE_H_
