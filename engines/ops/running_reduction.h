// Cumulative products and log-sum-exps along the last axis.

#ifndef VERIFYOP_ENGINES_OPS_RUNNING_REDUCTION_H_
#define VERIFYOP_ENGINES_OPS_RUNNING_REDUCTION_H_

#include <span>
#include <string_view>

#include "engines/ops/row_wise.h"

namespace verifyop::core {

// y[i] = x[0] * ... * x[i]. Integers of up to 32 bits wrap around.
class RunningProduct final : public RowWisePrimitive {
 public:
  explicit RunningProduct(const RowSpec& rows) : RowWisePrimitive(rows, rows.length) {}

  std::string_view name() const override { return "running_product"; }
  bool rounds_sum() const override { return true; }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;
};

// y[i] = log(exp(x[0]) + ... + exp(x[i])).
class RunningLogSumExp final : public RowWisePrimitive {
 public:
  explicit RunningLogSumExp(const RowSpec& rows) : RowWisePrimitive(rows, rows.length) {}

  std::string_view name() const override { return "running_log_sum_exp"; }
  bool rounds_sum() const override { return true; }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_RUNNING_REDUCTION_H_
