// Layer, group, instance and RMS normalisation, without their scale and bias.

#ifndef VERIFYOP_ENGINES_OPS_NORMALIZE_H_
#define VERIFYOP_ENGINES_OPS_NORMALIZE_H_

#include <span>
#include <string_view>

#include "engines/ops/row_wise.h"

namespace verifyop::core {

struct NormalizeParams {
  double epsilon = 0;
  bool centred = true;  // If not, the mean counts as 0: RMS normalisation.
  // Whether to output only each row's factor, 1 / sqrt(variance + epsilon).
  bool factor_only = false;
};

// y = (x - mean) / sqrt(variance + epsilon), with the variance divided by the length.
class Normalize final : public RowWisePrimitive {
 public:
  Normalize(const RowSpec& rows, const NormalizeParams& params)
      : RowWisePrimitive(rows, params.factor_only ? 1 : rows.length), params_(params) {}

  const NormalizeParams& params() const { return params_; }
  std::string_view name() const override { return params_.centred ? "normalize" : "rms_normalize"; }
  bool rounds_sum() const override { return true; }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;
  void SimulateNaiveKernelRow(std::span<const double> x, const ArithmeticModel& arithmetic,
                              std::span<double> y) const override;

  NormalizeParams params_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_NORMALIZE_H_
