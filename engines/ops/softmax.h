// Softmax and its logarithm, along the last axis.

#ifndef VERIFYOP_ENGINES_OPS_SOFTMAX_H_
#define VERIFYOP_ENGINES_OPS_SOFTMAX_H_

#include <span>
#include <string_view>

#include "engines/ops/row_wise.h"

namespace verifyop::core {

// y[i] = exp(x[i]) / sum of exp(x). A row that holds NaN or +infinity, or only
// -infinity, gives NaN.
class Softmax final : public RowWisePrimitive {
 public:
  Softmax(const RowSpec& rows, bool logarithm)
      : RowWisePrimitive(rows, rows.length), logarithm_(logarithm) {}

  bool logarithm() const { return logarithm_; }
  std::string_view name() const override { return logarithm_ ? "log_softmax" : "softmax"; }
  bool rounds_sum() const override { return true; }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;
  void SimulateNaiveKernelRow(std::span<const double> x, const ArithmeticModel& arithmetic,
                              std::span<double> y) const override;

  bool logarithm_;
};

// Returns the relative error of the sum of exp(x - largest). `probabilities` holds each term's
// fraction of that sum.
double ComputeExpSumError(const RowErrorQuery& row, std::span<const double> probabilities,
                          double largest);

// Writes exp(x - log_total) for each `x` to `probabilities`. If `approximate`, the values for x far
// below `largest` are slightly too low.
void ComputeProbabilities(std::span<const double> x, double largest, double log_total,
                          bool approximate, std::span<double> probabilities);

// Writes exp(x) to `terms` and returns their sum in `arithmetic`, without subtracting the maximum.
double SimulateNaiveExpSum(std::span<const double> x, const ArithmeticModel& arithmetic,
                           std::span<double> terms);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_SOFTMAX_H_
